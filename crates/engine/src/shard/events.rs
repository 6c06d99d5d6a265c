//! Counting a shard's events.
//!
//! One batch brings a shard a few hundred rows, scattered over far more cache lines, and counting
//! them at once would wait for memory at nearly every step. So events wait in their shard until its
//! turn comes, or until anything else is asked of it. Then the shard is read into the cache in
//! order, once, and thousands of rows are counted there. Nobody can tell, except by the clock.

use std::ops::Range;
use std::sync::Arc;

use hotlist_model::Events;

use super::votes::Vote;
use super::{Flags, Shard, Shared, Slot};
use crate::{PreparedEvents, Stamp};

/// One shard's rows of a batch.
#[derive(Debug)]
pub struct EventRun {
    batch: Arc<PreparedEvents>,
    rows: Range<usize>,
    are_votes: bool,
}

impl EventRun {
    /// The runs of `batch`, each with its shard.
    pub fn all_of(batch: &Arc<PreparedEvents>) -> impl Iterator<Item = (usize, Self)> {
        [(&batch.sums, false), (&batch.votes, true)].into_iter().flat_map(move |(sharded, are_votes)| {
            sharded.runs().map(move |(shard, rows)| (shard, Self { batch: batch.clone(), rows, are_votes }))
        })
    }

    /// Its rows, and a few more for the run itself.
    pub fn rows(&self) -> usize {
        self.rows.len() + 2
    }

    fn events(&self) -> &Events {
        if self.are_votes { &self.batch.votes.events } else { &self.batch.sums.events }
    }
}

/// Events that are logged and not yet counted, oldest first.
#[derive(Debug, Default)]
pub struct Waiting {
    runs: Vec<(Stamp, EventRun)>,
    rows: usize,
}

impl Waiting {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn push(&mut self, stamp: Stamp, run: EventRun) {
        self.rows += run.rows();
        self.runs.push((stamp, run));
    }
}

/// With a row for every so many items, reading the whole shard costs less than the misses would.
const ITEMS_PER_ROW_TO_WARM: usize = 16;

impl Shard {
    /// Counts the events that wait. It goes over them once for each part of the shard that they
    /// touch, so that each part is in the nearest cache while it is needed.
    pub fn catch_up(&mut self, shared: &Shared) {
        let Waiting { mut runs, rows } = std::mem::take(&mut self.waiting);
        let warms = rows > 0 && rows * ITEMS_PER_ROW_TO_WARM >= self.items.len();
        if warms {
            self.items.warm();
        }
        let mut slots = Vec::with_capacity(rows);
        runs.iter().for_each(|(stamp, run)| self.find_slots(run, *stamp, shared, &mut slots));

        if warms {
            self.counts.warm();
        }
        let mut slots = &slots[..];
        for (stamp, run) in runs.drain(..) {
            let (now, events) = (stamp.time(), run.events());
            let rows =
                run.rows.clone().zip(slots.split_off(..run.rows.len()).unwrap_or_default().iter().copied());
            self.counts.history.age(now);
            if !run.are_votes {
                rows.for_each(|(row, slot)| {
                    self.counts.count(events.kinds[row], slot, events.at(row).min(now), events.deltas[row])
                });
                continue;
            }
            let votes = rows.filter(|&(row, _)| events.deltas[row] != 0).map(|(row, slot)| {
                let (kind, at) = (events.kinds[row], events.at(row).min(now));
                let (actor, period) =
                    (events.actors.id(row).fingerprint(&shared.salt), shared.period(kind, at));
                Vote { slot, actor, kind, period, at, undo: events.deltas[row] < 0 }
            });
            self.votes.warm(votes.clone());
            votes.for_each(|vote| self.votes.cast(vote, now, &mut self.counts));
        }
        self.waiting.runs = runs;
    }

    /// Adds the slot of each event's item to `slots`, and marks the item as changed.
    fn find_slots(&mut self, run: &EventRun, stamp: Stamp, shared: &Shared, slots: &mut Vec<Slot>) {
        let (events, auto_create) = (run.events(), shared.catalog.settings().auto_create);
        slots.extend(run.rows.clone().map(|row| {
            let at = || events.at(row).min(stamp.time());
            let slot = self.items.slot(events.items.id(row), at);
            *self.items.changed.get_mut(slot) = stamp;
            if auto_create
                && !self.items.flags.get(slot).has(Flags::SENT)
                && at() < self.items.published.get(slot)
            {
                self.items.published.set(slot, at());
                self.cache.item_changed(slot, false);
            }
            slot
        }));
    }
}
