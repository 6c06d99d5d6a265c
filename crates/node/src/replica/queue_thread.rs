//! What the queue thread owns: the queues.

use std::sync::Arc;

use hotlist_engine::{Outcome, QueueWrite};
use hotlist_model::{Result, Timestamp};
use hotlist_queue::Queues;

use super::LongPolls;
use super::worker::Machine;
use crate::memory::{Memory, StatePart};

pub struct QueueThread {
    pub queues: Queues,
    long_polls: Arc<LongPolls>,
    memory: Memory,
}

impl QueueThread {
    /// `time` is that of the last entry that went into `queues`.
    pub fn new(queues: Queues, time: Timestamp, long_polls: Arc<LongPolls>, memory: Memory) -> Self {
        let mut thread = Self { queues: Queues::default(), long_polls, memory };
        thread.replace(queues, time);
        thread
    }

    pub fn replace(&mut self, queues: Queues, time: Timestamp) {
        self.queues = queues;
        self.long_polls.publish_all(&self.queues, time);
        self.report_size();
    }

    /// The long polls and the budget see the write before its outcome is sent.
    pub fn apply(&mut self, write: QueueWrite) -> Result<Outcome> {
        let (queue, time) = (write.queue().to_owned(), write.time());
        let outcome = write.apply(&mut self.queues);
        self.long_polls.publish(&self.queues, &queue, time);
        self.report_size();
        outcome
    }

    fn report_size(&self) {
        self.memory.report(StatePart::Queues, self.queues.memory_bytes());
    }
}

impl Machine for QueueThread {
    /// A queue's work that falls due is done by commands in the log, so none is ever pending here.
    fn settle(&mut self) -> Option<Timestamp> {
        None
    }
}
