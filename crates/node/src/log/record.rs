//! The bytes of a log entry: a version, and then a record for each write.

use bytes::Bytes;
use hotlist_engine::{Idempotency, Pieces};
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Code, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The first byte of every entry and manifest.
pub const VERSION: u8 = hotlist_store::FORMAT as u8;

/// One write.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub idempotency: Option<Idempotency>,
    pub commands: Vec<Part>,
}

/// One encoded command.
#[derive(Serialize, Deserialize)]
pub enum Part {
    Inline(Bytes),
    /// It would have made the transaction too large, and is cut up among these blobs.
    Staged(Vec<BlobId>),
}

/// `capacity` is a guess at the length.
pub fn encode_versioned(value: &impl Serialize, capacity: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(capacity);
    bytes.push(VERSION);
    encode_into(value, bytes)
}

pub fn decode_versioned<T: DeserializeOwned>(bytes: &Bytes, version: u8) -> Result<T> {
    match bytes.first() {
        Some(&found) if found == version => decode(bytes.slice(1..).into()),
        Some(&found) if found > VERSION => {
            Err(Code::Damaged.error("it was written by a newer version of hotlist; upgrade this one"))
        }
        _ => Err(Code::Damaged.error(format_args!("it is not in format {version}, as the store is"))),
    }
}

pub fn encode_into(value: &impl Serialize, bytes: Vec<u8>) -> Bytes {
    // A writer takes a run of bytes in one copy.
    postcard::to_io(value, bytes).expect("what the log holds encodes").into()
}

pub fn decode<T: DeserializeOwned>(bytes: Pieces) -> Result<T> {
    bytes.decode().map_err(|error| Code::Damaged.error(format_args!("it cannot be read: {error}")))
}

/// How much an entry counts toward the next checkpoint: its bytes, and the cost of replaying it.
pub fn weight(payload: &[u8], records: &[Record]) -> u64 {
    const ENTRY_WEIGHT: usize = 1024;
    const COMMAND_WEIGHT: usize = 256;
    let part = |part: &Part| match part {
        Part::Inline(_) => COMMAND_WEIGHT,
        Part::Staged(ids) => ids.len() * TRANSACTION_BYTES / 2,
    };
    (ENTRY_WEIGHT
        + payload.len()
        + records.iter().flat_map(|record| &record.commands).map(part).sum::<usize>()) as u64
}
