//! Accepting connections, and dealing them among the threads that serve them.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::{App, connection};

/// How long the requests under way have to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);

/// A thread with its own sockets. Were they shared, each request would be woken on one core and
/// stolen by another, which adds a fifth to the cost of a small one. It also keeps a flood of
/// requests from queueing ahead of the commit that they all wait for.
struct Worker {
    runtime: Option<Runtime>,
    /// Each of its connections holds a clone.
    load: Arc<()>,
}

impl Worker {
    fn start() -> std::io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("http").enable_all().build()?;
        Ok(Self { runtime: Some(runtime), load: Arc::default() })
    }

    fn spawn(&self, task: impl Future + Send + 'static) {
        let (load, runtime) = (self.load.clone(), self.runtime.as_ref().expect("it has not been dropped"));
        runtime.spawn(async move {
            task.await;
            drop(load);
        });
    }
}

/// Dropping a runtime would block, which the runtime around it forbids.
impl Drop for Worker {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub async fn run(listener: TcpListener, router: Router, app: App) -> std::io::Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let workers = (0..cores).map(|_| Worker::start()).collect::<Result<Vec<_>, _>>()?;
    let connections = TaskTracker::new();
    while let Some(accepted) = app.closing.run_until_cancelled(listener.accept()).await {
        match accepted.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => {
                let (router, app) = (router.clone(), app.clone());
                let serving =
                    async move { connection::serve(TcpStream::from_std(stream)?, router, app).await };
                let idlest = workers.iter().min_by_key(|worker| Arc::strong_count(&worker.load));
                idlest.expect("there is a core").spawn(connections.track_future(serving));
            }
            Err(error) => {
                // Most likely the process is out of file descriptors, until some connection ends.
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    timeout(GRACE, connections.wait()).await.ok();
    Ok(())
}
