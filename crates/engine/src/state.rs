//! The state: the definitions, the shards, and what lies between them.

use std::ops::Range;
use std::sync::Arc;

use hotlist_model::limits::SHARDS;
use hotlist_model::{Limits, OwnedId, Receipts, Result, Timestamp};
use hotlist_queue::Queues;
use rapidhash::v3::RapidSecrets;
use serde::Serialize;

use crate::jobs::Ledger;
use crate::lag::Rotation;
use crate::names::Names;
use crate::rank::Clocks;
use crate::shard::{DEFAULT_BOARDS, Shard, Shared};
use crate::{Blocklists, Catalog, Idempotency, NewNames, Outcome, Settings, Stamp};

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
    /// They may lag behind the log. Read them through the methods in `lag.rs`.
    pub(crate) shards: Vec<Shard>,
    pub(crate) clocks: Clocks,
    /// How many boards may keep their scores between two lists. Windows may take as much again.
    pub(crate) scored_boards_max: usize,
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
    /// What reading the default boards would add to that, and a checkpoint with its copy of the names.
    #[serde(skip)]
    pub reserved_bytes: usize,
}

/// What some settings would do to the items.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expiring {
    pub items: usize,
    pub deleted: usize,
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
            scored_boards_max: usize::MAX,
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

    /// How many items there are, and how many of them `settings` would delete at `now`.
    pub fn items_expiring(&mut self, settings: &Settings, now: Timestamp) -> Expiring {
        let (shards, shared) = self.all_shards();
        let mut expiring = Expiring::default();
        for shard in shards {
            let is_item = |&slot: &u32| shard.items.flags.get(slot).exists(shared.catalog.settings());
            expiring.items += shard.items.count(shared.catalog.settings());
            expiring.deleted += shard.expired(now, settings).filter(is_item).count();
        }
        expiring
    }

    /// The size with at least the events before `time` counted.
    pub fn statistics(&mut self, time: Timestamp) -> Statistics {
        self.shards_as_of(time);
        let memory = Memory {
            items: self.names.memory_bytes(),
            blocklists: self.blocklists.snapshot().values().map(|list| list.memory_bytes()).sum(),
            receipts: self.receipts.memory_bytes(),
            queues: self.queues.memory_bytes(),
            ..Memory::default()
        };
        let mut statistics = Statistics {
            events: self.events,
            memory,
            reserved_bytes: self.names.memory_bytes(),
            ..<_>::default()
        };
        self.shards.iter().for_each(|shard| shard.measure(self.catalog.settings(), &mut statistics));
        statistics
    }

    /// Keeps the scores and windows of further boards within `bytes`. Past that, the least recently read go.
    pub fn leave_for_scores(&mut self, bytes: usize) {
        let slots: usize = self.shards.iter().map(|shard| shard.items.len()).sum();
        let held = self.shards.iter().map(|shard| shard.cache.scored_boards()).fold(0, Ord::max);
        let more = bytes / 2 / (slots.max(1) * size_of::<f64>());
        self.scored_boards_max = (held.min(self.scored_boards_max) + more).max(DEFAULT_BOARDS);
    }

    /// A reader's time, which never lies before the latest entry.
    pub(crate) fn reading_time(&self, now: Timestamp) -> Timestamp {
        now.max(self.stamp.time())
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
