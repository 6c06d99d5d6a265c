//! Keeps count of a body that is read as a stream.

use std::io::{self, Read};

use hotlist_node::{Idempotency, Reservation};

/// The body is hashed in blocks of this size, so that how it arrived makes no difference.
const BLOCK_BYTES: usize = 64 << 10;

/// A reader that adds its bytes to an idempotency key, and the first `held_max` to those in flight.
pub struct Meter<R> {
    input: R,
    idempotency: Option<Idempotency>,
    block: Vec<u8>,
    reservation: Reservation,
    held_max: usize,
}

impl<R> Meter<R> {
    pub fn new(
        input: R,
        idempotency: Option<Idempotency>,
        reservation: Reservation,
        held_max: usize,
    ) -> Self {
        Self { input, idempotency, block: Vec::new(), reservation, held_max }
    }

    pub fn finish(self) -> (Option<Idempotency>, Reservation) {
        (self.idempotency.map(|so_far| so_far.and(&self.block)), self.reservation)
    }
}

impl<R: Read> Read for Meter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let held = length.min(self.held_max);
        if held > 0 {
            self.held_max -= held;
            self.reservation.grow_upload(held).map_err(io::Error::other)?;
        }
        if let Some(so_far) = &mut self.idempotency {
            self.block.extend_from_slice(&buffer[..length]);
            *so_far = self.block.chunks_exact(BLOCK_BYTES).fold(*so_far, Idempotency::and);
            self.block.drain(..self.block.len() / BLOCK_BYTES * BLOCK_BYTES);
        }
        Ok(length)
    }
}
