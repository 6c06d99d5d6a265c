//! The pairs of a `dedupe_id` and a key that were sent in the last day.
//!
//! Each send adds numbered *records*, which expire in order. A large fan-out's record is the very
//! chunks that it queued. Any other record lists fingerprints of pairs, which are also in an index
//! with the number of their record. A record that is a day old counts for nothing, whether or not it
//! has been removed yet, so removal can go in bounded steps.

use std::sync::Arc;

use hotlist_model::{Duration, Id, Timestamp};
use imbl::{OrdMap, Vector};
use rayon::prelude::*;

use crate::column::{Column, partition_point};
use crate::keyset::{Chunk, Fingerprinter, KeySet};
use crate::packed_set::{PackedSet, TRIPLE_BYTES_MAX};
use crate::rows::ROWS_MAX;

const WINDOW: Duration = Duration::days(1);
/// A record and its entries in the tables, without its contents.
pub const RECORD_BYTES: usize = size_of::<Record>() + 40;
/// The most that a pair takes, in its record and in the index.
pub const PAIR_BYTES_MAX: usize = size_of::<Pair>() + TRIPLE_BYTES_MAX;
/// The fingerprint that stands for a message with no key.
const NO_KEY: u64 = u64::MAX;

/// The fingerprints of a `dedupe_id` and of a key.
pub type Pair = [u64; 2];

pub struct Record {
    pub at: Timestamp,
    pub contents: Contents,
}

pub enum Contents {
    Pairs { dedupe_ids: Column, keys: Column },
    Set { dedupe_id: u64, keys: KeySet },
}

impl Record {
    fn memory_bytes(&self) -> usize {
        match &self.contents {
            Contents::Pairs { dedupe_ids, keys } => {
                RECORD_BYTES + dedupe_ids.heap_bytes() + keys.heap_bytes()
            }
            Contents::Set { keys, .. } => RECORD_BYTES + keys.memory_bytes(),
        }
    }
}

#[derive(Clone)]
pub struct Seen {
    fingerprinter: Fingerprinter,
    /// Oldest first.
    pub records: Vector<Arc<Record>>,
    /// The number of the oldest record.
    pub first: u64,
    /// `[dedupe_id, key, record]`.
    pairs: PackedSet,
    /// By `dedupe_id` and record.
    sets: OrdMap<(u64, u64), KeySet>,
    bytes: usize,
}

impl Seen {
    pub fn new(salt: u64, first: u64) -> Self {
        let (records, pairs, sets, bytes) = Default::default();
        Self { fingerprinter: Fingerprinter(salt), records, first, pairs, sets, bytes }
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + self.pairs.memory_bytes()
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.records.front().map(|record| record.at + WINDOW)
    }

    /// The number that the next record will get.
    pub fn next_number(&self) -> u64 {
        self.first + self.records.len() as u64
    }

    fn first_live(&self, now: Timestamp) -> u64 {
        let expired = if self.next_expiry().is_some_and(|at| at <= now) { self.records.len() } else { 0 };
        self.first + partition_point(expired, |place| self.records[place].at + WINDOW <= now) as u64
    }

    /// An integer stands for itself, so that `dedupe_id`s which count up pack well.
    fn fingerprint(&self, dedupe_id: Id) -> u64 {
        if let Id::Int(n) = dedupe_id { n } else { self.fingerprinter.of(dedupe_id) }
    }

    pub fn pair(&self, dedupe_id: Id, key: Option<Id>) -> Pair {
        [self.fingerprint(dedupe_id), key.map_or(NO_KEY, |key| self.fingerprinter.of(key))]
    }

    fn sets(&self, dedupe_id: u64, since: u64) -> impl Iterator<Item = &KeySet> {
        self.sets.range((dedupe_id, since)..=(dedupe_id, u64::MAX)).map(|(_, set)| set)
    }

