//! Leases: who holds which messages, and until when.

use std::sync::Arc;

use hotlist_model::{Code, Duration, Error, Result, Timestamp};
use imbl::{OrdMap, OrdSet};
use serde::Deserialize;

use super::Verdict;
use super::message::{Message, MessageId};
use super::token::Token;

/// How many ids of leases that ended badly are kept, to tell a late ack from a repeated one.
const LOST_IDS_MAX: usize = 1 << 20;
/// What keeping one such lease costs, counted in ids.
const LOST_LEASE_IDS: usize = 8;

/// Leases are numbered in order. One that ends with every message acknowledged is forgotten at
/// once: a well-formed token that is not on record names such a lease.
#[derive(Clone, Default, Deserialize)]
pub struct Leases {
    pub issued: u64,
    pub open: OrdMap<u64, Arc<Open>>,
    deadlines: OrdSet<(Timestamp, u64)>,
    pub lost: OrdMap<u64, Arc<Lost>>,
    lost_ids: usize,
    /// Leases up to this one may have been dropped from `lost`, so they all count as run out.
    pub forgotten: u64,
    _held: u64,
    _bytes: usize,
}

#[derive(Clone, Deserialize)]
pub struct Open {
    pub nonce: u64,
    pub duration: Duration,
    /// No message is held for less long.
    deadline: Timestamp,
    /// In the order of their ids.
    pub slots: Vec<(MessageId, Slot)>,
    held: usize,
    lapsed: bool,
}

#[derive(Clone, Deserialize)]
pub enum Slot {
    Held { message: Message, until: Timestamp },
    Acked,
    Returned,
    Lapsed,
}

/// What is kept of a lease that is over, if some of its messages were not acknowledged.
#[derive(Clone, Deserialize)]
pub struct Lost {
    pub ids: Vec<MessageId>,
    pub any_acked: bool,
    pub lapsed: bool,
}

fn run_out() -> Error {
    Code::Conflict.error("the lease has run out, and its messages may be with another consumer")
}

fn given_back() -> Error {
    Code::Conflict.error("the lease no longer holds what it gave back with a nack")
}

impl Leases {
    /// Opens a lease on one or more messages, and gives its token.
    pub fn open(
        &mut self,
        messages: Vec<Message>,
        now: Timestamp,
        duration: Duration,
        salt: u64,
        seed: u64,
    ) -> String {
        let (until, nonce, held) = (now + duration, seed >> 32, messages.len());
        self.issued += 1;
        let slot = |message: Message| (message.id, Slot::Held { message, until });
        let mut slots: Vec<_> = messages.into_iter().map(slot).collect();
        slots.sort_unstable_by_key(|&(id, _)| id);
        self.deadlines.insert((until, self.issued));
        self.open.insert(
            self.issued,
            Arc::new(Open { nonce, duration, deadline: until, slots, held, lapsed: false }),
        );
        Token::Lease.write(salt, [self.issued, nonce])
    }

    /// Passes `verdict` on `ids`, or on all that the lease holds. It gives the number of messages
    /// that this changed, and those that have left the lease. On an error, nothing has changed.
    pub fn settle(
        &mut self,
        salt: u64,
        token: &str,
        ids: Option<&[MessageId]>,
        verdict: Verdict,
        now: Timestamp,
    ) -> Result<(usize, Vec<Message>)> {
        let [number, nonce] = Token::Lease.read(salt, token)?;
        let Some(lease) = self.open.get_mut(&number).filter(|lease| lease.nonce == nonce) else {
            if number > self.issued || self.open.contains_key(&number) {
                return Err(Token::Lease.unknown(token));
            }
            return self.settle_again(number, ids, verdict).map(|()| (0, Vec::new()));
        };
        let places = lease.places(ids, verdict)?;
        let lease = Arc::make_mut(lease);
        let Verdict::Extend(duration) = verdict else {
            let end = if verdict == Verdict::Ack { Slot::Acked } else { Slot::Returned };
            return Ok((places.len(), self.end(number, &places, &end)));
        };
        let extended = now + duration.unwrap_or(lease.duration);
        for &place in &places {
            if let Slot::Held { until, .. } = &mut lease.slots[place].1 {
                *until = extended;
            }
        }
        let deadline = if places.len() == lease.held { extended } else { extended.min(lease.deadline) };
        self.deadlines.remove(&(std::mem::replace(&mut lease.deadline, deadline), number));
        self.deadlines.insert((deadline, number));
        Ok((places.len(), Vec::new()))
    }

