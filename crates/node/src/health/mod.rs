//! Whether the node is keeping up: its readiness, and its status for an operator.

mod gauges;
mod watch;

use std::sync::Arc;

use hotlist_engine::{Settings, Statistics};
use hotlist_model::{Code, Duration, Result};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;

pub(crate) use self::gauges::Gauges;
use crate::bodies::{Bodies, CacheCounts};
use crate::log::Log;
use crate::memory::{BudgetStatus, Memory};
use crate::replica::{Checkpoints, Replica};
use crate::settings::{Difference, differences};
use crate::tasks::Tasks;
use crate::time::Time;
use crate::writer::Writer;

/// A node whose lists have stood still for longer than this is not ready.
const STALENESS_MAX: Duration = Duration::seconds(5);
/// How long the status waits for the item thread, before it gives the sizes that it had last.
const STATISTICS_TIMEOUT: Duration = Duration(500);

#[derive(Clone)]
pub struct Health {
    pub(crate) log: Log,
    pub(crate) replica: Replica,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) writer: Writer,
    pub(crate) bodies: Bodies,
    pub(crate) memory: Memory,
    pub(crate) time: Arc<Time>,
    pub(crate) tasks: Tasks,
    /// The settings that this node was given, unless it keeps those that are stored.
    pub(crate) own_settings: Option<Arc<Settings>>,
    pub(crate) last_statistics: Arc<Mutex<Statistics>>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Status {
    pub version: &'static str,
    pub ready: bool,
    /// Why the node is not ready, refuses to grow, or does not go by its clock or its configuration file.
    pub problem: Option<String>,
    /// Where this node's configuration file differs from the settings that the cluster goes by.
    pub settings_differences: Vec<String>,
    /// For how long lists could not be refreshed.
    pub staleness_seconds: f64,
    /// The last log entry that this node has applied.
    pub seq: u64,
    /// How many checkpoints this node has written since it started.
    pub checkpoints: u64,
    pub checkpointing: bool,
    #[serde(flatten)]
    pub statistics: Statistics,
    pub budget: BudgetStatus,
    pub cache: CacheCounts,
}

impl Health {
    fn staleness(&self) -> Duration {
        let now = self.time.now();
        now - self.replica.behind_since().min(now)
    }

    /// Whether the node can take writes and refresh its lists, or else why not.
    pub fn readiness(&self) -> Result<()> {
        let staleness = self.staleness();
        let problem = match self.replica.progress().check().err().or_else(|| self.log.append_error()) {
            _ if self.tasks.closing.is_cancelled() => "the node is shutting down".to_owned(),
            Some(error) => error.message,
            _ if staleness > STALENESS_MAX => {
                format!("lists have not been refreshed for {}s", staleness.0 / 1000)
            }
            _ => return Ok(()),
        };
        Err(Code::Unavailable.error(problem))
    }

    pub async fn status(&self) -> Status {
        if let Ok(Ok(statistics)) = timeout(STATISTICS_TIMEOUT.into(), self.replica.statistics()).await {
            *self.last_statistics.lock() = statistics;
        }
        let (readiness, settings_differences) = (self.readiness(), self.settings_differences());
        let overruled = (!settings_differences.is_empty()).then(|| {
            format!(
                "this node's configuration differs from the cluster's: {}",
                settings_differences.join("; ")
            )
        });
        let refusal = readiness.clone().and(self.writer.check_not_full()).err().map(|error| error.message);
        Status {
            version: env!("CARGO_PKG_VERSION"),
            ready: readiness.is_ok(),
            problem: refusal.or(self.time.problem()).or(overruled),
            settings_differences,
            staleness_seconds: self.staleness().as_seconds(),
            seq: self.replica.position().seq,
            checkpoints: self.checkpoints.written(),
            checkpointing: self.checkpoints.is_writing(),
            statistics: self.last_statistics.lock().clone(),
            budget: self.memory.status(),
            cache: self.bodies.counts(),
        }
    }

    fn settings_differences(&self) -> Vec<String> {
        let catalog = self.replica.catalog();
        let all = self.own_settings.iter().flat_map(|own| differences(own, catalog.settings()));
        all.map(|Difference { name, old, new }| format!("{name} is {old} here and {new} in the cluster"))
            .collect()
    }

    /// The last entry applied, and a hash that is equal on all nodes which have come that far.
    pub async fn digest(&self) -> Result<(u64, u64)> {
        self.replica.digest().await
    }
}
