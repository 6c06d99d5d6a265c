//! Time zones.

use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Duration, Timestamp};
use crate::Error;

/// A zone such as `Asia/Shanghai`, or a fixed offset such as `+08:00`. The default is UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl Default for Zone {
    fn default() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }
}

impl Zone {
    pub fn jiff(&self) -> &TimeZone {
        &self.rules
    }

    /// The start of the day in which `time` falls.
    pub fn midnight(&self, time: Timestamp) -> Timestamp {
        let start = time.to_jiff().to_zoned_datetime(self.rules.clone()).start_of_day();
        start.map_or(time, |start| Timestamp(start.timestamp().as_millisecond()))
    }

    /// How far the local clock is ahead of UTC at `time`.
    pub fn offset(&self, time: Timestamp) -> Duration {
        Duration::seconds(self.rules.to_offset(time.to_jiff()).seconds().into())
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name) {
            Ok(rules) => Ok(Self { name: name.into(), rules }),
            Err(_) => Err(Error::expected("a time zone such as Asia/Shanghai or +08:00", name)),
        }
    }
}

impl TryFrom<String> for Zone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.name
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
