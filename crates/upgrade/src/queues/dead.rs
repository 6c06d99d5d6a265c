//! Dead messages: those that have used their attempts, or that a consumer gave up on.

use imbl::OrdMap;
use serde::Deserialize;

use super::message::{Message, MessageId};

/// How a message's last attempt ended.
#[derive(Clone, Copy, Deserialize)]
pub enum Cause {
    Nacked,
    LeaseExpired,
}

#[derive(Clone, Default, Deserialize)]
pub struct Dead {
    pub messages: OrdMap<MessageId, (Message, Cause)>,
    _heap_bytes: usize,
}

impl Dead {
    pub fn insert(&mut self, message: Message, cause: Cause) {
        self.messages.insert(message.id, (message.detached(), cause));
    }

    pub fn remove(&mut self, id: MessageId) -> Option<Message> {
        self.messages.remove(&id).map(|(message, _)| message)
    }
}
