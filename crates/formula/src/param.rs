//! The named numbers of a board.

use std::fmt;

use hotlist_model::{Duration, Error, Result, Timestamp, Zone};
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::openapi::{OneOfBuilder, RefOr, Schema};

const EXPECTED: &str = "a number, a duration such as 6h or a time such as 2026-03-01T09:30:00Z";

/// A number, or as text a number, a duration or a time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Param {
    Number(f64),
    Text(String),
}

impl Param {
    /// The number that a formula sees: times and durations are in seconds.
    pub fn value(&self, zone: Option<&Zone>) -> Result<f64> {
        let number = match self {
            Self::Number(number) => *number,
            Self::Text(text) => read(text.trim(), zone)?,
        };
        if number.is_finite() { Ok(number) } else { Err(Error::expected(EXPECTED, &self.to_string())) }
    }
}

fn read(text: &str, zone: Option<&Zone>) -> Result<f64> {
    if let Ok(number) = text.parse().or_else(|_| text.parse().map(Duration::as_seconds)) {
        return Ok(number);
    }
    // A time that lacks only its zone keeps the error that says so.
    Timestamp::parse(text, Some(&Zone::default())).map_err(|_| Error::expected(EXPECTED, text))?;
    Timestamp::parse(text, zone).map(Timestamp::seconds)
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl utoipa::PartialSchema for Param {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new().item(f64::schema()).item(String::schema()).description(Some(EXPECTED)).into()
    }
}

impl utoipa::ToSchema for Param {}

impl<'de> Deserialize<'de> for Param {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Param;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Param, E> {
        Ok(Param::Number(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Param, E> {
        Ok(Param::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Param, E> {
        Ok(Param::Number(number as f64))
    }

    fn visit_str<E>(self, text: &str) -> Result<Param, E> {
        Ok(Param::Text(text.to_owned()))
    }
}
