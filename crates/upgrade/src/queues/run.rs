//! Runs: messages that wait in the packed form in which they were sent.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::{Ids, Timestamp, packed};
use imbl::Vector;
use serde::{Deserialize, Serialize};

use super::keyset::{Chunk, Cursor};
use super::message::{Lane, Message, MessageId, Rank};

/// Messages with consecutive ids that share a lane and their times. They are taken from the front.
#[derive(Clone, Deserialize)]
pub struct Run {
    pub next: MessageId,
    pub last: MessageId,
    pub lane: Lane,
    pub sent: Timestamp,
    /// When its delay ends, until it has.
    pub wakes: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    /// Whether its messages already stand in their keys' lines, ahead of those sent later.
    pub lined: bool,
    pub content: Content,
}

#[derive(Clone, Deserialize)]
pub enum Content {
    Rows(Arc<Rows>),
    /// A large fan-out. Each chunk is let go when it is used up.
    Chunks {
        chunks: Vector<Chunk>,
        cursor: Cursor,
        _bytes: usize,
    },
}

/// Keys, which may be absent, and bodies, unless the rows are a fan-out's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    pub keys: Ids,
    #[serde(with = "packed")]
    ends: Vec<u64>,
    bodies: Bytes,
}

impl Rows {
    pub fn new<'a>(keys: Ids, bodies: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let mut joined = Vec::with_capacity(bodies.clone().map(<[u8]>::len).sum());
        let ends = bodies.map(|body| {
            joined.extend_from_slice(body);
            joined.len() as u64
        });
        Self { keys, ends: ends.collect(), bodies: joined.into() }
    }

    pub fn len(&self) -> usize {
        self.keys.len().max(self.ends.len())
    }

    fn span(&self, row: usize) -> Option<std::ops::Range<usize>> {
        let end = *self.ends.get(row)? as usize;
        Some(row.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end)
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        let mut keys = self.keys.clone();
        keys.pad(self.len());
        let bodies = rows.iter().filter_map(|&row| Some(&self.bodies[self.span(row)?]));
        Self::new(keys.take(rows.iter().copied()), bodies)
    }
}

impl Content {
    pub fn chunks(chunks: Vector<Chunk>) -> Self {
        Self::Chunks { _bytes: 0, chunks, cursor: Cursor::default() }
    }

    /// The messages in it, before any is taken.
    pub fn len(&self) -> u64 {
        match self {
            Self::Rows(rows) => rows.len() as u64,
            Self::Chunks { chunks, .. } => chunks.iter().map(|chunk| chunk.len() as u64).sum(),
        }
    }
}

impl Run {
    pub fn len(&self) -> u64 {
        self.last.0 + 1 - self.next.0
    }

    /// A run is ranked by its last id. That holds still, and puts it behind any message taken from it.
    pub fn rank(&self) -> Rank {
        Rank::new(self.lane, self.last)
    }

    pub fn drain(mut self) -> impl Iterator<Item = Message> {
        (0..self.len()).map(move |_| self.pop())
    }

    /// The first message of a run that is not empty.
    pub fn pop(&mut self) -> Message {
        let left = self.len() as usize;
        let (key, body) = match &mut self.content {
            Content::Rows(rows) => {
                let row = rows.len() - left;
                (rows.keys.get(row).map(Into::into), rows.span(row).map(|span| rows.bodies.slice(span)))
            }
            Content::Chunks { chunks, cursor, .. } => {
                let key = chunks[0].read(cursor).map(Into::into);
                if chunks[0].ends_at(cursor) {
                    chunks.pop_front();
                    *cursor = Cursor::default();
                }
                (key, None)
            }
        };
        let Self { next: id, lane, sent, expires, .. } = *self;
        self.next.0 += 1;
        Message { id, lane, key, body, attempts: 0, sent, expires }
    }
}
