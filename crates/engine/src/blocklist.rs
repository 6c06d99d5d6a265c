//! Named sets of blocked ids: a Bloom filter in front of an exact set.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotlist_model::{Code, Duration, Id, IdSet, Ids, Result, Timestamp, prefetch, warm};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::column::Column;

/// The list whose events are dropped.
pub const ACTORS: &str = "actors";
/// The list whose items are unlisted.
pub const AUTHORS: &str = "authors";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BlocklistChange {
    pub list: String,
    pub add: Ids,
    /// Taken off after `add` is put on.
    pub remove: Ids,
    /// Also withdraws the once-per-actor events of those added to `actors`.
    pub purge: bool,
    pub ttl: Option<Duration>,
}

/// A handle on all lists, which the state shares with the threads that filter batches.
///
/// This is the state's one lock. Publishing an immutable copy instead would copy a list of
/// millions for each change to it.
#[derive(Clone, Debug)]
pub struct Blocklists(Arc<RwLock<BTreeMap<String, Blocklist>>>);

impl Default for Blocklists {
    fn default() -> Self {
        Self::from(BTreeMap::from([ACTORS, AUTHORS].map(|name| (name.to_owned(), Blocklist::default()))))
    }
}

impl From<BTreeMap<String, Blocklist>> for Blocklists {
    fn from(lists: BTreeMap<String, Blocklist>) -> Self {
        Self(Arc::new(RwLock::new(lists)))
    }
}

impl Blocklists {
    /// Looks at one list. Changes wait meanwhile, so be brief.
    pub fn read<T>(&self, name: &str, look: impl FnOnce(&Blocklist) -> T) -> Result<T> {
        let unknown = || Code::NotFound.error(format_args!("there is no blocklist {name:?}"));
        self.0.read_recursive().get(name).map(look).ok_or_else(unknown)
    }

    /// All lists as they are now. The copy shares whatever does not change afterwards.
    pub fn snapshot(&self) -> BTreeMap<String, Blocklist> {
        self.0.read().clone()
    }

    pub(crate) fn change(&self, change: &BlocklistChange, now: Timestamp) {
        let mut lists = self.0.write();
        let list = lists.entry(change.list.clone()).or_default();
        list.version += u64::from(!change.add.is_empty());
        let until = change.ttl.map_or(FOREVER, |ttl| now + ttl);
        for id in change.add.iter() {
            Arc::make_mut(&mut list.parts[part_of(id.stable_hash())]).put(id, until);
        }
        for id in change.remove.iter() {
            if list.contains(id, now) {
                Arc::make_mut(&mut list.parts[part_of(id.stable_hash())]).put(id, REMOVED);
            }
        }
    }

    /// Frees the removed and lapsed entries of one part of each list: a different part each `turn`.
    pub(crate) fn tidy(&self, turn: usize, now: Timestamp) {
        for list in self.0.write().values_mut() {
            let part = &mut list.parts[turn % PARTS];
            if part.lapsed(now) * 4 > part.entries.ids.len() {
                *part = Arc::new(part.without_lapsed(now));
            }
        }
    }
}

/// One list. It is cut into parts by hash, so that growing it, tidying it or changing it during a
/// checkpoint copies a part at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocklist {
    parts: Vec<Arc<Part>>,
    /// Goes up whenever ids are added.
    pub(crate) version: u64,
}

const PARTS: usize = 64;
/// The default of a column, so that a list with no `ttl` stores no times.
const FOREVER: Timestamp = Timestamp(0);
const REMOVED: Timestamp = Timestamp::MIN;

#[inline]
fn part_of(hash: u64) -> usize {
    (hash >> 58) as usize
}

impl Default for Blocklist {
    fn default() -> Self {
        let empty = Arc::new(Part::from(Entries::default()));
        Self { parts: vec![empty; PARTS], version: 0 }
    }
}

impl Blocklist {
    /// When the block on `id` ends: in the past, if it is not blocked.
    #[inline]
    pub fn until(&self, id: Id) -> Timestamp {
        let hash = id.stable_hash();
        let part = &self.parts[part_of(hash)];
        let number = if part.filter.may_hold(hash) { part.entries.ids.find(id) } else { None };
        number.map_or(REMOVED, |number| part.until(number))
    }

    #[inline]
    pub fn contains(&self, id: Id, now: Timestamp) -> bool {
        self.until(id) > now
    }

    /// The rows of `ids` that are blocked, in order.
    pub fn find(&self, ids: &Ids, now: Timestamp) -> Vec<u32> {
        let is_blocked = |&row: &u32| ids.get(row as usize).is_some_and(|id| self.contains(id, now));
        match ids.len() {
            _ if self.version == 0 => Vec::new(),
            few @ ..PARTS => (0..few as u32).filter(is_blocked).collect(),
            _ => {
                let mut rows = self.suspects(ids);
                let sets = || rows.iter().map(|&row| ids.id(row as usize)).map(|id| (self.part(id), id));
                sets().for_each(|(part, id)| part.entries.ids.prefetch(id));
                sets().for_each(|(part, id)| _ = part.entries.ids.guess(id));
                rows.retain(is_blocked);
                rows
            }
        }
    }

    fn part(&self, id: Id) -> &Part {
        &self.parts[part_of(id.stable_hash())]
    }

