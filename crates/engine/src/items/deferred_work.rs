//! When shards do their pending tasks.
//!
//! Events wait, so that a shard counts thousands at a time while its memory is in the cache. Groups of
//! shards take turns at that, in a rotation of 100 ms. Every other task is due at once. A read names
//! the tasks that it must see in [`Needed`], and has those done first.
//!
//! All of this goes in steps of about 10 ms, so that no command or read holds up the others.

use hotlist_model::limits::SHARDS;
use hotlist_model::{Duration, Id, Result, Timestamp};
use rayon::prelude::*;

use super::Items;
use crate::shard::{Shard, Shared, shards_per_thread};
use crate::{Stamp, Turn};

const GROUP_SHARDS: usize = 10;
const GROUPS: usize = SHARDS / GROUP_SHARDS;
/// A rotation takes less than half the default `refresh`, so a list seldom has to wait for one.
const TURN_TIME: Duration = Duration(10);
/// A turn also comes after this many rows, which bounds what waits during a replay.
const TURN_ROWS: usize = 200_000;
/// So few rows are counted in about a millisecond, and no reader is spared that.
const TRIFLING_ROWS: usize = 10_000;

/// The work of one step, in events. A thread takes several shards, so that the threads end together.
#[derive(Clone, Copy)]
struct Budget {
    per_thread: usize,
    per_shard: usize,
}

const STEP: Budget = Budget { per_thread: 200_000, per_shard: 50_000 };
const UNLIMITED: Budget = Budget { per_thread: usize::MAX, per_shard: usize::MAX };

/// Whose turn it is.
#[derive(Debug, Default)]
pub struct Rotation {
    group: usize,
    turned_at: Timestamp,
    /// The rows that have come since the last turn.
    pub rows: usize,
    /// If the group's turn has begun, the stamp at which it did.
    began: Option<Stamp>,
    /// The shard at which the next step starts looking for work, so that none is passed over for ever.
    next_shard: usize,
}

/// The tasks that must be done. It is fixed when a read begins, so later writes cannot keep the read waiting.
pub struct Needed {
    /// For each shard, the stamp of the last.
    through: [Option<Stamp>; SHARDS],
    /// Whether the blocked authors must be known too.
    lists: bool,
}

impl Needed {
    /// Also all that `items` has taken for the shard of `id`.
    pub fn and_item(mut self, id: Id, items: &Items) -> Self {
        self.through[id.shard()] = Some(items.stamp);
        self
    }
}

impl Items {
    /// Every task that has been taken.
    pub(crate) fn everything(&self) -> Needed {
        Needed { through: [Some(self.stamp); SHARDS], lists: true }
    }

