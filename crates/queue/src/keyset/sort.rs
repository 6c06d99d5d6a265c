//! Turns the pieces of an upload into sorted chunks.

use std::ops::Range;

use hotlist_model::{Id, Ids};
use rayon::prelude::*;

use super::chunk::CHUNK_KEYS;
use super::{Chunk, PART_SHIFT, PARTS, PLACE_BITS, word};

/// The parts that one thread sorts in one step.
const STEP_PARTS: usize = 8;

/// A piece of a fan-out's keys, less the blocked ones, split by part.
pub struct Sifted {
    /// The parts of the integers, then those of the texts. A text's word also holds its length.
    words: Words,
    starts: Vec<u32>,
    /// The texts, in the order of their words.
    text: String,
    text_starts: Vec<u32>,
    pub(crate) blocked: u64,
}

/// Words less their part. The first use of memory is a third of what a large fan-out costs, and
/// this halves it for ids of up to 40 bits.
struct Words {
    low: Vec<u32>,
    /// Empty if all are zero.
    middle: Vec<u32>,
}

impl Words {
    fn new(words: &[u64]) -> Self {
        let middles = words.iter().map(|word| ((word % (1 << PART_SHIFT)) >> u32::BITS) as u32);
        let middle = if middles.clone().fold(0, |all, middle| all | middle) == 0 {
            Vec::new()
        } else {
            middles.collect()
        };
        Self { low: words.iter().map(|&word| word as u32).collect(), middle }
    }
}

impl Sifted {
    /// `ids` must have none absent, and less than 4 GiB of text. `blocked` holds rows, in order.
    pub fn new(ids: &Ids, blocked: &[u32]) -> Self {
        let mut blocked = blocked.iter().peekable();
        let mut starts = vec![0_u32; 2 * PARTS + 1];
        let mut kept = Vec::with_capacity(ids.len());
        for (row, id) in
            ids.iter().enumerate().filter(|&(row, _)| blocked.next_if_eq(&&(row as u32)).is_none())
        {
            let word = if let Id::Text(_) = id { word(id) | row as u64 } else { word(id) };
            starts[(word >> PART_SHIFT) as usize + 1] += 1;
            kept.push(word);
        }
        (1..starts.len()).for_each(|part| starts[part] += starts[part - 1]);

        let (mut words, mut next) = (vec![0; kept.len()], starts.clone());
        for word in kept {
            let next = &mut next[(word >> PART_SHIFT) as usize];
            words[*next as usize] = word;
            *next += 1;
        }

        let (mut text, mut text_starts) = (String::with_capacity(ids.text_bytes()), vec![0]);
        for part in starts[PARTS..].windows(2) {
            for word in &mut words[part[0] as usize..part[1] as usize] {
                let (hash, row) = split(*word);
                let Id::Text(key) = ids.id(row) else { continue };
                text.push_str(key);
                *word = hash | key.len() as u64;
            }
            text_starts.push(text.len() as u32);
        }
        Self {
            blocked: (ids.len() - words.len()) as u64,
            words: Words::new(&words),
            starts,
            text,
            text_starts,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.words.low.len()
    }

    fn rows(&self, part: usize) -> Range<usize> {
        self.starts[part] as usize..self.starts[part + 1] as usize
    }

    fn copy_words(&self, part: usize, out: &mut Vec<u64>) {
        let (Words { low, middle }, start, top) = (&self.words, out.len(), (part as u64) << PART_SHIFT);
        out.extend(low[self.rows(part)].iter().map(|&low| top | u64::from(low)));
        let middle = middle.get(self.rows(part)).unwrap_or_default();
        out[start..]
            .iter_mut()
            .zip(middle)
            .for_each(|(word, &middle)| *word |= u64::from(middle) << u32::BITS);
    }

    /// The distinct keys of all `pieces`, in order. Each step sorts a few parts on all cores, so the
    /// first can be stored while the rest are sorted.
    pub(crate) fn merge(pieces: &[Self]) -> impl Iterator<Item = Vec<Chunk>> {
        let mut sorters: Vec<_> = (0..rayon::current_num_threads()).map(|_| Sorter::default()).collect();
        let mut parts =
            (0..2 * PARTS).filter(|&part| pieces.iter().any(|piece| !piece.rows(part).is_empty()));
        std::iter::from_fn(move || {
            let step: Vec<_> = parts.by_ref().take(STEP_PARTS * sorters.len()).collect();
            let sort = |(parts, sorter): (&[usize], &mut Sorter)| -> Vec<Chunk> {
                let chunks = |&part: &usize| match part.checked_sub(PARTS) {
                    None => sorter.integers(pieces, part),
                    Some(part) => sorter.texts(pieces, part),
                };
                parts.iter().flat_map(chunks).collect()
            };
            (!step.is_empty())
                .then(|| step.par_chunks(STEP_PARTS).zip(&mut sorters).flat_map_iter(sort).collect())
        })
    }
}

/// A text's word, and the number that is kept in its low bits.
fn split(word: u64) -> (u64, usize) {
    (word >> PLACE_BITS << PLACE_BITS, (word % (1 << PLACE_BITS)) as usize)
}

#[derive(Default)]
struct Sorter {
    words: Vec<u64>,
    spare: Vec<u64>,
}

impl Sorter {
    fn integers(&mut self, pieces: &[Sifted], part: usize) -> Vec<Chunk> {
        self.words.clear();
        pieces.iter().for_each(|piece| piece.copy_words(part, &mut self.words));
        self.sort();
        self.words.dedup();
        self.words.chunks(CHUNK_KEYS).map(Chunk::of_words).collect()
    }

