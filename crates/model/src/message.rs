//! Queue messages as they are sent.

use serde::{Deserialize, Serialize};

use crate::{Duration, OwnedId};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
    Critical,
}

/// When and how a message goes out: all that the messages of a fan-out share, but for the body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub priority: Priority,
    /// From 0 to [`Delivery::BOOST_MAX`]. It orders the messages of one priority.
    pub boost: u8,
    pub delay: Option<Duration>,
    pub ttl: Option<Duration>,
    pub dedupe_id: Option<OwnedId>,
}

impl Delivery {
    pub const BOOST_MAX: u8 = 9;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub key: Option<OwnedId>,
    /// JSON, as it was sent.
    pub body: String,
    pub delivery: Delivery,
}
