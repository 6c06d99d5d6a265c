//! When a job fires.

use std::fmt;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use hotlist_model::{Duration, Error, Result, Timestamp, Zone};

/// Each run is two entries in the log, so a timer must not be a busy loop.
const PERIOD_MIN: Duration = Duration(10);

/// A fixed period, or a cron expression.
#[derive(Clone, Debug)]
pub struct Schedule(Rule);

#[derive(Clone, Debug)]
enum Rule {
    Every(Duration),
    Cron { text: String, cron: Box<Cron> },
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
        let parser = CronParser::builder()
            .alternative_weekdays(text.split_whitespace().count() > 5)
            .sloppy_ranges(true)
            // "At 01:30 and 13:30" names times of day, and must not run twice when 01:30 repeats.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = Box::new(parser.parse(text).map_err(|cause| refuse(&cause))?);
        let schedule = Self(Rule::Cron { text: text.into(), cron });
        match schedule.next(Timestamp(0), Timestamp(0), &Zone::default()) {
            Some(_) => Ok(schedule),
            None => Err(refuse(&"no date matches it")),
        }
    }

    /// The first firing later than `after`. Periods are counted from `origin`.
    pub fn next(&self, after: Timestamp, origin: Timestamp, zone: &Zone) -> Option<Timestamp> {
        match &self.0 {
            Rule::Every(period) => Some(after - Duration((after - origin).0.rem_euclid(period.0)) + *period),
            Rule::Cron { cron, .. } => {
                let after =
                    after.floor(Duration::seconds(1)).to_jiff().to_zoned_datetime(zone.jiff().clone());
                let next = cron.find_next_occurrence(&after, false).ok()?;
                Some(Timestamp(next.timestamp().as_millisecond()))
            }
        }
    }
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
