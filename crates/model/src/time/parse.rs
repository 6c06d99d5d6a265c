//! Times as people and programs write them.

use jiff::civil::Date;

use super::{Duration, Timestamp, Zone};
use crate::{Error, Result};

const EXPECTED: &str = "a time such as 2026-03-01T09:30:00Z";
const DAY: i64 = Duration::days(1).0;
/// The years 0 to 9999, which RFC 3339 can write, less the last days, which jiff cannot hold.
const CALENDAR: std::ops::Range<i64> = -62_167_219_200_000..253_402_128_000_000;
/// A Unix number counts seconds below this, and milliseconds from here.
const MILLISECONDS_FROM: u64 = 100_000_000_000;
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
];

impl Timestamp {
    /// Reads RFC 3339, a Unix number, or a time as databases and spreadsheets write it, provided
    /// that it can mean only one day. A time with no zone of its own is read in `zone`.
    pub fn parse(text: &str, zone: Option<&Zone>) -> Result<Self> {
        match full_width(text.as_bytes()).map_or_else(|| free_form(text.trim()), Ok)? {
            Written::Instant(milliseconds) => Self::from_milliseconds(milliseconds),
            Written::Local(milliseconds) => match zone {
                Some(zone) => Self::from_local(milliseconds, zone),
                None => Err(Error::invalid(format!(
                    "{text:?} has no time zone: add one, or set `timezone` in the configuration"
                ))),
            },
        }
    }

    /// Reads a Unix number: seconds below 10^11, and milliseconds from there.
    pub fn from_unix(number: f64) -> Result<Self> {
        let milliseconds = if number.abs() < MILLISECONDS_FROM as f64 { number * 1000.0 } else { number };
        match Self::from_milliseconds(milliseconds.round() as i64) {
            Ok(time) if number.is_finite() => Ok(time),
            _ => Err(out_of_range(number)),
        }
    }

    /// As [`from_unix`](Self::from_unix), for a whole number.
    #[inline]
    pub fn from_unix_integer(number: i64) -> Result<Self> {
        let milliseconds = if number.unsigned_abs() < MILLISECONDS_FROM { number * 1000 } else { number };
        if CALENDAR.contains(&milliseconds) { Ok(Self(milliseconds)) } else { Err(out_of_range(number)) }
    }

    #[inline]
    pub fn from_milliseconds(milliseconds: i64) -> Result<Self> {
        match CALENDAR.contains(&milliseconds) {
            true => Ok(Self(milliseconds)),
            false => Err(Error::invalid("expected a time in the years 0 to 9999")),
        }
    }

    /// The instant at which the clocks in `zone` show what UTC's show at `milliseconds`.
    pub fn from_local(milliseconds: i64, zone: &Zone) -> Result<Self> {
        let shown = jiff::tz::Offset::UTC.to_datetime(Self::from_milliseconds(milliseconds)?.to_jiff());
        let instant = zone.jiff().to_timestamp(shown).map_err(Error::invalid)?;
        Self::from_milliseconds(instant.as_millisecond())
    }
}

#[cold]
fn out_of_range(number: impl ToString) -> Error {
    Error::expected("a Unix time in seconds or milliseconds", &number.to_string())
}

/// Milliseconds since 1970, in UTC or on a clock whose zone is not given.
enum Written {
    Instant(i64),
    Local(i64),
}

/// `2026-03-01T09:30:00` and what follows it. Nearly every time has this form, with each digit in a
/// known place.
#[inline]
fn full_width(text: &[u8]) -> Option<Written> {
    let (head, rest) = text.split_first_chunk::<19>()?;
    let digits = head.map(|byte| byte.wrapping_sub(b'0'));
    let shaped =
        matches!([head[4], head[7], head[10], head[13], head[16]], [b'-', b'-', b'T' | b' ', b':', b':']);
    if !shaped || digits.iter().filter(|&&digit| digit < 10).count() != 14 {
        return None;
    }
    let pair = |at: usize| i64::from(digits[at] * 10 + digits[at + 1]);
    let day = midnight(pair(0) * 100 + pair(2), pair(5), pair(8))?;
    let mut rest = Scanner(rest);
    let time = day + clock(pair(11), pair(14), pair(17))? + rest.fraction()?;
    rest.zone(time)
}

