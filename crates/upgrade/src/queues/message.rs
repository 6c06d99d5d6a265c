//! One message, and its place in the order.

use bytes::Bytes;
use hotlist_model::{Priority, Timestamp};
pub use hotlist_queue::MessageId;
use serde::{Deserialize, Serialize};

use super::{Key, Leased};

/// A priority and a boost. Lane 0 goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane(pub u8);

const BOOSTS: u8 = 10;
const PRIORITIES: [Priority; 4] = [Priority::Critical, Priority::High, Priority::Normal, Priority::Low];

impl Lane {
    pub fn boost(self) -> u8 {
        BOOSTS - 1 - self.0 % BOOSTS
    }

    pub fn priority(self) -> Priority {
        PRIORITIES[usize::from(self.0 / BOOSTS)]
    }
}

/// A lane and an id in one word: the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Rank(u64);

const ID_BITS: u32 = 58;

impl Rank {
    pub const FIRST: Self = Self(0);

    pub fn new(lane: Lane, id: MessageId) -> Self {
        Self(u64::from(lane.0) << ID_BITS | id.0)
    }

    pub fn id(self) -> MessageId {
        MessageId(self.0 % (1 << ID_BITS))
    }

    pub fn next_lane(self) -> Self {
        Self(((self.0 >> ID_BITS) + 1) << ID_BITS)
    }
}

/// A message that has left its run: it is parked, leased or dead.
#[derive(Clone, Debug, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub lane: Lane,
    pub key: Option<Key>,
    /// The messages of a fan-out have none of their own.
    pub body: Option<Bytes>,
    /// The leases that it has had.
    pub attempts: u32,
    pub sent: Timestamp,
    pub expires: Option<Timestamp>,
}

impl Message {
    pub fn rank(&self) -> Rank {
        Rank::new(self.lane, self.id)
    }

    pub fn shown(&self, body: Bytes) -> Leased {
        Leased {
            id: self.id,
            key: self.key.clone(),
            body,
            priority: self.lane.priority(),
            attempt: self.attempts,
        }
    }

    /// Copies the body out of its run's buffer, which one message that lingers must not keep alive.
    pub fn detached(self) -> Self {
        Self { body: self.body.as_deref().map(Bytes::copy_from_slice), ..self }
    }
}
