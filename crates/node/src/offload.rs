//! Keeps long computations off the threads that have the sockets.

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

use crate::Node;

/// Work on less input than this takes a fraction of a millisecond, and is not worth a thread hop.
const INLINE_BYTES_MAX: usize = 128 << 10;

/// One for each core. More would only hold more half-decoded requests in memory.
static PLACES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));

impl Node {
    /// Runs `work`, which goes over about `bytes` of input: here if that is little, and else on a
    /// bounded pool of threads.
    pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
        if bytes <= INLINE_BYTES_MAX {
            return work();
        }
        let place = PLACES.acquire().await;
        let task = tokio::task::spawn_blocking(move || (work(), drop(place)).0);
        match task.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and is about to drop this task too.
            Err(_) => std::future::pending().await,
        }
    }
}
