//! Work that falls due: delays, backoffs and leases that end, messages that expire, and recalls.
//!
//! It is done one segment at a time, so that a command can stop after its share. What becomes of a
//! message depends only on its own times, never on when the work is done. A command that changes a
//! message first brings that message's segment up to date, so it cannot tell that work is pending.

use std::ops::RangeInclusive;

use hotlist_model::Timestamp;

use super::{Messages, ROWS_PER_WORK};
use crate::message::MessageId;
use crate::segment::Segment;
use crate::status::State;
use crate::{Totals, drop_aside};

/// The setting `max_attempts` as it was at any time whose work may still be pending.
#[derive(Clone, Debug, Default)]
pub struct AttemptLimits {
    pub current: u32,
    /// Earlier values, oldest first, each with the time at which it was replaced.
    pub earlier: Vec<(Timestamp, u32)>,
}

impl AttemptLimits {
    fn at(&self, time: Timestamp) -> u32 {
        self.earlier.iter().find(|&&(until, _)| time <= until).map_or(self.current, |&(_, limit)| limit)
    }
}

/// Gives each row the state that it has at `now`. This files nothing, so it takes microseconds.
pub(super) fn advance(segment: &mut Segment, now: Timestamp, limits: &AttemptLimits, totals: &mut Totals) {
    let is_recalled = std::mem::take(&mut segment.is_recalled);
    if !is_recalled && segment.timer() > now {
        return;
    }
    for row in 0..segment.len() {
        let status = segment.status(row);
        let state = match status.state {
            state if is_recalled && state.is_waiting() => State::Gone,
            state if !state.is_waiting() && state != State::Leased || segment.timer_of(row, state) > now => {
                continue;
            }
            state => {
                let has_lapsed = state == State::Leased;
                totals.failed += u64::from(has_lapsed);
                if has_lapsed && status.attempts >= limits.at(segment.time(row)) {
                    State::Abandoned
                } else if segment.expires(row) <= now {
                    totals.expired += 1;
                    State::Gone
                } else {
                    // One that has waited out its lease does not back off as well.
                    State::Ready
                }
            }
        };
        segment.set_state(row, state);
    }
}

impl Messages {
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_timer().is_some_and(|at| at <= now)
    }

    pub fn set_max_attempts(&mut self, max_attempts: u32, now: Timestamp) {
        let old = std::mem::replace(&mut self.attempt_limits.current, max_attempts);
        if old != max_attempts && self.is_due(now) {
            self.attempt_limits.earlier.push((now, old));
        }
    }

    /// Does what is due at `now`, until the command has done `work_max`.
    pub fn advance(&mut self, now: Timestamp, work_max: usize) {
        while let Some(&(_, name)) = self.timers.get_min().filter(|&&(at, _)| at <= now) {
            if self.work >= work_max {
                return;
            }
            let Some(mut fan_out) = self.remove_fan_out(name) else {
                self.advance_segment(name, now, |segment, _| segment.unfiled_rows());
                continue;
            };
            if fan_out.expires() <= now {
                self.totals.expired += fan_out.len();
                drop_aside(fan_out.summary().bytes, fan_out);
            } else {
                fan_out.wakes = None;
                self.add_fan_out(fan_out);
            }
        }
        self.attempt_limits.earlier.clear();
    }

    fn advance_segment(
        &mut self,
        name: MessageId,
        now: Timestamp,
        then: impl FnOnce(&mut Segment, &mut Totals) -> Vec<usize>,
    ) {
        let (limits, mut read) = (self.attempt_limits.clone(), 0);
        self.change(name, |segment, totals| {
            read = if segment.is_behind() || segment.timer() <= now { segment.len() } else { 0 };
            advance(segment, now, &limits, totals);
            then(segment, totals)
        });
        self.work += read / ROWS_PER_WORK;
    }

    /// Drops the waiting messages among `ids`, which are one batch, and counts them. It only flags
    /// their segments. The rest is work that is due.
    pub fn recall(&mut self, ids: RangeInclusive<MessageId>, now: Timestamp) -> u64 {
        let before = self.totals.recalled;
        let fan_out = self.unopened.range(ids.clone()).next().map(|(&name, _)| name);
        if let Some(fan_out) = fan_out.and_then(|name| self.remove_fan_out(name)) {
            let has_expired = fan_out.expires() <= now;
            *(if has_expired { &mut self.totals.expired } else { &mut self.totals.recalled }) +=
                fan_out.len();
            drop_aside(fan_out.summary().bytes, fan_out);
        }
        let segments = self.segments.range(*ids.start()..).map(|(_, segment)| segment);
        let segments = segments.take_while(|segment| segment.header.first <= *ids.end());
        let affected = segments.filter(|segment| segment.waiting() > 0 || segment.timer() <= now);
        for header in affected.map(|segment| segment.header).collect::<Vec<_>>() {
            self.advance_segment(header.last, now, |segment, totals| {
                if ids.contains(&header.first) && ids.contains(&header.last) {
                    totals.recalled += segment.waiting() as u64;
                    segment.is_recalled = true;
                    return Vec::new();
                }
                // Only a segment that was imported can hold more than one batch.
                let is_recalled =
                    |&row: &usize| ids.contains(&segment.id(row)) && segment.state(row).is_waiting();
                let rows: Vec<_> = (0..segment.len()).filter(is_recalled).collect();
                rows.iter().for_each(|&row| segment.set_state(row, State::Gone));
                totals.recalled += rows.len() as u64;
                rows
            });
        }
        self.totals.recalled - before
    }
}
