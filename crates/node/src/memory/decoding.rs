//! Decoding a request within the budget.
//!
//! Rows take far more memory than their text, and only decoding tells how many there are: 50 KB of
//! compressed Arrow can hold 200,000 items. So a request is first decoded under limits that suit an
//! ordinary request of its size, with memory reserved for those limits. If it runs into one, it is
//! decoded again under limits eight times as high. The attempts that fail cost a seventh of the last.

use std::sync::Arc;

use hotlist_model::{Code, Error, Limits, Result, limits};

use super::{Memory, Reserved};
use crate::offload::offload;

/// Text is held decoded, encoded for the log, and on its way into the store.
const TEXT_COPIES: usize = 3;
const RETRY_FACTOR: usize = 8;
/// This many of an item's channels or attributes take the memory of a row.
const LIST_VALUES_PER_ROW: usize = 4;

/// What one sort of row takes.
#[derive(Clone, Copy)]
pub struct RowSize {
    /// In a request, at the least, unless it is compressed or unusually terse.
    request_bytes: usize,
    /// In memory on its way to the log, its text aside.
    memory_bytes: usize,
    /// Rows that are decoded on another thread must be fetched from its cache afterwards. Unless they are
    /// also prepared there, it takes this many times the usual size for the move to be worth it.
    offload_factor: usize,
}

impl RowSize {
    pub const EVENT: Self = Self { request_bytes: 8, memory_bytes: 100, offload_factor: 1 };
    pub const ITEM: Self = Self { request_bytes: 16, memory_bytes: 500, offload_factor: 1 };
    pub const MESSAGE: Self = Self { request_bytes: 16, memory_bytes: 200, offload_factor: 2 };
}

impl Memory {
    /// Runs `decode` over a request of `bytes`, on another thread if it is large. It is given the
    /// limits to decode under, and gives its result, with the number of rows and of their list values.
    pub async fn decode<T: Send + 'static>(
        &self,
        bytes: usize,
        row: RowSize,
        limits: &Limits,
        decode: impl Fn(&Limits) -> Result<(T, [usize; 2])> + Send + Sync + 'static,
    ) -> Result<Reserved<T>> {
        let (decode, mut assumed_bytes) = (Arc::new(decode), bytes.max(256));
        let mut rows_max = limits.request_rows as usize;
        loop {
            let text_bytes = assumed_bytes.min(limits.request_bytes as usize);
            let rows_wanted = (assumed_bytes / row.request_bytes).min(rows_max);
            // The other half is left for what the rows will add to the state.
            let rows_fitting =
                self.request_max().saturating_sub(text_bytes * TEXT_COPIES) / 2 / row.memory_bytes;
            let rows = rows_wanted.min(rows_fitting.max(100));
            let needed = |rows: usize| text_bytes * TEXT_COPIES + rows * row.memory_bytes;
            let mut reservation =
                self.reserve(needed(rows)).await.map_err(|error| self.blame_request(error))?;

            // Arrow's dictionaries unpack to some times their size in an ordinary request.
            let request_bytes = (text_bytes as u64 * TEXT_COPIES as u64).min(limits.request_bytes);
            let lowered = Limits {
                request_bytes,
                request_rows: limits.request_rows.min(rows as u64),
                list_values: (rows * LIST_VALUES_PER_ROW) as u64,
                ..limits.clone()
            };
            let attempt = decode.clone();
            match offload(assumed_bytes / row.offload_factor, move || (attempt(&lowered), lowered)).await {
                (Ok((value, [rows, list_values])), _) => {
                    reservation.shrink_to(needed(rows + list_values / LIST_VALUES_PER_ROW));
                    return Ok(reservation.hold(value));
                }
                (Err(error), _) if limits::is_too_many_list_values(&error) => {
                    if rows < rows_wanted {
                        return Err(limits::too_many_list_values());
                    }
                    (assumed_bytes, rows_max) = (assumed_bytes * RETRY_FACTOR, rows_max * RETRY_FACTOR);
                }
                (Err(error), lowered) if !is_past_lowered_limit(&error, &lowered, limits) => {
                    return Err(error);
                }
                (Err(error), _) if rows < rows_wanted && error.code != Code::TooLarge => {
                    return Err(Code::TooLarge.error(format_args!(
                        "the server has the memory for {rows} rows in one request; send these in parts"
                    )));
                }
                _ => assumed_bytes *= RETRY_FACTOR,
            }
        }
    }
}

/// Whether `error` would not have come under the `configured` limits.
pub fn is_past_lowered_limit(error: &Error, lowered: &Limits, configured: &Limits) -> bool {
    (limits::is_too_many_rows(error, lowered.request_rows) && lowered.request_rows < configured.request_rows)
        || (error.code == Code::TooLarge && lowered.request_bytes < configured.request_bytes)
}
