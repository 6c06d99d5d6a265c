//! What a checkpoint is made of.

use hotlist_model::{BlobId, Result};
use hotlist_store::{Checkpoint, Position, Store};
use serde::{Deserialize, Serialize};

use super::reader::blobs;
use super::record::decode_versioned;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// Where the snapshot was taken, and so where the replay begins.
    pub start: Position,
    /// Where the last shard was encoded. The state is whole once the replay has come this far.
    pub end: Position,
    /// The snapshot and then each shard, end to end, cut up among blobs.
    pub pieces: Vec<BlobId>,
    pub section_bytes: Vec<usize>,
    /// The blobs that the state refers to.
    pub live: Vec<BlobId>,
}

impl Manifest {
    pub async fn load(store: &Store, checkpoint: Checkpoint) -> Result<Self> {
        decode_versioned(&blobs(store, &[checkpoint.manifest]).await?[0])
    }

    pub fn bytes(&self) -> u64 {
        self.section_bytes.iter().sum::<usize>() as u64
    }
}
