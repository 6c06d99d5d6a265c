//! Whether the node is keeping up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hotlist_engine::{Settings, State, Statistics};
use hotlist_model::{Code, Duration, Error, Result, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;

use crate::Node;
use crate::settings::{Difference, differences, log_changes};

const WATCH_PERIOD: std::time::Duration = std::time::Duration::from_millis(500);
/// A node whose lists have stood still for longer than this is not ready.
const STALENESS_MAX: Duration = Duration::seconds(5);
/// A measure may leave out the events that are newer than this.
const COUNTING_LAG_MAX: Duration = Duration(250);

pub struct Health {
    /// A copy of whether there is a `seen.log_error`, for the hot path.
    is_lost: AtomicBool,
    seen: Mutex<Seen>,
    /// The settings that this node was given, unless it keeps those that are stored.
    own_settings: Option<Settings>,
}

#[derive(Default)]
struct Seen {
    statistics: Statistics,
    /// Since when the engine has owed an answer.
    engine_asked_at: Option<Timestamp>,
    /// The engine has been handed every entry from before this time.
    log_at: Timestamp,
    /// Why the log cannot be followed.
    log_error: Option<Error>,
    append_error: Option<Error>,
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
    pub cache: CacheCounts,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct CacheCounts {
    pub l1_hits: u64,
    pub l1_misses: u64,
    /// Of the misses above, those that Redis had, and those that it had not or was away for.
    pub l2_hits: u64,
    pub l2_misses: u64,
    /// Whether Redis is in use. Null if none is configured.
    pub l2_up: Option<bool>,
}

impl Health {
    pub fn new(now: Timestamp, own_settings: Option<Settings>) -> Self {
        Self { is_lost: false.into(), seen: Seen { log_at: now, ..Seen::default() }.into(), own_settings }
    }

    pub fn log_seen(&self, at: Timestamp) {
        let mut seen = self.seen.lock();
        seen.log_at = at;
        self.is_lost.store(false, Relaxed);
        seen.log_error.take().inspect(|_| tracing::info!("this node is following the log again"));
    }

    pub fn log_lost(&self, error: Error) {
        let mut seen = self.seen.lock();
        if seen.log_error.is_none() {
            tracing::warn!(%error, "this node has stopped following the log, and refuses writes");
        }
        // Whatever the cause is here, another node may well take the write.
        seen.log_error = Some(Code::Unavailable.error(error));
        self.is_lost.store(true, Relaxed);
    }

    pub fn append_failed(&self, error: &Error) {
        if self.seen.lock().append_error.replace(error.clone()).is_none() {
            tracing::warn!(%error, "a write has failed");
        }
    }

    pub fn appended(&self) {
        self.seen.lock().append_error.take().inspect(|_| tracing::info!("writes succeed again"));
    }
}

/// Measures the state twice a second, or sooner if it grows fast. If the log is idle, it also gives the
/// state the passing time in which to drop what has run out.
pub async fn watch(node: Node) {
    let (mut catalog, mut is_off) = (node.catalog(), false);
    loop {
        node.steer_time();
        let Ok(stamp) = node.measure().await else { return };
        let before = std::mem::replace(&mut catalog, node.catalog());
        if before.settings() != catalog.settings() {
            tracing::warn!(
                "a node with another configuration has started, and its settings are now in force"
            );
            log_changes(before.settings(), catalog.settings());
        }
        let problem = node.0.time.problem();
        if rises(&mut is_off, problem.is_some()) {
            tracing::warn!("{}", problem.unwrap_or_default());
        }
        let period = node.catalog().tidy_period();
        // A load balancer sends nothing to a node whose writes fail, so only its own can show a recovery.
        let is_failing = node.0.health.seen.lock().append_error.is_some();
        if is_failing || node.now().floor(period) > stamp.floor(period) {
            // A failure shows in the health of the log.
            node.write([], None).await.ok();
        }
        timeout(WATCH_PERIOD, node.0.room.outdated.notified()).await.ok();
    }
}

/// Notes a condition, and says whether it has just come true.
fn rises(was: &mut bool, is: bool) -> bool {
    !std::mem::replace(was, is) && is
}

impl Node {
    /// Takes the state's measure, and gives the time of its last entry.
    async fn measure(&self) -> Result<Timestamp> {
        self.measure_as_of(self.now() - COUNTING_LAG_MAX).await
    }

    /// The same with every event counted.
    pub(crate) async fn measure_afresh(&self) -> Result<Timestamp> {
        self.measure_as_of(Timestamp::MAX).await
    }

    async fn measure_as_of(&self, time: Timestamp) -> Result<Timestamp> {
        let (health, room) = (&self.0.health, &self.0.room);
        let now = self.now();
        health.seen.lock().engine_asked_at.get_or_insert(now);
        let bytes_left = room.bytes_left() as usize;
        let measure = move |state: &mut State| {
            state.leave_for_scores(bytes_left);
            (state.statistics(time), state.stamp().time())
        };
        let (statistics, time) = self.query(measure).await?;
        room.judge(&statistics, self.has_room_on_disk(), now);
        let mut seen = health.seen.lock();
        (seen.statistics, seen.engine_asked_at) = (statistics, None);
        Ok(time)
    }

    /// Fails while the log cannot be followed, so that no request waits for a store that is away.
    pub(crate) fn check_log(&self) -> Result<()> {
        let health = &self.0.health;
        let error = health.is_lost.load(Relaxed).then(|| health.seen.lock().log_error.clone());
        error.flatten().map_or(Ok(()), Err)
    }

    /// The time up to which the engine has been handed every node's writes.
    pub(crate) fn known_at(&self) -> Timestamp {
        if self.0.store.is_shared() { self.0.health.seen.lock().log_at } else { Timestamp::MAX }
    }

    fn staleness(&self) -> Duration {
        let engine_at = self.0.health.seen.lock().engine_asked_at.unwrap_or(Timestamp::MAX);
        (self.now() - engine_at.min(self.known_at())).max(Duration::ZERO)
    }

    /// Whether the node can take writes and refresh its lists, or else why not.
    pub fn readiness(&self) -> Result<()> {
        let (staleness, seen) = (self.staleness(), self.0.health.seen.lock());
        let problem = match seen.log_error.as_ref().or(seen.append_error.as_ref()) {
            _ if self.0.closing.is_cancelled() => "the node is shutting down".to_owned(),
            Some(error) => error.message.clone(),
            _ if staleness > STALENESS_MAX => {
                format!("lists have not been refreshed for {}s", staleness.0 / 1000)
            }
            _ => return Ok(()),
        };
        Err(Code::Unavailable.error(problem))
    }

    /// If the engine is slow to answer, the sizes are those that were last measured.
    pub async fn status(&self) -> Status {
        timeout(WATCH_PERIOD, self.measure()).await.ok();
        let Self(node) = self;
        let (readiness, statistics) = (self.readiness(), node.health.seen.lock().statistics.clone());
        let catalog = self.catalog();
        let differences =
            node.health.own_settings.iter().flat_map(|own| differences(own, catalog.settings()));
        let describe =
            |Difference { name, old, new }| format!("{name} is {old} here and {new} in the cluster");
        let settings_differences: Vec<_> = differences.map(describe).collect();
        let overruled = (!settings_differences.is_empty()).then(|| {
            format!(
                "this node's configuration differs from the cluster's: {}",
                settings_differences.join("; ")
            )
        });
        Status {
            version: env!("CARGO_PKG_VERSION"),
            ready: readiness.is_ok(),
            problem: readiness
                .and(self.check_room())
                .err()
                .map(|error| error.message)
                .or(node.time.problem())
                .or(overruled),
            settings_differences,
            staleness_seconds: self.staleness().as_seconds(),
            seq: node.engine.published.position.lock().seq,
            checkpoints: node.metrics.checkpoints.get(),
            checkpointing: node.checkpoints.is_writing(),
            statistics,
            cache: node.bodies.counts(),
        }
    }

    /// The last entry applied, and a hash that is equal on all nodes which have come that far.
    pub async fn digest(&self) -> Result<(u64, u64)> {
        self.sync().await?;
        let published = self.0.engine.published.clone();
        self.query(move |state| (published.position.lock().seq, state.digest())).await
    }
}
