//! The queues of format 1, frozen: they decode, apply a command, and [upgrade](Queues::upgrade).
//!
//! A format 1 log holds acknowledgements that name the messages of earlier leases. So it must be
//! replayed on the state machine that wrote it, and nothing here may change what that does. Fields
//! are stored by position. Those whose names begin with `_` are decoded only to get past them.

mod command;
mod dead;
mod dedupe;
mod key;
mod keyset;
mod lease;
mod lines;
mod message;
mod queue;
mod rate;
mod run;
mod send;
mod settings;
#[cfg(test)]
mod tests;
mod token;
mod upgrade;
mod waiting;

use std::sync::Arc;

use hotlist_model::{Code, Error, Id, Result, Timestamp};
use imbl::OrdMap;
use serde::Deserialize;

pub use self::command::{Action, Command, Lease, Leased, Outcome, Sent, Verdict};
use self::key::Key;
use self::keyset::Chunk;
use self::message::MessageId;
use self::queue::Queue;
use self::send::{FanOut, Group};
pub use self::settings::Settings;

/// The bodies in one lease. It is cut short once it has this many.
const REPLY_BYTES_MAX: usize = 64 << 20;

/// Every queue, by name.
#[derive(Clone, Default, Deserialize)]
pub struct Queues {
    queues: OrdMap<String, Arc<Queue>>,
    _bytes: usize,
    /// Holds keys only between the commands of one write.
    #[serde(skip)]
    staged: Vec<Chunk>,
}

impl Queues {
    /// Applies `command` at `now`, which never decreases. `seed` is a random number from the log.
    /// `blocklist` finds a list by name, as a test of whether a key is on it.
    pub fn apply<B: Fn(Id) -> bool>(
        &mut self,
        command: &Command,
        now: Timestamp,
        seed: u64,
        blocklist: impl FnOnce(&str) -> Option<B>,
    ) -> Result<Outcome> {
        let Command { queue: name, action } = command;
        let staged = match action {
            Action::Stage(chunks) => {
                self.staged.extend_from_slice(chunks);
                return Ok(Outcome::Done);
            }
            _ => std::mem::take(&mut self.staged),
        };
        if matches!(action, Action::Define(_)) && !self.queues.contains_key(name) {
            let queue = Queue::new(seed ^ rapidhash::v3::rapidhash_v3(name.as_bytes()));
            self.queues.insert(name.clone(), Arc::new(queue));
        }
        let queue = self.queues.get_mut(name).ok_or_else(|| unknown_queue(name))?;
        if matches!(action, Action::Delete) {
            self.queues.remove(name);
            return Ok(Outcome::Done);
        }
        let queue = Arc::make_mut(queue);
        let blocked = queue.settings.find_blocklist(blocklist);
        queue.apply(action, staged, now, seed, blocked)
    }
}

fn unknown_queue(name: &str) -> Error {
    Code::NotFound.error(format_args!("there is no queue named {name:?}; declare it before using it"))
}
