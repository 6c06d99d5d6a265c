//! Counting a shard's events.
//!
//! One batch brings a shard a few hundred rows, scattered over far more cache lines, and counting
//! them at once would wait for memory at nearly every step. So events wait in their shard until its
//! turn comes, or until anything else is asked of it. Then thousands of rows are counted
//! together, and each cache line is fetched once for them all.

use std::ops::Range;
use std::sync::Arc;

use hotlist_model::{Events, Kind, Timestamp, warm};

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

    /// Every event before this time has been counted.
    pub fn since(&self) -> Timestamp {
        self.runs.first().map_or(Timestamp::MAX, |(stamp, _)| stamp.time())
    }

    pub fn push(&mut self, stamp: Stamp, run: EventRun) {
        self.rows += run.rows();
        self.runs.push((stamp, run));
    }
}

/// With a row for every so many items, reading the whole index costs less than picking from it.
const ITEMS_PER_ROW_TO_WARM: usize = 8;
/// How far ahead of the counting its memory is asked for.
const ROWS_AHEAD: usize = 48;

impl Shard {
    /// Counts the events that wait.
    pub fn catch_up(&mut self, shared: &Shared) {
        let Waiting { mut runs, rows } = std::mem::take(&mut self.waiting);
        if rows * ITEMS_PER_ROW_TO_WARM > self.items.len() {
            self.items.warm();
        } else {
            self.items.prefetch(
                runs.iter().flat_map(|(_, run)| run.rows.clone().map(|row| run.events().items.id(row))),
            );
        }
        let mut targets = Vec::with_capacity(rows);
        runs.iter().for_each(|(stamp, run)| self.find_slots(run, *stamp, shared, &mut targets));

        let (mut ahead, mut targets) = (targets.iter(), targets.iter());
        ahead.by_ref().take(ROWS_AHEAD).for_each(|&(kind, slot)| self.counts.prefetch(kind, slot));
        let mut votes = Vec::new();
        for (stamp, run) in runs.drain(..) {
            let (now, events) = (stamp.time(), run.events());
            self.counts.history.age(now);
            warm(&events.deltas[run.rows.clone()]);
            for (row, &(kind, slot)) in run.rows.clone().zip(&mut targets) {
                ahead.next().inspect(|&&(kind, slot)| self.counts.prefetch(kind, slot));
                let (at, delta) = (events.at(row).min(now), events.deltas[row]);
                if !run.are_votes {
                    self.counts.count(kind, slot, at, delta);
                } else if delta != 0 {
                    let (actor, period) =
                        (events.actors.id(row).fingerprint(&shared.salt), shared.period(kind, at));
                    let vote = Vote { slot, actor, kind, period, at, undo: delta < 0 };
                    self.votes.prefetch(&vote);
                    votes.push(vote);
                }
            }
            votes.drain(..).for_each(|vote| self.votes.cast(vote, now, &mut self.counts));
        }
        self.waiting.runs = runs;
    }

    /// Adds the kind and slot of each event to `targets`, and marks the item as changed.
    fn find_slots(&mut self, run: &EventRun, stamp: Stamp, shared: &Shared, targets: &mut Vec<(Kind, Slot)>) {
        let (events, auto_create) = (run.events(), shared.catalog.settings().auto_create);
        events.items.warm(run.rows.clone());
        targets.extend(run.rows.clone().map(|row| {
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
            (events.kinds[row], slot)
        }));
    }
}
