//! The memory of streamed uploads and of pages, which may be far larger than any one request.

use std::sync::atomic::Ordering::Relaxed;

use hotlist_model::{Code, Result};

use crate::Node;

/// A request that holds no more than this is an ordinary one, and is never refused for others' sake.
const TRIFLING_BYTES: usize = 1 << 20;

/// What one request holds until it is answered. Dropping this gives it back.
pub struct Holding {
    node: Node,
    bytes: usize,
}

impl Node {
    pub fn holding(&self) -> Holding {
        Holding { node: self.clone(), bytes: 0 }
    }
}

impl Holding {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// One upload may take all the room that the state has left, but not several at once.
    pub fn take(&mut self, bytes: usize) -> Result<()> {
        self.take_beyond(bytes, TRIFLING_BYTES)
    }

    /// The same for a read or a removal, which goes on when the state is full.
    pub fn take_when_full(&mut self, bytes: usize) -> Result<()> {
        self.take_beyond(bytes, self.node.limits().in_flight_bytes as usize / 2)
    }

    fn take_beyond(&mut self, bytes: usize, unbudgeted_bytes: usize) -> Result<()> {
        let others = self.node.0.held_bytes.fetch_add(bytes, Relaxed) - self.bytes;
        self.bytes += bytes;
        if self.bytes <= TRIFLING_BYTES {
            return Ok(());
        }
        if others as u64 > self.node.limits().in_flight_bytes.max(self.node.0.room.bytes_left() / 2) {
            return Err(
                Code::Overloaded.error("other large requests are under way; send this one after them")
            );
        }
        if self.bytes <= unbudgeted_bytes { Ok(()) } else { self.node.check_room_for(others + self.bytes) }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.node.0.held_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
