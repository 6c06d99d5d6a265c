//! The program's memory allocator.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc returns freed memory to the system only in the course of later work, so a server that
/// falls idle after a burst would keep all of it.
pub async fn return_freed_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        #[expect(unsafe_code, reason = "the mimalloc crate does not wrap this call")]
        // SAFETY: it takes no pointer, and any thread may call it at any time.
        unsafe {
            libmimalloc_sys::mi_collect(false);
        }
    }
}
