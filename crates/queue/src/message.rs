//! One message, and its place in the order.

use std::fmt;

use bytes::Bytes;
use hotlist_model::{Delivery, OwnedId, Priority, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Key, Leased};

/// Counts up within a queue, so the lower is the older. People see it as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String)]
pub struct MessageId(pub u64);

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for MessageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for MessageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        match OwnedId::deserialize(deserializer)?.id() {
            hotlist_model::Id::Int(n) => Ok(Self(n)),
            hotlist_model::Id::Text(text) => {
                Err(de::Error::custom(hotlist_model::Error::expected("the id of a message", text)))
            }
        }
    }
}

/// A priority and a boost. Lane 0 goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane(u8);

const BOOSTS: u8 = Delivery::BOOST_MAX + 1;
const PRIORITIES: [Priority; 4] = [Priority::Critical, Priority::High, Priority::Normal, Priority::Low];

impl Lane {
    pub fn of(delivery: &Delivery) -> Self {
        let below_critical = Priority::Critical as u8 - delivery.priority as u8;
        Self(below_critical * BOOSTS + Delivery::BOOST_MAX.saturating_sub(delivery.boost))
    }

    pub fn priority(self) -> Priority {
        PRIORITIES[usize::from(self.0 / BOOSTS)]
    }
}

/// A lane and an id in one word: the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Serialize, Deserialize)]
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

    pub fn heap_bytes(&self) -> usize {
        self.key.as_ref().map_or(0, Key::heap_bytes) + self.body.as_ref().map_or(0, Bytes::len)
    }

    /// Copies the body out of its run's buffer, which one message that lingers must not keep alive.
    pub fn detached(self) -> Self {
        Self { body: self.body.as_deref().map(Bytes::copy_from_slice), ..self }
    }
}