    /// Remembers the new pairs among `rows`, and gives the tags of the rest. Of equal pairs, the one
    /// with the least tag is new. Sorting first lets every table be read in its own order.
    pub fn admit<'a, T: Copy + Ord>(
        &mut self,
        mut rows: Vec<(Pair, T)>,
        key_of: impl Fn(T) -> Option<Id<'a>>,
        now: Timestamp,
    ) -> Vec<T> {
        rows.sort_unstable();
        let (live, mut new, mut duplicates) = (self.first_live(now), Vec::new(), Vec::new());
        for rows in rows.chunk_by(|(a, _), (b, _)| a[0] == b[0]) {
            let mut probes: Vec<_> = self.sets(rows[0].0[0], live).map(KeySet::probe).collect();
            for &(pair @ [dedupe_id, key], tag) in rows {
                let is_seen = new.last() == Some(&pair)
                    || self.pairs.first_from([dedupe_id, key, live]).is_some_and(|found| found[..2] == pair)
                    || probes.iter_mut().any(|probe| key_of(tag).is_some_and(|key| probe.contains(key)));
                if is_seen { duplicates.push(tag) } else { new.push(pair) }
            }
        }
        self.add_pairs(&new, now);
        duplicates
    }

    pub fn add_pairs(&mut self, pairs: &[Pair], at: Timestamp) {
        for pairs in pairs.chunks(ROWS_MAX) {
            let [dedupe_ids, keys] = [0, 1].map(|field| Column::new(pairs.iter().map(|pair| pair[field])));
            self.add(Record { at, contents: Contents::Pairs { dedupe_ids, keys } });
        }
    }

    pub fn add_set(&mut self, dedupe_id: Id, keys: KeySet, at: Timestamp) {
        self.add(Record { at, contents: Contents::Set { dedupe_id: self.fingerprint(dedupe_id), keys } });
    }

    pub fn add(&mut self, record: Record) {
        let number = self.next_number();
        match &record.contents {
            Contents::Pairs { dedupe_ids, keys } => {
                dedupe_ids.iter().zip(keys.iter()).for_each(|(id, key)| self.pairs.insert([id, key, number]));
            }
            Contents::Set { dedupe_id, keys } => drop(self.sets.insert((*dedupe_id, number), keys.clone())),
        }
        self.bytes += record.memory_bytes();
        self.records.push_back(Arc::new(record));
    }

    /// A function that takes out of some chunks the keys to which `dedupe_id`, if any, was sent in
    /// the records from `since` on. It runs on all cores.
    pub fn filter(
        &self,
        dedupe_id: Option<Id>,
        since: u64,
        now: Timestamp,
    ) -> impl Fn(Vec<Chunk>) -> Vec<Chunk> {
        let (fingerprinter, since) = (self.fingerprinter, since.max(self.first_live(now)));
        let (mut sets, mut keys) = (Vec::new(), Vec::new());
        if let Some(id) = dedupe_id.map(|id| self.fingerprint(id)).filter(|_| since < self.next_number()) {
            sets.extend(self.sets(id, since).cloned());
            let pairs = self.pairs.iter_from([id, 0, 0]).take_while(|triple| triple[0] == id);
            keys.extend(pairs.filter(|&[.., record]| record >= since).map(|[_, key, _]| key));
        }
        move |chunks| {
            if sets.is_empty() && keys.is_empty() {
                return chunks;
            }
            let unseen = |chunk: Chunk| {
                let mut probes: Vec<_> = sets.iter().map(KeySet::probe).collect();
                let is_new = |&key: &Id| {
                    !probes.iter_mut().any(|probe| probe.contains(key))
                        && keys.binary_search(&fingerprinter.of(key)).is_err()
                };
                Chunk::pack(&chunk.iter().filter(is_new).collect::<Vec<_>>())
            };
            chunks.into_par_iter().filter_map(unseen).collect()
        }
    }

    /// Removes the records that are a day old at `now`, until `work` has reached `work_max`.
    pub fn advance(&mut self, now: Timestamp, work: &mut usize, work_max: usize) {
        while *work < work_max
            && self.next_expiry().is_some_and(|at| at <= now)
            && let Some(record) = self.records.pop_front()
        {
            match &record.contents {
                Contents::Pairs { dedupe_ids, keys } => {
                    for (id, key) in dedupe_ids.iter().zip(keys.iter()) {
                        self.pairs.remove([id, key, self.first]);
                    }
                    *work += keys.len();
                }
                Contents::Set { dedupe_id, keys } => {
                    self.sets.remove(&(*dedupe_id, self.first));
                    *work += keys.0.len() / 8;
                }
            }
            (*work, self.first) = (*work + 1, self.first + 1);
            let bytes = record.memory_bytes();
            self.bytes -= bytes;
            crate::drop_aside(bytes, record);
        }
    }
}
