//! How much log there is since the newest checkpoint, which decides when the next is due.

use parking_lot::Mutex;
use tokio::sync::Notify;

/// This much log replays in a second or two. A state that is larger waits for as much log as it
/// has bytes, so checkpoints never cost more than the writes themselves.
const LOG_WEIGHT_MAX: u64 = 384 << 20;

#[derive(Default)]
pub struct LogSize {
    figures: Mutex<Figures>,
    pub(super) became_due: Notify,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    /// Of the newest checkpoint that this node knows of.
    pub checkpoint_seq: u64,
    pub checkpoint_bytes: u64,
    pub log_weight: u64,
}

impl Figures {
    pub fn is_due(&self) -> bool {
        self.log_weight >= LOG_WEIGHT_MAX.max(self.checkpoint_bytes)
    }
}

impl LogSize {
    pub fn after(checkpoint_seq: u64, checkpoint_bytes: u64) -> Self {
        Self {
            figures: Figures { checkpoint_seq, checkpoint_bytes, log_weight: 0 }.into(),
            ..Self::default()
        }
    }

    pub fn add(&self, weight: u64) {
        let mut figures = self.figures.lock();
        figures.log_weight += weight;
        if figures.is_due() {
            self.became_due.notify_one();
        }
    }

    /// Has the next checkpoint written as soon as can be.
    pub fn make_due(&self) {
        let Figures { checkpoint_bytes, .. } = self.get();
        self.add(LOG_WEIGHT_MAX.max(checkpoint_bytes));
    }

    pub fn replace(&self, other: &Self) {
        *self.figures.lock() = other.get();
    }

    pub(super) fn get(&self) -> Figures {
        *self.figures.lock()
    }

    /// Notes a new checkpoint, which has made `covered` of the log's weight needless.
    pub(super) fn restart(&self, checkpoint_seq: u64, checkpoint_bytes: u64, covered: u64) {
        let figures = &mut *self.figures.lock();
        *figures = Figures {
            checkpoint_seq,
            checkpoint_bytes,
            log_weight: figures.log_weight.saturating_sub(covered),
        };
    }
}
