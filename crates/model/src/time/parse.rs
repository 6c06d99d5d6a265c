//! Times as people and programs write them.

use super::{Timestamp, Zone};
use crate::{Error, Result};

const EXPECTED: &str = "a time such as 2026-03-01T09:30:00Z";

impl Timestamp {
    /// Reads RFC 3339 or a Unix number. A time with no zone of its own is read in `zone`.
    pub fn parse(text: &str, zone: Option<&Zone>) -> Result<Self> {
        if let Ok(number) = text.parse() {
            return Self::from_unix(number);
        }
        if let Ok(instant) = text.parse::<jiff::Timestamp>() {
            return Ok(Self(instant.as_millisecond()));
        }
        let local = text.parse().map_err(|_| Error::expected(EXPECTED, text))?;
        let zone = zone.ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} has no time zone: add one, or set `timezone` in the configuration"
            ))
        })?;
        let instant = zone.jiff().to_timestamp(local).map_err(|_| Error::expected(EXPECTED, text))?;
        Ok(Self(instant.as_millisecond()))
    }

    /// Reads a Unix number: seconds below 10^11, and milliseconds from there.
    pub fn from_unix(number: f64) -> Result<Self> {
        let milliseconds = if number.abs() < 1e11 { number * 1000.0 } else { number }.round();
        match jiff::Timestamp::from_millisecond(milliseconds as i64) {
            Ok(_) if number.is_finite() => Ok(Self(milliseconds as i64)),
            _ => Err(Error::expected("a Unix time in seconds or milliseconds", &number.to_string())),
        }
    }
}
