//! The three state machines together, on one thread: for recovery, `hotlist rank`, tests and fuzzing.

use std::ops::Range;

use hotlist_model::limits::SHARDS;
use hotlist_model::{Result, Timestamp};
use hotlist_queue::Queues;

use crate::digest::mix;
use crate::{Entry, Expiring, Items, Outcome, Pieces, Sequenced, Sequencer, Settings, Turn, stored};

/// Everything that the log adds up to.
pub struct State {
    pub sequencer: Sequencer,
    pub items: Items,
    pub queues: Queues,
}

impl Default for State {
    fn default() -> Self {
        Self::holding(0..SHARDS)
    }
}

impl State {
    /// An empty state that keeps only the items of `shards`.
    pub fn holding(shards: Range<usize>) -> Self {
        let sequencer = Sequencer::default();
        Self { items: Items::new(&sequencer, shards), sequencer, queues: Queues::default() }
    }

    /// The state at a checkpoint. It may be read once the log is applied as far as the last shard.
    pub fn restore(sequencer: Pieces, queues: Pieces, shards: Vec<Pieces>) -> Result<Self> {
        if shards.len() != SHARDS {
            return Err(stored::damaged(format_args!("it has {} shards", shards.len())));
        }
        let sequencer =
            Sequencer::try_from(sequencer.decode::<stored::Sequencer>().map_err(stored::damaged)?)?;
        let mut items = Items::new(&sequencer, 0..SHARDS);
        items.load_shards(shards)?;
        Ok(Self { sequencer, items, queues: queues.decode().map_err(stored::damaged)? })
    }

    /// Applies entries in log order, and gives the outcome of each of their writes. It leaves no work pending.
    pub fn apply(&mut self, entries: Vec<Entry>) -> Vec<Result<Outcome>> {
        let outcomes = entries.into_iter().flat_map(|entry| self.take(entry)).collect();
        self.finish_pending();
        outcomes
    }

    /// The same, but it drops the outcomes as it goes. Those of leases are far larger than their entries.
    pub fn replay(&mut self, entries: impl IntoIterator<Item = Entry>) {
        entries.into_iter().for_each(|entry| drop(self.take(entry)));
        self.finish_pending();
    }

    fn finish_pending(&mut self) {
        self.items.finish_pending();
        while let Some(merge) = self.sequencer.next_merge() {
            self.sequencer.install(merge.run());
        }
    }

    /// Applies one entry, but leaves the tasks of the shards pending and the blocklists unmerged.
    /// Reads are right all the same.
    pub fn take(&mut self, entry: Entry) -> Vec<Result<Outcome>> {
        let Sequenced { mut outcomes, queue_writes, item_work } = self.sequencer.apply(entry);
        self.items.take(item_work);
        for write in queue_writes {
            let (answers, outcome) = (write.answers, write.apply(&mut self.queues));
            answers.into_iter().zip([outcome]).for_each(|(index, outcome)| outcomes[index] = Some(outcome));
        }
        outcomes
            .into_iter()
            .map(|outcome| outcome.expect("the sequencer or a queue answers each write"))
            .collect()
    }

    /// Does a whole read of the items, such as `state.read(|items| items.find(ids))`.
    pub fn read<T>(&mut self, read: impl FnOnce(&mut Items) -> Result<Turn<T>>) -> Result<T> {
        read(&mut self.items)?.finish(&mut self.items)
    }

    /// How many items there are, and how many of them `settings` would delete at `now`.
    pub fn items_expiring(&mut self, settings: &Settings, now: Timestamp) -> Expiring {
        self.items.expiring(settings, now)
    }

    /// A hash that two states share if they have applied the same log, however they got there.
    pub fn digest(&mut self) -> Result<u64> {
        let rest = mix(self.sequencer.snapshot().digest(), self.queues.snapshot().digest());
        Ok(mix(rest, self.read(Items::digest)?))
    }
}
