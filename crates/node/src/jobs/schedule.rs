//! When a job fires.
//!
//! The `croner` crate reads cron expressions. It lacks a few of Quartz's forms, which are rewritten
//! here into ones that it has. An expression fires as its own scheduler would fire it, or is refused.

use std::fmt;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use hotlist_model::{Duration, Error, Result, Timestamp, Zone};

/// Each run is two entries in the log, so a timer must not be a busy loop.
const PERIOD_MIN: Duration = Duration(10);
const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// A fixed period, or a cron expression.
#[derive(Clone, Debug)]
pub struct Schedule(Rule);

#[derive(Clone, Debug)]
enum Rule {
    Every(Duration),
    Cron {
        text: String,
        cron: Box<Cron>,
        /// The 3 of `L-3`. `cron` then has every day that this can be, in months of any length.
        days_before_last: Option<u8>,
    },
}

impl Schedule {
    pub fn every(period: Duration) -> Result<Self> {
        if period < PERIOD_MIN {
            return Err(Error::expected(
                format_args!("a period of at least {PERIOD_MIN}"),
                &period.to_string(),
            ));
        }
        Ok(Self(Rule::Every(period)))
    }

    /// Five fields are crontab, where Monday is 1. Six or seven are Quartz, where Monday is 2.
    pub fn cron(text: &str) -> Result<Self> {
        let refuse = |cause: &dyn fmt::Display| {
            let expected = r#"a cron expression such as "0 1 * * *" (crontab) or "0 0 1 * * ?" (Quartz)"#;
            Error::invalid(format_args!("{}: {cause}", Error::expected(expected, text)))
        };
        let mut fields: Vec<_> = text.split_whitespace().map(str::to_uppercase).collect();
        let is_quartz = fields.len() > 5;
        let days_before_last =
            if is_quartz { rewrite_quartz(&mut fields).map_err(|cause| refuse(&cause))? } else { None };
        let parser = CronParser::builder()
            .alternative_weekdays(is_quartz)
            .sloppy_ranges(true)
            // "At 01:30 and 13:30" names times of day, and must not run twice when 01:30 repeats.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = Box::new(parser.parse(&fields.join(" ")).map_err(|cause| refuse(&cause))?);
        check_nearest_weekday(&fields, &cron).map_err(|cause| refuse(&cause))?;
        let schedule = Self(Rule::Cron { text: text.into(), cron, days_before_last });
        match schedule.next(Timestamp(0), Timestamp(0), &Zone::default()) {
            Some(_) => Ok(schedule),
            None => Err(refuse(&"no date matches it")),
        }
    }

    /// The first firing later than `after`. Periods are counted from `origin`.
    pub fn next(&self, after: Timestamp, origin: Timestamp, zone: &Zone) -> Option<Timestamp> {
        match &self.0 {
            Rule::Every(period) => Some(after - Duration((after - origin).0.rem_euclid(period.0)) + *period),
            Rule::Cron { cron, days_before_last, .. } => {
                let zoned = |time: Timestamp| time.to_jiff().to_zoned_datetime(zone.jiff().clone());
                let mut after = after.floor(Duration::seconds(1));
                loop {
                    let next = cron.find_next_occurrence(&zoned(after), false).ok()?;
                    if days_before_last.is_none_or(|days| (next.days_in_month() - next.day()) as u8 == days) {
                        return Some(Timestamp(next.timestamp().as_millisecond()));
                    }
                    let day_end = Timestamp(next.end_of_day().ok()?.timestamp().as_millisecond());
                    after = day_end.floor(Duration::seconds(1));
                }
            }
        }
    }
}

