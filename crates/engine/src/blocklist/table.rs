//! The ids of one layer: an exact set behind a Bloom filter.
//!
//! A large table is cut into parts by hash, so that building, merging and storing it handle a part
//! at a time. Invariant: a table has one part or [`PARTS`], and each id is in the part for its hash.

use hotlist_model::{Id, IdSet, Ids, Timestamp};
use serde::{Deserialize, Serialize, Serializer};

use super::bloom::BloomFilter;
use crate::column::Column;
use crate::stored;

pub const PARTS: usize = 64;
/// A table with more ids than this is cut into parts.
const UNCUT_IDS_MAX: usize = 4096;
/// In a column of times, this stands for "never". It is the default, so a list with no `ttl` holds no times.
const FOREVER: Timestamp = Timestamp(0);
/// The time of an id that is not blocked.
pub const REMOVED: Timestamp = Timestamp::MIN;

/// Which of `parts` parts holds the id with `hash`.
#[inline]
pub fn part_of(hash: u64, parts: usize) -> usize {
    (hash >> 58) as usize & (parts - 1)
}

pub fn parts_for(ids: usize) -> usize {
    if ids > UNCUT_IDS_MAX { PARTS } else { 1 }
}

/// Ids, each with the time at which its block ends. It is stored as its columns.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<stored::BlockedIds>")]
pub struct IdTable {
    pub(super) parts: Vec<Part>,
    /// By this time a quarter of the blocks have ended, so the table is worth rewriting.
    pub(super) stale_at: Timestamp,
}

impl IdTable {
    pub(super) fn new(parts: Vec<Part>) -> Self {
        let len: usize = parts.iter().map(|part| part.ids.len()).sum();
        // A sample is enough, and is in no order of time, since the parts are cut by hash.
        let times = parts.iter().flat_map(|part| part.until.written()).step_by(len / 1000 + 1);
        let mut ends: Vec<_> = times.copied().filter(|&until| until != FOREVER && until != REMOVED).collect();
        ends.sort_unstable();
        let stale_at = ends.get(len / (len / 1000 + 1) / 4).copied().unwrap_or(Timestamp::MAX);
        Self { parts, stale_at }
    }

    /// The distinct ids of `ids`, with no times.
    pub(super) fn of(ids: &Ids) -> Self {
        let mut sizes = vec![0; parts_for(ids.len())];
        let count = sizes.len();
        ids.iter().for_each(|id| sizes[part_of(id.stable_hash(), count)] += 1);
        let mut columns: Vec<_> = sizes.into_iter().map(Ids::with_capacity).collect();
        ids.iter().for_each(|id| columns[part_of(id.stable_hash(), count)].push(id));
        let part = |ids: Ids| Part::of(ids.len(), ids.iter().map(|id| (id, Timestamp::MAX)));
        Self::new(columns.into_iter().map(part).collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.parts.iter().map(|part| part.ids.len()).sum()
    }

    /// The ids, a part at a time.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Ids> {
        self.parts.iter().map(|part| part.ids.ids())
    }

    #[inline]
    pub(super) fn part(&self, hash: u64) -> &Part {
        &self.parts[part_of(hash, self.parts.len())]
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let bytes =
            |part: &Part| part.ids.memory_bytes() + part.until.memory_bytes() + size_of_val(&*part.filter.0);
        self.parts.iter().map(bytes).sum()
    }
}

impl Serialize for IdTable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.parts
                .iter()
                .map(|part| stored::BlockedIds { ids: part.ids.ids().clone(), until: (&part.until).into() }),
        )
    }
}

impl TryFrom<Vec<stored::BlockedIds>> for IdTable {
    type Error = &'static str;

    fn try_from(stored: Vec<stored::BlockedIds>) -> Result<Self, Self::Error> {
        let count = stored.len();
        let part = |(index, stored::BlockedIds { ids, until })| {
            let is_in_place = ids.iter().all(|id| part_of(id.stable_hash(), count) == index);
            let part = Part { filter: BloomFilter::of(&ids), ids: ids.into(), until: until.into() };
            let is_sound = part.ids.is_distinct() && part.until.written().len() <= part.ids.len();
            (is_in_place && is_sound).then_some(part)
        };
        let parts: Option<_> = stored.into_iter().enumerate().map(part).collect();
        parts.filter(|_| count == 1 || count == PARTS).map(Self::new).ok_or("a blocklist is damaged")
    }
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub ids: IdSet,
    until: Column<Timestamp>,
    pub filter: BloomFilter,
}

impl Part {
    /// A part with about `len` ids. Of two times for one id, the later in `blocks` stands.
    pub fn of<'a>(len: usize, blocks: impl Iterator<Item = (Id<'a>, Timestamp)>) -> Self {
        let (mut ids, mut until) = (IdSet::with_capacity(len), Column::default());
        blocks.for_each(|(id, end)| until.set(ids.intern(id), in_column(end)));
        Self { filter: BloomFilter::of(ids.ids()), ids, until }
    }

    #[inline]
    pub fn find(&self, id: Id, hash: u64) -> Option<u32> {
        if self.filter.may_hold(hash) { self.ids.find(id) } else { None }
    }

    #[inline]
    pub fn until(&self, number: u32) -> Timestamp {
        Some(self.until.get(number)).filter(|&until| until != FOREVER).unwrap_or(Timestamp::MAX)
    }

    /// How many of its blocks have ended.
    pub fn ended(&self, now: Timestamp) -> usize {
        self.until.written().iter().filter(|&&until| until != FOREVER && until <= now).count()
    }

    pub fn put(&mut self, id: Id, until: Timestamp) {
        self.until.set(self.ids.intern(id), in_column(until));
        self.filter.insert(id.stable_hash());
        if self.filter.is_outgrown(self.ids.len()) {
            self.filter = BloomFilter::of(self.ids.ids());
        }
    }
}

fn in_column(until: Timestamp) -> Timestamp {
    match until {
        Timestamp::MAX => FOREVER,
        FOREVER => REMOVED,
        _ => until,
    }
}
