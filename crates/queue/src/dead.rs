//! Dead messages: those that have used their attempts, or that a consumer gave up on.

use std::ops::Bound;

use hotlist_model::Timestamp;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::message::{Message, MessageId};
use crate::{Leased, Queue, REPLY_BYTES_MAX};

/// A dead message in its table, whose nodes are about half full.
const DEAD_BYTES: usize = 240;

/// How a message's last attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Nacked,
    LeaseExpired,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadMessage {
    /// As it was last leased.
    pub message: Leased,
    pub cause: Cause,
    pub sent_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadPage {
    pub messages: Vec<DeadMessage>,
    pub total: u64,
    /// The `after` of the next page, if there is one.
    pub next: Option<MessageId>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dead {
    messages: OrdMap<MessageId, (Message, Cause)>,
    heap_bytes: usize,
}

impl Dead {
    pub fn len(&self) -> u64 {
        self.messages.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.heap_bytes + self.messages.len() * DEAD_BYTES
    }

    pub fn insert(&mut self, message: Message, cause: Cause) {
        self.heap_bytes += message.heap_bytes();
        self.messages.insert(message.id, (message.detached(), cause));
    }

    pub fn remove(&mut self, id: MessageId) -> Option<Message> {
        let (message, _) = self.messages.remove(&id)?;
        self.heap_bytes -= message.heap_bytes();
        Some(message)
    }
}

impl Queue {
    /// The ids of the dead messages, oldest first.
    pub fn dead_ids(&self) -> impl Iterator<Item = MessageId> {
        self.dead.messages.keys().copied()
    }

    /// Up to `limit` dead messages, oldest first.
    pub fn dead_page(&self, after: Option<MessageId>, limit: usize) -> DeadPage {
        let mut page = DeadPage { messages: Vec::new(), total: self.dead.len(), next: None };
        let mut bytes = 0;
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        for (_, (message, cause)) in self.dead.messages.range((start, Bound::Unbounded)) {
            if page.messages.len() == limit || bytes >= REPLY_BYTES_MAX {
                page.next = page.messages.last().map(|dead| dead.message.id);
                break;
            }
            let dead = DeadMessage {
                message: message.shown(self.waiting.body(message)),
                cause: *cause,
                sent_at: message.sent,
            };
            bytes += dead.message.body.len();
            page.messages.push(dead);
        }
        page
    }
}