    /// Every task for the shards of `ids`.
    pub(crate) fn all_for<'a>(&self, ids: impl Iterator<Item = Id<'a>>) -> Needed {
        ids.fold(Needed { through: [None; SHARDS], lists: false }, |needed, id| needed.and_item(id, self))
    }

    /// Every task but the events from `time` on.
    pub(crate) fn all_but_events_from(&self, time: Timestamp) -> Needed {
        if self.pending.iter().map(|pending| pending.event_rows).sum::<usize>() <= TRIFLING_ROWS {
            return self.everything();
        }
        let events = Some(if time > self.stamp.time() { self.stamp } else { Stamp::before(time) });
        Needed {
            through: std::array::from_fn(|shard| self.pending[shard].urgent_through.max(events)),
            lists: true,
        }
    }

    /// Calls `read` once the `needed` tasks are done: now, if one step is enough, and otherwise in a later turn.
    pub(crate) fn when_done<T>(
        &mut self,
        needed: Needed,
        read: impl FnOnce(&mut Self) -> Result<Turn<T>> + Send + 'static,
    ) -> Result<Turn<T>> {
        match self.work_toward(&needed, STEP, || false) {
            true => read(self),
            false => Turn::again(move |items| items.when_done(needed, read)),
        }
    }

    /// One shard with all its tasks done. That is a hundredth of the work, so it is not cut into steps.
    pub(crate) fn shard(&mut self, index: usize) -> (&mut Shard, Shared<'_>) {
        let through = std::array::from_fn(|shard| (shard == index).then_some(self.stamp));
        while !self.work_toward(&Needed { through, lists: false }, UNLIMITED, || false) {}
        let (shards, shared) = self.shards();
        (&mut shards[index], shared)
    }

    /// Every task before this time is done.
    pub fn done_until(&self) -> Timestamp {
        self.oldest_pending().map_or(Timestamp::MAX, Stamp::time)
    }

    fn oldest_pending(&self) -> Option<Stamp> {
        self.pending.iter().filter_map(|pending| pending.oldest()).min()
    }

    /// Whether [`step`](Self::step) has something to do.
    pub fn has_due_work(&self) -> bool {
        self.turns_due() > 0
            || !self.names.is_checked()
            || self.pending.iter().any(|pending| pending.urgent_through.is_some())
    }

    fn turns_due(&self) -> usize {
        let Rotation { turned_at, rows, .. } = self.rotation;
        let by_time = usize::try_from((self.stamp.time() - turned_at).0 / TURN_TIME.0).unwrap_or(0);
        by_time.max(rows / TURN_ROWS).min(GROUPS)
    }

    /// Does some of the work that is due. It stops early, between two shards, if `is_wanted`.
    pub fn step(&mut self, is_wanted: impl Fn() -> bool + Sync) {
        let (due, group) = (self.turns_due(), self.rotation.group);
        let turn = (due > 0).then(|| *self.rotation.began.get_or_insert(self.stamp));
        let through = |shard: usize| {
            self.pending[shard].urgent_through.max(turn.filter(|_| shard / GROUP_SHARDS == group))
        };
        self.work_toward(&Needed { through: std::array::from_fn(through), lists: true }, STEP, is_wanted);

        let mut in_turn = self.pending[group * GROUP_SHARDS..][..GROUP_SHARDS].iter();
        if turn.is_some() && in_turn.all(|pending| pending.oldest().is_none() || pending.oldest() > turn) {
            // The other turns that are due are owed as time, whatever made them due.
            let turned_at = self.stamp.time().floor(TURN_TIME) - Duration(TURN_TIME.0 * (due - 1) as i64);
            self.rotation =
                Rotation { group: (group + 1) % GROUPS, turned_at, rows: 0, began: None, ..self.rotation };
        }
    }

    /// Takes one step toward having no pending task, and says whether there is none.
    pub fn catch_up(&mut self) -> bool {
        self.work_toward(&self.everything(), STEP, || false)
    }

    /// Does every pending task, however long that takes.
    pub fn finish_pending(&mut self) {
        while !self.work_toward(&self.everything(), UNLIMITED, || false) {}
    }

    fn is_behind(&self, shard: usize, needed: &Needed) -> bool {
        self.pending[shard].oldest().is_some_and(|oldest| Some(oldest) <= needed.through[shard])
    }

    /// Takes one step, and says whether the `needed` tasks are done. The first shard always works, whatever `stops` says.
    fn work_toward(&mut self, needed: &Needed, budget: Budget, stops: impl Fn() -> bool + Sync) -> bool {
        let threads = rayon::current_num_threads();
        // Names are not shared out among threads, so more threads must not make this phase much longer.
        let (mut cost, cost_max) = (0, budget.per_thread.saturating_mul(threads.min(4)));
        while needed.lists && !self.names.is_checked() {
            if cost >= budget.per_thread {
                return false;
            }
            cost += self.names.recheck_part();
            if self.names.is_checked() {
                self.forget_scores();
            }
        }

        let (mut ready, first, mut any) = ([0; SHARDS], self.rotation.next_shard, false);
        for index in (first..SHARDS).chain(0..first) {
            let Some(through) = needed.through[index].filter(|_| self.is_behind(index, needed)) else {
                continue;
            };
            any = true;
            if cost >= cost_max {
                self.rotation.next_shard = index;
                break;
            }
            let (count, its_cost) = self.pending[index].ready(
                through,
                budget.per_shard,
                &self.shards[index],
                &mut self.names,
                &self.salt,
            );
            (ready[index], cost) = (count, cost + its_cost);
        }
        if any {
            self.run_ready(&ready, cost, budget, stops);
        }
        !any || !(0..SHARDS).any(|shard| self.is_behind(shard, needed))
    }

    /// Has each shard run as many tasks as `ready` says.
    fn run_ready(&mut self, ready: &[usize], cost: usize, budget: Budget, stops: impl Fn() -> bool + Sync) {
        let Self { shards, pending, names, salt, .. } = self;
        let chosen: Vec<_> =
            shards.iter_mut().zip(pending).zip(ready).filter(|(_, count)| **count > 0).collect();
        let released: Vec<_> = (chosen.into_par_iter().enumerate().with_min_len(shards_per_thread(cost)))
            .map(|(nth, ((shard, pending), &count))| {
                (nth == 0 || !stops()).then(|| pending.run(count, budget.per_shard, shard, names, salt))
            })
            .collect();
        released.into_iter().flatten().for_each(|released| names.release(released));
    }
}
