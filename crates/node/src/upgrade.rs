//! Upgrading a store of format 1. What its bytes mean is known only to the `hotlist-upgrade` crate.
//!
//! The old checkpoint and log are loaded into memory and converted, which changes nothing. The new state
//! is then staged as a checkpoint, and one transaction names it and changes the store's format. So a kill
//! at any moment leaves either the old store or the new one.

use bytes::Bytes;
use hotlist_engine::State;
use hotlist_model::limits::{SHARDS, TRANSACTION_BYTES};
use hotlist_model::{BlobId, Code, Result, Timestamp};
use hotlist_store::{Checkpoint, FORMAT, Position, Store};
use hotlist_upgrade::Format1;

use crate::log::{EncodedEntry, Reader, Record, Staging, encode_versioned};
use crate::offload::offload;
use crate::replica::{CheckpointWriter, sections, with_fallback};

const OLD_VERSION: u8 = 1;

/// The state of an old store, converted but not yet written.
pub struct Upgrade {
    pub state: Box<State>,
    pub database_time: Option<Timestamp>,
    /// The bodies of messages, which format 1 held in memory.
    blobs: Vec<(BlobId, Bytes)>,
    /// The end of the old log.
    head: Position,
}

impl Upgrade {
    /// Gives `None` if the store has the current format.
    pub async fn prepare(store: &Store) -> Result<Option<Self>> {
        if store.format().await? == FORMAT {
            return Ok(None);
        }
        tracing::info!("reading data of format {OLD_VERSION}");
        match with_fallback(store, |checkpoint| Self::read(store, checkpoint)).await {
            // Another node has upgraded it meanwhile.
            Err(_) if store.format().await? == FORMAT => Ok(None),
            read => read.map(|(upgrade, _)| Some(upgrade)),
        }
    }

    async fn read(store: &Store, checkpoint: Option<Checkpoint>) -> Result<Self> {
        let (mut old, mut position, mut end_seq) = (Format1::default(), Position::default(), 0);
        if let Some(checkpoint) = checkpoint {
            let manifest;
            (old, manifest) = sections(store, checkpoint, OLD_VERSION, Format1::restore).await?;
            (position, end_seq) = (manifest.start, manifest.end.seq);
        }
        let mut reader = Reader { store: store.clone(), position, version: OLD_VERSION };
        loop {
            let segment = reader.next(Ok).await?.ok_or_else(|| reader.broken())?;
            let apply = move || {
                for (position, EncodedEntry { time, seed, writes }) in segment.entries {
                    old.apply(time, seed, writes)
                        .map_err(|e| e.at(format_args!("log entry {}", position.seq)))?;
                }
                Result::<_>::Ok(old)
            };
            old = offload(usize::MAX, apply).await?;
            if segment.reaches_head && reader.position.seq < end_seq {
                return Err(reader.broken());
            } else if segment.reaches_head {
                let (state, blobs) = offload(usize::MAX, || old.finish()).await?;
                return Ok(Self {
                    state: state.into(),
                    database_time: segment.database_time,
                    blobs,
                    head: reader.position,
                });
            }
        }
    }

    /// Says whether it has upgraded the store. It has not if the store changed after it was read.
    pub async fn commit(self, store: &Store) -> Result<bool> {
        let Self { mut state, blobs, head, .. } = self;
        store.fence_old_nodes().await?;
        let (mut bodies, mut batch, mut batch_bytes) = (Staging::new(store), Vec::new(), 0);
        for blob in blobs {
            batch_bytes += blob.1.len();
            batch.push(blob);
            if batch_bytes >= TRANSACTION_BYTES {
                bodies.add(&std::mem::take(&mut batch)).await?;
                batch_bytes = 0;
            }
        }
        bodies.add(&batch).await?;

        let mut writer =
            CheckpointWriter::begin(store, state.sequencer.snapshot(), state.queues.snapshot()).await?;
        for index in 0..SHARDS {
            writer.add_shard(async { Ok(state.items.encode_shard(index)) }).await?;
        }
        // The checkpoint is at a new, empty entry, so that no checkpoint of an old node can be as new.
        let position = Position { seq: head.seq + 1, id: fastrand::u64(1..) };
        let (checkpoint, _, mut pieces) = writer.finish(position, position).await?;
        let payload = encode_versioned(&Vec::<Record>::new(), 0);
        match store
            .upgrade(head, (position.id, payload), checkpoint, [&*bodies.ids, &*pieces.ids].concat())
            .await
        {
            Err(error) if error.code == Code::Conflict => return Ok(false),
            upgraded => upgraded?,
        }
        bodies.ids.clear();
        pieces.ids.clear();
        tracing::info!("upgraded the data from format {OLD_VERSION} to format {FORMAT}");
        Ok(true)
    }
}
