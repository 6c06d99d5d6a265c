//! Backpressure: writes wait before the log while the item thread is too far behind it.
//!
//! Bulk writes wait early, so that a list never has much to catch up with. Small writes go by a count of
//! their own, in which a large entry weighs little. So they go on during an import, or a long purge.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Notify;

/// A write of up to this size is a small one.
const SMALL_BYTES: u64 = 16 << 10;
/// The item thread works this off in some tens of milliseconds.
const BULK_BACKLOG_MAX: u64 = 2 << 20;
const SMALL_BACKLOG_MAX: u64 = 32 << 20;
/// In the count for small writes, no entry weighs more than a group of small writes can.
const SMALL_ENTRY_WEIGHT_MAX: u64 = 256 << 10;

#[derive(Default)]
pub struct Backlog {
    bulk: AtomicU64,
    small: AtomicU64,
    shrunk: Notify,
}

/// One entry's part of the backlog. Drop it when the entry has been worked off.
pub struct BacklogShare {
    backlog: Arc<Backlog>,
    weight: u64,
}

impl Backlog {
    pub fn add(self: &Arc<Self>, weight: u64) -> BacklogShare {
        self.bulk.fetch_add(weight, Relaxed);
        self.small.fetch_add(weight.min(SMALL_ENTRY_WEIGHT_MAX), Relaxed);
        BacklogShare { backlog: self.clone(), weight }
    }

    pub async fn wait_for_room(&self, bytes: usize) {
        let (count, max) = match bytes as u64 {
            ..=SMALL_BYTES => (&self.small, SMALL_BACKLOG_MAX),
            _ => (&self.bulk, BULK_BACKLOG_MAX),
        };
        while count.load(Relaxed) > max {
            let shrunk = self.shrunk.notified();
            if count.load(Relaxed) > max {
                shrunk.await;
            }
        }
    }
}

impl Drop for BacklogShare {
    fn drop(&mut self) {
        self.backlog.bulk.fetch_sub(self.weight, Relaxed);
        self.backlog.small.fetch_sub(self.weight.min(SMALL_ENTRY_WEIGHT_MAX), Relaxed);
        self.backlog.shrunk.notify_waiters();
    }
}
