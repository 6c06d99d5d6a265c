//! The limit on how fast a queue is leased.

use hotlist_model::Timestamp;
use serde::Deserialize;

/// A leaky bucket that holds one second's messages, and at least one.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Bucket {
    pub level: f64,
    pub at: Timestamp,
}

/// Keeps rounding from making the bucket a hair too full.
const SLACK: f64 = 1e-6;

impl Bucket {
    /// How many messages may go at `now`.
    pub fn room(&mut self, rate: f64, now: Timestamp) -> usize {
        self.level = (self.level - (now - self.at).as_seconds() * rate).clamp(0.0, rate.max(1.0));
        self.at = now;
        (rate.max(1.0) - self.level + SLACK) as usize
    }

    pub fn fill(&mut self, messages: usize) {
        self.level += messages as f64;
    }
}
