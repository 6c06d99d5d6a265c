//! One hundredth of the items, with their counts, history and votes.
//!
//! A shard depends only on itself, its tasks and what is [`Shared`]. Inside it an item is a slot in
//! dense columns, and slots never leave it.

mod ballot;
mod cache;
mod counters;
mod counts;
mod events;
mod grid;
mod history;
mod items;
mod known;
mod scorer;
mod scores;
mod tally;
mod view;
mod votes;

use std::sync::Arc;

use hashbrown::HashSet;
use hotlist_model::limits::{HISTORY, SHARDS};
use hotlist_model::{BodyId, Counting, Id, ItemPatch, Kind, OwnedId, Timestamp, Zone};
use rapidhash::v3::RapidSecrets;
use serde::{Deserialize, Serialize};

use self::cache::Cache;
pub use self::cache::DEFAULT_BOARDS;
use self::counts::Counts;
pub use self::events::EventRun;
use self::events::Waiting;
pub use self::grid::window_start;
pub use self::items::Flags;
use self::items::Items;
use self::known::Known;
pub use self::scorer::Scorer;
use self::votes::Votes;
use crate::names::Names;
use crate::{Catalog, Settings, Stamp, Statistics};

/// An item's row in its shard's columns.
pub type Slot = u32;

/// What every shard may read.
pub struct Shared<'a> {
    pub catalog: &'a Catalog,
    pub names: &'a Names,
    pub zone: Zone,
    pub salt: RapidSecrets,
}

impl Shared<'_> {
    /// The one kind that a formula names, or with `None` all of them.
    fn kinds(&self, named: Option<Kind>) -> impl Iterator<Item = Kind> + use<> {
        self.catalog.kinds().iter().filter(move |&kind| named.is_none_or(|named| named == kind))
    }

    /// The start of the period in which a vote at `at` counts once.
    #[inline]
    fn period(&self, kind: Kind, at: Timestamp) -> Timestamp {
        match self.catalog.kinds().counting(kind) {
            Counting::OncePer(period) => (at + self.zone.offset(at)).floor(period),
            Counting::Once | Counting::Every => Timestamp::MAX,
        }
    }
}

/// How many shards one thread should take, for a turn of about `rows` rows in all. Waking another
/// thread costs more than a small turn does.
pub fn shards_per_thread(rows: usize) -> usize {
    if rows < 20_000 { SHARDS } else { 1 }
}

