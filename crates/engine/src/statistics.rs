//! The size of the state.

use serde::Serialize;

/// The size of the state.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Statistics {
    /// All events that were ever accepted.
    pub events: u64,
    pub items: usize,
    /// The ids that have events, but were never sent as items. With `auto_create` they are items too.
    pub unsent_ids: usize,
    /// The once-per-actor events that are remembered.
    pub votes: usize,
    /// The counts in the history: one for each item, kind and stretch of time with any events.
    pub history_buckets: usize,
    pub memory: Memory,
}

/// Bytes in memory.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Memory {
    pub items: usize,
    pub votes: usize,
    pub history: usize,
    pub blocklists: usize,
    pub receipts: usize,
    pub queues: usize,
    /// Scores, windows and the indexes of channels and authors. They are rebuilt when a list needs them.
    pub caches: usize,
}

impl Memory {
    pub fn total(&self) -> usize {
        self.items + self.votes + self.history + self.blocklists + self.receipts + self.queues + self.caches
    }
}

/// What some settings would do to the items.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expiring {
    pub items: usize,
    pub deleted: usize,
}
