//! One hundredth of the items, with their counts, history and votes.
//!
//! A shard depends only on itself, its tasks and what is [`Shared`]. Inside it an item is a slot in
//! dense columns, and slots never leave it. Each change here is one task of `items/pending.rs`.

mod ballot;
mod cache;
mod checkpoint;
mod counters;
mod counts;
mod events;
mod eviction;
mod fields;
mod grid;
mod history;
mod postings;
mod scorer;
mod scores;
mod sink_totals;
mod sparse_counts;
mod view;
mod votes;

use hashbrown::HashSet;
use hotlist_model::limits::{HISTORY, SHARDS};
use hotlist_model::{BodyId, Counting, Id, ItemPatch, Kind, Timestamp, Zone};
use rapidhash::v3::RapidSecrets;

use self::cache::Cache;
pub use self::cache::{Numbering, Progress};
pub use self::checkpoint::Unlabelled;
use self::counts::Counts;
pub use self::events::EventSlice;
pub use self::eviction::Needs;
use self::fields::Fields;
pub use self::fields::Flags;
pub use self::grid::window_start;
pub use self::scorer::Scorer;
pub use self::scores::{SCORE_BYTES_PER_WORD, ScoreColumn};
use self::sink_totals::SinkTotals;
use self::votes::Votes;
use crate::names::{Label, Names, Released, take_labels};
use crate::{Catalog, Settings, Stamp, Statistics};

/// An item's row in its shard's columns.
pub type Slot = u32;

/// What every shard may read.
pub struct Shared<'a> {
    pub catalog: &'a Catalog,
    pub names: &'a Names,
    pub zone: &'a Zone,
    pub salt: &'a RapidSecrets,
}

impl<'a> Shared<'a> {
    pub fn new(catalog: &'a Catalog, names: &'a Names, salt: &'a RapidSecrets) -> Self {
        Self { catalog, names, zone: catalog.zone(), salt }
    }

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

#[derive(Debug, Default)]
pub struct Shard {
    pub items: Fields,
    pub counts: Counts,
    pub votes: Votes,
    pub sink_totals: SinkTotals,
    /// Derived from the rest, and never stored.
    pub cache: Cache,
}

impl Shard {
    /// Changes items, and with `creates` makes those that are new. It takes over `labels`, which
    /// are for the names in the patches.
    pub fn put(
        &mut self,
        patches: &[ItemPatch<BodyId>],
        mut labels: &[Label],
        creates: bool,
        stamp: Stamp,
        shared: &Shared,
        released: &mut Released,
    ) {
        /// How many items have their memory asked for at a time.
        const PREFETCHED_ROWS: usize = 64;
        for patches in patches.chunks(PREFETCHED_ROWS) {
            self.items.prefetch(patches.iter().map(|patch| patch.id.id()));
            for patch in patches {
                let (author, channels) = take_labels(patch, &mut labels);
                if !creates && self.items.find(patch.id.id(), shared.catalog.settings()).is_none() {
                    released.authors.push(author);
                    released.channels.extend(channels);
                    continue;
                }
                let slot = self.items.put(patch, stamp, shared, released);
                let new_author =
                    patch.author.value().is_some() && self.items.set_author(slot, author, released);
                let new_channels =
                    patch.channels.value().is_some() && self.items.set_channels(slot, channels, released);
                self.put_counts(slot, patch, shared);
                self.cache.item_changed(slot, new_author || new_channels);
            }
        }
    }

    fn put_counts(&mut self, slot: Slot, patch: &ItemPatch<BodyId>, shared: &Shared) {
        match patch.counts.value() {
            Some(Some(totals)) => {
                for &(kind, total) in totals {
                    self.counts.replace(kind, slot, total);
                    self.sink_totals.give(kind, slot, total);
                }
            }
            Some(None) => shared.catalog.kinds().iter().for_each(|kind| self.counts.replace(kind, slot, 0)),
            None => {}
        }
    }

    /// Leaves a tombstone for `id`.
    pub fn delete(&mut self, id: Id, stamp: Stamp, released: &mut Released) {
        if let Some(slot) = self.items.find_counted(id) {
            self.retire(slot, released);
        }
        let tombstone = self.items.slot(id, || stamp.time());
        self.items.flags.set(tombstone, Flags::DELETED);
        self.items.changed.set(tombstone, stamp);
    }

    /// Lists lose the item when its slot is rescored. The slot may stay in the postings of labels that
    /// other names come to have, which does no harm, since it is never listed again.
    fn retire(&mut self, slot: Slot, released: &mut Released) {
        self.items.retire(slot, released);
        self.cache.item_changed(slot, false);
    }

    /// Withdraws the votes of `actors` from the tables after `tables_done`, looking at about `budget`
    /// votes. If it does not get to the end, it gives how many tables are done.
    pub fn purge(
        &mut self,
        actors: &HashSet<u64>,
        tables_done: usize,
        budget: usize,
        stamp: Stamp,
    ) -> Option<usize> {
        self.counts.history.age(stamp.time());
        self.votes.purge(actors, tables_done, budget, |kind, slot, at| {
            self.counts.withdraw(kind, slot, at);
            self.items.changed.set(slot, stamp);
        })
    }

    /// The slots that have run out at `now`. An item does when it is past `retention`. An id that was
    /// never sent does when its last event is past `retention`, or too old for the history. A tombstone
    /// does when its last event is too old for the history, but never under `auto_create`, where the next
    /// event would bring its item back.
    pub fn expired(&self, now: Timestamp, settings: &Settings) -> impl Iterator<Item = Slot> {
        let kept_from = settings.retention.map_or(Timestamp::MIN, |retention| now - retention);
        let tombstones_kept_from = if settings.auto_create { Timestamp::MIN } else { now - HISTORY };
        let items = &self.items;
        items.slots().filter(move |&slot| match items.flags.get(slot) {
            flags if flags.has(Flags::RETIRED) => false,
            flags if flags.has(Flags::DELETED) => items.changed.get(slot).time() < tombstones_kept_from,
            flags if flags.has(Flags::SENT) => {
                items.published.get(slot) < kept_from && !items.pins.contains_key(&slot)
            }
            _ => items.changed.get(slot).time() < kept_from.max(tombstones_kept_from),
        })
    }

    /// Drops what has run out. It frees the retired slots if `sweep` is set, or if they are many.
    pub fn tidy(&mut self, now: Timestamp, settings: &Settings, sweep: bool, released: &mut Released) {
        self.counts.history.age(now);
        for slot in self.expired(now, settings).collect::<Vec<_>>() {
            self.retire(slot, released);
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
        self.sink_totals.keep(&kept);
        self.cache.renumber(kept);
    }

    /// The kinds of which `actor` has a standing vote on an item.
    pub fn votes_of(&self, actor: Id, slot: Slot, now: Timestamp, shared: &Shared) -> Vec<String> {
        let (actor, kinds) = (actor.fingerprint(shared.salt), shared.catalog.kinds());
        let standing =
            kinds.iter().filter(|&kind| self.votes.stands(kind, shared.period(kind, now), slot, actor));
        standing.map(|kind| kinds.name(kind).to_owned()).collect()
    }

    pub fn measure(&self, settings: &Settings, into: &mut Statistics) {
        into.items += self.items.count(settings);
        into.unsent_ids += self.items.count_unsent();
        into.memory.items +=
            self.items.memory_bytes() + self.counts.memory_bytes() + self.sink_totals.memory_bytes();
        into.memory.caches += self.cache_bytes();
        self.votes.measure(into);
        self.counts.history.measure(into);
    }
}