/// Rewrites the fields of a Quartz expression for `croner`, and gives the 3 of a day that is `L-3`.
fn rewrite_quartz(fields: &mut [String]) -> Result<Option<u8>, &'static str> {
    let [seconds, minutes, hours, days, months, weekdays, ..] = fields else { return Ok(None) };
    if [&days, &weekdays].iter().all(|field| !matches!(field.as_str(), "*" | "?")) {
        return Err("Quartz takes a day of the month or a day of the week, and `?` for the other");
    }
    // Alone, this is the last day of the week.
    if weekdays == "L" {
        *weekdays = "SAT".into();
    }
    let mut days_before_last = None;
    if days.contains("L-") {
        let count = days.strip_prefix("L-").and_then(|count| count.parse().ok()).filter(|&count| count <= 30);
        let count: u8 = count.ok_or("`L-` takes a number of days up to 30, and neither `W` nor a list")?;
        (*days, days_before_last) =
            (format!("{}-{}", 28_u8.saturating_sub(count).max(1), 31 - count), Some(count));
    }
    for (field, bounds) in
        [(seconds, [0, 59]), (minutes, [0, 59]), (hours, [0, 23]), (days, [1, 31]), (months, [1, 12])]
    {
        let parts = field.split(',').map(|part| split_wrapping(part, bounds).unwrap_or(part.into()));
        *field = parts.collect::<Vec<_>>().join(",");
    }
    Ok(days_before_last)
}

/// Makes two ranges of one that wraps around the end of its field: `22-2` is `22-23,0-2`.
fn split_wrapping(part: &str, [first, last]: [usize; 2]) -> Option<String> {
    let number = |text: &str| {
        let month = MONTHS.iter().position(|&name| name == text).filter(|_| last == MONTHS.len());
        month.map(|index| index + 1).or(text.parse().ok()).filter(|number| (first..=last).contains(number))
    };
    let (range, step) = part.split_once('/').unwrap_or((part, "1"));
    let (start, end) = range.split_once('-')?;
    let (start, end, step) =
        (number(start)?, number(end)?, step.parse().ok().filter(|&step: &usize| step > 0)?);
    let mut ranges = (start > end).then(|| format!("{start}-{last}/{step}"))?;
    // The step keeps its rhythm across the end.
    let resumed = first + (step - 1 - (last - start) % step);
    if resumed <= end {
        ranges += &format!(",{resumed}-{end}/{step}");
    }
    Some(ranges)
}

