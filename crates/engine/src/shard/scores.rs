//! A board's scores in one shard, and keeping them up to date.
//!
//! The numbers themselves are a [`ScoreColumn`], which a list shares for as long as it needs them.
//! If the scores change meanwhile, the shard goes on with a copy, and the list keeps what it took.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fixedbitset::{Block, FixedBitSet};
use hotlist_formula::{BLOCK_ROWS, Drift, Input, is_true};
use hotlist_model::{Duration, Kind, Timestamp};

use super::{Scorer, Slot};
use crate::Board;
use crate::copy_on_write::CopyOnWrite;
use crate::turn::Quota;

const WORD_SLOTS: usize = Block::BITS as usize;
/// Stale slots are looked for in this many words of a bit set at a time.
const GROUP_WORDS: usize = 16;
/// The most that the scores of one word's slots take: the values with an eighth to grow into, their
/// bounds, and two bit sets.
pub const SCORE_BYTES_PER_WORD: usize = (WORD_SLOTS + 4) * size_of::<f64>() * 9 / 8;

/// The scores of one board in one shard, at one moment.
#[derive(Clone, Debug, Default)]
pub struct ScoreColumn {
    /// One for each slot. It is finite only if the item is listed.
    pub values: Vec<f64>,
    /// For each word of slots, its lowest and highest score. A list passes most words by these.
    pub bounds: Vec<[f64; 2]>,
    charge: Charge,
}

