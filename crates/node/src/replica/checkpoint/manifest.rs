//! What a checkpoint is made of.

use hotlist_model::{BlobId, Result};
use hotlist_store::{Checkpoint, Position, Store};
use serde::{Deserialize, Serialize};

use crate::log::{blobs, decode_versioned};

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// Where the sequencer and the queues were, and so where the replay begins.
    pub start: Position,
    /// Where the last shard was encoded. The state is whole once the replay has come this far.
    pub end: Position,
    /// The sequencer, the queues and then each shard, end to end, cut up among blobs.
    pub pieces: Vec<BlobId>,
    pub section_bytes: Vec<usize>,
    /// The blobs that the state refers to.
    pub live: Vec<BlobId>,
}

impl Manifest {
    pub async fn load(store: &Store, checkpoint: Checkpoint, version: u8) -> Result<Self> {
        decode_versioned(&blobs(store, &[checkpoint.manifest]).await?[0], version)
    }

    pub fn bytes(&self) -> u64 {
        self.section_bytes.iter().sum::<usize>() as u64
    }
}
