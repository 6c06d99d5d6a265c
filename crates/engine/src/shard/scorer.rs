//! Running formulas over a shard's columns.

use hotlist_formula::{Clock, Formula, Input, Registers, Span, Term};
use hotlist_model::Timestamp;

use super::counts::Counts;
use super::fields::{Fields, Flags};
use super::{Shared, Slot};
use crate::Board;

/// Runs formulas on the items of one shard, at one time.
pub struct Scorer<'a> {
    pub(super) items: &'a Fields,
    counts: &'a Counts,
    pub(super) clock: Clock,
    shared: &'a Shared<'a>,
    registers: Registers,
}

impl<'a> Scorer<'a> {
    pub fn new(items: &'a Fields, counts: &'a Counts, clock: Clock, shared: &'a Shared<'a>) -> Self {
        Self { items, counts, clock, shared, registers: Registers::default() }
    }

    /// About what scoring one item costs, in the units of a quota.
    pub(super) fn work_per_item(&self, board: &Board) -> usize {
        let columns = |input: &Input| match *input {
            Input::Count(named, _) | Input::Last(named) => self.shared.kinds(named).count(),
            _ => 1,
        };
        let operations: usize = board.formulas().map(Formula::operations).sum();
        4 + operations / 2 + board.inputs().map(columns).sum::<usize>()
    }

    /// For each of `slots`, the time from which it may be on any board, as things stand.
    pub(super) fn listing_times(&self, slots: &[Slot], times: &mut [Timestamp]) {
        let (items, names, settings) = (self.items, self.shared.names, self.shared.catalog.settings());
        items.published.read(slots, times, |time, published| *time = published);
        items.flags.read(slots, times, |time, flags| {
            *time = if flags.exists(settings) & !flags.has(Flags::HIDDEN) { *time } else { Timestamp::MAX };
        });
        if names.bars_anyone() {
            items.authors.read(slots, times, |time, author| *time = names.barred_until(author).max(*time));
        }
    }

    pub fn listed_from(&self, slot: Slot) -> Timestamp {
        let mut time = [Timestamp::MAX];
        self.listing_times(&[slot], &mut time);
        time[0]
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
        let Self { items, counts, clock, shared, .. } = self;
        out.fill(0.0);
        match *input {
            Input::Published => items.published.read(slots, out, |out, time| *out = time.seconds()),
            Input::Featured => {
                items.flags.read(slots, out, |out, flags| *out = flags.has(Flags::FEATURED).into())
            }
            Input::Attr(ref name) => {
                let Some(index) = shared.names.attribute(name) else { return };
                out.iter_mut()
                    .zip(slots)
                    .for_each(|(out, &slot)| *out = items.attribute(index, slot).unwrap_or(0.0));
            }
            Input::Count(named, Span::Lifetime) => {
                let totals = shared.kinds(named).filter_map(|kind| counts.totals(kind));
                totals.for_each(|totals| totals.add_to(slots, out));
            }
            Input::Count(named, span) => {
                let views = shared.kinds(named).filter_map(|kind| counts.history.view(kind, span));
                views.for_each(|view| view.load(slots, clock.now, out));
            }
            Input::Last(named) => {
                for latest in shared.kinds(named).filter_map(|kind| counts.latest(kind)) {
                    latest.read(slots, out, |last, time| *last = last.max(time.min(clock.now).seconds()));
                }
                items
                    .published
                    .read(slots, out, |last, time| *last = if *last > 0.0 { *last } else { time.seconds() });
            }
        }
    }
}
