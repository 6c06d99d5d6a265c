//! The bytes of a log entry: a version, and then a record for each write.

use bytes::Bytes;
use hotlist_engine::{Idempotency, Pieces};
use hotlist_model::{BlobId, Code, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;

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

pub fn decode_versioned<T: DeserializeOwned>(bytes: &Bytes) -> Result<T> {
    match bytes.first() {
        Some(&VERSION) => decode(bytes.slice(1..).into()),
        _ => Err(Code::Damaged.error("it was written by a newer version of hotlist; upgrade this one")),
    }
}

pub fn encode_into(value: &impl Serialize, bytes: Vec<u8>) -> Bytes {
    // A writer takes a run of bytes in one copy.
    postcard::to_io(value, bytes).expect("what the log holds encodes").into()
}

pub fn decode<T: DeserializeOwned>(bytes: Pieces) -> Result<T> {
    bytes.decode().map_err(|error| Code::Damaged.error(format_args!("it cannot be read: {error}")))
}