/// One shard's part of a command.
pub enum Task<'a> {
    Events(EventRun),
    Put(&'a ItemPatch<BodyId>),
    Patch(&'a ItemPatch<BodyId>),
    Delete(Id<'a>),
    /// A total that was read from this database.
    Import(&'a str, &'a (OwnedId, Kind, i64)),
    /// A total that is to be written to this table.
    Claim(&'a str, &'a (OwnedId, Kind, i64)),
    /// Withdraws the votes of the actors with these fingerprints.
    Purge(Arc<HashSet<u64>>),
    /// Drops what has run out, and with `sweep` also frees the slots of dropped items.
    Tidy {
        sweep: bool,
    },
}

impl Task<'_> {
    /// Its cost, roughly, in events.
    pub fn rows(&self) -> usize {
        match self {
            // They are only put in line.
            Self::Events(_) => 0,
            Self::Put(_) | Self::Patch(_) | Self::Delete(_) => 4,
            Self::Import(..) | Self::Claim(..) => 2,
            Self::Purge(_) | Self::Tidy { .. } => 1000,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shard {
    pub items: Items,
    pub counts: Counts,
    pub votes: Votes,
    pub known: Known,
    #[serde(skip)]
    pub waiting: Waiting,
    #[serde(skip)]
    pub cache: Cache,
    /// Tasks up to this stamp are left out: the checkpoint of this shard already holds them.
    #[serde(skip)]
    pub skips_through: Stamp,
}

impl Shard {
    pub fn skipping_through(stamp: Stamp) -> Self {
        Self { skips_through: stamp, ..Self::default() }
    }

    pub fn apply(&mut self, task: Task, stamp: Stamp, shared: &Shared) {
        if stamp <= self.skips_through {
            return;
        }
        let (now, settings) = (stamp.time(), shared.catalog.settings());
        if !matches!(task, Task::Events(_)) {
            self.catch_up(shared);
            self.counts.history.age(now);
        }
        match task {
            Task::Events(run) => self.waiting.push(stamp, run),
            Task::Patch(patch) if self.items.find(patch.id.id(), settings).is_none() => {}
            Task::Put(patch) | Task::Patch(patch) => self.put(patch, stamp, shared),
            Task::Delete(id) => {
                // Lists lose the item when its old slot is rescored.
                if let Some(old) = self.items.delete(id, stamp) {
                    self.cache.item_changed(old, false);
                }
            }
            Task::Import(database, (id, kind, total)) => self.import(database, id.id(), *kind, *total, stamp),
            Task::Claim(table, (id, kind, total)) => self.claim(table, id.id(), *kind, *total),
            Task::Purge(actors) => self.votes.purge(&actors, |kind, slot, at| {
                self.counts.withdraw(kind, slot, at);
                self.items.changed.set(slot, stamp);
            }),
            Task::Tidy { sweep } => self.tidy(now, settings, sweep),
        }
    }

    fn put(&mut self, patch: &ItemPatch<BodyId>, stamp: Stamp, shared: &Shared) {
        let (slot, relabelled) = self.items.put(patch, stamp, shared);
        match patch.counts.value() {
            Some(Some(totals)) => {
                for &(kind, total) in totals {
                    self.counts.replace(kind, slot, total);
                    self.known.give(kind, slot, total);
                }
            }
            Some(None) => shared.catalog.kinds().iter().for_each(|kind| self.counts.replace(kind, slot, 0)),
            None => {}
        }
        self.cache.item_changed(slot, relabelled);
    }

    /// The slots that are past `retention` at `now`, or hold only events that are too old to keep.
    pub fn expired(&self, now: Timestamp, settings: &Settings) -> impl Iterator<Item = Slot> {
        let kept_from = settings.retention.map_or(Timestamp::MIN, |retention| now - retention);
        let unsent_kept_from = if settings.auto_create { kept_from } else { now - HISTORY };
        let items = &self.items;
        items.slots().filter(move |&slot| match items.flags.get(slot) {
            flags if flags.has(Flags::RETIRED) || flags.has(Flags::DELETED) => false,
            flags if flags.has(Flags::SENT) => {
                items.published.get(slot) < kept_from && !items.pins.contains_key(&slot)
            }
            _ => items.changed.get(slot).time() < unsent_kept_from,
        })
    }

    fn tidy(&mut self, now: Timestamp, settings: &Settings, sweep: bool) {
        for slot in self.expired(now, settings).collect::<Vec<_>>() {
            self.items.retire(slot);
            self.cache.item_changed(slot, false);
        }
        let retired = self.items.flags.written().iter().filter(|flags| flags.has(Flags::RETIRED)).count();
        if retired * 4 > self.items.len() || (sweep && retired > 0) {
            self.sweep();
        }
        self.votes.tidy(now);
        self.counts.history.drop_unread_views(now);
        self.cache.drop_unread_scores(now);
    }

    /// Frees the retired slots, and renumbers the rest.
    fn sweep(&mut self) {
        let kept: Vec<Slot> =
            self.items.slots().filter(|&slot| !self.items.flags.get(slot).has(Flags::RETIRED)).collect();
        let mut moves = vec![None; self.items.len()];
        (0..).zip(&kept).for_each(|(new, &old)| moves[old as usize] = Some(new));
        self.items.keep(&kept, &moves);
        self.counts.keep(&kept, &moves);
        self.votes.renumber(&moves);
        self.known.keep(&kept);
        self.cache = Cache::default();
    }

    /// The kinds of which `actor` has a standing vote on an item.
    pub fn votes_of(&self, actor: Id, slot: Slot, now: Timestamp, shared: &Shared) -> Vec<String> {
        let (actor, kinds) = (actor.fingerprint(&shared.salt), shared.catalog.kinds());
        let standing =
            kinds.iter().filter(|&kind| self.votes.stands(kind, shared.period(kind, now), slot, actor));
        standing.map(|kind| kinds.name(kind).to_owned()).collect()
    }

    pub fn measure(&self, settings: &Settings, into: &mut Statistics) {
        into.items += self.items.count(settings);
        into.memory.items +=
            self.items.memory_bytes() + self.counts.memory_bytes() + self.cache.memory_bytes();
        into.memory.items += self.known.memory_bytes();
        // The windows of `trending` take as much as the scores of two boards.
        let unread = DEFAULT_BOARDS.saturating_sub(self.cache.scored_boards());
        into.reserved_bytes += (unread + unread.min(2)) * size_of::<f64>() * self.items.len();
        self.votes.measure(into);
        self.counts.history.measure(into);
    }
}
