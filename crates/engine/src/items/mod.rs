//! The second state machine: the items, in 100 shards, and everything that reads them.
//!
//! [`Items::take`] only puts tasks in line for the shards (`pending.rs`). They are done in short steps,
//! when they are due or when a read needs them (`deferred_work.rs`). A read that takes more than a
//! step gives the thread back in between (`turn.rs`).
//!
//! Invariant: a shard does its tasks in log order, and sees the catalog as of each task's entry. So
//! what it comes to does not depend on when the steps ran.

mod checkpoint;
mod deferred_work;
mod pending;
mod purge;

use std::ops::Range;
use std::sync::Arc;

use hotlist_model::limits::SHARDS;
use hotlist_model::{BodyId, ItemPatch, Limits, OwnedId, Result, Timestamp};
use rapidhash::v3::RapidSecrets;

pub use self::checkpoint::EncodedShard;
use self::deferred_work::Rotation;
use self::pending::{Pending, Task};
use self::purge::Purge;
use crate::blocklist::IdTable;
use crate::by_shard::ByShard;
use crate::jobs::PreparedTotals;
use crate::names::{Attributes, Names};
use crate::rank::Ranking;
use crate::shard::{EventSlice, Shard, Shared};
use crate::{
    Blocklist, Catalog, Command, Expiring, NewNames, PreparedEvents, Sequencer, Settings, Stamp, Statistics,
};

/// A change to the `authors` blocklist of up to this many ids is taken in at once, and not in steps.
const FEW_AUTHORS: usize = 5000;

/// What one entry leaves for the items to do.
pub struct ItemWork {
    pub(crate) stamp: Stamp,
    pub(crate) salt: u64,
    pub(crate) events: u64,
    /// These three are as the whole entry left them.
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) attributes: Attributes,
    pub(crate) blocked_authors: Blocklist,
    pub(crate) changes: Vec<ItemChange>,
}

impl ItemWork {
    /// Whether it brings nothing but the entry's stamp.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }
}

pub(crate) enum ItemChange {
    /// Votes by the actors on `recheck` are dropped.
    Events {
        batch: Arc<PreparedEvents>,
        recheck: Option<Blocklist>,
    },
    /// Without `creates`, a patch for an item that does not exist is ignored.
    Put {
        patches: ByShard<ItemPatch<BodyId>>,
        creates: bool,
    },
    Delete(OwnedId),
    Import(PreparedTotals),
    Claim(PreparedTotals),
    /// The votes of these actors are withdrawn.
    Purge(Arc<IdTable>),
    /// These authors were blocked, or unblocked.
    Authors(Arc<IdTable>),
    Redefine(Arc<Catalog>),
    /// What has run out is dropped. `turn` goes up by one each minute.
    Tidy {
        turn: usize,
    },
}

pub struct Items {
    /// The stamp of the latest work that was taken.
    pub(crate) stamp: Stamp,
    pub(crate) catalog: Arc<Catalog>,
    salt: RapidSecrets,
    events: u64,
    /// They lag behind the log. A read first has them catch up, with `when_done` or `shard`.
    pub(crate) shards: Vec<Shard>,
    /// For each shard.
    pending: Vec<Pending>,
    rotation: Rotation,

    // All that follows is derived from the shards, and never stored.
    names: Names,
    pub(crate) ranking: Ranking,
}

impl Items {
    /// Empty shards that go on from `sequencer`. Those outside `held` stay empty.
    pub fn new(sequencer: &Sequencer, held: Range<usize>) -> Self {
        let work = sequencer.item_work(Vec::new());
        let pending =
            |index| Pending::new(&work.catalog, if held.contains(&index) { Stamp::MIN } else { Stamp::MAX });
        let mut items = Self {
            stamp: work.stamp,
            catalog: work.catalog.clone(),
            salt: RapidSecrets::seed(work.salt),
            events: work.events,
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            pending: (0..SHARDS).map(pending).collect(),
            rotation: Rotation::default(),
            names: Names::default(),
            ranking: Ranking::default(),
        };
        items.take(work);
        items
    }

    /// Puts an entry's tasks in line for the shards.
    pub fn take(&mut self, work: ItemWork) {
        let ItemWork { stamp, salt, events, catalog, attributes, blocked_authors, changes } = work;
        debug_assert!(stamp >= self.stamp, "work is taken in log order");
        if self.stamp == Stamp::MIN {
            self.salt = RapidSecrets::seed(salt);
        }
        (self.stamp, self.events, self.catalog) = (stamp, events, catalog);
        (self.names.attributes, self.names.blocked_authors) = (attributes, (blocked_authors, stamp.time()));
        changes.into_iter().for_each(|change| self.take_change(change));
    }

