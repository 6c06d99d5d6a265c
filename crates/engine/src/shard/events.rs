//! Counting a shard's events.
//!
//! One batch brings a shard a few hundred rows, scattered over far more cache lines, and counting
//! them at once would wait for memory at nearly every step. So events wait in their shard until its
//! turn comes, or until anything else is asked of it. Then thousands of rows are counted
//! together, and each cache line is fetched once for them all.

use std::ops::Range;
use std::sync::Arc;

use hotlist_model::{Events, Kind, warm};

use super::votes::Vote;
use super::{Flags, Shard, Shared, Slot};
use crate::{Blocklist, PreparedEvents, Stamp};

/// A batch that is all for one shard is cut into slices of this many rows, so that no task is long.
const SLICE_ROWS_MAX: usize = 1 << 15;
/// Stands for the slot of an event that is dropped, because its item was deleted.
const TOMBSTONE: Slot = Slot::MAX;

/// Some rows of a batch, all for one shard.
#[derive(Debug)]
pub struct EventSlice {
    batch: Arc<PreparedEvents>,
    rows: Range<usize>,
    are_votes: bool,
    /// Votes by the actors on this list are dropped.
    recheck: Option<Blocklist>,
}

impl EventSlice {
    /// The slices of `batch`, each with its shard.
    pub fn all_of(
        batch: &Arc<PreparedEvents>,
        recheck: Option<Blocklist>,
    ) -> impl Iterator<Item = (usize, Self)> {
        let sums = batch.sums.by_shard().map(|(shard, rows)| (shard, rows, false));
        let all = sums.chain(batch.votes.by_shard().map(|(shard, rows)| (shard, rows, true)));
        all.flat_map(|(shard, rows, are_votes)| {
            let cut = move |start: usize| (shard, start..rows.end.min(start + SLICE_ROWS_MAX), are_votes);
            (rows.start..rows.end).step_by(SLICE_ROWS_MAX).map(cut)
        })
        .map(move |(shard, rows, are_votes)| {
            let recheck = recheck.as_ref().filter(|_| are_votes).cloned();
            (shard, Self { batch: batch.clone(), rows, are_votes, recheck })
        })
    }

    /// Its rows, and a few more for the slice itself.
    pub fn rows(&self) -> usize {
        self.rows.len() + 2
    }

    fn events(&self) -> &Events {
        if self.are_votes { &self.batch.votes.events } else { &self.batch.sums.events }
    }
}

/// With a row for every so many items, reading the whole index costs less than picking from it.
const ITEMS_PER_ROW_TO_WARM: usize = 8;
/// How far ahead of the counting its memory is asked for.
const ROWS_AHEAD: usize = 48;

impl Shard {
    /// Counts events, oldest first.
    pub fn count(&mut self, slices: &[(Stamp, EventSlice)], shared: &Shared) {
        let rows: usize = slices.iter().map(|(_, slice)| slice.rows.len()).sum();
        if rows * ITEMS_PER_ROW_TO_WARM > self.items.len() {
            self.items.warm();
        } else {
            self.items.prefetch(
                slices
                    .iter()
                    .flat_map(|(_, slice)| slice.rows.clone().map(|row| slice.events().items.id(row))),
            );
        }
        let mut targets = Vec::with_capacity(rows);
        slices.iter().for_each(|(stamp, slice)| self.find_slots(slice, *stamp, shared, &mut targets));

        let (mut ahead, mut targets) = (targets.iter(), targets.iter());
        ahead.by_ref().take(ROWS_AHEAD).for_each(|&(kind, slot)| self.counts.prefetch(kind, slot));
        let mut votes = Vec::new();
        for (stamp, slice) in slices {
            let (now, events) = (stamp.time(), slice.events());
            self.counts.history.age(now);
            warm(&events.deltas[slice.rows.clone()]);
            for (row, &(kind, slot)) in slice.rows.clone().zip(&mut targets) {
                ahead.next().inspect(|&&(kind, slot)| self.counts.prefetch(kind, slot));
                let (at, delta) = (events.at(row).min(now), events.deltas[row]);
                if slot == TOMBSTONE {
                    continue;
                }
                if !slice.are_votes {
                    self.counts.count(kind, slot, at, delta);
                } else if slice
                    .recheck
                    .as_ref()
                    .is_none_or(|blocked| !blocked.contains(events.actors.id(row), now))
                {
                    let (actor, period) =
                        (events.actors.id(row).fingerprint(shared.salt), shared.period(kind, at));
                    let vote = Vote { slot, actor, kind, period, at, undo: delta < 0 };
                    self.votes.prefetch(&vote);
                    votes.push(vote);
                }
            }
            votes.drain(..).for_each(|vote| self.votes.cast(vote, now, &mut self.counts));
        }
    }

    /// Adds the kind and slot of each event to `targets`, and marks the item as changed.
    fn find_slots(
        &mut self,
        slice: &EventSlice,
        stamp: Stamp,
        shared: &Shared,
        targets: &mut Vec<(Kind, Slot)>,
    ) {
        let (events, auto_create) = (slice.events(), shared.catalog.settings().auto_create);
        events.items.warm(slice.rows.clone());
        targets.extend(slice.rows.clone().map(|row| {
            let at = || events.at(row).min(stamp.time());
            let slot = self.items.slot(events.items.id(row), at);
            let flags = self.items.flags.get(slot);
            *self.items.changed.get_mut(slot) = stamp;
            if flags.has(Flags::DELETED) {
                return (events.kinds[row], TOMBSTONE);
            }
            if auto_create && !flags.has(Flags::SENT) && at() < self.items.published.get(slot) {
                self.items.published.set(slot, at());
                self.cache.item_changed(slot, false);
            }
            (events.kinds[row], slot)
        }));
    }
}
