//! Keeps long computations off the threads that have the sockets.

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// Work on less input than this takes a fraction of a millisecond, and is not worth a thread hop.
const INLINE_BYTES_MAX: usize = 128 << 10;

/// One for each core. More would only hold more half-decoded requests in memory.
static PLACES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));

thread_local! {
    /// Lowers a thread's priority, once. On busy cores a reader then goes ahead of a bulk upload.
    static YIELDS: () = {
        // Elsewhere the priority is that of the whole process.
        #[cfg(target_os = "linux")]
        {
            // Rayon's threads would inherit it, if this one were the first to need them.
            rayon::current_num_threads();
            rustix::process::nice(5).ok();
        }
    };
}

/// Runs `work`, which goes over about `bytes` of input: here if that is little, and else on a bounded
/// pool of threads.
pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes <= INLINE_BYTES_MAX {
        return work();
    }
    let place = PLACES.acquire().await;
    in_background(move || (work(), place).0).await
}

/// Runs `work` on a thread of its own at a low priority. This is for work that takes so long that
/// requests should not queue behind it for the pool.
pub async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(move || YIELDS.with(|()| work())).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
