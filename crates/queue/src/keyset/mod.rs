//! The keys of a large fan-out: sorted, so that repeats are neighbours and the gaps pack small.
//!
//! Keys are ordered by a *word* whose top bits name one of 256 parts, evenly for any sort of id.
//! Each piece of an upload is split by part as it comes. Each part is then small enough to be sorted
//! in one core's cache. An integer's word can be turned back into it, so only the gaps between words
//! are kept: 40 million random ids of 40 bits take about 2.4 bytes each.

mod chunk;
mod sort;

use std::iter::Peekable;

use hotlist_model::Id;
use imbl::Vector;
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

pub use self::chunk::{Chunk, ChunkPosition};
pub use self::sort::Sifted;
use crate::column::partition_point;

const PARTS: usize = 256;
const PART_SHIFT: u32 = 55;
/// Text comes after all integers.
const TEXT: u64 = 1 << 63;
/// The low bits of a text's word are zero. While it is sorted, they say where the text lies.
const PLACE_BITS: u32 = 32;

/// Keys are sorted by this, and texts with equal words by their bytes.
#[inline]
pub fn word(id: Id) -> u64 {
    match id {
        Id::Int(n) => ((n ^ scramble(n >> 8)) & 0xff) << PART_SHIFT | n >> 8,
        Id::Text(_) => (id.stable_hash() | TEXT) >> PLACE_BITS << PLACE_BITS,
    }
}

#[inline]
fn integer(word: u64) -> u64 {
    let high = word % (1 << PART_SHIFT);
    high << 8 | (word >> PART_SHIFT ^ scramble(high))
}

#[inline]
fn scramble(high: u64) -> u64 {
    high.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56
}

/// Gives each key one word, for the tables that need only tell keys apart. It holds a queue's salt.
#[derive(Clone, Copy)]
pub struct Fingerprinter(pub u64);

impl Fingerprinter {
    /// No two integers share a fingerprint. A text's is 63 bits of hashes, part of them salted. It
    /// begins with the key's [`word`], so a sorted fan-out goes through a table from front to back.
    #[inline]
    pub fn of(self, id: Id) -> u64 {
        match id {
            Id::Int(_) => word(id),
            Id::Text(text) => {
                word(id) | rapidhash_v3_seeded(text.as_bytes(), &RapidSecrets::seed_cpp(self.0)) >> PLACE_BITS
            }
        }
    }
}

/// Distinct keys, in order.
#[derive(Clone, Default)]
pub struct KeySet(pub Vector<Chunk>);

impl KeySet {
    pub fn memory_bytes(&self) -> usize {
        self.0.iter().map(Chunk::memory_bytes).sum()
    }

    pub fn probe(&self) -> Probe<'_> {
        Probe { chunks: &self.0, ahead: None, near: 0, word: None, ties: Vec::new() }
    }
}

type WordsAndKeys<'a> = Box<dyn Iterator<Item = (u64, Id<'a>)> + 'a>;

/// Says whether a set has keys, which must be asked for in the order of their words. It reads on
/// while the next key is near, and otherwise jumps to its chunk.
pub struct Probe<'a> {
    chunks: &'a Vector<Chunk>,
    ahead: Option<Peekable<WordsAndKeys<'a>>>,
    /// A word above this one lies beyond the chunk of the last jump.
    near: u64,
    /// The last word that was asked for, and the keys of the set that have it.
    word: Option<u64>,
    ties: Vec<Id<'a>>,
}

impl Probe<'_> {
    pub fn contains(&mut self, id: Id) -> bool {
        let (target, chunks) = (word(id), self.chunks);
        if self.word.replace(target) != Some(target) {
            let ahead = self.ahead.take().filter(|_| target <= self.near).unwrap_or_else(|| {
                let next = partition_point(chunks.len(), |place| chunks[place].first_word() < target);
                self.near = chunks.get(next).map_or(u64::MAX, Chunk::first_word);
                let keys = (next.saturating_sub(1)..chunks.len()).flat_map(|place| chunks[place].iter());
                (Box::new(keys.map(|key| (word(key), key))) as WordsAndKeys).peekable()
            });
            let ahead = self.ahead.insert(ahead);
            self.ties.clear();
            while let Some((word, key)) = ahead.next_if(|&(word, _)| word <= target) {
                self.ties.extend((word == target).then_some(key));
            }
        }
        self.ties.contains(&id)
    }
}
