//! One queue: how a message moves between waiting, leased and dead.

use hotlist_model::{Duration, Id, Result, Timestamp};
use serde::Deserialize;

use super::dead::{Cause, Dead};
use super::dedupe::Seen;
use super::lease::Leases;
use super::message::{Message, MessageId};
use super::rate::Bucket;
use super::token::Token;
use super::waiting::{Room, Waiting};
use super::{Action, Chunk, Lease, Outcome, REPLY_BYTES_MAX, Settings, Verdict};

/// How many messages one lease may park or drop. It then ends early and leaves the queue ready, so
/// that a long stretch of busy or blocked keys is worked off between other commands.
const PASSED_OVER_MAX: usize = 1 << 17;

#[derive(Clone, Default, Deserialize)]
pub struct Queue {
    pub settings: Settings,
    /// Sets its tokens apart from those of any other queue, past ones of the same name included.
    pub salt: u64,
    pub waiting: Waiting,
    pub leases: Leases,
    pub dead: Dead,
    pub seen: Seen,
    pub bucket: Bucket,
    pub totals: Totals,
}

/// What has become of messages since the queue was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Totals {
    pub accepted: u64,
    pub acked: u64,
    /// Attempts that ended in a nack or an expired lease.
    pub failed: u64,
    /// Dropped for their `ttl`.
    pub expired: u64,
    /// Dropped when sent or when leased.
    pub blocked: u64,
    pub duplicates: u64,
    pub recalled: u64,
}

impl Queue {
    pub fn new(salt: u64) -> Self {
        Self { salt, ..Self::default() }
    }

    /// `blocklist` is an error if the settings name one that does not exist. That refuses sends only.
    pub fn apply(
        &mut self,
        action: &Action,
        staged: Vec<Chunk>,
        now: Timestamp,
        seed: u64,
        blocklist: Result<Option<impl Fn(Id) -> bool>>,
    ) -> Result<Outcome> {
        if let (true, Err(unknown)) = (action.grows(), &blocklist) {
            return Err(unknown.clone());
        }
        let blocked = |key: Id| matches!(&blocklist, Ok(Some(blocked)) if blocked(key));
        self.advance(now);
        let outcome = match action {
            Action::Define(settings) => {
                self.settings = settings.clone();
                Outcome::Done
            }
            Action::Delete | Action::Tick | Action::Stage(_) => Outcome::Done,
            Action::Send(groups) => Outcome::Sent(self.apply_send(groups, now, blocked)),
            Action::FanOut(fan_out) => Outcome::Sent(self.apply_fan_out(fan_out, staged, now, blocked)),
            Action::Lease { max, duration } => {
                Outcome::Leased(self.lease(*max, *duration, now, seed, blocked))
            }
            Action::Settle { lease, ids, verdict } => {
                Outcome::Count(self.settle(lease, ids.as_deref(), *verdict, now)?)
            }
            Action::Recall { batch } => Outcome::Count(self.recall(batch)?),
            Action::Redrive(ids, before) => Outcome::Count(before + self.redrive(ids, now)),
            Action::Discard(ids, before) => {
                let dead = ids.iter().filter_map(|&id| self.dead.remove(id));
                Outcome::Count(before + dead.map(|message| self.waiting.forget(&message)).count() as u64)
            }
        };
        self.advance(now);
        Ok(outcome)
    }

    fn advance(&mut self, now: Timestamp) {
        // These have waited out their lease, so they do not back off as well.
        while let Some(messages) = self.leases.lapse(now) {
            self.waiting.free(&messages);
            for message in messages {
                self.fail(message, Cause::LeaseExpired, false, None);
            }
        }
        self.totals.expired += self.waiting.advance(now);
        self.seen.advance(now);
    }

    fn lease(
        &mut self,
        max: u32,
        duration: Duration,
        now: Timestamp,
        seed: u64,
        blocked: impl Fn(Id) -> bool,
    ) -> Lease {
        let room = self.settings.rate.map_or(usize::MAX, |rate| self.bucket.room(rate, now));
        let max = if self.settings.paused { 0 } else { room.min(max as usize) };
        let (mut held, mut messages) = (Vec::new(), Vec::new());
        let (mut room, mut taken) = (Room { messages: max, body_bytes: REPLY_BYTES_MAX }, Vec::new());
        let mut passed_over = 0;
        while room.is_left()
            && passed_over < PASSED_OVER_MAX
            && let Some(parked) = self.waiting.turn(&mut room, &mut taken)
        {
            passed_over += parked;
            for (mut message, body) in taken.drain(..) {
                if message.key.as_ref().is_some_and(|key| blocked(key.id())) {
                    self.waiting.free(std::slice::from_ref(&message));
                    self.waiting.forget(&message);
                    self.totals.blocked += 1;
                    passed_over += 1;
                    room.messages += 1;
                    room.body_bytes = REPLY_BYTES_MAX.min(room.body_bytes + body.len());
                } else {
                    message.attempts = message.attempts.saturating_add(1);
                    messages.push(message.shown(body));
                    held.push(message);
                }
            }
        }
        if self.settings.rate.is_some() {
            self.bucket.fill(held.len());
        }
        Lease {
            token: (!held.is_empty()).then(|| self.leases.open(held, now, duration, self.salt, seed)),
            messages,
        }
    }

    fn settle(
        &mut self,
        token: &str,
        ids: Option<&[MessageId]>,
        verdict: Verdict,
        now: Timestamp,
    ) -> Result<u64> {
        let (count, messages) = self.leases.settle(self.salt, token, ids, verdict, now)?;
        self.waiting.free(&messages);
        for message in messages {
            match verdict {
                Verdict::Ack => {
                    self.totals.acked += 1;
                    self.waiting.forget(&message);
                }
                Verdict::Nack { delay, dead } => {
                    let wait = delay.unwrap_or_else(|| self.settings.backoff_after(message.attempts));
                    self.fail(message, Cause::Nacked, dead, Some(now + wait).filter(|&wakes| wakes > now));
                }
                Verdict::Release | Verdict::Extend(_) => {
                    self.waiting.park(Message { attempts: message.attempts - 1, ..message }, None);
                }
            }
        }
        Ok(count as u64)
    }

    fn fail(&mut self, message: Message, cause: Cause, dead: bool, wakes: Option<Timestamp>) {
        self.totals.failed += 1;
        if dead || message.attempts >= self.settings.max_attempts {
            self.dead.insert(message, cause);
        } else {
            self.waiting.park(message, wakes);
        }
    }

    fn recall(&mut self, batch: &str) -> Result<u64> {
        let [first, count] = Token::Batch.read(self.salt, batch)?;
        let ids = |after_first| MessageId(first)..=MessageId(first.saturating_add(after_first));
        let recalled = count.checked_sub(1).map_or(0, |after_first| self.waiting.recall(ids(after_first)));
        self.totals.recalled += recalled;
        Ok(recalled)
    }

    /// They keep their ids, and so their places, and start their attempts anew. One that is past
    /// its `ttl` expires at once, and is not counted.
    fn redrive(&mut self, ids: &[MessageId], now: Timestamp) -> u64 {
        let mut redriven = 0;
        for message in ids.iter().filter_map(|&id| self.dead.remove(id)) {
            redriven += u64::from(message.expires.is_none_or(|at| at > now));
            self.waiting.park(Message { attempts: 0, ..message }, None);
        }
        redriven
    }
}
