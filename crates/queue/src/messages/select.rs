//! Picks the messages of a lease.
//!
//! The lease takes *turns*, each in the segment whose ready rows rank first. A turn first reads,
//! and decides for each row whether it is leased, skipped or dropped. It then writes all of that in
//! one change. Skipped and dropped rows count against a bound, after which the lease ends early.
//! The queue is then still ready, and the next lease goes on where this one stopped.

use hotlist_model::{Id, Timestamp};

use super::key_order::{LineSearch, search_entry};
use super::{Messages, SEGMENT_WORK};
use crate::message::{MessageId, Rank};
use crate::status::{Filing, State, Status};
use crate::{Body, Key, Leased};

/// What a lease may still take.
pub struct Allowance {
    pub messages: usize,
    /// The message that uses these up is the last.
    pub body_bytes: usize,
    /// For the messages that it passes over.
    pub work: usize,
}

impl Allowance {
    #[inline]
    fn is_left(&self) -> bool {
        self.messages > 0 && self.body_bytes > 0 && self.work > 0
    }

    fn spend(&mut self, work: usize) {
        self.work = self.work.saturating_sub(work);
    }
}

/// What one turn has decided.
#[derive(Default)]
struct Decisions {
    statuses: Vec<(usize, Status)>,
    /// Keys whose message is behind a delayed one. A message of a lower lane may go instead.
    behind_a_delay: Vec<Key>,
}

impl Messages {
    /// Leases the messages that go next, until `until`. Nothing may be due.
    pub fn lease(
        &mut self,
        mut allowance: Allowance,
        until: Timestamp,
        blocked: impl Fn(Id) -> bool,
    ) -> Vec<Leased<Body>> {
        let mut leased = Vec::with_capacity(allowance.messages.min(self.counts.ready as usize));
        let mut decisions = Decisions::default();
        while allowance.is_left()
            && let Some(name) = self.first_ready_segment()
        {
            let leased_before = leased.len();
            self.decide(name, &mut allowance, &blocked, &mut decisions, &mut leased);
            self.change(name, |segment, totals| {
                let mut unfiled = Vec::new();
                for (row, status) in decisions.statuses.drain(..) {
                    segment.set(row, status, (status.state == State::Leased).then_some(until));
                    totals.blocked += u64::from(status.state == State::Gone);
                    unfiled.extend((!status.is_filed()).then_some(row));
                }
                unfiled
            });
            self.offer_next(&std::mem::take(&mut decisions.behind_a_delay));
            allowance.spend(if leased.len() == leased_before { SEGMENT_WORK } else { 0 });
        }
        leased
    }

    /// It opens a segment of a fan-out if that comes first.
    fn first_ready_segment(&mut self) -> Option<MessageId> {
        let name = self.ready.get_min()?.id();
        let Some(mut fan_out) = self.remove_fan_out(name) else { return Some(name) };
        let segment = fan_out.open_next()?;
        let name = segment.header.last;
        self.add_segment(segment);
        if fan_out.len() > 0 {
            self.add_fan_out(fan_out);
        }
        Some(name)
    }

    /// The reading half of a turn. It changes only the set of leased keys, since a later row of the
    /// same segment may have the same key.
    fn decide(
        &mut self,
        name: MessageId,
        allowance: &mut Allowance,
        blocked: impl Fn(Id) -> bool,
        decisions: &mut Decisions,
        leased: &mut Vec<Leased<Body>>,
    ) {
        let Self { segments, keys: tables, work, bounds, .. } = self;
        let segment = &*segments[&name];
        let (mut keys, has_lines) = (segment.rows.keys(), !tables.lines.is_empty());
        // A fan-out has each key once.
        let except = search_entry(segment).map(|(fan_out, _)| fan_out);
        decisions.statuses.reserve(allowance.messages.min(segment.len()));
        for row in segment.ready_rows() {
            if !allowance.is_left() {
                break;
            }
            let (status, key) = (segment.status(row), keys.get(row));
            if let Some(key) = key {
                let (fingerprint, work_before) = (tables.fingerprinter.of(key), *work);
                let line = LineSearch { lines: &tables.lines, segments, key, fingerprint, except };
                let mut head = |end| if has_lines { line.head(end, work) } else { None };
                let is_leased = tables.leased.contains(fingerprint);
                let ahead = if is_leased { None } else { head(segment.rank(row)) };
                let is_busy = is_leased || ahead.is_some();
                if is_busy || blocked(key) {
                    // Dropping a message may make an earlier one ready, which must come first.
                    let ends_turn = !is_busy && head(Rank::LAST).is_some();
                    let state = if is_busy { State::Skipped } else { State::Gone };
                    decisions.statuses.push((row, Status { state, ..status }));
                    if let Some((_, State::Delayed)) = ahead {
                        decisions.behind_a_delay.push(key.into());
                    }
                    allowance.spend(1 + *work - work_before);
                    if ends_turn {
                        break;
                    }
                    continue;
                }
                tables.leased.insert(fingerprint, bounds);
            }
            let attempts = status.attempts.saturating_add(1);
            decisions
                .statuses
                .push((row, Status { state: State::Leased, filing: Filing::HoldsKey, attempts }));
            let message = segment.message(row, key.map(Key::from), attempts);
            allowance.messages -= 1;
            allowance.body_bytes = allowance.body_bytes.saturating_sub(message.body.json_bytes());
            leased.push(message);
        }
    }
}
