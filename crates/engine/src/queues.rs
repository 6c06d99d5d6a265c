//! Where the queues meet the rest of the state: the blocklists, and the configuration file.

use hotlist_model::{Code, Id, Result};
use hotlist_queue::{Action, Command, Outcome, Queues};

use crate::{Blocklist, State};

impl crate::Outcome {
    /// It gets no receipt: the poll goes on, and tries again with the same idempotency key.
    pub(crate) fn is_empty_lease(&self) -> bool {
        matches!(self, Self::Queue(Outcome::Leased(lease)) if lease.token.is_none())
    }
}

impl State {
    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    pub(crate) fn queue_command(&mut self, command: &Command, seed: u64) -> Result<Outcome> {
        let Command { queue, action } = command;
        if matches!(action, Action::Define(_) | Action::Delete)
            && self.catalog.settings().queues.contains_key(queue)
        {
            return Err(
                Code::Conflict.error(format_args!("queue {queue:?} is defined in the configuration file"))
            );
        }
        if let Action::Define(settings) = action {
            settings.find_blocklist(|name| self.blocklists.read(name, |_| ()).ok())?;
        }
        self.apply_to_queue(command, seed)
    }

    /// A queue that the file no longer names stays, with its messages. The file may name a
    /// blocklist that has yet to be made: sends are refused until it is.
    pub(crate) fn define_configured_queues(&mut self, seed: u64) -> Result<()> {
        for (queue, settings) in self.catalog.settings().queues.clone() {
            self.apply_to_queue(&Command { queue, action: Action::Define(settings) }, seed)?;
        }
        Ok(())
    }

    fn apply_to_queue(&mut self, command: &Command, seed: u64) -> Result<Outcome> {
        let now = self.stamp.time();
        self.queues.apply(command, now, seed, |name| {
            let list = self.blocklists.read(name, Blocklist::clone).ok()?;
            Some(move |key: Id| list.contains(key, now))
        })
    }
}
