//! The node's clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use hotlist_model::{Duration, Timestamp};

/// The system's clock, or for tests one that moves only when it is told to. Clones share it.
#[derive(Clone, Debug)]
pub struct Clock {
    manual: bool,
    /// Milliseconds ahead of the system's clock, or for a manual clock the time itself.
    offset: Arc<AtomicI64>,
}

impl Clock {
    pub fn system() -> Self {
        Self { manual: false, offset: Arc::default() }
    }

    pub fn manual(start: Timestamp) -> Self {
        Self { manual: true, offset: Arc::new(start.0.into()) }
    }

    pub fn now(&self) -> Timestamp {
        (if self.manual { Timestamp(0) } else { Timestamp::now() }) + Duration(self.offset.load(Relaxed))
    }

    pub fn advance(&self, by: Duration) {
        self.offset.fetch_add(by.0, Relaxed);
    }

    /// Keeps to the database's clock, which times the entries of a cluster. It was read at some
    /// moment between `asked_at` and now, so only a time outside those shows a difference.
    pub(crate) fn follow(&self, database: Timestamp, asked_at: Timestamp) {
        let now = self.now();
        if !self.manual {
            self.advance(database - database.clamp(asked_at.min(now), now));
        }
    }
}
