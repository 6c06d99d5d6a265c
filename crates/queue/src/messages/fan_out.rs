//! The part of a fan-out that no lease has reached.
//!
//! It is nothing but packed keys. Leases cut segments off its front, one at a time. Until then its
//! messages stand in no line, so a delayed fan-out holds up nothing, and it wakes, expires or is
//! recalled as a whole.

use std::sync::Arc;

use hotlist_model::{Duration, Timestamp};
use imbl::Vector;

use super::Summary;
use crate::body::{Bodies, Body};
use crate::column::Column;
use crate::message::{Lane, MessageId};
use crate::rows::{Keys, Rows};
use crate::segment::{Header, Segment};

/// The fan-out itself, and its entries in the tables that find it.
pub const UNOPENED_BYTES: usize = size_of::<Unopened>() + 96;
/// The blocks in which a vector of several pieces is kept, beyond the pieces themselves.
pub const SPARE_PIECES_BYTES: usize = 64 * size_of::<Keys>();

#[derive(Clone)]
pub struct Unopened {
    /// `first` is the id of the first key that is left.
    pub header: Header,
    /// When its delay ends, until it has.
    pub wakes: Option<Timestamp>,
    pub ttl: Option<Duration>,
    pub body: Body,
    /// Each will make one segment. None is empty.
    pub pieces: Vector<Keys>,
    piece_bytes: usize,
}

fn piece_bytes(piece: &Keys) -> usize {
    size_of::<Keys>() + piece.heap_bytes()
}

impl Unopened {
    /// The keys get ids from `first` on. It is `None` if there are none.
    pub fn new(
        (first, lane, sent): (MessageId, Lane, Timestamp),
        wakes: Option<Timestamp>,
        ttl: Option<Duration>,
        body: Body,
        pieces: Vector<Keys>,
    ) -> Option<Self> {
        let keys: u64 = pieces.iter().map(|piece| piece.len() as u64).sum();
        let fan_out = matches!(pieces.front()?, Keys::Sorted(_)).then_some(first);
        let header = Header { first, last: MessageId(first.0 + keys.checked_sub(1)?), lane, sent, fan_out };
        Some(Self { header, wakes, ttl, body, piece_bytes: pieces.iter().map(piece_bytes).sum(), pieces })
    }

    pub fn len(&self) -> u64 {
        self.header.last.0 + 1 - self.header.first.0
    }

    pub fn expires(&self) -> Timestamp {
        self.ttl.map_or(Timestamp::MAX, |ttl| self.header.sent + ttl)
    }

    pub fn open_next(&mut self) -> Option<Segment> {
        let keys = self.pieces.pop_front()?;
        self.piece_bytes -= piece_bytes(&keys);
        let len = keys.len();
        let header = Header { last: MessageId(self.header.first.0 + len as u64 - 1), ..self.header };
        self.header.first.0 += len as u64;
        let ttls = Column::constant(len, Rows::ttl_word(self.ttl));
        let rows = Rows::new(keys, Bodies::repeat(&self.body, len), ttls);
        Some(Segment::fresh(header, Arc::new(rows), Column::constant(len, 0)))
    }

    pub(super) fn summary(&self) -> Summary {
        let timer = self.expires().min(self.wakes.unwrap_or(Timestamp::MAX));
        let spare = if self.pieces.len() > 1 { SPARE_PIECES_BYTES } else { 0 };
        Summary {
            waiting: self.len(),
            ready: if self.wakes.is_none() { self.len() } else { 0 },
            due: Some(timer).filter(|&timer| timer < Timestamp::MAX),
            bytes: UNOPENED_BYTES + spare + self.piece_bytes + self.body.heap_bytes(),
            ..Summary::default()
        }
    }
}
