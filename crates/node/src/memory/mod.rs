//! The one memory budget.
//!
//! Everything that can be large is charged to it, in one of three ways:
//!
//! - The state machines report their size as they apply the log.
//! - A cache is charged its capacity, and evicts to stay within that.
//! - All else takes a [`Reservation`] before it allocates, and gives it back on drop: request bodies,
//!   decoded rows, the growth of a write that is not yet applied, slow reads, and replies until sent.
//!
//! Estimates can be wrong and the allocator wastes some memory, so the process's resident set is
//! watched too, and the larger of the two figures counts.
//!
//! Invariant: the state and the caches always leave some room for requests. So a full server can still
//! be read, and still takes the deletes, leases and acknowledgements that empty it.

mod decoding;
mod reservation;
mod system;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use hotlist_model::{Code, Duration, Error, Limits, Result, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

pub use self::decoding::{RowSize, is_past_lowered_limit};
pub use self::reservation::{Reservation, Reserved};

/// The shares of the process's memory, in percent. The rest is for code, stacks and the allocator.
const BUDGET_PERCENT: usize = 85;
const STATE_PERCENT: usize = 50;
const STATE_PERCENT_MAX: usize = 75;
/// Scores and windows have this much even when the state is full.
const SCORES_PERCENT: usize = 10;
/// Requests have this much, however full the state and the process are.
const REQUESTS_PERCENT_MIN: usize = 8;
/// What a small server needs for its caches comes out of the most that its state may have.
const CACHES_BYTES: usize = 256 << 20;
/// How far small requests may overdraw the budget, and how far edits may overfill the state.
const MARGIN_PERCENT: usize = 5;

/// A reservation of up to this size never waits, and is not refused for the sake of large ones.
const SMALL_BYTES: usize = 256 << 10;
/// Memory that a burst has freed goes back to the system within this time.
const RELEASE_TIME: Duration = Duration::seconds(3);

/// A handle on the budget. Clones share it.
#[derive(Clone)]
pub struct Memory(Arc<Budget>);

struct Budget {
    /// What the machine, the container or the process's own limit allows.
    process_limit: usize,
    state_limit: usize,
    upload_limit: usize,
    /// By [`StatePart`].
    state: [AtomicUsize; 3],
    caches: AtomicUsize,
    scores: AtomicUsize,
    reserved: AtomicUsize,
    /// The part of `reserved` that is request bodies.
    uploads: AtomicUsize,
    /// The resident set less the reservations, when it was last measured.
    resident: AtomicUsize,
    /// Since when that has been over the budget, and when it was last measured.
    overdrawn: Mutex<Option<[Timestamp; 2]>>,
    /// Large reservations wait in order of arrival.
    line: tokio::sync::Mutex<()>,
    released: Notify,
}

#[derive(Clone, Copy)]
pub enum StatePart {
    Sequencer,
    Items,
    Queues,
}

/// The memory budget and its use, in bytes.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct BudgetStatus {
    pub total: usize,
    pub state: usize,
    /// Past this, writes that add to the state get 507.
    pub state_limit: usize,
    /// What the caches may hold.
    pub caches: usize,
    /// Held by requests and replies, and by cached pages.
    pub reserved: usize,
}

