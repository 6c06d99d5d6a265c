//! The limit on how fast a queue is leased.

use hotlist_model::{Duration, Timestamp};

/// A leaky bucket that holds one second's messages, and at least one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bucket {
    pub level: f64,
    pub at: Timestamp,
}

/// Keeps rounding from making the bucket a hair too full at the time that `opens_at` names.
const SLACK: f64 = 1e-6;

impl Bucket {
    /// How many messages may go at `now`.
    pub fn allowance(&mut self, rate: f64, now: Timestamp) -> usize {
        self.level = (self.level - (now - self.at).as_seconds() * rate).clamp(0.0, rate.max(1.0));
        self.at = now;
        (rate.max(1.0) - self.level + SLACK) as usize
    }

    pub fn fill(&mut self, messages: usize) {
        self.level += messages as f64;
    }

    /// When the next message may go.
    pub fn opens_at(&self, rate: f64) -> Timestamp {
        let excess = self.level.min(rate.max(1.0)) + 1.0 - rate.max(1.0);
        if excess <= 0.0 {
            Timestamp::MIN
        } else {
            self.at + Duration((excess / rate * 1000.0).ceil() as i64)
        }
    }
}
