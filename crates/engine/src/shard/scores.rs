//! Running a board's formulas over a shard's columns.

use std::sync::Arc;

use fixedbitset::{Block, FixedBitSet};
use hotlist_formula::{BLOCK_ROWS, Clock, Formula, Input, Registers, Span, Term, is_true};
use hotlist_model::{Kind, Timestamp};

use super::counts::Counts;
use super::items::{Flags, Items};
use super::{Shared, Slot};
use crate::Board;

const WORD_SLOTS: usize = Block::BITS as usize;

/// One board's score for each slot of a shard. Only stale slots are rescored, and only once a list
/// wants them. A slot goes stale when something that the board reads changes, the clock included.
#[derive(Debug)]
pub struct Scores {
    pub board: Arc<Board>,
    /// Meaningful only for the slots in `listed`.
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
        self.values.resize(slots, 0.0);
        self.listed.grow(slots);
        self.stale.grow(slots);
        self.stale.insert_range(known..);
        if now != self.now && (self.board.reads_clock() || now >= self.wake || now < self.now) {
            self.stale.insert_range(..);
            self.wake = Timestamp::MAX;
        }
        self.now = now;

        let mut due = Vec::new();
        for (index, wanted) in wanted.as_slice().chunks(16).enumerate() {
            let stale = &mut self.stale.as_mut_slice()[index * 16..][..wanted.len()];
            // A list that wants a slot in every few cache lines pays for them all. Then score the
            // others too, for the lists of other channels.
            let dense =
                stale.iter().zip(wanted).map(|(stale, wanted)| (stale & wanted).count_ones()).sum::<u32>()
                    >= 16;
            for (word, (stale, wanted)) in (index * 16..).zip(stale.iter_mut().zip(wanted)) {
                let mut bits = if dense { *stale } else { *stale & wanted };
                *stale &= !bits;
                self.listed.as_mut_slice()[word] &= !bits;
                while bits != 0 {
                    due.push((word * WORD_SLOTS) as Slot + bits.trailing_zeros());
                    bits &= bits - 1;
                }
            }
        }
        due.chunks_mut(BLOCK_ROWS).for_each(|slots| self.score(slots, scorer));
    }

    fn score(&mut self, mut slots: &mut [Slot], scorer: &mut Scorer) {
        slots = keep(slots, |_, slot| {
            let from = scorer.listed_from(slot);
            self.wake = if from > self.now { self.wake.min(from) } else { self.wake };
            from <= self.now
        });
        let mut values = [0.0; BLOCK_ROWS];
        for (filter, _) in &self.board.filters {
            scorer.run(filter, slots, &mut values);
            slots = keep(slots, |row, _| is_true(values[row]));
        }
        scorer.run(&self.board.score, slots, &mut values);
        for (&slot, value) in slots.iter().zip(values) {
            // Adding zero turns -0 into 0, so that equal scores are equal in every way.
            self.values[slot as usize] = value + 0.0;
            self.listed.set(slot as usize, value.is_finite());
        }
    }
}

/// Moves the slots that pass `test` to the front, without a branch, and gives them.
#[inline]
fn keep(slots: &mut [Slot], mut test: impl FnMut(usize, Slot) -> bool) -> &mut [Slot] {
    let mut kept = 0;
    for row in 0..slots.len() {
        let slot = slots[row];
        slots[kept] = slot;
        kept += usize::from(test(row, slot));
    }
    &mut slots[..kept]
}

/// Runs formulas on the items of one shard, at one time.
pub struct Scorer<'a> {
    items: &'a Items,
    counts: &'a Counts,
    clock: Clock,
    shared: &'a Shared<'a>,
    registers: Registers,
}

impl<'a> Scorer<'a> {
    pub fn new(items: &'a Items, counts: &'a Counts, clock: Clock, shared: &'a Shared<'a>) -> Self {
        Self { items, counts, clock, shared, registers: Registers::default() }
    }

    /// The time from which an item may be on any board, as things stand.
    #[inline]
    pub fn listed_from(&self, slot: Slot) -> Timestamp {
        let flags = self.items.flags.get(slot);
        if !flags.exists(self.shared.catalog.settings()) || flags.has(Flags::HIDDEN) {
            return Timestamp::MAX;
        }
        self.items.published.get(slot).max(self.shared.names.barred_until(self.items.authors.get(slot)))
    }

    pub fn value(&mut self, formula: &Formula, slot: Slot) -> f64 {
        let mut value = [0.0];
        self.run(formula, &[slot], &mut value);
        value[0] + 0.0
    }

    pub fn explain(&self, formula: &Formula, slot: Slot) -> Vec<Term> {
        formula.explain(self.clock, |input| {
            let mut value = [0.0];
            self.load(&formula.inputs()[input], &[slot], &mut value);
            value[0]
        })
    }

    /// Writes the value for each of `slots` to the start of `out`.
    pub fn run(&mut self, formula: &Formula, slots: &[Slot], out: &mut [f64]) {
        let mut registers = std::mem::take(&mut self.registers);
        let load = |input: usize, column: &mut [f64]| self.load(&formula.inputs()[input], slots, column);
        formula.run(self.clock, &mut registers, load, &mut out[..slots.len()]);
        self.registers = registers;
    }

    fn load(&self, input: &Input, slots: &[Slot], out: &mut [f64]) {
        #[inline]
        fn update(out: &mut [f64], slots: &[Slot], value: impl Fn(f64, Slot) -> f64) {
            out.iter_mut().zip(slots).for_each(|(out, &slot)| *out = value(*out, slot));
        }
        let Self { items, counts, clock, shared, .. } = self;
        match *input {
            Input::Published => update(out, slots, |_, slot| items.published.get(slot).seconds()),
            Input::Featured => {
                update(out, slots, |_, slot| items.flags.get(slot).has(Flags::FEATURED).into())
            }
            Input::Attr(ref name) => match shared.names.attribute(name) {
                Some(index) => update(out, slots, |_, slot| items.attribute(index, slot).unwrap_or(0.0)),
                None => out.fill(0.0),
            },
            Input::Count(named, Span::Lifetime) => {
                out.fill(0.0);
                for totals in shared.kinds(named).filter_map(|kind| counts.totals(kind)) {
                    update(out, slots, |sum, slot| sum + totals.get(slot).max(0) as f64);
                }
            }
            Input::Count(named, span) => {
                out.fill(0.0);
                let views = shared.kinds(named).filter_map(|kind| counts.history.view(kind, span));
                views.for_each(|view| view.load(slots, clock.now, out));
            }
            Input::Last(named) => {
                out.fill(0.0);
                for latest in shared.kinds(named).filter_map(|kind| counts.latest(kind)) {
                    update(out, slots, |last, slot| last.max(latest.get(slot).min(clock.now).seconds()));
                }
                update(
                    out,
                    slots,
                    |last, slot| if last > 0.0 { last } else { items.published.get(slot).seconds() },
                );
            }
        }
    }
}