    fn take_change(&mut self, change: ItemChange) {
        match change {
            ItemChange::Events { batch, recheck } => {
                for (shard, slice) in EventSlice::all_of(&batch, recheck) {
                    self.rotation.rows += slice.rows();
                    self.push(shard, Task::Events(slice));
                }
            }
            ItemChange::Put { patches, creates } => {
                self.push_pieces(patches, |patches| Task::Put { patches, creates, labels: None });
            }
            ItemChange::Import(PreparedTotals { place, rows }) => {
                self.push_pieces(rows, |totals| Task::Import(place.clone(), totals));
            }
            ItemChange::Claim(PreparedTotals { place, rows }) => {
                self.push_pieces(rows, |totals| Task::Claim(place.clone(), totals));
            }
            ItemChange::Delete(id) => self.push(id.id().shard(), Task::Delete(id)),
            ItemChange::Purge(actors) => {
                let purge = Arc::new(Purge::new(actors));
                self.push_to_all(|_| Task::Purge { purge: purge.clone(), tables_done: 0 });
            }
            ItemChange::Authors(authors) if authors.len() > FEW_AUTHORS => self.names.recheck_all(),
            ItemChange::Authors(authors) => {
                self.names.recheck(authors.columns().flat_map(|ids| ids.iter()));
                self.forget_scores();
            }
            ItemChange::Redefine(catalog) => self.push_to_all(|_| Task::Redefine(catalog.clone())),
            ItemChange::Tidy { turn } => {
                // Freeing slots is slow, so the shards take turns at it.
                self.push_to_all(|shard| Task::Tidy { sweep: shard == turn % SHARDS });
                self.ranking.clocks.clear();
            }
        }
    }

    fn push(&mut self, shard: usize, task: Task) {
        self.pending[shard].push(self.stamp, task);
    }

    fn push_to_all(&mut self, task: impl Fn(usize) -> Task) {
        (0..SHARDS).for_each(|shard| self.push(shard, task(shard)));
    }

    fn push_pieces<T>(&mut self, rows: ByShard<T>, task: impl Fn(Vec<T>) -> Task) {
        rows.pieces.into_iter().for_each(|(shard, rows)| self.push(shard.into(), task(rows)));
    }

    fn forget_scores(&mut self) {
        self.shards.iter_mut().for_each(|shard| shard.cache.forget_scores());
    }

    /// The stamp of the latest work that was taken.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// Whether `command` is a batch of events whose items all have a slot. It may say false for an
    /// item that a pending task will create.
    pub fn knows_all(&self, command: &Command) -> bool {
        let Command::Events(batch) = command else { return false };
        let mut ids = batch.sums.events.items.iter().chain(batch.votes.events.items.iter());
        ids.all(|id| self.shards[id.shard()].items.find_any(id).is_some())
    }

    /// Refuses items that would take the number of channels or attribute names past its limit.
    pub fn check_names(&self, names: &NewNames, limits: &Limits) -> Result<()> {
        self.names.check_limits(names, limits)
    }

    /// How much the columns of attributes may grow for these items, as of the tasks that are done. The command's
    /// own [growth](Command::growth) cannot know: one value in a late slot gives its column a row for each slot before.
    pub fn attribute_growth(&self, names: &NewNames) -> usize {
        let mut bytes = 0;
        for (name, shards) in &names.attributes {
            let attribute = self.names.attribute(name);
            for index in (0..SHARDS).filter(|index| shards >> index & 1 == 1) {
                bytes += self.shards[index].items.attribute_growth(attribute, names.shard_rows[index]);
            }
        }
        bytes
    }

    /// The size of the items, as of the tasks that are done.
    pub fn statistics(&self) -> Statistics {
        let mut statistics = Statistics { events: self.events, ..Statistics::default() };
        statistics.memory.items = self.names.memory_bytes();
        self.shards.iter().for_each(|shard| shard.measure(self.catalog.settings(), &mut statistics));
        statistics
    }

    /// How many items there are, and how many of them `settings` would delete at `now`.
    pub(crate) fn expiring(&mut self, settings: &Settings, now: Timestamp) -> Expiring {
        self.finish_pending();
        let (mut expiring, current) = (Expiring::default(), self.catalog.settings());
        for shard in &self.shards {
            let is_item = |&slot: &u32| shard.items.flags.get(slot).exists(current);
            expiring.items += shard.items.count(current);
            expiring.deleted += shard.expired(now, settings).filter(is_item).count();
        }
        expiring
    }

    /// A reader's time, which never lies before the latest entry.
    pub(crate) fn reading_time(&self, now: Timestamp) -> Timestamp {
        now.max(self.stamp.time())
    }

    /// The shards as they are, and beside them all that a shard may read. It is for a read
    /// that has been through [`when_done`](Self::when_done).
    pub(crate) fn shards(&mut self) -> (&mut [Shard], Shared<'_>) {
        (&mut self.shards, Shared::new(&self.catalog, &self.names, &self.salt))
    }
}
