//! Leases: who holds which messages, and until when.
//!
//! A lease is only a record for answering its consumer. The messages stay in their segments, which
//! take them back when their time is up. Whether a lease still holds a message is decided from the
//! time alone, so a late ack is refused even if the segment has not been brought up to date.

use std::sync::Arc;

use hotlist_model::{Code, Duration, Error, Result, Timestamp};
use imbl::{OrdMap, OrdSet};

use crate::Verdict;
use crate::column::Column;
use crate::message::MessageId;
use crate::token::Token;

/// How many ids of leases that ended badly are kept, to tell a late ack from a repeated one.
const LOST_IDS_MAX: usize = 1 << 20;
/// What keeping one such lease costs, counted in ids.
const LOST_LEASE_IDS: usize = 8;
/// A lease and its entries in the tables, without its columns.
pub const OPEN_BYTES: usize = size_of::<Open>() + 88;
const LOST_BYTES: usize = size_of::<Lost>() + 56;
/// Closing a lease of this many messages is one unit of work.
const IDS_PER_WORK: usize = 16;

/// Leases are numbered in order. One that ends with every message acknowledged is forgotten at
/// once: a well-formed token that is not on record names such a lease.
#[derive(Clone, Default)]
pub struct Leases {
    pub issued: u64,
    /// Leases up to this one may have been dropped from `lost`, so they all count as run out.
    pub forgotten: u64,
    pub open: OrdMap<u64, Arc<Open>>,
    pub lost: OrdMap<u64, Arc<Lost>>,
    deadlines: OrdSet<(Timestamp, u64)>,
    lost_ids: usize,
    bytes: usize,
}

/// What a consumer has done with one message. The values are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Pending,
    Acked,
    Returned,
}

#[derive(Clone)]
pub struct Open {
    pub nonce: u64,
    pub duration: Duration,
    /// No message is held for longer.
    pub deadline: Timestamp,
    /// In order.
    pub ids: Column,
    pub answers: Column,
    pub untils: Column,
    /// How many have no answer.
    pub pending: usize,
}

/// What is kept of a lease that is over, if some of its messages were not acknowledged.
pub struct Lost {
    pub ids: Column,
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
    pub fn new(issued: u64, forgotten: u64) -> Self {
        Self { issued, forgotten, ..Self::default() }
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.get_min().map(|&(at, _)| at)
    }

    /// Opens a lease on one or more messages, and gives the numbers of its token.
    pub fn issue(&mut self, mut ids: Vec<u64>, now: Timestamp, duration: Duration, seed: u64) -> [u64; 2] {
        ids.sort_unstable();
        let (deadline, nonce, pending) = (now + duration, seed >> 32, ids.len());
        let [answers, untils] =
            [Answer::Pending as u64, deadline.0 as u64].map(|all| Column::constant(pending, all));
        self.issued += 1;
        let ids = Column::rising(&ids);
        self.add_open(self.issued, Open { nonce, duration, deadline, ids, answers, untils, pending });
        [self.issued, nonce]
    }

    pub fn add_open(&mut self, number: u64, lease: Open) {
        self.bytes += lease.memory_bytes();
        self.deadlines.insert((lease.deadline, number));
        self.open.insert(number, Arc::new(lease));
    }

    fn remove_open(&mut self, number: u64) -> Option<Open> {
        let lease = Arc::unwrap_or_clone(self.open.remove(&number)?);
        self.bytes -= lease.memory_bytes();
        self.deadlines.remove(&(lease.deadline, number));
        Some(lease)
    }

    pub fn add_lost(&mut self, number: u64, lost: Lost) {
        self.lost_ids += LOST_LEASE_IDS + lost.ids.len();
        self.bytes += LOST_BYTES + lost.ids.heap_bytes();
        self.lost.insert(number, Arc::new(lost));
        while self.lost_ids > LOST_IDS_MAX
            && let Some((oldest, lost)) = self.lost.get_min().cloned()
        {
            self.lost.remove(&oldest);
            self.lost_ids -= LOST_LEASE_IDS + lost.ids.len();
            self.bytes -= LOST_BYTES + lost.ids.heap_bytes();
            self.forgotten = self.forgotten.max(oldest);
        }
    }

    /// The messages that lease `number` holds at `now`.
    pub fn held(&self, number: u64, now: Timestamp) -> impl Iterator<Item = MessageId> {
        self.open.get(&number).into_iter().flat_map(move |lease| {
            let is_held = move |&place: &usize| lease.is_pending(place) && lease.until(place) > now;
            (0..lease.ids.len()).filter(is_held).map(|place| MessageId(lease.ids.get(place)))
        })
    }

