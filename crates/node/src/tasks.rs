//! The node's background tasks, which end when it closes.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Clones share the set.
#[derive(Clone, Default)]
pub struct Tasks {
    pub closing: CancellationToken,
    tracker: TaskTracker,
}

impl Tasks {
    /// Runs `task` until it ends or the node closes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.closing.clone().run_until_cancelled_owned(task));
    }

    /// Runs a task that watches `closing` itself. The node waits for it, and it may write until it ends.
    pub fn spawn_graceful(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(task);
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

pub fn stopped() -> hotlist_model::Error {
    hotlist_model::Code::Unavailable.error("the node has stopped")
}