    /// Answers for a lease that is over. An ack succeeds only if it repeats what was done.
    fn settle_again(&self, number: u64, ids: Option<&[MessageId]>, verdict: Verdict) -> Result<()> {
        let lost = self.lost.get(&number);
        let names_lost = lost.is_some_and(|lost| match ids {
            None | Some([]) => lost.lapsed || !lost.any_acked,
            Some(ids) => ids.iter().any(|id| lost.ids.binary_search(id).is_ok()),
        });
        match verdict {
            _ if lost.map_or(number <= self.forgotten, |lost| lost.lapsed && names_lost) => Err(run_out()),
            Verdict::Ack if names_lost && ids != Some(&[]) => Err(given_back()),
            Verdict::Extend(_) => Err(Code::Conflict.error("the lease is over, so it cannot be extended")),
            _ => Ok(()),
        }
    }

    /// Takes back the messages of one lease that are held no longer than `now`, if any lease is due.
    pub fn lapse(&mut self, now: Timestamp) -> Option<Vec<Message>> {
        let &(_, number) = self.deadlines.get_min().filter(|&&(at, _)| at <= now)?;
        self.deadlines.remove_min();
        let lease = Arc::make_mut(self.open.get_mut(&number)?);
        let mut due = Vec::new();
        lease.deadline = Timestamp::MAX;
        for (place, (_, slot)) in lease.slots.iter().enumerate() {
            match *slot {
                Slot::Held { until, .. } if until <= now => due.push(place),
                Slot::Held { until, .. } => lease.deadline = lease.deadline.min(until),
                _ => {}
            }
        }
        lease.lapsed |= !due.is_empty();
        self.deadlines.insert((lease.deadline, number));
        Some(self.end(number, &due, &Slot::Lapsed))
    }

    /// Puts `end` in place of the messages held at `places`, and closes the lease if it holds no more.
    fn end(&mut self, number: u64, places: &[usize], end: &Slot) -> Vec<Message> {
        let lease = Arc::make_mut(&mut self.open[&number]);
        let mut messages = Vec::with_capacity(places.len());
        for &place in places {
            if let Slot::Held { message, .. } = std::mem::replace(&mut lease.slots[place].1, end.clone()) {
                messages.push(message);
            }
        }
        lease.held -= messages.len();
        if lease.held == 0 {
            self.close(number);
        }
        messages
    }

    fn close(&mut self, number: u64) {
        let Some(lease) = self.open.remove(&number) else { return };
        self.deadlines.remove(&(lease.deadline, number));
        let unacked = lease.slots.iter().filter(|(_, slot)| !matches!(slot, Slot::Acked));
        let ids: Vec<_> = unacked.map(|&(id, _)| id).collect();
        if ids.is_empty() {
            return;
        }
        self.lost_ids += LOST_LEASE_IDS + ids.len();
        let any_acked = ids.len() < lease.slots.len();
        self.lost.insert(number, Arc::new(Lost { ids, any_acked, lapsed: lease.lapsed }));
        while self.lost_ids > LOST_IDS_MAX
            && let Some((oldest, lost)) = self.lost.get_min().cloned()
        {
            self.lost.remove(&oldest);
            self.lost_ids -= LOST_LEASE_IDS + lost.ids.len();
            self.forgotten = self.forgotten.max(oldest);
        }
    }
}

impl Open {
    /// The slots among `ids` that are still held, each once.
    fn places(&self, ids: Option<&[MessageId]>, verdict: Verdict) -> Result<Vec<usize>> {
        let held = |&place: &usize| matches!(self.slots[place].1, Slot::Held { .. });
        let Some(ids) = ids else {
            return if self.lapsed {
                Err(run_out())
            } else {
                Ok((0..self.slots.len()).filter(held).collect())
            };
        };
        let mut places = Vec::with_capacity(ids.len());
        for id in ids {
            let stranger = |_| Error::invalid(format!("ids: message {id} is not part of this lease"));
            let place = self.slots.binary_search_by_key(id, |&(id, _)| id).map_err(stranger)?;
            match self.slots[place].1 {
                Slot::Held { .. } => places.push(place),
                Slot::Lapsed => return Err(run_out().at(format_args!("message {id}"))),
                Slot::Returned if matches!(verdict, Verdict::Ack | Verdict::Extend(_)) => {
                    return Err(given_back().at(format_args!("message {id}")));
                }
                Slot::Acked | Slot::Returned => {}
            }
        }
        places.sort_unstable();
        places.dedup();
        Ok(places)
    }
}
