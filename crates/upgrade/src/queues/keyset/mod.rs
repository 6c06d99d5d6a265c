//! The keys of a large fan-out: sorted, so that repeats are neighbours and the gaps pack small.
//!
//! Keys are ordered by a *word* whose top bits name one of 256 parts, evenly for any sort of id.
//! An integer's word can be turned back into it, so only the gaps between words are kept.

mod chunk;

use hotlist_model::Id;
use imbl::Vector;
use rayon::prelude::*;
use serde::Deserialize;

pub use self::chunk::{Chunk, Cursor};

const PART_SHIFT: u32 = 55;
/// Text comes after all integers.
const TEXT: u64 = 1 << 63;
/// The low bits of a text's word are zero.
const PLACE_BITS: u32 = 32;

#[inline]
fn word(id: Id) -> u64 {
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

/// The order of keys in a set. Texts with equal words go by their bytes.
pub fn order(id: Id<'_>) -> (u64, &str) {
    match id {
        Id::Int(_) => (word(id), ""),
        Id::Text(text) => (word(id), text),
    }
}

/// Distinct keys, in order.
#[derive(Clone, Default, Deserialize)]
pub struct KeySet(pub Vector<Chunk>);

impl KeySet {
    pub fn contains(&self, id: Id) -> bool {
        self.starting_at(word(id)).find(|found| *found >= order(id)) == Some(order(id))
    }

    /// The keys from about `word` on: none at or after it is missed.
    fn starting_at(&self, word: u64) -> impl Iterator<Item = (u64, &str)> {
        let before = |chunk: &Chunk| chunk.first_word().cmp(&word).then(std::cmp::Ordering::Greater);
        let start = self.0.binary_search_by(before).unwrap_or_else(|start| start).saturating_sub(1);
        (start..self.0.len()).flat_map(|i| self.0[i].iter()).map(order)
    }

    /// `chunks` without the keys of any of `sets`. It runs on all cores.
    pub fn subtract(chunks: Vec<Chunk>, sets: &[Self]) -> Vec<Chunk> {
        sets.iter().fold(chunks, |chunks, set| set.remove_from(chunks))
    }

    fn remove_from(&self, chunks: Vec<Chunk>) -> Vec<Chunk> {
        let without = |chunk: Chunk| {
            let mut seen = self.starting_at(chunk.first_word()).peekable();
            let unseen = chunk.iter().filter(|&id| {
                let id = order(id);
                while seen.next_if(|seen| *seen < id).is_some() {}
                seen.peek() != Some(&id)
            });
            Chunk::pack(&unseen.collect::<Vec<_>>())
        };
        chunks.into_par_iter().filter_map(without).collect()
    }
}
