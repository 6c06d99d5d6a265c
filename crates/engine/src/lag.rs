//! When shards count the events that wait in them: in rotation, and for a reader who needs them.

use hotlist_model::limits::SHARDS;
use hotlist_model::{Duration, Timestamp};
use rayon::prelude::*;

use crate::State;
use crate::shard::{Shard, Shared, shards_per_thread};

const GROUP_SHARDS: usize = 10;
const GROUPS: usize = SHARDS / GROUP_SHARDS;
/// A rotation takes less than half the default `refresh`, so a list seldom has to wait for one.
const TURN_TIME: Duration = Duration(10);
/// A turn also comes after this many rows, which bounds what waits during a replay.
const TURN_ROWS: usize = 200_000;
/// So few rows are counted in about a millisecond, and no reader is spared that.
const TRIFLING_ROWS: usize = 10_000;

/// Whose turn it is.
#[derive(Debug, Default)]
pub struct Rotation {
    group: usize,
    turned_at: Timestamp,
    /// The rows that have come since the last turn.
    pub rows: usize,
    /// If the group was interrupted, the time at which its turn began.
    unfinished_since: Option<Timestamp>,
}

impl State {
    /// Whether it is the turn of some shards to count.
    pub fn is_due_to_count(&self) -> bool {
        self.turns_due() > 0
    }

    fn turns_due(&self) -> usize {
        let Rotation { turned_at, rows, .. } = self.rotation;
        let by_time = usize::try_from((self.stamp.time() - turned_at).0 / TURN_TIME.0).unwrap_or(0);
        by_time.max(rows / TURN_ROWS).min(GROUPS)
    }

    /// Gives the next groups of shards their turn: those that are due, or `turns_max` of them. It
    /// says whether they finished. They stop between two shards if `is_wanted`, and go on next time.
    pub fn count_in_turn(&mut self, turns_max: usize, is_wanted: impl Fn() -> bool + Sync) -> bool {
        let (due, group, now) = (self.turns_due(), self.rotation.group, self.stamp.time());
        let turns = due.min(turns_max);
        if turns == 0 {
            return true;
        }
        let began = *self.rotation.unfinished_since.get_or_insert(now);
        let in_turn = |index: usize, shard: &Shard| {
            (index / GROUP_SHARDS + GROUPS - group) % GROUPS < turns && shard.waiting.since() <= began
        };
        let finished = self.catch_up(in_turn, is_wanted);
        if finished {
            // What is left is owed as time, whatever made it due.
            let turned_at = now.floor(TURN_TIME) - Duration(TURN_TIME.0 * (due - turns) as i64);
            self.rotation = Rotation { group: (group + turns) % GROUPS, turned_at, ..Rotation::default() };
        }
        finished
    }

    /// One shard, with every event counted, and beside it all that a shard may read.
    pub(crate) fn shard(&mut self, index: usize) -> (&mut Shard, Shared<'_>) {
        let (shards, shared) = self.split();
        shards[index].catch_up(&shared);
        (&mut shards[index], shared)
    }

    /// The same for all of them.
    pub(crate) fn all_shards(&mut self) -> (&mut [Shard], Shared<'_>) {
        let (shards, shared, _) = self.shards_as_of(Timestamp::MAX);
        (shards, shared)
    }

    /// All shards, with at least the events before `time` counted, and the time before which all are.
    pub(crate) fn shards_as_of(&mut self, time: Timestamp) -> (&mut [Shard], Shared<'_>, Timestamp) {
        let is_trifling =
            self.shards.iter().map(|shard| shard.waiting.rows()).sum::<usize>() <= TRIFLING_ROWS;
        self.catch_up(|_, shard| is_trifling || shard.waiting.since() < time, || false);
        let counted_until =
            self.shards.iter().map(|shard| shard.waiting.since()).fold(Timestamp::MAX, Ord::min);
        let (shards, shared) = self.split();
        (shards, shared, counted_until)
    }

    /// Says whether all `chosen` shards have counted. The first always does, whatever `stops` says.
    fn catch_up(&mut self, chosen: impl Fn(usize, &Shard) -> bool, stops: impl Fn() -> bool + Sync) -> bool {
        let (shards, shared) = self.split();
        let behind = shards
            .iter_mut()
            .enumerate()
            .filter(|(index, shard)| shard.waiting.rows() > 0 && chosen(*index, shard));
        let behind: Vec<_> = behind.map(|(_, shard)| shard).collect();
        let rows = behind.iter().map(|shard| shard.waiting.rows()).sum();
        let count = |(nth, shard): (usize, &mut Shard)| {
            (nth == 0 || !stops()).then(|| shard.catch_up(&shared)).is_some()
        };
        let shards = behind.into_par_iter().enumerate().with_min_len(shards_per_thread(rows));
        shards.map(count).reduce(|| true, |a, b| a & b)
    }
}
