//! One queue: what each command does to its messages, leases and dedupe ids.

use hotlist_model::{Duration, Id, Result, Timestamp};
use imbl::Vector;
use serde::{Deserialize, Serialize};

use crate::dedupe::Seen;
use crate::lease::Leases;
use crate::message::MessageId;
use crate::messages::{Allowance, Messages};
use crate::rate::Bucket;
use crate::status::{State, Status};
use crate::token::Token;
use crate::{Action, Body, Bounds, Chunk, Lease, Outcome, Settings, Verdict};

/// An empty queue, with its name and the first nodes of its tables.
pub const QUEUE_BYTES: usize = 2048;

#[derive(Clone)]
pub struct Queue {
    pub(crate) settings: Settings,
    /// Sets its tokens apart from those of any other queue, past ones of the same name included.
    pub(crate) salt: u64,
    pub(crate) messages: Messages,
    pub(crate) leases: Leases,
    pub(crate) seen: Seen,
    pub(crate) bucket: Bucket,
    /// The times at which some of its receipts can be dropped, in order.
    pub(crate) receipt_expiries: Vector<Timestamp>,
}

/// What has become of messages since the queue was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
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

/// Waiting messages by priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Depth {
    pub critical: u64,
    pub high: u64,
    pub normal: u64,
    pub low: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(as = QueueStats)]
pub struct Stats {
    /// It includes those that are delayed or backing off.
    pub waiting: u64,
    pub leased: u64,
    pub dead: u64,
    pub depth: Depth,
    /// The time since the oldest waiting message was sent.
    pub oldest_age: Option<Duration>,
    pub totals: Totals,
}

