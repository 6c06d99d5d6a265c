//! Whether the node is keeping up, and whether it has room to grow.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytesize::ByteSize;
use hotlist_engine::{Settings, Statistics};
use hotlist_model::{Code, Duration, Error, Limits, Result, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::Node;

const WATCH_PERIOD: std::time::Duration = std::time::Duration::from_millis(500);
/// A node whose lists have stood still for longer than this is not ready.
const STALENESS_MAX: Duration = Duration::seconds(5);

pub struct Health {
    state_bytes_max: u64,
    /// Whether writes that grow the state are refused: a copy of `seen.full`, for the hot path.
    is_full: AtomicBool,
    /// A copy of whether there is a `seen.log_error`, for the hot path.
    is_lost: AtomicBool,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    statistics: Statistics,
    full: Option<Error>,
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
    /// Why the node is not ready, refuses to grow, or does not go by its clock.
    pub problem: Option<String>,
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
    pub fn new(limits: &Limits, now: Timestamp) -> Self {
        let state_bytes_max = limits.state_bytes.unwrap_or_else(|| memory_bytes() / 10 * 6);
        Self {
            state_bytes_max,
            is_full: false.into(),
            is_lost: false.into(),
            seen: Seen { log_at: now, ..Seen::default() }.into(),
        }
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

/// The machine's memory, or the container's or the process's limit if that is less.
fn memory_bytes() -> u64 {
    let of_machine = sysinfo::System::new().map(|mut system| {
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    });
    let of_process = rustix::process::getrlimit(rustix::process::Resource::Data).current;
    of_machine.into_iter().chain(of_process).min().unwrap_or(u64::MAX)
}

/// Measures the state twice a second. If the log is idle, it also gives the state the passing time
/// in which to drop what has run out.
pub async fn watch(node: Node, settings: Settings) {
    let (mut overruled, mut is_off) = (false, false);
    loop {
        sleep(WATCH_PERIOD).await;
        node.steer_time();
        let Ok(stamp) = node.measure().await else { return };
        if rises(&mut overruled, *node.catalog().settings() != settings) {
            tracing::warn!(
                "a node with another configuration has started, and its settings are now in force"
            );
        }
        let problem = node.0.time.problem();
        if rises(&mut is_off, problem.is_some()) {
            tracing::warn!("{}", problem.unwrap_or_default());
        }
        let period = node.catalog().tidy_period();
        if node.now().floor(period) > stamp.floor(period) {
            // A failure shows in the health of the log.
            node.write([], None).await.ok();
        }
    }
}

/// Notes a condition, and says whether it has just come true.
fn rises(was: &mut bool, is: bool) -> bool {
    !std::mem::replace(was, is) && is
}

impl Node {
    /// Takes the state's measure, and gives the time of its last entry.
    async fn measure(&self) -> Result<Timestamp> {
        let health = &self.0.health;
        let now = self.now();
        health.seen.lock().engine_asked_at.get_or_insert(now);
        let (statistics, time) =
            self.query(move |state| (state.statistics(now), state.stamp().time())).await?;
        let full = if statistics.memory.total() as u64 > health.state_bytes_max {
            let budget = ByteSize(health.state_bytes_max);
            Some(format!(
                "the state has filled its {budget} of memory: delete items, set `retention`, or raise `limits.state_bytes`"
            ))
        } else {
            (!self.has_room_on_disk()).then(|| "the disk is nearly full: free some of it".to_owned())
        };
        health.is_full.store(full.is_some(), Relaxed);
        let mut seen = health.seen.lock();
        (seen.statistics, seen.full, seen.engine_asked_at) =
            (statistics, full.map(|cause| Code::StorageFull.error(cause)), None);
        Ok(time)
    }

    /// Refuses a write that would grow the state, if the memory budget or the disk has run out.
    pub fn check_room(&self) -> Result<()> {
        let health = &self.0.health;
        if health.is_full.load(Relaxed) {
            health.seen.lock().full.clone().map_or(Ok(()), Err)
        } else {
            Ok(())
        }
    }

    /// Refuses a write that needs `bytes` of memory, if the budget does not leave that much.
    pub(crate) fn check_room_for(&self, bytes: usize) -> Result<()> {
        let health = &self.0.health;
        let left = health.state_bytes_max.saturating_sub(health.seen.lock().statistics.memory.total() as u64);
        if bytes as u64 > left {
            return Err(Code::StorageFull.error(format_args!(
                "this needs more than the {} of memory that is left: send less, or raise `limits.state_bytes`",
                ByteSize(left)
            )));
        }
        Ok(())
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
        let problem = match &seen.log_error {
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
        let append_error = node.health.seen.lock().append_error.clone();
        Status {
            version: env!("CARGO_PKG_VERSION"),
            ready: readiness.is_ok(),
            problem: readiness
                .and(self.check_room())
                .err()
                .or(append_error)
                .map(|error| error.message)
                .or(node.time.problem()),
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
