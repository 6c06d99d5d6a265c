//! Handing commands to the queues, which run on their own thread.
//!
//! The sequencer decides which queues exist, since that depends on the configuration file and on the
//! blocklists. Every other command goes to its queue with the blocklists as of its place in the log,
//! so it does the same however far the sequencer has moved on.

use std::sync::Arc;

use hotlist_model::{Code, Id, Result, Timestamp};
use hotlist_queue::{Action, Command, Queues};

use super::OpenEntry;
use crate::{Blocklists, Idempotency, Outcome};

/// Commands of one write, all for one queue.
pub struct QueueWrite {
    /// The index in its entry of the write whose outcome this gives.
    pub answers: Option<usize>,
    /// There is at least one.
    commands: Vec<Command>,
    idempotency: Option<Idempotency>,
    time: Timestamp,
    seed: u64,
    blocklists: Blocklists,
}

impl QueueWrite {
    pub fn queue(&self) -> &str {
        &self.commands[0].queue
    }

    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub fn apply(self, queues: &mut Queues) -> Result<Outcome> {
        let blocklist = |name: &str| {
            let list = self.blocklists.get(name).ok()?;
            Some(move |key: Id| list.contains(key, self.time))
        };
        queues.apply(&self.commands, self.idempotency, self.time, self.seed, blocklist).map(Outcome::Queue)
    }
}

impl OpenEntry<'_> {
    pub(super) fn queue_command(&mut self, command: Command, follows_queue: bool) -> Result<Option<Outcome>> {
        let settings = match &command.action {
            Action::Define(settings) => Some(settings),
            Action::Delete => None,
            _ => {
                match self.queue_writes.last_mut() {
                    Some(last) if follows_queue && last.queue() == command.queue => {
                        last.commands.push(command)
                    }
                    _ => self.hand_to_queue(command),
                }
                return Ok(None);
            }
        };
        let (name, sequencer) = (&command.queue, &mut *self.sequencer);
        if sequencer.catalog.settings().queues.contains_key(name) {
            return Err(
                Code::Conflict.error(format_args!("queue {name:?} is defined in the configuration file"))
            );
        }
        if let Some(settings) = settings {
            settings.find_blocklist(|list| sequencer.blocklists.get(list).ok())?;
        }
        sequencer.catalog = Arc::new(sequencer.catalog.with_queue(name, settings)?);
        self.hand_to_queue(command);
        Ok(Some(Outcome::Queue(hotlist_queue::Outcome::Done)))
    }

    /// The file may name a blocklist that has yet to be made: sends are refused until it is.
    pub(super) fn define_configured_queues(&mut self) {
        for (queue, settings) in self.sequencer.catalog.settings().queues.clone() {
            self.hand_to_queue(Command { queue, action: Action::Define(settings) });
        }
    }

    /// Has the latest queue write give the outcome of the write at hand, and keep its receipt.
    pub(super) fn leave_answer_to_queue(&mut self, idempotency: Option<Idempotency>) {
        let last = self.queue_writes.last_mut().expect("the write ended with a command for a queue");
        (last.answers, last.idempotency) = (Some(self.outcomes.len()), idempotency);
    }

    fn hand_to_queue(&mut self, command: Command) {
        self.queue_writes.push(QueueWrite {
            answers: None,
            commands: vec![command],
            idempotency: None,
            time: self.now(),
            seed: self.seed,
            blocklists: self.sequencer.blocklists.clone(),
        });
    }
}
