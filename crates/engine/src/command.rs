//! What the log holds. Variants are stored by position, so new ones go at the end.

use std::sync::Arc;

use hotlist_model::{BodyId, ItemPatch, OwnedId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::catalog::as_json;
use crate::{BlocklistChange, BoardSpec, Idempotency, PreparedEvents, Settings, jobs};

/// The writes that were committed together.
#[derive(Debug)]
pub struct Entry {
    pub time: Timestamp,
    /// The entry's random id, which is the only randomness that the state has.
    pub seed: u64,
    pub writes: Vec<Write>,
}

/// One request. Its commands run in order with nothing between them, and its outcome is that of
/// the last. A command that can fail must come before any that change the state.
#[derive(Debug)]
pub struct Write {
    pub idempotency: Option<Idempotency>,
    pub commands: Vec<Command>,
}

impl Write {
    /// Its outcome, if no state has a say in that.
    pub fn foregone_outcome(&self) -> Option<Outcome> {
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
    /// Creates items, or changes them.
    Items(Vec<ItemPatch<BodyId>>),
    /// Changes an item, if there is one.
    Patch(Box<ItemPatch<BodyId>>),
    Delete(OwnedId),
    Configure(#[serde(with = "as_json")] Box<Settings>),
    /// Saves a board, or with `None` deletes it.
    Board(String, #[serde(with = "as_json")] Option<Box<BoardSpec>>),
    Blocklist(Box<BlocklistChange>),
    Queue(Box<hotlist_queue::Command>),
    /// A step of the job with this name.
    Job(String, Box<jobs::Step>),
    Import(Box<jobs::Import>),
    Claim(Box<jobs::Claim>),
}

/// What a write did. It is kept with the write's idempotency key, so it may not depend on a shard:
/// a shard that is ahead of its checkpoint takes no part in the replay.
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
