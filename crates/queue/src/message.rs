//! A message's id, and its place in the order.

use std::fmt;

use hotlist_model::{Delivery, OwnedId, Priority};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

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
#[serde(from = "u8")]
pub struct Lane(u8);

const BOOSTS: u8 = Delivery::BOOST_MAX + 1;
const PRIORITIES: [Priority; 4] = [Priority::Critical, Priority::High, Priority::Normal, Priority::Low];

impl From<u8> for Lane {
    fn from(number: u8) -> Self {
        Self(number.min(PRIORITIES.len() as u8 * BOOSTS - 1))
    }
}

impl From<Lane> for u8 {
    fn from(lane: Lane) -> Self {
        lane.0
    }
}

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u64);

const ID_BITS: u32 = 58;

impl Rank {
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(u64::MAX);

    pub fn new(lane: Lane, id: MessageId) -> Self {
        Self(u64::from(lane.0) << ID_BITS | id.0)
    }

    pub fn id(self) -> MessageId {
        MessageId(self.0 % (1 << ID_BITS))
    }

    pub fn lane(self) -> Lane {
        Lane((self.0 >> ID_BITS) as u8)
    }

    /// The first rank of the next lane.
    pub fn next_lane(self) -> Self {
        Self(((self.0 >> ID_BITS) + 1) << ID_BITS)
    }
}
