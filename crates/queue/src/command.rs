//! What the log says to a queue, and what the queue answers. Variants are stored by position.

use bytes::Bytes;
use hotlist_model::{Duration, Limits, Priority};
use serde::{Deserialize, Serialize};

use crate::lease::OPEN_BYTES;
use crate::packed_set::TRIPLE_BYTES_MAX;
use crate::queue::QUEUE_BYTES;
use crate::rows::ROWS_MAX;
use crate::{Body, Bounds, Chunk, FanOut, Group, Key, MessageId, Settings};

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
        /// The lease ends with the message that brings its bodies to this size.
        body_bytes: u32,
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
    Leased(Lease<Body>),
    /// The messages that were settled, recalled, redriven or discarded.
    Count(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Sent {
    /// Names these messages for a recall.
    pub batch: String,
    pub accepted: u64,
    pub blocked: u64,
    pub duplicates: u64,
}

/// `token` is absent if no lease was opened. `B` is the JSON of a body, or where that is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease<B = Bytes> {
    pub token: Option<String>,
    pub messages: Vec<Leased<B>>,
}

/// A message as a consumer sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leased<B = Bytes> {
    pub id: MessageId,
    pub key: Option<Key>,
    /// JSON, as it was sent.
    pub body: B,
    pub priority: Priority,
    /// Counted from 1.
    pub attempt: u32,
}

impl<B> Default for Lease<B> {
    fn default() -> Self {
        Self { token: None, messages: Vec::new() }
    }
}

impl<B> Lease<B> {
    pub fn map_body<C>(self, mut map: impl FnMut(B) -> C) -> Lease<C> {
        let messages = self.messages.into_iter().map(|message| message.map_body(&mut map)).collect();
        Lease { token: self.token, messages }
    }
}

impl<B> Leased<B> {
    pub fn map_body<C>(self, map: impl FnOnce(B) -> C) -> Leased<C> {
        let Self { id, key, body, priority, attempt } = self;
        Leased { id, key, body: map(body), priority, attempt }
    }
}

/// A receipt, and the first entry in a few tables.
const WRITE_BYTES: usize = 1024;
/// What a message can gain after it was sent: a status, a time, and an entry in a table of keys.
pub(crate) const CHANGED_MESSAGE_BYTES: usize = 8 + TRIPLE_BYTES_MAX;
/// The columns of a segment widen for all its rows at once.
const WIDENED_SEGMENT_BYTES: usize = 16 * ROWS_MAX;

impl Action {
    /// An upper estimate of the bytes that applying it adds to the queues. It reads no state.
    pub fn growth(&self) -> usize {
        let changing = |messages: usize| WIDENED_SEGMENT_BYTES + messages * CHANGED_MESSAGE_BYTES;
        WRITE_BYTES
            + match self {
                Self::Define(_) => QUEUE_BYTES,
                // What falls due was counted when it was sent, leased or nacked.
                Self::Delete | Self::Tick | Self::Recall { .. } => 0,
                Self::Send(groups) => groups.iter().map(Group::growth).sum(),
                // A `dedupe_id` keeps the chunks as well.
                Self::Stage(chunks) => chunks.iter().map(|chunk| 2 * chunk.memory_bytes() + 16).sum(),
                Self::FanOut(fan_out) => fan_out.growth(),
                Self::Lease { max, .. } => OPEN_BYTES + changing(2 * *max as usize + Bounds::default().work),
                Self::Settle { ids: None, .. } => changing(Limits::default().lease_messages as usize),
                Self::Settle { ids: Some(ids), .. } | Self::Redrive(ids, _) | Self::Discard(ids, _) => {
                    changing(ids.len())
                }
            }
    }

    /// Whether this must be refused when memory or disk is short.
    pub fn adds_messages(&self) -> bool {
        matches!(self, Self::Send(_) | Self::Stage(_) | Self::FanOut(_))
    }
}
