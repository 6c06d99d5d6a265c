//! A segment: up to 1,024 messages of one lane that were sent together, as packed columns.
//!
//! A message stays in its segment from its first lease to its end. Waiting, backing off, being
//! leased and being dead are only values in a column of statuses, beside a column of times. So none
//! of them costs more than a few bytes. The segment has one timer, for the earliest of its rows.
//! When most rows are gone, the rest are copied, so that a few that linger keep little memory.
//!
//! Invariant: [`Census`] equals a count of the columns whenever [`Segment::tidy`] has returned.

use std::sync::Arc;

use hotlist_model::{Duration, Timestamp};

use crate::column::Column;
use crate::message::{Lane, MessageId, Rank};
use crate::rows::Rows;
use crate::status::{Filing, State, Status};
use crate::{Body, Key, Leased};

/// The segment itself, and its entries in the tables that find it.
pub const SEGMENT_BYTES: usize = size_of::<Segment>() + 96;

/// What the messages of a segment share. It never changes.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// The ids that the segment began with run from `first` to `last`, which names the segment.
    pub first: MessageId,
    pub last: MessageId,
    pub lane: Lane,
    pub sent: Timestamp,
    /// The first id of the sorted fan-out that it is part of.
    pub fan_out: Option<MessageId>,
}

#[derive(Clone)]
pub struct Segment {
    pub header: Header,
    pub rows: Arc<Rows>,
    pub ids: Column,
    pub statuses: Column,
    /// When each row's delay, backoff or lease ends, in milliseconds after it was sent.
    pub times: Column,
    /// Its messages that stand in line are found by searching its keys, and not through the index.
    pub is_searched: bool,
    /// Its waiting messages are gone, though the statuses do not say so yet.
    pub is_recalled: bool,
    census: Census,
    /// No row before this one is ready.
    first_ready: u16,
    /// How many statuses were set since the columns were packed.
    changes: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Census {
    by_state: [u16; 8],
    unfiled: u16,
    /// The earliest time at which a row changes by itself, and how many rows have that time.
    timer: Timestamp,
    timer_rows: u16,
}

impl Census {
    const EMPTY: Self = Self { by_state: [0; 8], unfiled: 0, timer: Timestamp::MAX, timer_rows: 0 };

    #[inline(always)]
    fn add(&mut self, status: Status, timer: Timestamp, rows: u16) {
        self.by_state[status.state as usize] += rows;
        self.unfiled += rows * u16::from(!status.is_filed());
        if timer < self.timer {
            (self.timer, self.timer_rows) = (timer, rows);
        } else if timer == self.timer && timer != Timestamp::MAX {
            self.timer_rows += rows;
        }
    }

    #[inline(always)]
    fn remove(&mut self, status: Status, timer: Timestamp) {
        self.by_state[status.state as usize] -= 1;
        self.unfiled -= u16::from(!status.is_filed());
        self.timer_rows -= u16::from(timer == self.timer && timer != Timestamp::MAX);
    }
}

impl Segment {
    pub fn new(header: Header, rows: Arc<Rows>, ids: Column, statuses: Column, times: Column) -> Self {
        let (is_searched, is_recalled, first_ready, changes) = Default::default();
        let census = Census::EMPTY;
        let mut segment = Self {
            header,
            rows,
            ids,
            statuses,
            times,
            is_searched,
            is_recalled,
            census,
            first_ready,
            changes,
        };
        segment.census = segment.recount();
        segment
    }

    /// New messages with the ids of `header`, and `delays` in milliseconds.
    pub fn fresh(header: Header, rows: Arc<Rows>, delays: Column) -> Self {
        let status = |delay| Status::new(if delay > 0 { State::Delayed } else { State::Ready }, 0).to_word();
        let statuses = match delays.as_constant() {
            Some(delay) => Column::constant(rows.len(), status(delay)),
            None => Column::new(delays.iter().map(status)),
        };
        let ids = Column::steps(rows.len(), header.first.0, 1);
        Self::new(header, rows, ids, statuses, delays)
    }