impl Queue {
    pub(crate) fn new(salt: u64, bounds: Bounds) -> Self {
        let (settings, leases, bucket, receipt_expiries) = Default::default();
        let (messages, seen) = (Messages::new(salt, bounds), Seen::new(salt, 0));
        Self { settings, salt, messages, leases, seen, bucket, receipt_expiries }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A copy in which all that is due at `now` has been done. It shares all that did not change.
    pub fn at(&self, now: Timestamp) -> Self {
        let mut queue = self.clone();
        queue.advance(now, usize::MAX);
        queue
    }

    pub fn stats(&self, now: Timestamp) -> Stats {
        let ([low, normal, high, critical], counts) = (self.messages.depth(), self.messages.counts());
        Stats {
            waiting: counts.waiting,
            leased: counts.leased,
            dead: counts.dead,
            depth: Depth { critical, high, normal, low },
            oldest_age: self.messages.oldest().map(|sent| (now - sent).max(Duration::ZERO)),
            totals: self.messages.totals,
        }
    }

    /// Unless a command comes, no lease before this time gets a message. One at this time may get
    /// none either, but it will have done some of the work that moves the time on.
    pub fn ready_at(&self) -> Option<Timestamp> {
        let ready =
            if self.messages.counts().ready > 0 { Some(Timestamp::MIN) } else { self.messages.next_timer() };
        let opens = self.settings.rate.map_or(Timestamp::MIN, |rate| self.bucket.opens_at(rate));
        ready.filter(|_| !self.settings.paused).map(|ready| ready.max(opens))
    }

    /// The most that leases could take at `now`, leaving aside what has fallen due.
    pub fn supply(&self, now: Timestamp) -> u64 {
        let allowed = self.settings.rate.map_or(usize::MAX, |rate| { self.bucket }.allowance(rate, now));
        self.messages.counts().ready.min(allowed as u64)
    }

    /// When an [`Action::Tick`] would first have something to do. It is [`Timestamp::MIN`] if an
    /// earlier command has left work.
    pub fn due_at(&self) -> Option<Timestamp> {
        let receipts = self.receipt_expiries.front().copied();
        let times =
            [self.messages.next_timer(), self.leases.next_deadline(), self.seen.next_expiry(), receipts];
        times.into_iter().flatten().min()
    }

    /// An estimate of its heap, without its receipts.
    pub fn memory_bytes(&self) -> usize {
        let expiries = self.receipt_expiries.len() * size_of::<Timestamp>();
        QUEUE_BYTES
            + self.messages.memory_bytes()
            + self.leases.memory_bytes()
            + self.seen.memory_bytes()
            + expiries
    }

    /// What its last command did beyond reading its own input, in the units of [`Bounds::work`].
    pub fn last_work(&self) -> usize {
        self.messages.work
    }

    /// `blocklist` is an error if the settings name one that does not exist. That refuses sends only.
    pub(crate) fn apply(
        &mut self,
        action: &Action,
        staged: Vec<Chunk>,
        now: Timestamp,
        seed: u64,
        blocklist: Result<Option<impl Fn(Id) -> bool>>,
    ) -> Result<Outcome> {
        if let (true, Err(unknown)) = (action.adds_messages(), &blocklist) {
            return Err(unknown.clone());
        }
        let blocked = blocklist.ok().flatten();
        let is_blocked = |key: Id| blocked.as_ref().is_some_and(|blocked| blocked(key));
        let share = self.messages.bounds.work;
        self.messages.work = 0;
        self.advance(now, share);
        let share_left = share.saturating_sub(self.messages.work);
        let outcome = match action {
            Action::Define(settings) => {
                self.define(settings.clone(), now);
                Outcome::Done
            }
            Action::Delete | Action::Tick | Action::Stage(_) => Outcome::Done,
            Action::Send(groups) => Outcome::Sent(self.apply_send(groups, now, blocked.as_ref())?),
            Action::FanOut(fan_out) => Outcome::Sent(self.apply_fan_out(fan_out, staged, now, is_blocked)?),
            Action::Lease { max, duration, body_bytes } => {
                let allowance = Allowance {
                    messages: *max as usize,
                    body_bytes: (*body_bytes as usize).max(1),
                    work: share,
                };
                Outcome::Leased(self.lease(allowance, *duration, now, seed, is_blocked))
            }
            Action::Settle { lease, ids, verdict } => {
                Outcome::Count(self.settle(lease, ids.as_deref(), *verdict, now)?)
            }
            Action::Recall { batch } => Outcome::Count(self.recall(batch, now)?),
            Action::Redrive(ids, before) => Outcome::Count(before.saturating_add(self.redrive(ids, now))),
            Action::Discard(ids, before) => Outcome::Count(before.saturating_add(self.discard(ids, now))),
        };
        // A small command finishes the work that it has caused, so that no tick is needed for it.
        self.advance(now, self.messages.work.saturating_add(share_left));
        Ok(outcome)
    }

    pub(crate) fn define(&mut self, settings: Settings, now: Timestamp) {
        self.messages.set_max_attempts(settings.max_attempts, now);
        self.settings = settings;
    }

    /// Messages come first, since leases wait for them and for nothing else.
    fn advance(&mut self, now: Timestamp, work_max: usize) {
        self.messages.advance(now, work_max);
        self.leases.advance(now, &mut self.messages.work, work_max);
        self.seen.advance(now, &mut self.messages.work, work_max);
    }

    fn lease(
        &mut self,
        mut allowance: Allowance,
        duration: Duration,
        now: Timestamp,
        seed: u64,
        blocked: impl Fn(Id) -> bool,
    ) -> Lease<Body> {
        if self.settings.paused || self.messages.is_due(now) {
            return Lease::default();
        }
        if let Some(rate) = self.settings.rate {
            allowance.messages = allowance.messages.min(self.bucket.allowance(rate, now));
        }
        let until = now + duration.max(Duration::ZERO);
        let messages = self.messages.lease(allowance, until, blocked);
        if self.settings.rate.is_some() {
            self.bucket.fill(messages.len());
        }
        let token = (!messages.is_empty()).then(|| {
            let ids = messages.iter().map(|message| message.id.0).collect();
            Token::Lease.write(self.salt, self.leases.issue(ids, now, until - now, seed))
        });
        Lease { token, messages }
    }

    fn settle(
        &mut self,
        token: &str,
        ids: Option<&[MessageId]>,
        verdict: Verdict,
        now: Timestamp,
    ) -> Result<u64> {
        let (ids, until) = self.leases.settle(self.salt, token, ids, verdict, now)?;
        self.messages.change_each(&ids, Some(now), |segment, row, totals| {
            let mut status = segment.status(row);
            debug_assert_eq!(status.state, State::Leased);
            let (state, time) = match verdict {
                Verdict::Ack => {
                    totals.acked += 1;
                    (State::Gone, None)
                }
                Verdict::Nack { delay, dead } => {
                    totals.failed += 1;
                    match now + delay.unwrap_or_else(|| self.settings.backoff_after(status.attempts)) {
                        _ if dead || status.attempts >= self.settings.max_attempts => (State::Rejected, None),
                        wakes if wakes > now => (State::BackingOff, Some(wakes)),
                        _ => (State::Ready, None),
                    }
                }
                Verdict::Extend(_) => (State::Leased, Some(until)),
                Verdict::Release => {
                    status.attempts = status.attempts.saturating_sub(1);
                    (State::Ready, None)
                }
            };
            segment.set(row, Status { state, ..status }, time);
        });
        Ok(ids.len() as u64)
    }

    fn recall(&mut self, batch: &str, now: Timestamp) -> Result<u64> {
        let [first, count] = Token::Batch.read(self.salt, batch)?;
        let ids = |after_first| MessageId(first)..=MessageId(first.saturating_add(after_first));
        Ok(count.checked_sub(1).map_or(0, |after_first| self.messages.recall(ids(after_first), now)))
    }
}
