//! Requests wait their turn to be decoded, since rows take far more memory than their text.

use hotlist_model::{Code, Result};
use tokio::sync::SemaphorePermit;

use crate::Node;
use crate::log::GATHERED_BYTES_MAX;

/// The most that a byte of a request comes to: an item can be written in two.
pub const GROWTH_MAX: u64 = 200;
/// What the largest sort of row takes on its way into the state, its text aside.
const ROW_BYTES: u64 = 400;
/// Text is held as it came, decoded, encoded, and in the store.
const COPIES: u64 = 4;

/// Leave to decode one request. Keep it until the request is applied.
pub struct Admission<'a> {
    _permit: Option<SemaphorePermit<'a>>,
}

impl Node {
    /// Waits until a request of `bytes` is sure to fit in memory beside the others. One that is too
    /// large for that goes alone, if there is room for its `rows`.
    pub async fn admit(&self, bytes: usize, rows: impl FnOnce() -> usize) -> Result<Admission<'_>> {
        if bytes <= GATHERED_BYTES_MAX {
            return Ok(Admission { _permit: None });
        }
        let room = &self.0.room;
        let shared_max = u32::try_from(room.spare_bytes / GROWTH_MAX).unwrap_or(u32::MAX);
        let permit = room.decoding.acquire_many(bytes.min(shared_max as usize) as u32).await.ok();
        if bytes > shared_max as usize {
            Box::pin(self.measure_afresh()).await?;
            self.check_room()?;
            let (rows, limits) = (rows() as u64, self.limits());
            let needed = rows.min(limits.request_rows) * ROW_BYTES + bytes as u64 * COPIES;
            // Others may go on arriving meanwhile.
            let arriving = limits.in_flight_bytes.min(room.spare_bytes / 2);
            if needed > room.spare_bytes + room.bytes_left() - arriving {
                return Err(if rows > limits.request_rows {
                    Code::TooLarge
                        .error("this has too many rows for the memory that is free; send it in parts")
                } else {
                    Code::Overloaded
                        .error("too little memory is free for this; try again shortly, or send it in parts")
                });
            }
        }
        Ok(Admission { _permit: permit })
    }
}
