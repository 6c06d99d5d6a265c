//! Checkpoints: writing the state to the store, and trimming the log behind it.
//!
//! A checkpoint begins with snapshots of the sequencer and the queues, at one position. The shards are
//! then encoded one at a time while writes go on. Each records how far it had come, and sits out that
//! much of the replay. For that reason nothing outside a shard may depend on what a shard made of a
//! command.
//!
//! Two checkpoints are kept, and the log and the freed blobs are trimmed behind the older.

mod log_size;
mod manifest;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hotlist_model::limits::SHARDS;
use hotlist_model::{Code, Result};
use prometheus_client::metrics::counter::Counter;

pub use self::log_size::LogSize;
pub use self::manifest::Manifest;
pub use self::writer::CheckpointWriter;
use super::{Replica, Sequenced};
use crate::log::VERSION;
use crate::metrics::Metrics;

/// A quiet site is checkpointed this often, so that what it has deleted leaves the disk.
const QUIET_PERIOD: Duration = Duration::from_secs(3600);
/// A log that is shorter than this is replayed sooner than a checkpoint would be written.
const CLOSING_WEIGHT_MIN: u64 = 16 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// A handle on the node's checkpoints. Clones share it.
#[derive(Clone)]
pub struct Checkpoints {
    replica: Replica,
    writing: Arc<tokio::sync::Mutex<()>>,
    written: Counter,
}

impl Checkpoints {
    pub(crate) fn new(replica: &Replica, metrics: &Metrics) -> Self {
        let written = metrics.add("checkpoints", "Checkpoints that this node has written");
        Self { replica: replica.clone(), writing: Arc::default(), written }
    }

    /// How many this node has written since it started.
    pub(crate) fn written(&self) -> u64 {
        self.written.get()
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.writing.try_lock().is_err()
    }

    /// Whether the disk can take more, and still have room for a checkpoint.
    pub(crate) fn fit_on_disk(&self) -> bool {
        self.replica.store().has_room(self.replica.0.log_size.get().checkpoint_bytes)
    }

    /// Writes a checkpoint now, while writes go on, and trims the store behind the one before.
    pub async fn write(&self) -> Result<()> {
        let (shared, store) = (&self.replica.0, self.replica.store());
        let _writing = self.writing.lock().await;
        shared.progress.check()?;
        self.claim().await?;
        self.replica.barrier().await?;
        let covered = shared.log_size.get().log_weight;
        let (start, generation, sequencer, queues) = {
            let Sequenced { sequencer, position, generation } = &*shared.sequenced.lock();
            (
                *position,
                *generation,
                sequencer.snapshot(),
                shared.queues.ask(|thread| thread.queues.snapshot()),
            )
        };
        let mut writer = CheckpointWriter::begin(store, sequencer, queues.await?).await?;
        for index in 0..SHARDS {
            writer
                .add_shard(self.replica.items_in_background(move |items| items.encode_shard(index)))
                .await?;
            if index % 20 == 19 {
                self.claim().await?;
            }
        }
        shared.progress.check_loaded()?;
        let end = match &*shared.sequenced.lock() {
            sequenced if sequenced.generation == generation => sequenced.position,
            _ => return Err(Code::Unavailable.error("the state was loaded afresh meanwhile")),
        };
        let (checkpoint, manifest, mut staging) = writer.finish(start, end).await?;
        store.publish(checkpoint, &manifest.pieces, end).await?;
        staging.ids.clear();

        shared.log_size.restart(checkpoint.seq, manifest.bytes(), covered);
        self.written.inc();
        tracing::info!(seq = checkpoint.seq, bytes = manifest.bytes(), "wrote a checkpoint");
        self.trim().await
    }

    /// In a cluster the other nodes go on, so only a lone node spares its successor a long replay.
    pub(crate) async fn write_before_closing(&self) {
        if !self.replica.store().is_shared() && self.replica.0.log_size.get().log_weight >= CLOSING_WEIGHT_MIN
        {
            self.write().await.unwrap_or_else(|error| tracing::warn!(%error, "no checkpoint was written"));
        }
    }

    pub(crate) async fn write_when_due(self) {
        let log_size = &self.replica.0.log_size;
        loop {
            let is_quiet = !log_size.get().is_due()
                && tokio::time::timeout(QUIET_PERIOD, log_size.became_due.notified()).await.is_err();
            if (is_quiet || log_size.get().is_due())
                && let Err(error) = self.write_unless_another_node_did().await
            {
                if error.code != Code::Conflict {
                    tracing::warn!(%error, "no checkpoint was written");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn write_unless_another_node_did(&self) -> Result<()> {
        let (store, log_size) = (self.replica.store(), &self.replica.0.log_size);
        let known = log_size.get();
        match store.checkpoints().await?.first() {
            Some(newest) if newest.seq > known.checkpoint_seq && store.is_shared() => {
                log_size.restart(newest.seq, known.checkpoint_bytes, u64::MAX);
                Ok(())
            }
            _ => self.write().await,
        }
    }

    async fn claim(&self) -> Result<()> {
        match self.replica.store().claim_checkpoint().await? {
            true => Ok(()),
            false => Err(Code::Conflict.error("another node is writing a checkpoint")),
        }
    }

    /// Deletes the entries and blobs that neither of the two checkpoints needs.
    async fn trim(&self) -> Result<()> {
        let store = self.replica.store();
        let [newer, older] = store.checkpoints().await?[..] else { return Ok(()) };
        let mut live = HashSet::new();
        for checkpoint in [newer, older] {
            let manifest = match Manifest::load(store, checkpoint, VERSION).await {
                // Another node has moved on, and trimmed further.
                Err(_) if !store.checkpoints().await?.contains(&checkpoint) => return Ok(()),
                manifest => manifest?,
            };
            live.extend(manifest.pieces.into_iter().chain(manifest.live).chain([checkpoint.manifest]));
        }
        store.trim(older.seq, &live).await
    }
}