fn free_form(text: &str) -> Result<Written> {
    if let Ok(number) = text.parse() {
        return Timestamp::from_unix(number).map(|time| Written::Instant(time.0));
    }
    let mut scanner = Scanner(text.as_bytes());
    let written = match scanner.date() {
        Some(Day::Known(day)) => scanner.time_of_day().and_then(|time| scanner.zone(day + time)),
        Some(Day::Ambiguous(months)) => {
            let [first, second] = months.map(|month| MONTHS[month as usize - 1]);
            let refusal = Error::expected(EXPECTED, text);
            return Err(Error::invalid(format!(
                "{refusal}, which could be {first} or {second}: write the year first"
            )));
        }
        None => None,
    };
    let standard = || text.parse().or_else(|_| jiff::fmt::rfc2822::parse(text).map(|time| time.timestamp()));
    written
        .or_else(|| standard().ok().map(|time| Written::Instant(time.as_millisecond())))
        .ok_or_else(|| Error::expected(EXPECTED, text))
}

#[inline]
fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(date.duration_since(Date::constant(1970, 1, 1)).as_secs() / 86_400 * DAY)
}

/// A leap second counts as the second before it.
#[inline]
fn clock(hour: i64, minute: i64, second: i64) -> Option<i64> {
    (hour < 24 && minute < 60 && second <= 60).then(|| ((hour * 60 + minute) * 60 + second.min(59)) * 1000)
}

enum Day {
    Known(i64),
    /// Either number could be the month.
    Ambiguous([i64; 2]),
}