    fn recount(&self) -> Census {
        let mut census = Census::EMPTY;
        let are_alike = self.statuses.as_constant().and(self.times.as_constant()).is_some();
        let (rows, each) =
            if are_alike && !self.rows.may_expire() { (1, self.len()) } else { (self.len(), 1) };
        (0..rows)
            .for_each(|row| census.add(self.status(row), self.timer_of(row, self.state(row)), each as u16));
        census
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn count(&self, state: State) -> usize {
        self.census.by_state[state as usize].into()
    }

    /// How many messages belong in the lines of their keys.
    pub fn in_line(&self) -> usize {
        self.count(State::Skipped) + self.count(State::Delayed) + self.count(State::BackingOff)
    }

    pub fn waiting(&self) -> usize {
        if self.is_recalled { 0 } else { self.count(State::Ready) + self.in_line() }
    }

    pub fn dead(&self) -> usize {
        self.count(State::Rejected) + self.count(State::Abandoned)
    }

    /// Whether nothing is left of it, here or in the tables of keys.
    pub fn is_spent(&self) -> bool {
        self.count(State::Gone) == self.len() && self.census.unfiled == 0
    }

    /// When a row next changes by itself.
    pub fn timer(&self) -> Timestamp {
        self.census.timer
    }

    /// Whether it has work that is due whatever the time.
    pub fn is_behind(&self) -> bool {
        self.is_recalled || self.census.unfiled > 0
    }

    #[inline]
    pub fn id(&self, row: usize) -> MessageId {
        MessageId(self.ids.get(row))
    }

    #[inline]
    pub fn rank(&self, row: usize) -> Rank {
        Rank::new(self.header.lane, self.id(row))
    }

    #[inline]
    pub fn row_of(&self, id: MessageId) -> Option<usize> {
        self.ids.position(id.0)
    }

    #[inline(always)]
    pub fn status(&self, row: usize) -> Status {
        Status::from_word(self.statuses.get(row))
    }

    #[inline(always)]
    pub fn state(&self, row: usize) -> State {
        self.status(row).state
    }

    #[inline(always)]
    pub fn time(&self, row: usize) -> Timestamp {
        self.header.sent + Duration(self.times.get(row) as i64)
    }

    #[inline(always)]
    pub fn expires(&self, row: usize) -> Timestamp {
        self.rows.ttl(row).map_or(Timestamp::MAX, |ttl| self.header.sent + ttl)
    }

    #[inline(always)]
    pub fn timer_of(&self, row: usize, state: State) -> Timestamp {
        match state {
            State::Ready | State::Skipped => self.expires(row),
            State::Delayed | State::BackingOff => self.expires(row).min(self.time(row)),
            State::Leased => self.time(row),
            State::Rejected | State::Abandoned | State::Gone => Timestamp::MAX,
        }
    }

    /// The message in `row`, whose key the caller has read.
    #[inline]
    pub fn message(&self, row: usize, key: Option<Key>, attempt: u32) -> Leased<Body> {
        let (body, priority) = (self.rows.bodies.get(row), self.header.lane.priority());
        Leased { id: self.id(row), key, body, priority, attempt }
    }

    pub fn ready_rows(&self) -> impl Iterator<Item = usize> {
        let rows = usize::from(self.first_ready)..self.len();
        rows.filter(|&row| self.state(row) == State::Ready).take(self.count(State::Ready))
    }

    pub fn unfiled_rows(&self) -> Vec<usize> {
        (0..self.len()).filter(|&row| !self.status(row).is_filed()).take(self.census.unfiled.into()).collect()
    }

    /// Gives `row` a status and, if `time` is given, the time at which that ends.
    #[inline(always)]
    pub fn set(&mut self, row: usize, status: Status, time: Option<Timestamp>) {
        let old = self.status(row);
        self.census.remove(old, self.timer_of(row, old.state));
        self.statuses.set(row, status.to_word());
        if let Some(time) = time {
            self.times.set(row, (time - self.header.sent).0 as u64);
        }
        self.census.add(status, self.timer_of(row, status.state), 1);
        self.changes = self.changes.saturating_add(1);
        if status.state == State::Ready {
            self.first_ready = self.first_ready.min(row as u16);
        } else if row == usize::from(self.first_ready) {
            self.first_ready += 1;
        }
    }

    #[inline]
    pub fn set_state(&mut self, row: usize, state: State) {
        self.set(row, Status { state, ..self.status(row) }, None);
    }

    /// Notes that `row` is now filed as its state demands. If it was not, this says how it was.
    #[inline(always)]
    pub fn mark_filed(&mut self, row: usize) -> Option<Filing> {
        let status = Some(self.status(row)).filter(|status| !status.is_filed())?;
        self.statuses.set(row, Status { filing: status.state.filing(), ..status }.to_word());
        self.census.unfiled -= 1;
        Some(status.filing)
    }

    /// Ends a change: it finds the next timer, and gives back memory. Rows may get new numbers.
    pub fn tidy(&mut self) {
        if self.census.timer_rows == 0 && self.census.timer != Timestamp::MAX {
            let timed = self.count(State::Leased) + self.in_line() - self.count(State::Skipped);
            let has_timer = timed > 0 || self.rows.may_expire() && self.count(State::Gone) < self.len();
            self.census =
                if has_timer { self.recount() } else { Census { timer: Timestamp::MAX, ..self.census } };
        }
        // A segment that leases are working through would soon have to be packed again.
        let is_at_rest = self.count(State::Ready) + self.count(State::Leased) == 0;
        if is_at_rest && !self.is_behind() && !self.is_spent() {
            if 2 * self.count(State::Gone) >= self.len() {
                self.compact();
            } else if usize::from(self.changes) >= self.len() {
                (self.statuses, self.times, self.changes) =
                    (self.statuses.repacked(), self.times.repacked(), 0);
            }
        }
        debug_assert!(self.len() > 32 || self.is_consistent());
    }

    fn compact(&mut self) {
        let kept: Vec<_> = (0..self.len()).filter(|&row| self.state(row) != State::Gone).collect();
        let (rows, ids) = (Arc::new(self.rows.take(&kept)), self.ids.take_rising(&kept));
        let compact = Self::new(self.header, rows, ids, self.statuses.take(&kept), self.times.take(&kept));
        *self = Self { is_searched: self.is_searched, ..compact };
    }

    pub fn is_consistent(&self) -> bool {
        self.census == self.recount() && self.ready_rows().count() == self.count(State::Ready)
    }

    pub fn memory_bytes(&self) -> usize {
        let columns = self.ids.heap_bytes() + self.statuses.heap_bytes() + self.times.heap_bytes();
        SEGMENT_BYTES + self.rows.memory_bytes() + columns
    }
}