/// Refuses `31W` for a month of 30 days, and the like. `croner` skips such a month, while Quartz fires
/// in it or not by the day of the week.
fn check_nearest_weekday(fields: &[String], cron: &Cron) -> Result<(), String> {
    const SHORTEST: [u16; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

    // Only the day of the month can have a part that ends in `W`.
    let parts = fields.iter().flat_map(|field| field.split(','));
    let day = parts.filter_map(|part| part.strip_suffix('W')?.parse().ok()).max().unwrap_or(0);
    let mut months = cron.pattern.months.values().into_iter().map(|month| usize::from(month) - 1);
    months.find(|&month| SHORTEST[month] < day).map_or(Ok(()), |month| {
        Err(format!("{} can lack the day of `{day}W`; `LW` is the last weekday of any month", MONTHS[month]))
    })
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Rule::Every(period) => write!(f, "every {period}"),
            Rule::Cron { text, .. } => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        Timestamp::parse(text, None).unwrap()
    }

    #[track_caller]
    fn assert_fires(cron: &str, zone: &str, after: &str, expected: &[&str]) {
        let (schedule, zone) = (Schedule::cron(cron).unwrap(), zone.parse().unwrap());
        let firings = std::iter::successors(Some(time(after)), |&at| schedule.next(at, at, &zone));
        let firings: Vec<_> = firings.skip(1).take(expected.len()).map(|at| at.to_string()).collect();
        assert_eq!(firings, expected.iter().map(|at| time(at).to_string()).collect::<Vec<_>>());
    }

    #[test]
    fn a_time_that_repeats_fires_once() {
        let zone = "America/New_York";
        let (first, next_day) = ("2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00");
        assert_fires("0 30 1 * * ?", zone, "2026-11-01T00:00:00-04:00", &[first, next_day]);
        // As after a run that started late, in the repeated hour.
        assert_fires("0 30 1 * * ?", zone, "2026-11-01T01:10:00-05:00", &[next_day]);
        assert_fires("30 1,13 * * *", zone, first, &["2026-11-01T13:30:00-05:00"]);
    }

    #[test]
    fn a_time_that_is_skipped_fires_once_after_the_gap() {
        let expected = ["2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"];
        assert_fires("0 30 2 * * ?", "America/New_York", "2026-03-08T00:00:00-05:00", &expected);
    }

    #[test]
    fn a_step_keeps_its_pace_through_the_repeated_hour() {
        let expected =
            ["2026-11-01T01:00:00-05:00", "2026-11-01T01:30:00-05:00", "2026-11-01T02:00:00-05:00"];
        assert_fires("0 0/30 * * * ?", "America/New_York", "2026-11-01T01:30:00-04:00", &expected);
    }

    #[test]
    fn each_syntax_numbers_its_own_weekdays() {
        for monday in ["0 0 9 ? * 2", "0 9 * * 1", "0 0 9 ? * MON", "0 9 * * mon", "0 0 9 ? * 2 *"] {
            let expected = ["2026-03-02T09:00:00+08:00", "2026-03-09T09:00:00+08:00"];
            assert_fires(monday, "Asia/Shanghai", "2026-02-25T00:00:00.250Z", &expected);
        }
        for sunday in ["0 0 9 ? * 1", "0 9 * * 0", "0 9 * * 7"] {
            assert_fires(sunday, "UTC", "2026-02-25T00:00:00Z", &["2026-03-01T09:00:00Z"]);
        }
    }

    #[test]
    fn quartz_has_its_special_days() {
        assert_fires("0 0 0 L * ?", "UTC", "2026-02-01T00:00:00Z", &["2026-02-28T00:00:00Z"]);
        assert_fires("0 0 0 ? * 6#3", "UTC", "2026-02-01T00:00:00Z", &["2026-02-20T00:00:00Z"]);
        assert_fires("0 0 0 ? * 6L", "UTC", "2026-02-01T00:00:00Z", &["2026-02-27T00:00:00Z"]);
    }

    #[test]
    fn quartz_counts_back_from_the_last_day() {
        let expected = ["2026-01-28T09:00:00Z", "2026-02-25T09:00:00Z", "2026-03-28T09:00:00Z"];
        assert_fires("0 0 9 L-3 * ?", "UTC", "2026-01-01T00:00:00Z", &expected);
        assert_fires("* * * L-30 * ?", "UTC", "2026-01-02T00:00:00Z", &["2026-03-01T00:00:00Z"]);
        assert_fires("0 0 0 L-28 2 ?", "UTC", "2026-01-01T00:00:00Z", &["2028-02-01T00:00:00Z"]);
    }

    #[test]
    fn quartz_ranges_wrap_around() {
        let expected = ["2026-02-01T21:00:00Z", "2026-02-01T23:00:00Z", "2026-02-02T01:00:00Z"];
        assert_fires("0 0 21-2/2 * * ?", "UTC", "2026-02-01T12:00:00Z", &expected);
        let expected = ["2026-02-01T00:00:00Z", "2026-11-01T00:00:00Z", "2026-12-01T00:00:00Z"];
        assert_fires("0 0 0 1 nov-feb ?", "UTC", "2026-01-15T00:00:00Z", &expected);
        let expected = ["2026-02-01T00:00:00Z", "2026-02-02T00:00:00Z", "2026-02-07T00:00:00Z"];
        assert_fires("0 0 0 ? * SAT-MON", "UTC", "2026-01-31T12:00:00Z", &expected);
        // It still names times of day, so the repeated hour does not fire again.
        let (zone, first) = ("America/New_York", "2026-11-01T01:30:00-04:00");
        assert_fires("0 30 22-2 * * ?", zone, first, &["2026-11-01T02:30:00-05:00"]);
    }

    #[test]
    fn a_period_does_not_drift() {
        let schedule = Schedule::every(Duration::seconds(10)).unwrap();
        let next = |after| schedule.next(Timestamp(after), Timestamp(500), &Zone::default()).unwrap().0;
        assert_eq!([next(500), next(10_499), next(10_500), next(93_210)], [10_500, 10_500, 20_500, 100_500]);
    }

    #[test]
    fn what_could_never_fire_is_refused() {
        for bad in ["", "* * *", "61 * * * *", "0 0 30 2 *", "0 0 9 ? * 8", "*/0 * * * *", "@reboot"] {
            assert!(Schedule::cron(bad).is_err(), "{bad}");
        }
        assert!(Schedule::every(Duration::ZERO).is_err());
    }
}