impl Memory {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self::within(system::memory_limit(), limits)
    }

    fn within(process_limit: usize, limits: &Limits) -> Self {
        let share = |percent| process_limit / 100 * percent;
        let wanted = limits.state_bytes.map_or(share(STATE_PERCENT), |bytes| bytes as usize);
        let state_limit =
            wanted.min(share(STATE_PERCENT_MAX).saturating_sub(CACHES_BYTES).max(share(STATE_PERCENT)));
        if state_limit < wanted {
            let most = ByteSize(state_limit as u64);
            tracing::warn!("`limits.state_bytes` is more than the memory allows, and is lowered to {most}");
        }
        Self(Arc::new(Budget {
            process_limit,
            state_limit,
            upload_limit: limits.in_flight_bytes as usize,
            state: Default::default(),
            caches: 0.into(),
            scores: 0.into(),
            reserved: 0.into(),
            uploads: 0.into(),
            resident: 0.into(),
            overdrawn: None.into(),
            line: Default::default(),
            released: Notify::new(),
        }))
    }

    /// Charges a cache, and gives its capacity: `wanted` bytes, or `percent_max` of memory if that is less.
    pub(crate) fn charge_cache(&self, wanted: usize, percent_max: usize) -> u64 {
        let bytes = wanted.min(self.0.share(percent_max));
        self.0.caches.fetch_add(bytes, Relaxed);
        bytes as u64
    }

    /// Charges the cache of scores and windows, and gives its capacity. It may borrow half of what the
    /// state has left, but takes no more than some tens of boards could use.
    pub(crate) fn charge_scores(&self) -> usize {
        const LEAST_USEFUL_BYTES: usize = 16 << 20;
        let useful = LEAST_USEFUL_BYTES + 4 * self.0.state[StatePart::Items as usize].load(Relaxed);
        let bytes = useful.min(self.0.share(SCORES_PERCENT) + self.state_bytes_left() / 2);
        self.0.scores.store(bytes, Relaxed);
        bytes
    }

    pub(crate) fn report(&self, part: StatePart, bytes: usize) {
        self.0.state[part as usize].store(bytes, Relaxed);
    }

    /// A state machine reports its size again, however soon, once it may have grown by this much.
    pub(crate) fn report_interval(&self) -> usize {
        self.0.state_limit / 256
    }

    pub(crate) fn measure_process(&self, now: Timestamp) {
        let budget = &self.0;
        let resident = system::resident_bytes().saturating_sub(budget.reserved.load(Relaxed));
        budget.resident.store(resident, Relaxed);
        let overdrawn = &mut *budget.overdrawn.lock();
        let since = overdrawn.map_or(now, |[since, _]| since);
        *overdrawn = (resident > budget.total()).then_some([since, now]);
    }

    pub(crate) fn state_bytes(&self) -> usize {
        self.0.state_bytes()
    }

    fn state_bytes_left(&self) -> usize {
        self.0.state_limit.saturating_sub(self.state_bytes())
    }

    /// Refuses a write that adds to the state, if that is full.
    pub(crate) fn check_state_can_grow(&self) -> Result<()> {
        let budget = &self.0;
        if budget.state_bytes() > budget.state_limit {
            return Err(full("state", budget.state_limit));
        }
        if budget.resident.load(Relaxed) <= budget.total() {
            return Ok(());
        }
        Err(match *budget.overdrawn.lock() {
            Some([since, now]) if now - since > RELEASE_TIME => full("process", budget.total()),
            _ => Code::Overloaded.error("the server is short of memory; try again shortly"),
        })
    }

    /// Refuses even an edit or a view, if those have filled the margin beyond a full state.
    pub(crate) fn check_state_can_change(&self) -> Result<()> {
        let limit = self.0.state_limit.max(self.0.share(STATE_PERCENT)) + self.0.share(MARGIN_PERCENT);
        if self.state_bytes() > limit { Err(full("state", limit)) } else { Ok(()) }
    }

    /// Refuses a streamed upload as soon as the `bytes` that it would add to the state do not fit there.
    pub fn check_state_has(&self, bytes: usize) -> Result<()> {
        let left = self.state_bytes_left();
        if bytes <= left.max(SMALL_BYTES) {
            return Ok(());
        }
        Err(Code::StorageFull.error(format_args!(
            "this needs more than the {} of memory that is left for the state: send less, or raise \
             `limits.state_bytes`",
            ByteSize(left as u64)
        )))
    }

    /// The most that one request may reserve.
    pub(crate) fn request_max(&self) -> usize {
        self.0.request_max()
    }

    /// The same, but less if the process holds more than the budget accounts for.
    pub(crate) fn request_free(&self) -> usize {
        self.0.reserved_max(usize::MAX) / 4 * 3
    }

    pub(crate) fn status(&self) -> BudgetStatus {
        let budget = &self.0;
        BudgetStatus {
            total: budget.total(),
            state: budget.state_bytes(),
            state_limit: budget.state_limit,
            caches: budget.cache_bytes(),
            reserved: budget.reserved.load(Relaxed),
        }
    }
}

impl Budget {
    fn share(&self, percent: usize) -> usize {
        self.process_limit / 100 * percent
    }

    fn total(&self) -> usize {
        self.share(BUDGET_PERCENT)
    }

    fn state_bytes(&self) -> usize {
        self.state.iter().map(|part| part.load(Relaxed)).sum()
    }

    fn cache_bytes(&self) -> usize {
        self.caches.load(Relaxed) + self.scores.load(Relaxed)
    }

    /// What the state and the caches leave for reservations.
    fn capacity(&self) -> usize {
        self.total()
            .saturating_sub(self.state_bytes() + self.cache_bytes())
            .max(self.share(REQUESTS_PERCENT_MIN))
    }

    /// Some is left for cached pages and for others, or a request of this size might wait for ever.
    fn request_max(&self) -> usize {
        self.capacity() / 4 * 3
    }

    /// The most that all reservations may come to, for one of `bytes` to be granted.
    fn reserved_max(&self, bytes: usize) -> usize {
        if bytes <= SMALL_BYTES {
            return self.capacity() + self.share(MARGIN_PERCENT);
        }
        let unused = self.total().saturating_sub(self.resident.load(Relaxed));
        self.capacity().min(unused.max(self.share(REQUESTS_PERCENT_MIN)))
    }
}

fn full(what: &str, limit: usize) -> Error {
    Code::StorageFull.error(format_args!(
        "the {what} has filled its {} of memory: delete items or messages, set `retention`, or raise \
         `limits.state_bytes` or the server's memory",
        ByteSize(limit as u64)
    ))
}
