//! What a node is opened with.

use hotlist_engine::Settings;
use hotlist_model::Limits;
use hotlist_store::Location;

use crate::bodies::CacheOptions;
use crate::clock::Clock;

pub struct Options {
    pub location: Location,
    pub settings: Settings,
    /// Keeps the settings that are stored, and takes only `has_keys` from those above.
    pub keep_settings: bool,
    /// Starts even if that would delete many items, or serve without keys what was served with them.
    pub force: bool,
    pub limits: Limits,
    pub cache: CacheOptions,
    /// The URL of a Redis that holds titles and `data` for all nodes.
    pub redis: Option<String>,
    pub clock: Clock,
}

impl Options {
    /// The defaults, with the data at `location`.
    pub fn new(location: Location) -> Self {
        let (settings, limits, cache) = Default::default();
        let (keep_settings, force) = (false, false);
        Self { location, settings, keep_settings, force, limits, cache, redis: None, clock: Clock::system() }
    }
}
