//! A queue's settings.

use hotlist_model::{Code, Duration, Result};
use serde::{Deserialize, Serialize};

/// Backoff doubles up to this, unless it starts higher.
const BACKOFF_MAX: Duration = Duration::minutes(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Keys on this list are dropped when sent, and again when leased.
    pub blocklist: Option<String>,
    /// A message is dead after this many nacks and expired leases.
    pub max_attempts: u32,
    /// The wait after a first nack. It doubles with each attempt, up to five minutes.
    pub backoff: Duration,
    /// Messages leased a second, by all consumers together.
    pub rate: Option<f64>,
    /// A paused queue takes messages and leases none.
    pub paused: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { blocklist: None, max_attempts: 5, backoff: Duration::seconds(1), rate: None, paused: false }
    }
}

impl Settings {
    /// The queue's blocklist, if it has one. It is an error if `find` does not know it.
    pub fn find_blocklist<B>(&self, find: impl FnOnce(&str) -> Option<B>) -> Result<Option<B>> {
        let unknown =
            |name| format!("there is no blocklist named {name:?}; post to it first, if only `{{}}`");
        let found = |name| find(name).ok_or_else(|| Code::NotFound.error(unknown(name)));
        self.blocklist.as_deref().map(found).transpose()
    }

    pub fn backoff_after(&self, attempts: u32) -> Duration {
        let doubled = Duration(self.backoff.0.saturating_mul(1 << attempts.saturating_sub(1).min(32)));
        doubled.min(BACKOFF_MAX.max(self.backoff))
    }
}
