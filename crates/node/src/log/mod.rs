//! The way from a write to the state: a [`Draft`] is committed with others as one entry, entries
//! are followed into the engine, and checkpoints let old entries go.

mod checkpoint;
mod commit;
mod draft;
mod follow;
mod gather;
mod manifest;
mod reader;
mod record;
mod recover;
mod reply;

pub use self::checkpoint::{Checkpoints, checkpoint_when_due, squeeze_when_cramped};
pub use self::commit::{Log, append_without_time, commit};
pub use self::draft::{Draft, Encoded};
pub use self::gather::GATHERED_BYTES_MAX;
pub use self::recover::{Recovered, recover};
pub use self::reply::Reply;
