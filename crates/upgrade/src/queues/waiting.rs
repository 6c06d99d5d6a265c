//! The messages that wait, and which of them goes next.
//!
//! Nearly all messages stay in their [`Run`] until they are leased. One that cannot go when its
//! turn comes is *parked* in its key's line, as is one that has come back. A free key *offers* the
//! best message of its line. Runs and offers meet in one ordered set, whose first entry is the next
//! to go. So a message is passed over once at most, however long its key is busy.
//!
//! A delayed run wakes as a whole, and meanwhile its messages keep places in their keys' lines. A
//! delayed fan-out keeps none, or tomorrow's push would hold up all its keys today.

use std::ops::RangeInclusive;

use bytes::Bytes;
use hotlist_model::Timestamp;
use imbl::{OrdMap, OrdSet};
use serde::Deserialize;

use super::Key;
use super::lines::Lines;
use super::message::{Message, MessageId, Rank};
use super::run::Run;

#[derive(Clone, Default, Deserialize)]
pub struct Waiting {
    /// By their last id.
    pub runs: OrdMap<MessageId, Run>,
    pub parked: OrdMap<MessageId, Parked>,
    lines: Lines,
    /// Runs that are not delayed, offers, and parked messages that have no key and no time to wait.
    ready: OrdSet<Rank>,
    _ready_runs: u64,
    _in_ready_runs: u64,
    /// When each run or parked message next wakes or expires.
    timers: OrdSet<(Timestamp, MessageId)>,
    /// The bodies of fan-outs, by their last id.
    pub shared: OrdMap<MessageId, Shared>,
    _depth: [u64; 4],
    _bytes: usize,
}

#[derive(Clone, Deserialize)]
pub struct Parked {
    pub message: Message,
    /// When its backoff ends, until it has.
    pub wakes: Option<Timestamp>,
}

#[derive(Clone, Deserialize)]
pub struct Shared {
    pub body: Bytes,
    /// Waiting, leased and dead.
    messages: u64,
}

/// What a lease still has room for.
pub struct Room {
    pub messages: usize,
    /// The message that uses these up is the last.
    pub body_bytes: usize,
}

impl Room {
    pub fn is_left(&self) -> bool {
        self.messages > 0 && self.body_bytes > 0
    }

    fn fill(&mut self, body: &Bytes) {
        self.messages -= 1;
        self.body_bytes = self.body_bytes.saturating_sub(body.len());
    }
}

fn timer(
    wakes: Option<Timestamp>,
    expires: Option<Timestamp>,
    id: MessageId,
) -> Option<(Timestamp, MessageId)> {
    wakes.into_iter().chain(expires).min().map(|at| (at, id))
}

impl Waiting {
    /// Adds a run that is not a fan-out.
    pub fn add_messages(&mut self, run: Run) {
        let lined = run.wakes.is_some();
        if lined {
            run.clone().drain().for_each(|message| self.join_line(&message));
        }
        self.add_run(Run { lined, ..run });
    }

    /// Adds a run whose messages all have `body`.
    pub fn add_fan_out(&mut self, run: Run, body: Bytes) {
        self.shared.insert(run.last, Shared { body, messages: run.len() });
        self.add_run(run);
    }

    fn add_run(&mut self, run: Run) {
        self.timers.extend(timer(run.wakes, run.expires, run.last));
        if run.wakes.is_none() {
            self.ready.insert(run.rank());
        }
        self.runs.insert(run.last, run);
    }

    fn remove_run(&mut self, last: MessageId) -> Option<Run> {
        let run = self.runs.remove(&last)?;
        timer(run.wakes, run.expires, last).and_then(|timer| self.timers.remove(&timer));
        self.ready.remove(&run.rank());
        Some(run)
    }

    /// Makes `message` wait on its own, and not go before `wakes`.
    pub fn park(&mut self, message: Message, wakes: Option<Timestamp>) {
        self.timers.extend(timer(wakes, message.expires, message.id));
        self.parked.insert(message.id, Parked { message: message.clone().detached(), wakes });
        self.join_line(&message);
        if message.key.is_none() && wakes.is_none() {
            self.ready.insert(message.rank());
        }
    }

    fn join_line(&mut self, message: &Message) {
        if let Some(key) = &message.key {
            self.lines.join(key, message.rank());
            self.renew_offer(key);
        }
    }

    /// If the message is `leased`, its key offers no other.
    fn leave_line(&mut self, message: &Message, leased: bool) {
        if let Some(key) = &message.key {
            self.lines.leave(key, message.rank());
            if leased {
                self.lines.lease(key);
            }
            self.renew_offer(key);
        }
    }

    fn unpark(&mut self, id: MessageId, leased: bool) -> Option<Message> {
        let Parked { message, wakes } = self.parked.remove(&id)?;
        timer(wakes, message.expires, id).and_then(|timer| self.timers.remove(&timer));
        self.leave_line(&message, leased);
        if message.key.is_none() {
            self.ready.remove(&message.rank());
        }
        Some(message)
    }

