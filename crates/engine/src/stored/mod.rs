//! What a checkpoint holds, in format 2.
//!
//! A checkpoint is the [`Sequencer`], the queues and each [`Shard`], encoded with postcard, which
//! goes by position. These types are apart from those in memory, so that those can change freely.
//! A change to one of these needs a new format, and an upgrade from the old one.

mod sequencer;
mod shard;

use hotlist_model::packed::{self, Word};
use hotlist_model::{Code, Error};
use serde::{Deserialize, Serialize};

pub use self::sequencer::{BlockedIds, Blocklist, Catalog, Job, JobRun, Layer, Sequencer};
pub(crate) use self::sequencer::{as_json, settings};
pub use self::shard::{Ballot, Bucket, Fields, KindCounts, Marks, Shard};
pub use crate::blocklist::IdTable;

/// A column of words. The rows past its end hold the default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(bound = "T: Word")]
pub struct Packed<T>(#[serde(with = "packed")] pub Vec<T>);

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Code::Damaged.error(format_args!("the checkpoint cannot be read: {cause}"))
}
