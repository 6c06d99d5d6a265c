//! The time that a node goes by.
//!
//! The log's time never goes back, and what runs out by it is deleted for good. So the node runs on
//! the steady clock, and is only steered by its *source*: the wall clock, or in a cluster the
//! database's. A source that steps back is waited for at three quarters of the speed, so that
//! leases still end. One that leaps ahead is believed once it has stood by that for a while.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hotlist_model::limits::CLOCK_STEP_MAX;
use hotlist_model::{Duration, Timestamp};
use parking_lot::Mutex;

use crate::clock::{Clock, Microseconds};

/// A leap is doubted for this share of its length: five minutes for eight hours, and over three
/// days for a year. A virtual machine that was paused is soon right again, and a wild clock has
/// long to be mended.
const DOUBT_DIVISOR: i64 = 100;

pub struct Time {
    clock: Clock,
    follows_wall_clock: bool,
    /// The time is the later of two lines: the steady clock plus `offset`, and three quarters of it
    /// plus `slow_offset`.
    offset: AtomicI64,
    slow_offset: AtomicI64,
    source: Mutex<Source>,
}

#[derive(Default)]
struct Source {
    is_known: bool,
    /// How far it was ahead when it was last read.
    lead: Microseconds,
    /// Since when, by the steady clock, its leap has been doubted.
    doubted_since: Option<Microseconds>,
}

/// A moment before the source was read.
pub struct Asked(Microseconds);

impl Time {
    /// Unless it `follows_wall_clock`, it is steered by the readings of the database's clock.
    pub fn new(clock: Clock, follows_wall_clock: bool) -> Self {
        let offset = clock.wall() - clock.steady();
        let (offset, slow_offset) = (offset.into(), i64::MIN.into());
        Self { clock, follows_wall_clock, offset, slow_offset, source: Mutex::default() }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.at(self.clock.steady()).div_euclid(1000))
    }

    fn at(&self, steady: Microseconds) -> Microseconds {
        (steady + self.offset.load(Acquire)).max(slow(steady).saturating_add(self.slow_offset.load(Relaxed)))
    }

    /// Moves on to `time`, which the log has reached, if that is later than now.
    pub fn reach(&self, time: Timestamp) {
        self.slow_offset
            .fetch_max(time.0.saturating_mul(1000).saturating_sub(slow(self.clock.steady())), Relaxed);
    }

    pub fn ask(&self) -> Asked {
        Asked(self.clock.steady())
    }

    pub fn follow_wall_clock(&self) {
        if self.follows_wall_clock {
            let asked = self.ask();
            self.follow(self.clock.wall(), asked);
        }
    }

    pub fn follow_database(&self, reading: Timestamp, asked: Asked) {
        self.follow(reading.0.saturating_mul(1000), asked);
    }

    /// The source was read at some moment between `asked` and now, so only a reading outside those
    /// shows a difference. Nothing says how long the node was down, so the first is believed.
    fn follow(&self, reading: Microseconds, Asked(asked): Asked) {
        let (mut source, steady) = (self.source.lock(), self.clock.steady());
        let offset = self.offset.load(Relaxed).clamp(reading - steady, reading - asked.min(steady));
        let now = self.at(steady);
        source.lead = steady + offset - now;
        if std::mem::replace(&mut source.is_known, true) {
            let leaps = source.lead > CLOCK_STEP_MAX.0 * 1000;
            if leaps && steady - *source.doubted_since.get_or_insert(steady) < source.lead / DOUBT_DIVISOR {
                return;
            }
            self.slow_offset.fetch_max(now - slow(steady), Relaxed);
        }
        // Whoever sees a lower offset also sees the slow line that makes up for it.
        self.offset.store(offset, Release);
        (source.lead, source.doubted_since) = (steady + offset - self.at(steady), None);
    }

    /// How far the source is ahead of this time, or if negative behind it.
    pub fn skew(&self) -> Duration {
        Duration(self.source.lock().lead / 1000)
    }

    /// What is wrong with the source, if it is far off.
    pub fn problem(&self) -> Option<String> {
        let rounded = |milliseconds: i64| Duration::minutes(((milliseconds + 30_000) / 60_000).max(1));
        match self.skew().0 {
            lead if lead > CLOCK_STEP_MAX.0 => Some(format!(
                "the clock has leapt {} ahead; unless it is set back, it is believed after about {}, or at a restart",
                rounded(lead),
                rounded(lead / DOUBT_DIVISOR)
            )),
            lead if -lead > CLOCK_STEP_MAX.0 => Some(format!(
                "the clock is {} behind the log, so time runs slow until they meet",
                rounded(-lead)
            )),
            _ => None,
        }
    }
}

fn slow(steady: Microseconds) -> Microseconds {
    steady - steady / 4
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp(1_772_442_000_000);

    /// Gives what the node's time has moved by in all, once the wall clock has stepped and time has passed.
    fn started() -> impl Fn(Duration, Duration) -> Duration {
        let clock = Clock::manual(START);
        let time = Time::new(clock.clone(), true);
        time.follow_wall_clock();
        move |step, passing| {
            clock.step(step);
            time.follow_wall_clock();
            clock.advance(passing);
            time.follow_wall_clock();
            time.now() - START
        }
    }

    #[test]
    fn a_small_step_ahead_is_followed_at_once() {
        assert_eq!(started()(Duration::seconds(59), Duration::ZERO), Duration::seconds(59));
    }

    #[test]
    fn a_leap_is_believed_after_a_hundredth_of_its_length() {
        let after = started();
        assert_eq!(after(Duration::hours(100), Duration::minutes(59)), Duration::minutes(59));
        assert_eq!(after(Duration::ZERO, Duration::minutes(1)), Duration::hours(101));
    }

    #[test]
    fn a_leap_that_is_taken_back_leaves_no_trace() {
        let after = started();
        assert_eq!(after(Duration::days(365), Duration::days(3)), Duration::days(3));
        assert_eq!(after(Duration::days(-365), Duration::days(1)), Duration::days(4));
        assert_eq!(after(Duration::days(365), Duration::days(1)), Duration::days(5));
    }

    #[test]
    fn after_a_step_back_time_runs_slow_until_the_clock_has_caught_up() {
        let after = started();
        assert_eq!(after(Duration::hours(-1), Duration::hours(2)), Duration::minutes(90));
        assert_eq!(after(Duration::ZERO, Duration::hours(3)), Duration::hours(4));
    }
}