    /// Passes `verdict` on `ids`, or on all that the lease holds. It gives the messages that this
    /// applies to, in order, and the time to which an extension holds them.
    pub fn settle(
        &mut self,
        salt: u64,
        token: &str,
        ids: Option<&[MessageId]>,
        verdict: Verdict,
        now: Timestamp,
    ) -> Result<(Vec<MessageId>, Timestamp)> {
        let [number, nonce] = Token::Lease.read(salt, token)?;
        match self.open.get(&number) {
            Some(lease) if lease.nonce != nonce => return Err(Token::Lease.unknown(token)),
            None if number > self.issued => return Err(Token::Lease.unknown(token)),
            Some(lease) if lease.deadline <= now => drop(self.close(number)),
            _ => {}
        }
        let places = self.open.get(&number).map(|lease| lease.places(ids, verdict, now)).transpose()?;
        let Some((places, mut lease)) = places.zip(self.remove_open(number)) else {
            return self.settle_again(number, ids, verdict).map(|()| (Vec::new(), now));
        };
        let ids = places.iter().map(|&place| MessageId(lease.ids.get(place))).collect();
        let mut until = now;
        match verdict {
            Verdict::Extend(duration) => {
                until = now + duration.unwrap_or(lease.duration).max(Duration::ZERO);
                lease.extend(&places, until);
            }
            Verdict::Ack => lease.answer(&places, Answer::Acked),
            Verdict::Nack { .. } | Verdict::Release => lease.answer(&places, Answer::Returned),
        }
        if lease.pending > 0 {
            self.add_open(number, lease);
        } else {
            self.remember(number, &lease);
        }
        Ok((ids, until))
    }

    /// Answers for a lease that is over. An ack succeeds only if it repeats what was done.
    fn settle_again(&self, number: u64, ids: Option<&[MessageId]>, verdict: Verdict) -> Result<()> {
        let lost = self.lost.get(&number);
        let names_lost = lost.is_some_and(|lost| match ids {
            None | Some([]) => lost.lapsed || !lost.any_acked,
            Some(ids) => ids.iter().any(|id| lost.ids.position(id.0).is_some()),
        });
        match verdict {
            _ if lost.map_or(number <= self.forgotten, |lost| lost.lapsed && names_lost) => Err(run_out()),
            Verdict::Ack if names_lost && ids != Some(&[]) => Err(given_back()),
            Verdict::Extend(_) => Err(Code::Conflict.error("the lease is over, so it cannot be extended")),
            _ => Ok(()),
        }
    }

    /// Closes the leases that have run out by `now`, until `work` has reached `work_max`.
    pub fn advance(&mut self, now: Timestamp, work: &mut usize, work_max: usize) {
        while *work < work_max
            && let Some(&(_, number)) = self.deadlines.get_min().filter(|&&(at, _)| at <= now)
        {
            *work += 4 + self.close(number) / IDS_PER_WORK;
        }
    }

    /// Gives the number of messages that the lease had.
    fn close(&mut self, number: u64) -> usize {
        self.remove_open(number)
            .inspect(|lease| self.remember(number, lease))
            .map_or(0, |lease| lease.ids.len())
    }

    fn remember(&mut self, number: u64, lease: &Open) {
        let is_unacked = |&place: &usize| lease.answers.get(place) != Answer::Acked as u64;
        let unacked: Vec<_> = (0..lease.ids.len()).filter(is_unacked).collect();
        if !unacked.is_empty() {
            let (any_acked, lapsed) = (unacked.len() < lease.ids.len(), lease.pending > 0);
            self.add_lost(number, Lost { ids: lease.ids.take_rising(&unacked), any_acked, lapsed });
        }
    }
}

impl Open {
    fn memory_bytes(&self) -> usize {
        OPEN_BYTES + self.ids.heap_bytes() + self.answers.heap_bytes() + self.untils.heap_bytes()
    }

    fn is_pending(&self, place: usize) -> bool {
        self.answers.get(place) == Answer::Pending as u64
    }

    fn until(&self, place: usize) -> Timestamp {
        Timestamp(self.untils.get(place) as i64)
    }

    fn answer(&mut self, places: &[usize], answer: Answer) {
        self.pending -= places.len();
        if places.len() == self.ids.len() {
            self.answers = Column::constant(places.len(), answer as u64);
        } else {
            places.iter().for_each(|&place| self.answers.set(place, answer as u64));
        }
    }

    fn extend(&mut self, places: &[usize], until: Timestamp) {
        if places.len() == self.pending {
            (self.untils, self.deadline) = (Column::constant(self.ids.len(), until.0 as u64), until);
        } else {
            places.iter().for_each(|&place| self.untils.set(place, until.0 as u64));
            self.deadline = self.deadline.max(until);
        }
    }

    /// The places of the messages among `ids` that are still held, each once and in order.
    fn places(&self, ids: Option<&[MessageId]>, verdict: Verdict, now: Timestamp) -> Result<Vec<usize>> {
        let mut places = Vec::with_capacity(ids.map_or(self.pending, <[_]>::len));
        let Some(ids) = ids else {
            places.extend((0..self.ids.len()).filter(|&place| self.is_pending(place)));
            return if places.iter().all(|&place| self.until(place) > now) {
                Ok(places)
            } else {
                Err(run_out())
            };
        };
        for id in ids {
            let stranger = || Error::invalid(format!("ids: message {id} is not part of this lease"));
            let place = self.ids.position(id.0).ok_or_else(stranger)?;
            if self.is_pending(place) {
                if self.until(place) <= now {
                    return Err(run_out().at(format_args!("message {id}")));
                }
                places.push(place);
            } else if self.answers.get(place) == Answer::Returned as u64
                && matches!(verdict, Verdict::Ack | Verdict::Extend(_))
            {
                return Err(given_back().at(format_args!("message {id}")));
            }
        }
        places.sort_unstable();
        places.dedup();
        Ok(places)
    }
}
