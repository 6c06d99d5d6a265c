//! How well the replica is following the log. Health and metrics read this, and writes are refused by it.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use hotlist_model::{Code, Error, Result, Timestamp};
use parking_lot::Mutex;

pub struct Progress {
    /// The replica has every entry from before this time.
    complete_until: AtomicI64,
    /// Why the log cannot be followed.
    error: Mutex<Option<Error>>,
    /// A copy of whether there is an `error`, for the hot path.
    has_error: AtomicBool,
    /// Whether the state has been dropped, to make room for loading it afresh.
    is_unloaded: AtomicBool,
}

impl Progress {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            complete_until: now.0.into(),
            error: None.into(),
            has_error: false.into(),
            is_unloaded: false.into(),
        }
    }

    pub(super) fn complete_until(&self) -> Timestamp {
        Timestamp(self.complete_until.load(Relaxed))
    }

    pub(super) fn reach(&self, time: Timestamp) {
        self.complete_until.fetch_max(time.0, Relaxed);
        if self.has_error.swap(false, Relaxed) {
            *self.error.lock() = None;
            tracing::info!("this node is following the log again");
        }
    }

    pub(super) fn fail(&self, error: Error) {
        // Whatever the cause is here, another node may well take the write.
        if self.error.lock().replace(Code::Unavailable.error(&error)).is_none() {
            tracing::warn!(%error, "this node has stopped following the log, and refuses writes");
        }
        self.has_error.store(true, Relaxed);
    }

    pub(super) fn set_unloaded(&self, is_unloaded: bool) {
        self.is_unloaded.store(is_unloaded, Relaxed);
    }

    /// Fails while the log cannot be followed, so that no request waits for a database that is unavailable.
    pub fn check(&self) -> Result<()> {
        self.has_error.load(Relaxed).then(|| self.error.lock().clone()).flatten().map_or(Ok(()), Err)
    }

    /// Fails while there is no state to read.
    pub(super) fn check_loaded(&self) -> Result<()> {
        match self.is_unloaded.load(Relaxed) {
            true => Err(Code::Unavailable.error("this node is loading its state afresh")),
            false => Ok(()),
        }
    }
}
