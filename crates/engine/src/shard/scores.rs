//! A board's scores in one shard, and keeping them up to date.

use std::sync::Arc;

use fixedbitset::{Block, FixedBitSet};
use hotlist_formula::{BLOCK_ROWS, Input, is_true};
use hotlist_model::{Kind, Timestamp};

use super::{Scorer, Slot};
use crate::Board;

const WORD_SLOTS: usize = Block::BITS as usize;
/// Stale slots are looked for in this many words of a bit set at a time.
const GROUP_WORDS: usize = 16;

/// One board's score for each slot of a shard. Only stale slots are rescored, and only once a list
/// wants them. A slot goes stale when something that the board reads changes, the clock included.
#[derive(Debug)]
pub struct Scores {
    pub board: Arc<Board>,
    /// Finite for just the slots in `listed`.
    pub values: Vec<f64>,
    pub listed: FixedBitSet,
    stale: FixedBitSet,
    pub now: Timestamp,
    /// When the next scheduled item is due, or the next block on an author ends.
    wake: Timestamp,
}

impl Scores {
    pub fn new(board: Arc<Board>) -> Self {
        let (listed, stale) = (FixedBitSet::new(), FixedBitSet::new());
        Self { board, values: Vec::new(), listed, stale, now: Timestamp::MIN, wake: Timestamp::MAX }
    }

    pub fn outdate(&mut self, slot: Slot) {
        if (slot as usize) < self.values.len() {
            self.stale.insert(slot as usize);
        }
    }

    pub fn outdate_counts(&mut self, kind: Kind, slots: &FixedBitSet) {
        let reads = |input: &Input| matches!(input, Input::Count(of, _) | Input::Last(of) if of.is_none_or(|of| of == kind));
        if self.board.inputs().any(reads) {
            self.stale.union_with(slots);
        }
    }

    pub fn update(&mut self, wanted: &FixedBitSet, scorer: &mut Scorer) {
        let (known, slots, now) = (self.values.len(), scorer.items.len(), scorer.clock.now);
        self.values.resize(slots, f64::NAN);
        self.listed.grow(slots);
        self.stale.grow(slots);
        self.stale.insert_range(known..);
        if now != self.now && (self.board.reads_clock() || now >= self.wake || now < self.now) {
            self.stale.insert_range(..);
            self.wake = Timestamp::MAX;
        }
        self.now = now;

        let mut due = Vec::with_capacity(BLOCK_ROWS + GROUP_WORDS * WORD_SLOTS);
        let mut words = Vec::new();
        for (first, wanted) in (0..).step_by(GROUP_WORDS).zip(wanted.as_slice().chunks(GROUP_WORDS)) {
            let stale = &mut self.stale.as_mut_slice()[first..][..wanted.len()];
            // A list that wants a slot in every few cache lines pays for them all. Then score the
            // others too, for the lists of other channels.
            let count: u32 =
                stale.iter().zip(wanted).map(|(stale, wanted)| (stale & wanted).count_ones()).sum();
            for (word, (stale, wanted)) in (first..).zip(stale.iter_mut().zip(wanted)) {
                let bits = if count as usize >= GROUP_WORDS { *stale } else { *stale & wanted };
                if bits != 0 {
                    *stale &= !bits;
                    words.push(word);
                    push_slots(&mut due, (word * WORD_SLOTS) as Slot, bits);
                }
            }
            if due.len() >= BLOCK_ROWS / 2 {
                self.score_all(&mut due, scorer);
            }
        }
        self.score_all(&mut due, scorer);
        for word in words {
            let values = self.values[word * WORD_SLOTS..].iter().take(WORD_SLOTS);
            self.listed.as_mut_slice()[word] =
                values.rfold(0, |bits, value| bits << 1 | Block::from(value.is_finite()));
        }
    }

    fn score_all(&mut self, due: &mut Vec<Slot>, scorer: &mut Scorer) {
        due.iter().for_each(|&slot| self.values[slot as usize] = f64::NAN);
        due.chunks_mut(BLOCK_ROWS).for_each(|slots| self.score(slots, scorer));
        due.clear();
    }

    fn score(&mut self, mut slots: &mut [Slot], scorer: &mut Scorer) {
        let times = &mut [Timestamp::MIN; BLOCK_ROWS][..slots.len()];
        scorer.listing_times(slots, times);
        if times.iter().fold(false, |any, &time| any | (time > self.now)) {
            self.wake =
                times.iter().filter(|&&time| time > self.now).fold(self.wake, |wake, &time| wake.min(time));
            slots = keep(slots, |row| times[row] <= self.now);
        }
        let mut values = [0.0; BLOCK_ROWS];
        for (filter, _) in &self.board.filters {
            scorer.run(filter, slots, &mut values);
            slots = keep(slots, |row| is_true(values[row]));
        }
        scorer.run(&self.board.score, slots, &mut values);
        // Adding zero turns -0 into 0, so that equal scores are equal in every way.
        slots.iter().zip(&values).for_each(|(&slot, value)| self.values[slot as usize] = value + 0.0);
    }
}

/// Adds the slots of a word's `bits`, where the lowest stands for `first`.
#[inline]
fn push_slots(slots: &mut Vec<Slot>, first: Slot, mut bits: Block) {
    if bits == Block::MAX {
        return slots.extend(first..first + Block::BITS);
    }
    slots.extend((0..bits.count_ones()).map(|_| {
        let slot = first + bits.trailing_zeros();
        bits &= bits - 1;
        slot
    }));
}

/// Moves the slots whose rows pass `test` to the front, without a branch, and gives them.
#[inline]
fn keep(slots: &mut [Slot], test: impl Fn(usize) -> bool) -> &mut [Slot] {
    let mut kept = 0;
    for row in 0..slots.len() {
        slots[kept] = slots[row];
        kept += usize::from(test(row));
    }
    &mut slots[..kept]
}
