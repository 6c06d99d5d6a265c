//! What a formula asks its caller for.

use hotlist_model::{Duration, Kind, Timestamp};

/// The events that a count takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Span {
    Lifetime,
    Window(Duration),
    /// Since midnight.
    Today,
    /// Each weighted by a half for every such half-life of its age.
    Decayed(Duration),
}

/// One number for each item. Times are in seconds, and no kind means all kinds together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Count(Option<Kind>, Span),
    /// The time of the latest such event, else of publication.
    Last(Option<Kind>),
    Featured,
    Attr(String),
    Published,
}

/// The moment at which items are scored.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Timestamp,
    /// The start of the local day in which `now` falls.
    pub midnight: Timestamp,
}

/// How a score changes while its item does not.
#[derive(Clone, Debug, PartialEq)]
pub enum Drift {
    Never,
    /// Only at midnight, and as the item passes one of these ages, in seconds.
    InSteps(Vec<f64>),
    Steadily,
}