    fn renew_offer(&mut self, key: &Key) {
        let offer = if self.lines.is_leased(key) { None } else { self.best_of(key) };
        let old = self.lines.offer(key, offer);
        if offer != old {
            old.and_then(|old| self.ready.remove(&old));
            self.ready.extend(offer);
        }
    }

    /// A message in a delayed run holds up its own lane. One that backs off holds up the lower ones too.
    fn best_of(&self, key: &Key) -> Option<Rank> {
        let mut from = Rank::FIRST;
        loop {
            let rank = self.lines.next(key, from)?;
            match self.parked.get(&rank.id()) {
                Some(parked) => return parked.wakes.is_none().then_some(rank),
                None => from = rank.next_lane(),
            }
        }
    }

    /// Adds to `taken` the first ready message, with its body, and those behind it in its run for
    /// which there is `room`. The keys count as leased until they are [freed](Self::free). A message
    /// whose key has others to think of is parked instead and ends the turn, since that may change
    /// what is first. It gives the number parked, or nothing if no message is ready.
    pub fn turn(&mut self, room: &mut Room, taken: &mut Vec<(Message, Bytes)>) -> Option<usize> {
        let id = self.ready.get_min()?.id();
        let Some(run) = self.runs.get_mut(&id) else {
            let message = self.unpark(id, true)?;
            let body = self.body(&message);
            room.fill(&body);
            taken.push((message, body));
            return Some(0);
        };
        let (shared, lined) = (self.shared.get(&id).map(|shared| &shared.body), run.lined);
        let (mut lease, mut held_up) = (self.lines.leaser(), None);
        while room.is_left() && run.len() > 0 {
            let message = run.pop();
            if message.key.as_ref().is_some_and(|key| !lease(key)) {
                held_up = Some(message);
                break;
            }
            let body = message.body.as_ref().or(shared).cloned().unwrap_or_default();
            room.fill(&body);
            taken.push((message, body));
        }
        drop(lease);
        if run.len() == 0 {
            self.remove_run(id);
        }
        let Some(message) = held_up else { return Some(0) };
        if lined {
            self.leave_line(&message, false);
        }
        self.park(message, None);
        Some(1)
    }

    /// Ends the leases on the keys of messages that were taken.
    pub fn free(&mut self, messages: &[Message]) {
        for key in self.lines.free(messages.iter().filter_map(|message| message.key.as_ref())) {
            self.renew_offer(key);
        }
    }

    pub fn body(&self, message: &Message) -> Bytes {
        let shared = || self.shared.get_next(&message.id).map(|(_, shared)| shared.body.clone());
        message.body.clone().or_else(shared).unwrap_or_default()
    }

    /// Notes that a message which no longer waits is gone for good.
    pub fn forget(&mut self, message: &Message) {
        if message.body.is_none() {
            self.unshare(message.id, 1);
        }
    }

    fn unshare(&mut self, id: MessageId, messages: u64) {
        let Some((&last, shared)) = self.shared.get_next_mut(&id) else { return };
        shared.messages -= messages;
        if shared.messages == 0 {
            self.shared.remove(&last);
        }
    }

    /// Deletes the run or parked message that `id` names, and counts the messages.
    fn delete(&mut self, id: MessageId) -> u64 {
        if let Some(run) = self.remove_run(id) {
            let messages = run.len();
            if self.shared.contains_key(&id) {
                self.unshare(id, messages);
            } else if run.lined {
                run.drain().for_each(|message| self.leave_line(&message, false));
            }
            return messages;
        }
        self.unpark(id, false).inspect(|message| self.forget(message)).is_some().into()
    }

    /// Deletes the messages of one batch, and counts them.
    pub fn recall(&mut self, ids: RangeInclusive<MessageId>) -> u64 {
        let runs = self.runs.range(ids.clone()).map(|(&id, _)| id);
        let found: Vec<_> = runs.chain(self.parked.range(ids).map(|(&id, _)| id)).collect();
        found.into_iter().map(|id| self.delete(id)).sum()
    }

    /// Wakes what is due at `now`, and deletes and counts what has expired.
    pub fn advance(&mut self, now: Timestamp) -> u64 {
        let mut expired = 0;
        while let Some(&(_, id)) = self.timers.get_min().filter(|&&(at, _)| at <= now) {
            let run = self.runs.get(&id).map(|run| run.expires);
            if run.unwrap_or_else(|| self.parked[&id].message.expires).is_some_and(|at| at <= now) {
                expired += self.delete(id);
            } else if let Some(run) = self.remove_run(id) {
                self.add_run(Run { wakes: None, ..run });
            } else {
                self.timers.remove_min();
                self.wake(id);
            }
        }
        expired
    }

    fn wake(&mut self, id: MessageId) {
        let Some(Parked { message, wakes }) = self.parked.get_mut(&id) else { return };
        *wakes = None;
        self.timers.extend(timer(None, message.expires, id));
        match message.key.clone() {
            Some(key) => self.renew_offer(&key),
            None => drop(self.ready.insert(message.rank())),
        }
    }
}
