//! What the log holds. Variants are stored by position, so new ones go at the end.

use std::sync::Arc;

use hotlist_model::{BodyId, ItemPatch, OwnedId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{BoardSpec, Idempotency, PreparedChange, PreparedEvents, PreparedItems, Settings, jobs, stored};

/// The writes that were committed together.
#[derive(Debug)]
pub struct Entry {
    pub time: Timestamp,
    /// The entry's random id, which is the only randomness that the state has.
    pub seed: u64,
    pub writes: Vec<Write>,
}

/// One request. Its commands run in order with nothing between them, and its outcome is that of
/// the last. A command that can fail must come before any that change the state. Only a
/// queue can tell whether one of its own commands fails, so those come last, and are for one queue.
#[derive(Debug)]
pub struct Write {
    pub idempotency: Option<Idempotency>,
    pub commands: Vec<Command>,
}

impl Write {
    /// Its outcome, if that does not depend on the state. Such a write can be answered as soon as it is logged.
    pub fn outcome_without_state(&self) -> Option<Outcome> {
        match (&self.commands[..], self.idempotency) {
            ([Command::Events(batch)], None) => Some(Outcome::Accepted(batch.accepted)),
            _ => None,
        }
    }
}

impl From<Command> for Write {
    fn from(command: Command) -> Self {
        Self { idempotency: None, commands: vec![command] }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Events(Arc<PreparedEvents>),
    /// Creates items, or changes them. Make it with `patches.into()`.
    Items(PreparedItems),
    /// Changes an item, if there is one.
    Patch(Box<ItemPatch<BodyId>>),
    /// Replaces an item with a tombstone, which absorbs its later events.
    Delete(OwnedId),
    Configure(#[serde(with = "stored::settings")] Box<Settings>),
    /// Saves a board, or with `None` deletes it.
    Board(String, #[serde(with = "stored::as_json")] Option<Box<BoardSpec>>),
    /// Made by [`BlocklistChange::prepare`](crate::BlocklistChange::prepare).
    Blocklist(Box<PreparedChange>),
    Queue(Box<hotlist_queue::Command>),
    /// A step of the job with this name.
    Job(String, Box<jobs::Step>),
    /// Made from a [`jobs::Import`].
    Import(jobs::PreparedTotals),
    /// Made from a [`jobs::Claim`].
    Claim(jobs::PreparedTotals),
}

/// What a write did. It never depends on a shard: shards work after the write has been answered,
/// and one that is ahead of its checkpoint takes no part in the replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Accepted(Accepted),
    Queue(hotlist_queue::Outcome),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Accepted {
    pub accepted: u64,
    /// The rows that were dropped because their actor is on the `actors` blocklist.
    pub blocked: u64,
}
