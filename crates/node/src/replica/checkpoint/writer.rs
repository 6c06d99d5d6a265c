//! Staging the sections of a checkpoint, with no more than a shard of it in memory at a time.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use bytes::{Bytes, BytesMut};
use hotlist_engine::{EncodedShard, Snapshot};
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Code, Result};
use hotlist_store::{Checkpoint, Position, Store};
use tokio::io::AsyncReadExt;
use tokio_util::io::SyncIoBridge;

use super::Manifest;
use crate::log::{Staging, encode_versioned};
use crate::tasks::stopped;

/// Dropping it discards what it has staged.
pub struct CheckpointWriter {
    staging: Staging,
    section_bytes: Vec<usize>,
    /// The end of the last section, which is too short to be a blob of its own.
    unstaged: BytesMut,
    live: BTreeSet<BlobId>,
}

impl CheckpointWriter {
    /// Stages the first two sections.
    pub async fn begin(store: &Store, sequencer: Snapshot, queues: hotlist_queue::Snapshot) -> Result<Self> {
        let (section_bytes, unstaged, live) = Default::default();
        let mut writer = Self { staging: Staging::new(store), section_bytes, unstaged, live };
        writer.add_streamed(move |output| sequencer.write_to(output).map(|()| Vec::new())).await?;
        let write_queues = move |output: &mut dyn Write| {
            postcard::to_io(&queues, output).map_err(|error| Code::Unavailable.error(error))?;
            Ok(queues.blobs())
        };
        writer.add_streamed(write_queues).await?;
        Ok(writer)
    }

    /// Stages a section as another thread writes it. `write` gives the blobs that the section refers to.
    async fn add_streamed(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> Result<Vec<BlobId>> + Send + 'static,
    ) -> Result<()> {
        let (mut pipe, output) = tokio::io::duplex(TRANSACTION_BYTES);
        let mut output = BufWriter::with_capacity(TRANSACTION_BYTES / 4, SyncIoBridge::new(output));
        let writing = tokio::task::spawn_blocking(move || {
            let blobs = write(&mut output)?;
            output.flush().map(|()| blobs).map_err(|error| Code::Unavailable.error(error))
        });
        let mut bytes = 0;
        loop {
            let mut piece = Vec::with_capacity(TRANSACTION_BYTES);
            match (&mut pipe)
                .take(TRANSACTION_BYTES as u64)
                .read_to_end(&mut piece)
                .await
                .map_err(|_| stopped())?
            {
                0 => break,
                read => bytes += read,
            }
            self.staging.add_pieces(piece.into()).await?;
        }
        self.live.extend(writing.await.map_err(|_| stopped())??);
        self.section_bytes.push(bytes);
        Ok(())
    }

    /// Adds the next shard. The one before is staged while `encoding` runs.
    pub async fn add_shard(&mut self, encoding: impl Future<Output = Result<EncodedShard>>) -> Result<()> {
        let whole =
            self.unstaged.split_to(self.unstaged.len() / TRANSACTION_BYTES * TRANSACTION_BYTES).freeze();
        let (shard, _) = tokio::try_join!(encoding, self.staging.add_pieces(whole))?;
        self.live.extend(shard.blobs);
        self.section_bytes.push(shard.bytes.len());
        self.unstaged.unsplit(Bytes::from(shard.bytes).into());
        Ok(())
    }

    /// Stages the manifest. The caller has the store name all that is in the staging, and then clears it.
    pub async fn finish(self, start: Position, end: Position) -> Result<(Checkpoint, Manifest, Staging)> {
        let Self { mut staging, section_bytes, unstaged, live } = self;
        staging.add_pieces(unstaged.freeze()).await?;
        let (pieces, live) = (staging.ids.clone(), live.into_iter().collect());
        let manifest = Manifest { start, end, pieces, section_bytes, live };
        let checkpoint = Checkpoint { seq: start.seq, manifest: BlobId::fresh() };
        staging.add(&[(checkpoint.manifest, encode_versioned(&manifest, 0))]).await?;
        Ok((checkpoint, manifest, staging))
    }
}
