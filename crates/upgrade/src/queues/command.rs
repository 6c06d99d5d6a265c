//! What the log says to a queue, and what the queue answers. Variants are stored by position.

use bytes::Bytes;
use hotlist_model::{Duration, Priority};
use serde::{Deserialize, Serialize};

use super::{Chunk, FanOut, Group, Key, MessageId, Settings};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub queue: String,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Makes the queue, or replaces its settings.
    Define(Settings),
    Delete,
    /// Only does what has fallen due.
    Tick,
    Send(Vec<Group>),
    /// Keys for the [`Action::FanOut`] that ends the same write.
    Stage(Vec<Chunk>),
    FanOut(FanOut),
    Lease {
        max: u32,
        duration: Duration,
    },
    /// With no `ids`, it is for all that the lease still holds.
    Settle {
        lease: String,
        ids: Option<Vec<MessageId>>,
        verdict: Verdict,
    },
    Recall {
        batch: String,
    },
    /// Queues dead messages again. Ids that are not dead are ignored. The count goes on from the
    /// number given, since one request may take several writes.
    Redrive(Vec<MessageId>, u64),
    /// Deletes dead messages, in the same way.
    Discard(Vec<MessageId>, u64),
}

/// What a consumer says about messages that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Ack,
    /// Uses an attempt. `delay` stands in for the backoff, and `dead` gives up at once.
    Nack {
        delay: Option<Duration>,
        dead: bool,
    },
    /// Holds them for this long from now; by default, for as long as they were first leased.
    Extend(Option<Duration>),
    /// Gives back messages that no consumer saw, without using an attempt.
    Release,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Sent(Sent),
    Leased(Lease),
    /// The messages that were settled, recalled, redriven or discarded.
    Count(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    /// Names these messages for a recall.
    pub batch: String,
    pub accepted: u64,
    pub blocked: u64,
    pub duplicates: u64,
}

/// `token` is absent if there are no messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub token: Option<String>,
    pub messages: Vec<Leased>,
}

/// A message as a consumer sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leased {
    pub id: MessageId,
    pub key: Option<Key>,
    /// JSON, as it was sent.
    pub body: Bytes,
    pub priority: Priority,
    /// Counted from 1.
    pub attempt: u32,
}

impl Action {
    /// Whether this must be refused when memory or disk is short.
    pub fn grows(&self) -> bool {
        matches!(self, Self::Send(_) | Self::Stage(_) | Self::FanOut(_))
    }
}
