//! The shapes of queue messages, which are read and written by hand.
#![expect(dead_code, reason = "these types only describe")]

use hotlist_model::{Duration, OwnedId, Priority, Timestamp};
use hotlist_node::{Cause, MessageId};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::SentId;

#[derive(Deserialize, ToSchema)]
pub struct MessageFields {
    /// Any JSON, returned as it is sent.
    body: Option<Value>,
    /// The default is normal.
    priority: Option<Priority>,
    /// Orders the messages of one priority.
    #[schema(maximum = 9)]
    boost: Option<u8>,
    delay: Option<Duration>,
    /// It is dropped if it is waiting this long after it was sent.
    ttl: Option<Duration>,
    /// A message with the same one and the same key as another in the last 24 hours is dropped.
    dedupe_id: Option<SentId>,
}

#[derive(Deserialize, ToSchema)]
pub struct SentMessage {
    /// One key has at most one message leased at a time.
    key: Option<SentId>,
    #[serde(flatten)]
    fields: MessageFields,
}

#[derive(Deserialize, ToSchema)]
pub struct FanOut {
    keys: Vec<SentId>,
    #[serde(flatten)]
    fields: MessageFields,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
pub enum SendBody {
    Messages { messages: Vec<SentMessage> },
    FanOut(FanOut),
    Rows(Vec<SentMessage>),
}

#[derive(Deserialize, ToSchema)]
pub struct Message {
    id: MessageId,
    key: Option<OwnedId>,
    /// As it was sent.
    body: Value,
    priority: Priority,
    /// Counted from 1.
    attempt: u32,
}

#[derive(ToSchema)]
pub struct Lease {
    /// Null if there are no messages.
    lease: Option<String>,
    messages: Vec<Message>,
}

#[derive(Deserialize, ToSchema)]
pub struct DeadMessage {
    #[serde(flatten)]
    message: Message,
    cause: Cause,
    sent_at: Timestamp,
}

#[derive(ToSchema)]
pub struct DeadPage {
    messages: Vec<DeadMessage>,
    total: u64,
    next_cursor: Option<String>,
}
