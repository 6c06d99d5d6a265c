//! What the item thread owns: the shards, and the entries that they have yet to work off.

use std::collections::VecDeque;
use std::sync::Arc;

use hotlist_engine::{ItemWork, Items, Statistics};
use hotlist_model::Timestamp;

use super::backlog::BacklogShare;
use super::worker::Machine;
use crate::memory::{Memory, Reservation, StatePart};

pub struct ItemThread {
    pub items: Items,
    memory: Memory,
    /// The entries that hold back writers, with the time at which each came. They do so until no work is
    /// due. Events may go on waiting after that, to be counted in larger batches.
    backlog: Vec<(Timestamp, BacklogShare)>,
    /// The growth of each entry that has pending tasks, with its time in the log, oldest first.
    growth: VecDeque<(Timestamp, Arc<Reservation>)>,
    growth_bytes: usize,
    /// How much the state may have grown since its size was reported.
    unreported_bytes: usize,
}

/// What an entry holds until the shards have dealt with it.
pub struct Unfinished {
    pub since: Timestamp,
    pub backlog: BacklogShare,
    pub growth: Arc<Reservation>,
}

impl ItemThread {
    pub fn new(items: Items, memory: Memory) -> Self {
        let (backlog, growth) = Default::default();
        let mut thread = Self { items, memory, backlog, growth, growth_bytes: 0, unreported_bytes: 0 };
        thread.report_size();
        thread
    }

    pub fn take(&mut self, work: ItemWork, entry: Option<Unfinished>) {
        self.items.take(work);
        if let Some(Unfinished { since, backlog, growth }) = entry {
            self.backlog.push((since, backlog));
            self.growth_bytes += growth.bytes();
            self.growth.push_back((self.items.stamp().time(), growth));
        }
    }

    pub fn report_size(&mut self) -> Statistics {
        let statistics = self.items.statistics();
        self.memory.report(StatePart::Items, statistics.memory.total() - statistics.memory.caches);
        self.items.set_cache_bytes(self.memory.charge_scores());
        self.unreported_bytes = 0;
        statistics
    }

    /// Whether the events that wait hold so much of the budget that they should be counted at once.
    fn is_short_of_memory(&self) -> bool {
        self.growth_bytes > self.memory.request_max() / 4
    }
}

impl Machine for ItemThread {
    fn settle(&mut self) -> Option<Timestamp> {
        let done_until = self.items.done_until();
        let done = self.growth.partition_point(|(time, _)| *time < done_until);
        let done_bytes: usize = self.growth.range(..done).map(|(_, growth)| growth.bytes()).sum();
        (self.growth_bytes, self.unreported_bytes) =
            (self.growth_bytes - done_bytes, self.unreported_bytes + done_bytes);
        // The new size is charged before the reservations that stood for it are given back.
        if self.unreported_bytes > self.memory.report_interval() {
            self.report_size();
        }
        self.growth.drain(..done);

        if self.items.has_due_work() || self.is_short_of_memory() {
            return Some(self.backlog.first().map_or(Timestamp::MAX, |(since, _)| *since));
        }
        self.backlog.clear();
        None
    }

    fn step(&mut self, is_wanted: &(dyn Fn() -> bool + Sync)) {
        if self.is_short_of_memory() {
            self.items.catch_up();
        } else {
            self.items.step(is_wanted);
        }
    }
}
