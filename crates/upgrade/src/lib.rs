//! Reads what earlier releases of hotlist stored. No other code knows format 1.
//!
//! The node hands [`Format1`] a checkpoint and the log after it, and writes what it gives back as a
//! checkpoint of the current format. This crate does no I/O.
//!
//! The stored types of format 1 are frozen here, so that the engine's own can change. Commands for items,
//! definitions, blocklists and jobs are converted, and replayed on the current engine. Those for queues
//! are replayed on a frozen copy of the old queue, because a logged acknowledgement must meet exactly
//! the messages that its lease held then.

mod command;
mod jobs;
pub mod queues;
mod replay;
mod shard;
mod snapshot;

use hotlist_engine::Pieces;
use hotlist_model::{Code, Error, Result};
use serde::de::DeserializeOwned;

pub use self::replay::Format1;

fn decode<T: DeserializeOwned>(bytes: Pieces) -> Result<T> {
    bytes.decode().map_err(damaged)
}

/// Format 1 stored definitions as JSON, which the current types still read.
fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Code::Damaged.error(format_args!("the data of format 1 cannot be read: {cause}"))
}