    fn texts(&mut self, pieces: &[Sifted], part: usize) -> Vec<Chunk> {
        self.words.clear();
        let (mut text, mut bounds) = (String::new(), vec![0]);
        for piece in pieces {
            let mut end = text.len();
            text.push_str(
                &piece.text[piece.text_starts[part] as usize..piece.text_starts[part + 1] as usize],
            );
            piece.copy_words(PARTS + part, &mut self.words);
            for (word, place) in self.words[bounds.len() - 1..].iter_mut().zip(bounds.len() as u64 - 1..) {
                let (hash, length) = split(*word);
                *word = hash | place;
                end += length;
                bounds.push(end);
            }
        }
        self.sort();
        let key = |&word: &u64| &text[bounds[split(word).1]..bounds[split(word).1 + 1]];
        let same_hash = |a: &u64, b: &u64| split(*a).0 == split(*b).0;
        self.words.chunk_by_mut(same_hash).for_each(|ties| ties.sort_unstable_by_key(key));
        self.words.dedup_by(|a, b| same_hash(a, b) && key(a) == key(b));
        let chunk = |words: &[u64]| Chunk::of_texts(&words.iter().map(key).collect::<Vec<_>>());
        self.words.chunks(CHUNK_KEYS).map(chunk).collect()
    }

    /// Two passes of a radix sort order the words by the top bits of their range. Evenly spread
    /// words are then all but sorted, and a comparison sort finishes those that tie.
    fn sort(&mut self) {
        const DIGIT_BITS: u32 = 11;
        const DIGITS: usize = 1 << DIGIT_BITS;
        let Self { words, spare } = self;
        if words.len() < DIGITS {
            return words.sort_unstable();
        }
        let (least, most) = words.iter().fold((u64::MAX, 0), |(a, b), &word| (a.min(word), b.max(word)));
        let shift = (u64::BITS - (most - least).leading_zeros()).saturating_sub(2 * DIGIT_BITS);
        let top = |word: u64| ((word - least) >> shift) as usize;
        let digit = |word: u64, pass: u32| (top(word) >> (pass * DIGIT_BITS)) % DIGITS;

        let mut places = [[0_u32; DIGITS]; 2];
        for &word in words.iter() {
            places[0][digit(word, 0)] += 1;
            places[1][digit(word, 1)] += 1;
        }
        spare.resize(words.len(), 0);
        for (pass, places) in (0..).zip(&mut places) {
            places.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
            for &word in words.iter() {
                let place = &mut places[digit(word, pass)];
                spare[*place as usize] = word;
                *place += 1;
            }
            std::mem::swap(words, spare);
        }

        let mut at = 1;
        while at < words.len() {
            if words[at] < words[at - 1] {
                let ties = |word: &&u64| top(**word) == top(words[at]);
                let start = at - words[..at].iter().rev().take_while(ties).count();
                let end = at + words[at..].iter().take_while(ties).count();
                words[start..end].sort_unstable();
                at = end;
            }
            at += 1;
        }
    }
}
