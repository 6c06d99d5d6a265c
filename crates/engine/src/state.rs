//! The state: the definitions, the shards, and what lies between them.

use std::ops::Range;
use std::sync::Arc;

use hotlist_model::limits::SHARDS;
use hotlist_model::{Limits, OwnedId, Result, Timestamp};
use hotlist_queue::Queues;
use rapidhash::v3::RapidSecrets;
use rayon::prelude::*;
use serde::Serialize;

use crate::apply::Rotation;
use crate::jobs::Ledger;
use crate::names::Names;
use crate::rank::Clocks;
use crate::receipts::Receipts;
use crate::shard::{Shard, Shared, shards_per_thread};
use crate::{Blocklists, Catalog, Idempotency, NewNames, Outcome, Stamp};

/// Everything that the log adds up to. `apply.rs` changes it, and `rank/` and `item.rs` read it.
#[derive(Debug)]
pub struct State {
    pub(crate) stamp: Stamp,
    /// The seed of the first entry. It salts fingerprints, so that nobody can make two collide.
    pub(crate) salt: Option<u64>,
    pub(crate) events: u64,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) blocklists: Blocklists,
    pub(crate) names: Names,
    pub(crate) receipts: Receipts,
    pub(crate) queues: Queues,
    pub(crate) jobs: Ledger,
    /// They may lag behind the log. Read them through [`shard`](Self::shard) and [`all_shards`](Self::all_shards).
    pub(crate) shards: Vec<Shard>,
    pub(crate) clocks: Clocks,
    pub(crate) rotation: Rotation,
    pub(crate) epoch: u64,
}

impl Default for State {
    fn default() -> Self {
        Self::holding(0..SHARDS)
    }
}

/// The size of the state.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Statistics {
    /// All events that were ever accepted.
    pub events: u64,
    pub items: usize,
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
}

impl Memory {
    pub fn total(&self) -> usize {
        self.items + self.votes + self.history + self.blocklists + self.receipts + self.queues
    }
}

impl State {
    /// An empty state that keeps only the items of `shards`.
    pub fn holding(shards: Range<usize>) -> Self {
        let shard =
            |index| Shard::skipping_through(if shards.contains(&index) { Stamp::MIN } else { Stamp::MAX });
        Self {
            stamp: Stamp::MIN,
            salt: None,
            events: 0,
            catalog: Arc::default(),
            blocklists: Blocklists::default(),
            names: Names::default(),
            receipts: Receipts::default(),
            queues: Queues::default(),
            jobs: Ledger::default(),
            shards: (0..SHARDS).map(shard).collect(),
            clocks: Clocks::default(),
            rotation: Rotation::default(),
            epoch: 0,
        }
    }

    /// The stamp of the latest entry.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn blocklists(&self) -> &Blocklists {
        &self.blocklists
    }

    /// Goes up with each change that must show in the very next read, such as hiding an item.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The answer that a write got before, if it is a repeat.
    pub fn receipt(&self, write: Idempotency) -> Option<Result<Outcome>> {
        self.receipts.find(write, self.stamp.time())
    }

    /// Refuses items that would take the number of channels or attribute names past its limit.
    pub fn check_room(&self, names: &NewNames, limits: &Limits) -> Result<()> {
        self.names.check_room(names, limits)
    }

    /// The first `limit` channels that were ever named and start with `prefix`, oldest first.
    pub fn channels(&self, prefix: &str, limit: usize) -> Vec<OwnedId> {
        let matching = self.names.channels.iter().filter(|id| id.with_text(|text| text.starts_with(prefix)));
        matching.take(limit).map(OwnedId::from).collect()
    }

    pub fn statistics(&mut self) -> Statistics {
        self.catch_up(|_| true);
        let memory = Memory {
            items: self.names.memory_bytes(),
            blocklists: self.blocklists.snapshot().values().map(|list| list.memory_bytes()).sum(),
            receipts: self.receipts.memory_bytes(),
            queues: self.queues.memory_bytes(),
            ..Memory::default()
        };
        let mut statistics = Statistics { events: self.events, memory, ..Statistics::default() };
        self.shards.iter().for_each(|shard| shard.measure(self.catalog.settings(), &mut statistics));
        statistics
    }

    /// A reader's time, which never lies before the latest entry.
    pub(crate) fn reading_time(&self, now: Timestamp) -> Timestamp {
        now.max(self.stamp.time())
    }

    /// One shard, with every event counted, and beside it all that a shard may read.
    pub(crate) fn shard(&mut self, index: usize) -> (&mut Shard, Shared<'_>) {
        let (shards, shared) = self.split();
        shards[index].catch_up(&shared);
        (&mut shards[index], shared)
    }

    /// The same for all of them.
    pub(crate) fn all_shards(&mut self) -> (&mut [Shard], Shared<'_>) {
        self.catch_up(|_| true);
        self.split()
    }

    /// Has the shards that are `chosen` count the events that wait in them.
    pub(crate) fn catch_up(&mut self, chosen: impl Fn(usize) -> bool) {
        let (shards, shared) = self.split();
        let behind =
            shards.iter_mut().enumerate().filter(|(index, shard)| shard.waiting.rows() > 0 && chosen(*index));
        let behind: Vec<_> = behind.map(|(_, shard)| shard).collect();
        let rows = behind.iter().map(|shard| shard.waiting.rows()).sum();
        behind
            .into_par_iter()
            .with_min_len(shards_per_thread(rows))
            .for_each(|shard| shard.catch_up(&shared));
    }

    /// The shards as they are, for giving them tasks.
    pub(crate) fn split(&mut self) -> (&mut [Shard], Shared<'_>) {
        let shared = Shared {
            catalog: &self.catalog,
            names: &self.names,
            zone: self.catalog.timezone().cloned().unwrap_or_default(),
            salt: RapidSecrets::seed(self.salt.unwrap_or_default()),
        };
        (&mut self.shards, shared)
    }
}