    /// The rows that the filter does not rule out.
    fn suspects(&self, ids: &Ids) -> Vec<u32> {
        let filters: [&[u64]; PARTS] = std::array::from_fn(|part| &*self.parts[part].filter.0);
        // That is, if there is an id for every other cache line.
        if ids.len() >= filters[0].len() * 4 {
            filters.into_iter().for_each(warm);
        }
        let (mut rows, mut suspects, mut ids) = (vec![0; ids.len()], 0, ids.iter());
        let mut probes = [(&0, 0); 64];
        for first in (0..rows.len()).step_by(probes.len()) {
            let probes = &mut probes[..ids.len().min(64)];
            for (probe, id) in probes.iter_mut().zip(ids.by_ref()) {
                let hash = id.stable_hash();
                let filter = filters[part_of(hash)];
                let (word, bits) = Filter::word_and_bits(filter.len(), hash);
                *probe = (&filter[word], bits);
                prefetch(probe.0);
            }
            for (&(word, bits), row) in probes.iter().zip(first as u32..) {
                rows[suspects] = row;
                suspects += usize::from(word & bits == bits);
            }
        }
        rows.truncate(suspects);
        rows
    }

    /// How many ids are blocked.
    pub fn size(&self, now: Timestamp) -> usize {
        self.parts.iter().map(|part| part.entries.ids.len() - part.lapsed(now)).sum()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let bytes = |Part { entries, filter }: &Part| {
            entries.ids.memory_bytes() + entries.until.memory_bytes() + size_of_val(&*filter.0)
        };
        self.parts.iter().map(|part| bytes(part)).sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Entries {
    ids: IdSet,
    until: Column<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Entries")]
struct Part {
    entries: Entries,
    #[serde(skip)]
    filter: Filter,
}

impl From<Entries> for Part {
    fn from(entries: Entries) -> Self {
        Self { filter: Filter::of(entries.ids.ids()), entries }
    }
}

impl Part {
    fn until(&self, number: u32) -> Timestamp {
        Some(self.entries.until.get(number)).filter(|&until| until != FOREVER).unwrap_or(Timestamp::MAX)
    }

    fn put(&mut self, id: Id, until: Timestamp) {
        let number = self.entries.ids.intern(id);
        self.entries.until.set(number, until);
        self.filter.insert(id.stable_hash());
        if self.entries.ids.len() > self.filter.0.len() * Filter::IDS_PER_WORD {
            self.filter = Filter::of(self.entries.ids.ids());
        }
    }

    fn lapsed(&self, now: Timestamp) -> usize {
        self.entries.until.written().iter().filter(|&&until| until != FOREVER && until <= now).count()
    }

    fn without_lapsed(&self, now: Timestamp) -> Self {
        let Entries { ids, until } = &self.entries;
        let live: Vec<u32> = (0..ids.len() as u32).filter(|&number| self.until(number) > now).collect();
        let mut until = until.clone();
        until.keep(&live);
        Entries { ids: ids.ids().take(live.iter().map(|&number| number as usize)).into(), until }.into()
    }
}

/// A Bloom filter that keeps all four bits of an id in one word, so a probe is one load. It lets
/// through at most about 2% of the ids that it does not hold.
#[derive(Clone, Debug, Default)]
struct Filter(Box<[u64]>);

impl Filter {
    const IDS_PER_WORD: usize = 6;

    fn of(ids: &Ids) -> Self {
        let mut filter = Self(vec![0; ids.len().div_ceil(Self::IDS_PER_WORD).next_power_of_two()].into());
        ids.iter().for_each(|id| filter.insert(id.stable_hash()));
        filter
    }

    /// Which of `words` words holds the bits of `hash`, and which bits they are.
    #[inline]
    fn word_and_bits(words: usize, hash: u64) -> (usize, u64) {
        /// Each pair of one low bit and one high bit. A look-up is quicker than two shifts by a variable.
        static PAIRS: [u64; 1 << 10] = {
            let (mut pairs, mut index) = ([0; 1 << 10], 0);
            while index < pairs.len() {
                pairs[index] = 1 << (index % 32) | 1 << (32 + index / 32);
                index += 1;
            }
            pairs
        };
        let pair = |hash: u64| PAIRS[hash as usize % PAIRS.len()];
        ((hash >> 24) as usize & (words - 1), pair(hash) | pair(hash >> 10))
    }

    fn insert(&mut self, hash: u64) {
        let (word, bits) = Self::word_and_bits(self.0.len(), hash);
        self.0[word] |= bits;
    }

    #[inline]
    fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = Self::word_and_bits(self.0.len(), hash);
        self.0[word] & bits == bits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(numbers: std::ops::Range<u64>) -> Ids {
        numbers.map(Id::Int).collect()
    }

    #[test]
    fn nobody_is_blocked_by_mistake() {
        let lists = Blocklists::default();
        let change =
            BlocklistChange { list: "a".into(), add: ids(0..9000), remove: ids(0..1000), ..<_>::default() };
        lists.change(&change, Timestamp(1));
        let found = lists.read("a", |list| list.find(&ids(0..100_000), Timestamp(1))).unwrap();
        assert!(found.into_iter().eq(1000..9000));
    }

    #[test]
    fn lapsed_entries_are_freed_and_the_rest_stay() {
        let lists = Blocklists::default();
        let change = |add, ttl| BlocklistChange { list: "a".into(), add, ttl, ..<_>::default() };
        lists.change(&change(ids(0..9000), Some(Duration(10))), Timestamp(1));
        lists.change(&change(ids(0..100), None), Timestamp(1));
        let state = |now| lists.read("a", |list| (list.size(now), list.memory_bytes())).unwrap();
        let (size, bytes) = state(Timestamp(10));
        assert_eq!(size, 9000);
        (0..PARTS).for_each(|turn| lists.tidy(turn, Timestamp(11)));
        assert!(state(Timestamp(11)).1 < bytes / 10);
        assert!(
            lists.read("a", |list| list.find(&ids(0..9000), Timestamp(11))).unwrap().into_iter().eq(0..100)
        );
    }
}
