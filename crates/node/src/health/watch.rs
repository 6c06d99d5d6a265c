//! The tasks that look after a running node.

use std::time::Duration;

use hotlist_model::Result;
use tokio::time::sleep;

use super::Health;
use crate::settings::log_changes;

const PERIOD: Duration = Duration::from_millis(500);
/// How often to try to free some of a disk that is nearly full.
const LOW_DISK_PERIOD: Duration = Duration::from_secs(60);

impl Health {
    pub(crate) fn start_watching(&self) {
        self.tasks.spawn(self.clone().watch());
        self.tasks.spawn(self.clone().write_when_idle());
        self.tasks.spawn(self.clone().checkpoint_when_disk_is_low());
    }

    /// Watches the clock, the disk and the settings. It waits for nothing else.
    async fn watch(self) {
        let (mut catalog, mut clock_was_off) = (self.replica.catalog(), false);
        loop {
            self.time.follow_wall_clock();
            let problem = self.time.problem();
            if let (false, Some(problem)) =
                (std::mem::replace(&mut clock_was_off, problem.is_some()), problem)
            {
                tracing::warn!("{problem}");
            }
            self.writer.set_disk_is_low(!self.checkpoints.fit_on_disk());
            let before = std::mem::replace(&mut catalog, self.replica.catalog());
            if before.settings() != catalog.settings() {
                tracing::warn!(
                    "a node with another configuration has started, and its settings are now in force"
                );
                log_changes(before.settings(), catalog.settings());
            }
            sleep(PERIOD).await;
        }
    }

    /// The state's time moves only with the log, so an idle node logs empty entries for things to expire by.
    /// It also does so while its writes fail: a load balancer sends it none then, so only its own can show
    /// that they work again.
    async fn write_when_idle(self) {
        loop {
            let period = self.replica.catalog().tidy_period();
            let logged_at = self.replica.sequencer(|sequencer| sequencer.stamp().time());
            if self.log.append_error().is_some() || self.time.now().floor(period) > logged_at.floor(period) {
                // A failure shows in the node's readiness.
                self.writer.write([], None).await.ok();
            }
            sleep(PERIOD).await;
        }
    }

    /// Most of what is on a disk that fills up is often log, which two checkpoints in a row let go.
    async fn checkpoint_when_disk_is_low(self) {
        // The empty write gives each checkpoint an entry of its own.
        let checkpoint = async || -> Result<()> {
            self.writer.write([], None).await?;
            self.checkpoints.write().await
        };
        loop {
            if !self.checkpoints.fit_on_disk() {
                if let Err(error) = async { checkpoint().await.and(checkpoint().await) }.await {
                    tracing::warn!(%error, "no room was made on the disk");
                }
                sleep(LOW_DISK_PERIOD).await;
            }
            sleep(PERIOD).await;
        }
    }
}
