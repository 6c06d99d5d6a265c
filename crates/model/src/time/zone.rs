//! Time zones.
//!
//! Hosts disagree about a zone's rules, since governments change them. Counting depends on the
//! rules, so a [`Zone`] carries its own: they are read from the host once, when its name is parsed,
//! and binary formats store them with the name. Text formats, which people read, hold only the name.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Duration, Timestamp};
use crate::Error;

/// A zone keeps its transitions from 1900 to 2200. Outside those years, the nearest offset applies.
const FIRST: Timestamp = Timestamp(-2_208_988_800_000);
const LAST: Timestamp = Timestamp(7_258_118_400_000);

/// A zone such as `Asia/Shanghai`, or a fixed offset such as `+08:00`. The default is UTC. Two zones
/// are equal if they have the same name and the same rules.
#[derive(Clone)]
pub struct Zone {
    rules: Arc<Rules>,
    calendar: TimeZone,
}

/// Offsets are seconds ahead of UTC.
#[derive(PartialEq, Serialize, Deserialize)]
struct Rules {
    name: String,
    first_offset: i32,
    /// Each change of the offset, in order: its time in seconds since 1970, and the new offset.
    transitions: Vec<(i64, i32)>,
}

impl Default for Zone {
    fn default() -> Self {
        let rules = Rules { name: "UTC".into(), first_offset: 0, transitions: Vec::new() };
        Self { rules: rules.into(), calendar: TimeZone::UTC }
    }
}

impl Zone {
    pub fn jiff(&self) -> &TimeZone {
        &self.calendar
    }

    /// The start of the day in which `time` falls.
    pub fn midnight(&self, time: Timestamp) -> Timestamp {
        let start = time.to_jiff().to_zoned_datetime(self.calendar.clone()).start_of_day();
        start.map_or(time, |start| Timestamp(start.timestamp().as_millisecond()))
    }

    /// How far the local clock is ahead of UTC at `time`.
    pub fn offset(&self, time: Timestamp) -> Duration {
        Duration::seconds(self.calendar.to_offset(time.to_jiff()).seconds().into())
    }

    fn new(rules: Rules) -> Option<Self> {
        let calendar = match rules.transitions.is_empty() {
            true => TimeZone::fixed(Offset::from_seconds(rules.first_offset).ok()?),
            false => TimeZone::tzif(&rules.name, &rules.to_tzif()?).ok()?,
        };
        Some(Self { rules: rules.into(), calendar })
    }
}

impl Rules {
    fn of_host(name: &str) -> Option<Self> {
        let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok()?;
        let first_offset = zone.to_offset(FIRST.to_jiff()).seconds();
        let mut offset = first_offset;
        let transitions = (zone.following(FIRST.to_jiff()))
            .take_while(|transition| transition.timestamp() < LAST.to_jiff())
            .map(|transition| (transition.timestamp().as_second(), transition.offset().seconds()))
            .filter(|&(_, next)| std::mem::replace(&mut offset, next) != next)
            .collect();
        Some(Self { name: name.into(), first_offset, transitions })
    }

    /// The rules as a TZif file of version 2, which is the only form in which jiff takes them.
    fn to_tzif(&self) -> Option<Vec<u8>> {
        /// Every offset has this abbreviation, since none is ever shown.
        const ABBREVIATION: &[u8] = b"-00\0";
        let is_in_range = |&(time, _): &(i64, i32)| (FIRST.0 / 1000..=LAST.0 / 1000).contains(&time);
        if !self.transitions.is_sorted_by(|a, b| a.0 < b.0) || !self.transitions.iter().all(is_in_range) {
            return None;
        }
        let (mut offsets, mut indices) = (vec![self.first_offset], Vec::new());
        for &(_, offset) in &self.transitions {
            if !offsets.contains(&offset) {
                offsets.push(offset);
            }
            indices.push(u8::try_from(offsets.iter().position(|&known| known == offset)?).ok()?);
        }

        let mut file = Vec::new();
        // The first block is for readers of version 1, and is as small as it may be.
        for (transitions, offsets) in [(&[][..], &offsets[..1]), (&self.transitions, &offsets)] {
            file.extend(b"TZif2".iter().chain(&[0; 15]));
            let counts = [0, 0, 0, transitions.len(), offsets.len(), ABBREVIATION.len()];
            file.extend(counts.iter().flat_map(|&count| (count as u32).to_be_bytes()));
            file.extend(transitions.iter().flat_map(|(time, _)| time.to_be_bytes()));
            file.extend(&indices[..transitions.len()]);
            file.extend(offsets.iter().flat_map(|offset| offset.to_be_bytes().into_iter().chain([0, 0])));
            file.extend(ABBREVIATION);
        }
        file.extend(b"\n\n");
        Some(file)
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.rules == other.rules
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let zone = Rules::of_host(name).and_then(Self::new);
        zone.ok_or_else(|| Error::expected("a time zone such as Asia/Shanghai or +08:00", name))
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_str(&self.rules.name),
            false => self.rules.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(de::Error::custom);
        }
        Self::new(Rules::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("a zone is damaged"))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.rules.name)
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.rules.name.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_zone_has_the_offsets_and_midnights_of_the_host() {
        let mut random = fastrand::Rng::with_seed(1);
        for name in ["America/New_York", "Africa/Casablanca", "Australia/Lord_Howe", "America/Havana", "UTC"]
        {
            let (parsed, host) = (name.parse::<Zone>().unwrap(), TimeZone::get(name).unwrap());
            let zone: Zone = postcard::from_bytes(&postcard::to_stdvec(&parsed).unwrap()).unwrap();
            assert_eq!(zone, parsed);
            for _ in 0..5000 {
                let time = Timestamp(random.i64(FIRST.0 + Duration::days(2).0..LAST.0));
                assert_eq!(zone.offset(time).0 / 1000, i64::from(host.to_offset(time.to_jiff()).seconds()));
                let midnight = time.to_jiff().to_zoned_datetime(host.clone()).start_of_day().unwrap();
                assert_eq!(zone.midnight(time).0, midnight.timestamp().as_millisecond());
            }
        }
    }

    #[test]
    fn other_rules_make_another_zone_with_the_same_name() {
        let rules = Rules { name: "Asia/Almaty".into(), first_offset: 0, transitions: vec![(0, 6 * 3600)] };
        let zone: Zone = postcard::from_bytes(&postcard::to_stdvec(&rules).unwrap()).unwrap();
        assert_eq!(zone.offset(Timestamp(1_772_442_000_000)), Duration::hours(6));
        assert_ne!(zone, "Asia/Almaty".parse().unwrap());
        assert_eq!(serde_json::to_string(&zone).unwrap(), r#""Asia/Almaty""#);
    }
}
