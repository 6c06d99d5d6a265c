//! The priority queues of hotlist: lanes and leases.
//!
//! [`Queues`] is a pure function of the [`Command`]s applied to it. It reads no clock and does no
//! I/O. Each command does a bounded share of whatever has fallen due. A clone of a [`Queue`] shares
//! its collections, so it is cheap, and a checkpoint or a slow read works on one in another thread.
//!
//! To learn how a queue works, read `segment.rs` and then `messages/mod.rs`.

mod body;
mod column;
mod command;
mod dead;
mod dedupe;
pub mod import;
mod key;
mod keyset;
mod lease;
mod message;
mod messages;
mod packed_set;
mod queue;
mod rate;
mod receipts;
mod rows;
mod segment;
mod send;
mod settings;
mod snapshot;
mod status;
mod stored;
mod token;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use hotlist_model::{Code, Error, Id, Idempotency, Receipts, Result, Timestamp};

pub use crate::body::{BLOB_BYTES, Body};
pub use crate::command::{Action, Command, Lease, Leased, Outcome, Sent, Verdict};
pub use crate::dead::{Cause, DeadMessage, DeadPage};
pub use crate::key::Key;
pub use crate::keyset::{Chunk, Sifted};
pub use crate::message::MessageId;
pub use crate::queue::{Depth, Queue, Stats, Totals};
pub use crate::send::{Audience, FanOut, Group, LISTED_KEYS_MAX};
pub use crate::settings::Settings;
pub use crate::snapshot::Snapshot;

/// The limits by which a queue divides its work and picks its tables. They decide where a lease ends
/// early, so all who apply one log must use the same, and changing a default changes the format.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How much a command does of what has fallen due, and how much a lease spends on the messages
    /// that it passes over. A unit is one look-up or change in a large table, or about 0.25 µs.
    pub work: usize,
    /// How many fan-outs may have their keys searched in place of being indexed.
    pub searched_fan_outs: usize,
    /// A segment with fewer messages in line than this does not become searched.
    pub searched_rows_min: usize,
    /// How many leased keys are kept in a plain hash set.
    pub hashed_keys: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { work: 1 << 14, searched_fan_outs: 32, searched_rows_min: 16, hashed_keys: 100_000 }
    }
}

/// Every queue, by name.
#[derive(Default)]
pub struct Queues {
    queues: BTreeMap<String, Owned>,
    bounds: Bounds,
    bytes: usize,
}

/// A queue, and the part of it that its clones do not get.
struct Owned {
    queue: Arc<Queue>,
    receipts: Receipts,
}

impl Owned {
    fn memory_bytes(&self) -> usize {
        self.queue.memory_bytes() + self.receipts.memory_bytes()
    }
}

impl fmt::Debug for Queues {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(name, queue)| (name, queue.settings()))).finish()
    }
}

impl Queues {
    /// Applies one write, all of whose commands are for one queue. `now` never decreases, and `seed`
    /// is a random number from the log. `blocklist` finds a list by name, as a test of whether a key
    /// is on it. The queue keeps a receipt if the write succeeds, but none for an empty lease.
    pub fn apply<B: Fn(Id) -> bool>(
        &mut self,
        commands: &[Command],
        idempotency: Option<Idempotency>,
        now: Timestamp,
        seed: u64,
        blocklist: impl Fn(&str) -> Option<B>,
    ) -> Result<Outcome> {
        let Some(Command { queue: name, .. }) = commands.first() else { return Ok(Outcome::Done) };
        if commands.iter().any(|command| command.queue != *name) {
            return Err(Code::Damaged.error("one write names several queues"));
        }
        if let Some(answer) = idempotency.and_then(|write| self.receipt(name, write, now)) {
            return answer;
        }
        let (mut staged, mut outcome) = (Vec::new(), Outcome::Done);
        for (place, Command { action, .. }) in commands.iter().enumerate() {
            match action {
                Action::Stage(chunks) => staged.extend_from_slice(chunks),
                Action::Delete => self.delete(name)?,
                _ => {
                    if matches!(action, Action::Define(_)) && !self.queues.contains_key(name) {
                        let salt = seed ^ rapidhash::v3::rapidhash_v3(name.as_bytes());
                        self.insert(name.clone(), Queue::new(salt, self.bounds), Receipts::default());
                    }
                    outcome = self.change(name, |queue, receipts| {
                        queue.expire_receipts(receipts, now);
                        let blocked = queue.settings().find_blocklist(&blocklist);
                        let outcome = queue.apply(action, std::mem::take(&mut staged), now, seed, blocked)?;
                        if let Some(write) = idempotency.filter(|_| place + 1 == commands.len()) {
                            queue.record(receipts, write, &outcome, now);
                        }
                        Ok(outcome)
                    })?;
                }
            }
        }
        Ok(outcome)
    }

    fn insert(&mut self, name: String, queue: Queue, receipts: Receipts) {
        let owned = Owned { queue: Arc::new(queue), receipts };
        self.bytes += owned.memory_bytes();
        self.queues.insert(name, owned);
    }

    fn delete(&mut self, name: &str) -> Result<()> {
        let owned = self.queues.remove(name).ok_or_else(|| unknown_queue(name))?;
        self.bytes -= owned.memory_bytes();
        drop_aside(owned.memory_bytes(), owned);
        Ok(())
    }

    fn change<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Queue, &mut Receipts) -> Result<T>,
    ) -> Result<T> {
        let owned = self.queues.get_mut(name).ok_or_else(|| unknown_queue(name))?;
        self.bytes -= owned.memory_bytes();
        let result = change(Arc::make_mut(&mut owned.queue), &mut owned.receipts);
        self.bytes += owned.memory_bytes();
        result
    }

    /// The answer to a repeated write. A lease keeps its token, but leaves out the messages that it
    /// no longer holds at `now`.
    pub fn receipt(&self, queue: &str, write: Idempotency, now: Timestamp) -> Option<Result<Outcome>> {
        let Owned { queue, receipts } = self.queues.get(queue)?;
        queue.repeat(receipts, write, now)
    }

    /// The queue as its last command left it. [`Queue::at`] brings it up to date.
    pub fn get(&self, name: &str) -> Result<&Arc<Queue>> {
        self.queues.get(name).map(|owned| &owned.queue).ok_or_else(|| unknown_queue(name))
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<Queue>)> {
        self.queues.iter().map(|(name, owned)| (name.as_str(), &owned.queue))
    }

    /// An estimate of the heap, receipts included, that is kept as commands are applied.
    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    /// Replaces the bounds of every queue. They are not stored.
    pub fn set_bounds(&mut self, bounds: Bounds) {
        self.bounds = bounds;
        self.queues.values_mut().for_each(|owned| Arc::make_mut(&mut owned.queue).messages.bounds = bounds);
    }
}

pub fn unknown_queue(name: &str) -> Error {
    Code::NotFound.error(format_args!("there is no queue named {name:?}; declare it before using it"))
}

/// Frees a large value on another thread, since freeing it would hold up the queues.
fn drop_aside(bytes: usize, value: impl Send + 'static) {
    if bytes > 4 << 20 {
        rayon::spawn(move || drop(value));
    }
}