/// A column's part in its shard's total. So a column counts until it is freed, even if the cache has
/// dropped it and only a list still holds it.
#[derive(Debug, Default)]
struct Charge {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Charge {
    fn set(&mut self, bytes: usize) {
        self.total.fetch_add(bytes, Relaxed);
        self.total.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        self.total.fetch_add(self.bytes, Relaxed);
        Self { total: self.total.clone(), bytes: self.bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl ScoreColumn {
    fn grow(&mut self, slots: usize) {
        let words = slots.div_ceil(WORD_SLOTS);
        if slots > self.values.capacity() {
            let spare = if self.values.is_empty() { 0 } else { slots / 8 };
            self.values.reserve_exact(slots + spare - self.values.len());
        }
        self.values.resize(slots, f64::NAN);
        self.bounds.reserve_exact(words - self.bounds.len());
        self.bounds.resize(words, NO_BOUNDS);
        self.charge.set((self.values.capacity() + 4 * words) * size_of::<f64>());
    }
}

/// One board's score for each slot of a shard. Only stale slots are rescored, and only once a list
/// wants them. A slot goes stale when something that the board reads changes, the clock included.
#[derive(Clone, Debug)]
pub struct BoardScores {
    pub board: Arc<Board>,
    pub column: CopyOnWrite<ScoreColumn>,
    /// The slots whose value is finite.
    pub listed: FixedBitSet,
    stale: FixedBitSet,
    pub now: Timestamp,
    midnight: Timestamp,
    /// When the next scheduled item is due, the next block on an author ends, or the next item
    /// passes an age that the board tests for.
    wake: Timestamp,
}

impl BoardScores {
    /// Empty scores, whose memory will be counted in `total_bytes`.
    pub fn new(board: Arc<Board>, total_bytes: Arc<AtomicUsize>) -> Self {
        let column =
            ScoreColumn { charge: Charge { total: total_bytes, bytes: 0 }, ..ScoreColumn::default() };
        let (listed, stale) = (FixedBitSet::new(), FixedBitSet::new());
        let (now, midnight) = (Timestamp::MIN, Timestamp::MIN);
        Self { board, column: column.into(), listed, stale, now, midnight, wake: Timestamp::MAX }
    }

    pub fn memory_bytes(&self) -> usize {
        self.column.charge.bytes
    }

    pub fn outdate(&mut self, slot: Slot) {
        if (slot as usize) < self.listed.len() {
            self.stale.insert(slot as usize);
        }
    }

    pub fn outdate_counts(&mut self, kind: Kind, slots: &FixedBitSet) {
        let reads = |input: &Input| matches!(input, Input::Count(of, _) | Input::Last(of) if of.is_none_or(|of| of == kind));
        if self.board.inputs().any(reads) {
            self.stale.union_with(slots);
        }
    }

    /// Scores the stale slots among `wanted`, and says whether it has reached the end. It stops when
    /// `quota` is spent, but always scores some.
    pub fn update(&mut self, wanted: &FixedBitSet, scorer: &mut Scorer, quota: &mut Quota) -> bool {
        // A board that does not read the clock has no reason to go back in time for a slow reader.
        if !self.board.reads_clock() {
            scorer.clock.now = scorer.clock.now.max(self.now);
        }
        let (known, slots, now) = (self.listed.len(), scorer.items.len(), scorer.clock.now);
        if slots > known {
            self.column.grow(slots);
            self.listed.grow(slots);
            self.stale.grow(slots);
            self.stale.insert_range(known..);
            quota.spend((slots - known) * 2);
        }
        let has_drifted = |drift: &Drift| match drift {
            Drift::Never => false,
            Drift::InSteps(_) => scorer.clock.midnight != self.midnight,
            Drift::Steadily => true,
        };
        if now != self.now && (self.board.drifts().any(has_drifted) || now >= self.wake || now < self.now) {
            self.stale.insert_range(..);
            self.wake = Timestamp::MAX;
        }
        (self.now, self.midnight) = (now, scorer.clock.midnight);

        let mut due = Vec::with_capacity(BLOCK_ROWS + GROUP_WORDS * WORD_SLOTS);
        let (mut words, mut is_complete) = (Vec::new(), true);
        for (first, wanted) in (0..).step_by(GROUP_WORDS).zip(wanted.as_slice().chunks(GROUP_WORDS)) {
            if quota.is_spent() && !words.is_empty() {
                is_complete = false;
                break;
            }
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
                self.score_all(&mut due, scorer, quota);
            }
        }
        if !words.is_empty() {
            self.score_all(&mut due, scorer, quota);
            let column = &mut *self.column;
            for &word in &words {
                let values = &column.values[word * WORD_SLOTS..slots.min((word + 1) * WORD_SLOTS)];
                column.bounds[word] = bounds(values);
                self.listed.as_mut_slice()[word] =
                    values.iter().rfold(0, |bits, value| bits << 1 | Block::from(value.is_finite()));
            }
            quota.spend(words.len() * WORD_SLOTS);
        }
        is_complete
    }

    fn score_all(&mut self, due: &mut Vec<Slot>, scorer: &mut Scorer, quota: &mut Quota) {
        quota.spend(due.len() * scorer.work_per_item(&self.board));
        let values = &mut self.column.values;
        due.iter().for_each(|&slot| values[slot as usize] = f64::NAN);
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
        self.wake = self.wake.min(self.next_step(slots, scorer, times));
        let mut values = [0.0; BLOCK_ROWS];
        for (filter, _) in &self.board.filters {
            scorer.run(filter, slots, &mut values);
            slots = keep(slots, |row| is_true(values[row]));
        }
        scorer.run(&self.board.score, slots, &mut values);
        // Adding zero turns -0 into 0, so that equal scores are equal in every way.
        let column = &mut self.column.values;
        slots.iter().zip(&values).for_each(|(&slot, value)| column[slot as usize] = value + 0.0);
    }

    /// A time no later than when the next of `slots` passes an age that the board tests for.
    fn next_step(&self, slots: &[Slot], scorer: &Scorer, published: &mut [Timestamp]) -> Timestamp {
        /// The test is in seconds, and may round either way.
        const MARGIN: Duration = Duration(2);
        /// No item is this old, and sums with it do not overflow.
        const AGE_MAX: f64 = 1e13;
        let (published, mut next) = (&mut published[..slots.len()], Timestamp::MAX);
        for drift in self.board.drifts() {
            let Drift::InSteps(ages) = drift else { continue };
            for age in ages.iter().map(|age| Duration((age.clamp(-AGE_MAX, AGE_MAX) * 1000.0) as i64)) {
                scorer.items.published.read(slots, published, |time, published| *time = published);
                let passed = self.now - age - MARGIN;
                let oldest = published.iter().filter(|&&time| time > passed).min();
                next = oldest.map_or(next, |&time| next.min(time + age - MARGIN));
            }
        }
        next
    }
}

const NO_BOUNDS: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

/// The lowest and the highest of `values`, NaN aside. Four run side by side, as vector code.
fn bounds(values: &[f64]) -> [f64; 2] {
    let (lower, higher) =
        (|a: f64, b: f64| if b < a { b } else { a }, |a: f64, b: f64| if b > a { b } else { a });
    let ([mut lows, mut highs], (fours, rest)) = (NO_BOUNDS.map(|bound| [bound; 4]), values.as_chunks::<4>());
    for four in fours {
        lows = std::array::from_fn(|lane| lower(lows[lane], four[lane]));
        highs = std::array::from_fn(|lane| higher(highs[lane], four[lane]));
    }
    [
        lows.iter().chain(rest).copied().fold(NO_BOUNDS[0], lower),
        highs.iter().chain(rest).copied().fold(NO_BOUNDS[1], higher),
    ]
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
