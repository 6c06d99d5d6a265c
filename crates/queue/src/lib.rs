//! The priority queues of hotlist: lanes and leases.
//!
//! [`Queues`] is a pure function of the [`Command`]s applied to it. It reads no clock: whatever has
//! fallen due is done at the start of the next command. A clone shares its collections, so it
//! is cheap, and a checkpoint or a slow read works on a clone in another thread.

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
mod token;
mod waiting;

use std::fmt;
use std::sync::Arc;

use hotlist_model::{Code, Error, Id, Result, Timestamp};
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

pub use crate::command::{Action, Command, Lease, Leased, Outcome, Sent, Verdict};
pub use crate::dead::{Cause, DeadMessage, DeadPage};
pub use crate::key::Key;
pub use crate::keyset::{Chunk, Sifted};
pub use crate::message::MessageId;
pub use crate::queue::{Depth, Queue, Stats, Totals};
pub use crate::send::{Audience, FanOut, Group, LISTED_KEYS_MAX};
pub use crate::settings::Settings;

/// The bodies in one lease or one page of dead messages. A reply is cut short once it has this many.
const REPLY_BYTES_MAX: usize = 64 << 20;

/// Every queue, by name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Queues {
    queues: OrdMap<String, Arc<Queue>>,
    bytes: usize,
    /// Holds keys only between the commands of one write.
    #[serde(skip)]
    staged: Vec<Chunk>,
}

impl fmt::Debug for Queues {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(name, queue)| (name, queue.settings()))).finish()
    }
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
            self.bytes += queue.memory_bytes();
            self.queues.insert(name.clone(), Arc::new(queue));
        }
        let queue = self.queues.get_mut(name).ok_or_else(|| unknown_queue(name))?;
        self.bytes -= queue.memory_bytes();
        if matches!(action, Action::Delete) {
            self.queues.remove(name);
            return Ok(Outcome::Done);
        }
        let queue = Arc::make_mut(queue);
        let blocked = queue.settings().find_blocklist(blocklist);
        let outcome = queue.apply(action, staged, now, seed, blocked);
        self.bytes += queue.memory_bytes();
        outcome
    }

    /// The queue as its last command left it. [`Queue::at`] brings it up to date.
    pub fn get(&self, name: &str) -> Result<&Arc<Queue>> {
        self.queues.get(name).ok_or_else(|| unknown_queue(name))
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<Queue>)> {
        self.queues.iter().map(|(name, queue)| (name.as_str(), queue))
    }

    /// An estimate that is kept as commands are applied.
    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    /// A number that equal states share. It reads the whole state.
    pub fn digest(&self) -> u64 {
        rapidhash::v3::rapidhash_v3(&postcard::to_stdvec(self).expect("the state is plain data"))
    }
}

fn unknown_queue(name: &str) -> Error {
    Code::NotFound.error(format_args!("there is no queue named {name:?}; declare it before using it"))
}