/// The text that is still to be read.
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline]
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn eat_any(&mut self, words: &[&str]) -> Option<()> {
        words.iter().any(|word| self.eat(word)).then_some(())
    }

    /// A number of `least` to `most` digits.
    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let width = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(width);
        (width >= least).then(|| {
            self.0 = rest;
            digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
        })
    }

    fn month_name(&mut self) -> Option<i64> {
        Some(MONTHS.iter().position(|name| self.eat(name) || self.eat(&name[..3]))? as i64 + 1)
    }

    /// `2026-3-1`, `2026年3月1日`, `1 Mar 2026`, `March 1, 2026`, `1.3.2026` or `3/31/2026`.
    fn date(&mut self) -> Option<Day> {
        if let Some(year) = self.number(4, 4) {
            self.eat_any(&["-", "/", ".", "年"])?;
            let month = self.number(1, 2)?;
            self.eat_any(&["-", "/", ".", "月"])?;
            let day = self.number(1, 2)?;
            self.eat("日");
            return midnight(year, month, day).map(Day::Known);
        }
        let named_first = self.month_name();
        let first = named_first.or_else(|| self.number(1, 2))?;
        // Nobody puts the month first in a date with dots.
        let dotted = self.eat(".");
        self.eat_any(&["-", "/", " "]);
        let named_second = self.month_name();
        let second = named_second.or_else(|| self.number(1, 2))?;
        self.eat_any(&["-", "/", ".", ", ", " "])?;
        let year = self.number(4, 4)?;
        let (month_first, day_first) = (midnight(year, first, second), midnight(year, second, first));
        match (month_first, day_first) {
            _ if named_first.is_some() => month_first.map(Day::Known),
            _ if named_second.is_some() || dotted => day_first.map(Day::Known),
            (Some(one), Some(other)) if one != other => Some(Day::Ambiguous([first, second])),
            _ => month_first.or(day_first).map(Day::Known),
        }
    }

    /// `9:30`, `09:30:15.250` or `9:30 PM`. With none of them, the day's start.
    fn time_of_day(&mut self) -> Option<i64> {
        if self.0.is_empty() {
            return Some(0);
        }
        self.eat_any(&["T", ", ", "  ", " "])?;
        let mut hour = self.number(1, 2)?;
        self.eat_any(&[":"])?;
        let minute = self.number(2, 2)?;
        let (second, fraction) = if self.eat(":") { (self.number(2, 2)?, self.fraction()?) } else { (0, 0) };
        self.eat_any(&[" ", "\u{202f}"]);
        if let Some(half) = ["AM", "PM"].iter().position(|half| self.eat(half)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i64)?;
        }
        Some(clock(hour, minute, second)? + fraction)
    }

    /// The milliseconds in a fraction of a second, if one stands here.
    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        let [b'.' | b',', rest @ ..] = self.0 else { return Some(0) };
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.0 = rest;
        let places = digits.iter().zip([100, 10, 1]).map(|(digit, worth)| i64::from(digit - b'0') * worth);
        (!digits.is_empty()).then(|| places.sum())
    }

    /// Reads the end of a time: nothing, `Z`, `UTC`, `+08:00`, `+0800` or `+08`.
    #[inline]
    fn zone(&mut self, time: i64) -> Option<Written> {
        match self.0 {
            b"" => return Some(Written::Local(time)),
            b"Z" => return Some(Written::Instant(time)),
            _ => self.eat(" "),
        };
        if self.eat_any(&["Z", "UTC", "GMT"]).is_some() && self.0.is_empty() {
            return Some(Written::Instant(time));
        }
        let sign = if self.eat("+") { 1 } else { self.eat("-").then_some(-1)? };
        let hours = self.number(2, 2)?;
        let minutes = if self.eat(":") || !self.0.is_empty() { self.number(2, 2)? } else { 0 };
        self.0.is_empty().then_some(Written::Instant(time - sign * clock(hours, minutes, 0)?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn in_shanghai(text: &str) -> String {
        let time = Timestamp::parse(text, Some(&"Asia/Shanghai".parse().unwrap()));
        time.map_or_else(|error| error.message, |time| time.to_string())
    }

    #[test]
    fn every_spelling_of_one_instant_reads_alike() {
        for text in [
            "2026-03-31T13:30:00Z",
            "2026-03-31t13:30:00.000400z",
            "2026-03-31 21:30:00",
            "2026-03-31 21:30:00+08",
            "2026-03-31 19:00:00 +0530",
            "2026-03-31T08:30-05:00",
            "2026-03-31 13:30:00 UTC",
            "2026-03-31T21:30:00+08:00[Asia/Shanghai]",
            " 2026/3/31 21:30 ",
            "2026年3月31日 21:30",
            "31.03.2026 21:30:00",
            "31/03/2026 21:30",
            "3/31/2026 9:30:00 PM",
            "31-Mar-2026 21:30",
            "March 31, 2026, 9:30 pm",
            "Tue, 31 Mar 2026 13:30:00 GMT",
            "1774963800",
            "1774963800000",
            "1774963800.0",
        ] {
            assert_eq!(in_shanghai(text), "2026-03-31T13:30:00Z", "{text}");
        }
        assert_eq!(in_shanghai("2026-04-01"), "2026-03-31T16:00:00Z");
        assert_eq!(in_shanghai("04/04/2026 12:05 AM"), "2026-04-03T16:05:00Z");
    }

    #[test]
    fn an_ambiguous_date_is_refused_with_its_cause() {
        assert!(in_shanghai("03/04/2026 10:00").contains("which could be March or April"));
        assert!(Timestamp::parse("2026-03-01 10:00:00", None).unwrap_err().message.contains("`timezone`"));
    }

    #[test]
    fn what_is_no_time_is_refused() {
        let clocks = ["2026-03-01T24:00:00Z", "2026-03-01T10:00:00.Z", "2026-03-01 13:00 PM", "10:00"];
        for text in ["", "NaN", "1e18", "2026-02-29", "1/2/26", "13/13/2026"].into_iter().chain(clocks) {
            assert!(in_shanghai(text).starts_with("expected"), "{text}");
        }
    }

    proptest! {
        #[test]
        fn agrees_with_jiff(milliseconds in 0..200_000_000_000_000_i64, minutes in -840..840) {
            let offset = jiff::tz::Offset::from_seconds(minutes * 60).unwrap();
            let text = Timestamp(milliseconds).to_jiff().display_with_offset(offset).to_string();
            prop_assert_eq!(Timestamp::parse(&text, None), Ok(Timestamp(milliseconds)));
        }

        #[test]
        fn no_text_panics(text in "[0-9]{1,4}[-/.年][0-9]{1,2}[-/.月][0-9]{1,4}[ T0-9:.+ZPM日-]{0,16}") {
            in_shanghai(&text);
        }
    }
}
