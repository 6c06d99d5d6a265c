//! Every limit, with its reason. The constants shape stored data; [`Limits`] can be configured.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Code, Duration, Result};

/// Enough to keep 64 cores busy, and to keep a shard of a large site inside one core's cache.
pub const SHARDS: usize = 100;
/// Fits a URL or a long hashtag.
pub const ID_BYTES_MAX: usize = 256;
/// A kind is one byte in the log, and a set of kinds is one word.
pub const KINDS_MAX: usize = 64;
/// The name of a board, queue, blocklist, kind or attribute.
pub const NAME_BYTES_MAX: usize = 128;
/// How far back windows and decays reach, and how long an unsent or deleted id is kept after its last event.
pub const HISTORY: Duration = Duration::days(31);
/// History has a grain of one second, which is within 1/24 of this.
pub const WINDOW_MIN: Duration = Duration::minutes(1);
/// The items that a cursor remembers: five bytes each keep it under 7 KB as text.
pub const CURSOR_IDS_MAX: usize = 1000;
/// The run of places within which `max_per_author` and `max_per_channel` hold: one default page.
pub const CAP_RUN: usize = 30;
/// How long a write's `Idempotency-Key` is remembered, unless it is pushed out by newer ones.
pub const RECEIPT_LIFE: Duration = Duration::days(1);
pub const RECEIPTS_MAX: usize = 10_000_000;
/// A clock that jumps further than this is in doubt. NTP's corrections are far smaller.
pub const CLOCK_STEP_MAX: Duration = Duration::minutes(1);
/// A larger transaction would hold up the small writes behind it.
pub const TRANSACTION_BYTES: usize = 1 << 20;

/// The `[limits]` table. Input past one of these is refused before any of it is applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// One request, decompressed. It is held in memory until it is on disk.
    pub request_bytes: u64,
    pub request_rows: u64,
    /// A fan-out or a blocklist that is streamed.
    pub stream_bytes: u64,
    pub stream_ids: u64,
    pub title_bytes: u64,
    /// An item's `data`, or a message's `body`.
    pub data_bytes: u64,
    pub json_depth: u64,
    pub columns: u64,
    pub formula_bytes: u64,
    pub formula_depth: u64,
    pub boards: u64,
    pub kinds: u64,
    pub attribute_names: u64,
    /// The channels that some item is in.
    pub channels: u64,
    pub item_channels: u64,
    pub queues: u64,
    pub lease_messages: u64,
    pub lease_duration: Duration,
    pub page_items: u64,
    pub open_streams: u64,
    /// Leaves room for nine million of the largest in one 64-bit count.
    pub delta: u64,
    /// All requests that are being read or written. Past it, the reply is 429.
    pub in_flight_bytes: u64,
    /// The state in memory. Past it, writes that grow it get 507. By default, half of the memory.
    pub state_bytes: Option<u64>,
    /// The channels, pins, attributes and counts of all the items of one request. It is not a setting:
    /// the server lowers it to what it has reserved the memory for.
    #[serde(skip)]
    pub list_values: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 64 << 20,
            request_rows: 1_000_000,
            stream_bytes: 2 << 30,
            stream_ids: 100_000_000,
            title_bytes: 16 << 10,
            data_bytes: 1 << 20,
            json_depth: 100,
            columns: 1024,
            formula_bytes: 16 << 10,
            formula_depth: 64,
            boards: 256,
            kinds: KINDS_MAX as u64,
            attribute_names: 256,
            channels: 20_000_000,
            item_channels: 256,
            queues: 10_000,
            lease_messages: 10_000,
            lease_duration: Duration::hours(12),
            page_items: 1000,
            open_streams: 10_000,
            delta: 1_000_000_000_000,
            in_flight_bytes: 512 << 20,
            state_bytes: None,
            list_values: u64::MAX,
        }
    }
}

/// Refuses `found` things of the sort `what`, such as "bytes in a title", if that is over `limit`.
#[inline]
pub fn check(what: impl fmt::Display, found: usize, limit: u64) -> Result<()> {
    if found as u64 <= limit {
        return Ok(());
    }
    Err(Code::LimitExceeded.error(format_args!("expected at most {limit} {what}, found {found}")))
}

/// The error for input that goes on past `limit` rows.
pub fn too_many_rows(limit: u64) -> crate::Error {
    Code::LimitExceeded.error(format_args!("expected at most {limit} rows, found more"))
}

/// Whether `error` is [that one](too_many_rows), at whatever place.
pub fn is_too_many_rows(error: &crate::Error, limit: u64) -> bool {
    error.message.ends_with(&too_many_rows(limit).message)
}

/// The error for items that go on past [`Limits::list_values`].
pub fn too_many_list_values() -> crate::Error {
    Code::TooLarge
        .error("these items have more channels and attributes than fit in memory; send them in parts")
}

pub fn is_too_many_list_values(error: &crate::Error) -> bool {
    error.message.ends_with(&too_many_list_values().message)
}

/// Refuses the name of a board, queue or blocklist that could not stand in a path or a log line.
pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains(|c: char| c.is_control() || c == '/') {
        let expected = format!("a name of 1 to {NAME_BYTES_MAX} bytes with no slash or control character");
        return Err(crate::Error::expected(expected, name));
    }
    Ok(())
}
