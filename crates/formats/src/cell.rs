//! One value as a format found it, and the ways in which a field can read it.

use std::borrow::Cow;
use std::fmt;

use hotlist_model::{Change, Error, Id, Limits, OwnedId, Result, Timestamp, Zone, limits};

use crate::json;

/// A float holds every whole number below this, and has lost digits from here on.
const EXACT_FLOATS: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// A key that was left out, or an empty CSV cell.
    Absent,
    Null,
    Bool(bool),
    Int(i128),
    /// Plain digits in CSV, read while the cell was found.
    Digits(u64),
    Float(f64),
    /// Milliseconds since 1970, in UTC or else on the local clock.
    Time {
        milliseconds: i64,
        utc: bool,
    },
    /// The inside of a JSON string that has no escapes.
    Str(&'a str),
    /// Any other JSON, valid and as it was sent.
    Json(&'a str),
    /// Text from Arrow or SQL. Like CSV, it may spell a list or JSON.
    Text(&'a str),
    /// Text that may have been through a spreadsheet.
    Csv {
        text: &'a str,
        quoted: bool,
    },
}

impl<'a> Cell<'a> {
    /// The cell of a field that may be left out, where the words for "nothing" are not values.
    #[inline]
    pub fn optional(self) -> Self {
        match self {
            Self::Text("") => Self::Absent,
            Self::Csv { text: "NULL" | "null" | "\\N", .. } => Self::Null,
            Self::Csv { text: "NaN" | "<NA>" | "N/A", quoted: false } => Self::Null,
            _ => self,
        }
    }

    #[inline]
    pub fn change<T>(self, read: impl FnOnce(Self) -> Result<T>) -> Result<Change<T>> {
        match self {
            Self::Absent => Ok(Change::Keep),
            Self::Null => Ok(Change::Clear),
            _ => read(self).map(Change::Set),
        }
    }

    #[inline(always)]
    pub fn is_nothing(self) -> bool {
        matches!(self.optional(), Self::Absent | Self::Null)
    }

    /// Text, or a number as it was written.
    #[inline]
    pub fn text(self, expected: &str) -> Result<Cow<'a, str>> {
        match self {
            Self::Str(text) | Self::Text(text) | Self::Csv { text, .. } => Ok(text.into()),
            Self::Int(_) | Self::Digits(_) => Ok(self.to_json().into()),
            Self::Json(raw) if raw.starts_with('"') => json::unescape(raw).map(Cow::Owned),
            Self::Json(raw) if !raw.starts_with(['[', '{']) => Ok(raw.into()),
            Self::Float(number) if number.is_finite() => Ok(number.to_string().into()),
            _ => Err(self.refuse(expected)),
        }
    }

    /// The id in the cell, if it stands there just as it is stored.
    #[inline(always)]
    pub fn plain_id(&self) -> Option<Id<'a>> {
        let text = match *self {
            Self::Int(number) => return (number >> 63 == 0).then_some(Id::Int(number as u64)),
            Self::Digits(number) => return (number >> 63 == 0).then_some(Id::Int(number)),
            Self::Str(text) | Self::Text(text) => text,
            // These begin or end as the words for nothing do, or as what a spreadsheet has spoiled.
            Self::Csv { text, .. } => match text.as_bytes() {
                [b'#' | b'N' | b'<' | b'\\', ..] | b"null" | [.., b'.', b'0'] | [.., b'+', _, _] => {
                    return None;
                }
                // A full-width digit, in UTF-8.
                [0xef, 0xbc, 0x90..=0x99, ..] => return None,
                _ => text,
            },
            _ => return None,
        };
        Id::new(text).ok()
    }

    pub fn id<T>(self, then: impl FnOnce(Id) -> T) -> Result<T> {
        match self.plain_id() {
            Some(id) => Ok(then(id)),
            None => Id::new(&self.id_text()?).map(then),
        }
    }

    /// Refuses what is left of an id that some program took for a floating-point number, or respelled.
    fn id_text(self) -> Result<Cow<'a, str>> {
        const EXPECTED: &str = "an id (text or an integer)";
        let float = match self {
            Self::Csv { text, .. } if is_scientific(text) => return Err(self.rounded(EXPECTED)),
            Self::Csv { text, quoted: false } if text.strip_suffix(".0").is_some_and(is_digits) => {
                let cause = "which may be an integer saved as a fraction: drop the \".0\", or quote the cell";
                return Err(self.refuse_because(EXPECTED, cause));
            }
            Self::Csv { text, quoted: false }
                if !text.is_empty() && text.chars().all(|c| ('０'..='９').contains(&c)) =>
            {
                let cause =
                    "which may be an integer in full-width digits: type them as 0 to 9, or quote the cell";
                return Err(self.refuse_because(EXPECTED, cause));
            }
            Self::Csv { text: "#N/A" | "#REF!" | "#VALUE!" | "#DIV/0!" | "#NAME?" | "#NUM!", .. } => {
                return Err(self.refuse_because(EXPECTED, "which is a spreadsheet's formula that failed"));
            }
            Self::Json(raw) if !is_digits(raw.trim_start_matches('-')) => raw.parse().ok(),
            Self::Float(number) => Some(number),
            _ => None,
        };
        match float {
            None => self.text(EXPECTED),
            Some(number) if number.abs() >= EXACT_FLOATS => Err(self.rounded(EXPECTED)),
            Some(number) if number.fract() == 0.0 => Ok((number as i64).to_string().into()),
            Some(_) => Err(self.refuse(EXPECTED)),
        }
    }

    pub fn owned_id(self) -> Result<OwnedId> {
        self.id(|id| id.into())
    }

    /// The cell of an actor or an author. Data frames turn integers into `7.0` in a column with gaps.
    #[inline]
    pub fn person(self) -> Self {
        let Self::Csv { text, quoted: false } = self else { return self };
        let whole = text.strip_suffix(".0").filter(|whole| whole.len() < 16 && is_digits(whole));
        whole.map_or(self, Self::Text)
    }

    /// A time, unless the cell is MySQL's zero date, which says that there is none.
    #[inline]
    pub fn time(self, zone: Option<&Zone>) -> Result<Option<Timestamp>> {
        const EXPECTED: &str = "a time such as 2026-03-01T09:30:00Z";
        let time = match self {
            Self::Int(number) => {
                Timestamp::from_unix_integer(number.try_into().map_err(|_| self.refuse(EXPECTED))?)
            }
            Self::Digits(number) => {
                Timestamp::from_unix_integer(number.try_into().map_err(|_| self.refuse(EXPECTED))?)
            }
            Self::Time { milliseconds, utc: true } => Timestamp::from_milliseconds(milliseconds),
            Self::Time { milliseconds, utc: false } => match zone {
                Some(zone) => Timestamp::from_local(milliseconds, zone),
                None => Err(Error::invalid(
                    "the column has no time zone: give it one, or set `timezone` in the configuration",
                )),
            },
            Self::Text(text) | Self::Csv { text, .. } if text.starts_with("0000-00-00") => return Ok(None),
            Self::Csv { text, .. } if text.len() < 19 && is_scientific(text) => Err(self.rounded(EXPECTED)),
            _ => Timestamp::parse(&self.text(EXPECTED)?, zone),
        }?;
        let cause = match time.0 {
            // The days from 1900 to the years 2000 and 2050.
            36_526_000..54_789_000 => {
                "which looks like a spreadsheet's day number: format the column as a date"
            }
            19_700_101_000..21_000_000_000 | 19_700_101_000_000..21_000_000_000_000 => {
                "which looks like a date without its dashes: write it as 2026-03-01"
            }
            _ => return Ok(Some(time)),
        };
        let doubtful = matches!(self, Self::Digits(_) | Self::Csv { .. }) && self.number().is_ok();
        if doubtful { Err(self.refuse_because(EXPECTED, cause)) } else { Ok(Some(time)) }
    }

    /// A whole number whose size is at most `limit`.
    #[inline]
    pub fn whole(self, limit: u64) -> Result<i64> {
        const EXPECTED: &str = "a whole number";
        let number = match self {
            Self::Int(number) => number,
            Self::Digits(number) => number.into(),
            Self::Csv { text, .. } if ends_in_thousands(text, &['.', ',']) => {
                return Err(self.ambiguous(EXPECTED));
            }
            _ => match self.number() {
                Ok(number) if number.fract() == 0.0 => number as i128,
                _ => return Err(self.refuse(EXPECTED)),
            },
        };
        if number.unsigned_abs() > u128::from(limit.min(i64::MAX as u64)) {
            let refusal = self.refuse(format_args!("a number from -{limit} to {limit}"));
            return Err(hotlist_model::Code::LimitExceeded.error(refusal));
        }
        Ok(number as i64)
    }

    pub fn number(self) -> Result<f64> {
        const EXPECTED: &str = "a number such as 1234.5";
        let number = match self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            Self::Csv { text, .. } if ends_in_thousands(text, &[',']) => return Err(self.ambiguous(EXPECTED)),
            Self::Csv { text, .. } if text.contains(',') => text.replace(',', ".").parse().ok(),
            _ => self.text(EXPECTED)?.trim().parse().ok(),
        };
        number.filter(|number| number.is_finite()).ok_or_else(|| self.refuse(EXPECTED))
    }

    /// `true` or `false`, as databases and spreadsheets spell them.
    pub fn flag(self) -> Result<bool> {
        const EXPECTED: &str = "true or false";
        if let Self::Bool(flag) = self {
            return Ok(flag);
        }
        match self.text(EXPECTED)?.trim().to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" | "1.0" | "是" => Ok(true),
            "false" | "f" | "no" | "n" | "0" | "0.0" | "否" => Ok(false),
            _ => Err(self.refuse(EXPECTED)),
        }
    }

    /// The JSON that this cell holds or spells, if it begins with `opening`.
    pub fn nested(self, opening: char) -> Option<&'a str> {
        match self {
            Self::Json(text) | Self::Text(text) | Self::Csv { text, .. } => {
                Some(text.trim()).filter(|text| text.starts_with(opening))
            }
            _ => None,
        }
    }

    /// An item's `data` or a message's `body`. Text that does not spell JSON becomes a JSON string.
    pub fn document(self, limits: &Limits) -> Result<String> {
        let document = match self {
            Self::Text(text) | Self::Csv { text, .. } => match json::check(text, limits) {
                Ok(()) => text.trim().to_owned(),
                Err(error) if text.starts_with('{') || error.code.status() != 400 => return Err(error),
                Err(_) => self.to_json(),
            },
            _ => self.to_json(),
        };
        limits::check("bytes", document.len(), limits.data_bytes)?;
        Ok(document)
    }

    pub fn to_json(self) -> String {
        use serde_json::Value;
        match self {
            Self::Absent | Self::Null => "null".into(),
            Self::Bool(flag) => flag.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Digits(number) => number.to_string(),
            Self::Float(number) => Value::from(number).to_string(),
            Self::Time { milliseconds, utc } => {
                let time = Timestamp(milliseconds).to_string();
                Value::from(if utc { &time } else { time.trim_end_matches('Z') }).to_string()
            }
            Self::Json(raw) => raw.into(),
            Self::Str(text) => ["\"", text, "\""].concat(),
            Self::Text(text) | Self::Csv { text, .. } => Value::from(text).to_string(),
        }
    }

    #[cold]
    pub fn refuse(self, expected: impl fmt::Display) -> Error {
        let found = match self {
            Self::Str(text) | Self::Text(text) | Self::Csv { text, .. } => {
                return Error::expected(expected, text);
            }
            Self::Absent => "nothing".into(),
            Self::Float(number) => number.to_string(),
            Self::Json(raw) if raw.len() > 60 => format!("{}...", &raw[..raw.floor_char_boundary(60)]),
            _ => self.to_json(),
        };
        Error::invalid(format!("expected {expected}, found {}", found.replace(char::is_control, " ")))
    }

    pub fn refuse_because(self, expected: &str, cause: &str) -> Error {
        Error::invalid(format!("{}, {cause}", self.refuse(expected)))
    }

    fn rounded(self, expected: &str) -> Error {
        let cause = "which a spreadsheet or other program has rounded to scientific notation: \
                     export the column again as text";
        self.refuse_because(expected, cause)
    }

    fn ambiguous(self, expected: &str) -> Error {
        self.refuse_because(expected, "which could mean thousands or a fraction: write plain digits")
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn ends_in_thousands(text: &str, separators: &[char]) -> bool {
    text.rsplit_once(separators).is_some_and(|(_, group)| group.len() == 3 && is_digits(group))
}

/// Whether `text` is like `1.23457E+18`.
fn is_scientific(text: &str) -> bool {
    let [b'1'..=b'9', fraction @ .., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'] = text.as_bytes() else {
        return false;
    };
    matches!(fraction, [] | [b'.' | b',', ..]) && fraction.iter().skip(1).all(u8::is_ascii_digit)
}
