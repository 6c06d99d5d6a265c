//! Writing checkpoints, and trimming the store behind them.

use std::collections::{BTreeSet, HashSet};
use std::io::BufWriter;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use hotlist_engine::Snapshot;
use hotlist_model::limits::{SHARDS, TRANSACTION_BYTES};
use hotlist_model::{BlobId, Code, Result};
use hotlist_store::Checkpoint;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio_util::io::SyncIoBridge;

use super::draft::Staging;
use super::manifest::Manifest;
use super::record::{Part, Record, encode_versioned};
use crate::Node;
use crate::engine::stopped;

/// This much log replays in a second or two. A state that is larger waits for as much log as it
/// has bytes, so checkpoints never cost more than the writes themselves.
const LOG_WEIGHT_MAX: u64 = 384 << 20;
/// A quiet site is checkpointed this often, so that what it has deleted leaves the disk.
const QUIET_PERIOD: Duration = Duration::from_secs(3600);
/// A log that is shorter than this is replayed sooner than a checkpoint would be written.
const CLOSING_WEIGHT_MIN: u64 = 16 << 20;
/// How often to try to free some of a disk that is nearly full.
const SQUEEZE_PERIOD: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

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

/// The newest checkpoint that this node knows of, and the log since.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub seq: u64,
    pub checkpoint_bytes: u64,
    pub log_weight: u64,
}

impl Progress {
    fn is_due(&self) -> bool {
        self.log_weight >= LOG_WEIGHT_MAX.max(self.checkpoint_bytes)
    }
}

pub struct Checkpoints {
    progress: Mutex<Progress>,
    due: Notify,
    cramped: Notify,
    writing: tokio::sync::Mutex<()>,
}

impl Checkpoints {
    pub fn new(progress: Progress) -> Self {
        Self {
            progress: progress.into(),
            due: Notify::new(),
            cramped: Notify::new(),
            writing: Default::default(),
        }
    }

    pub fn restart(&self, progress: Progress) {
        *self.progress.lock() = progress;
    }

    pub fn logged(&self, weight: u64) {
        let mut progress = self.progress.lock();
        progress.log_weight += weight;
        if progress.is_due() {
            self.due.notify_one();
        }
    }

    pub fn is_writing(&self) -> bool {
        self.writing.try_lock().is_err()
    }
}

pub async fn checkpoint_when_due(node: Node) {
    let checkpoints = &node.0.checkpoints;
    // The log that was replayed may have made one due already.
    checkpoints.logged(0);
    loop {
        let quiet = tokio::time::timeout(QUIET_PERIOD, checkpoints.due.notified()).await.is_err();
        if (quiet || checkpoints.progress.lock().is_due())
            && let Err(error) = node.checkpoint_unless_another_did().await
        {
            if error.code != Code::Conflict {
                tracing::warn!(%error, "no checkpoint was written");
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

/// Most of what is on a disk that fills up is often log, which two checkpoints in a row let go.
pub async fn squeeze_when_cramped(node: Node) {
    loop {
        node.0.checkpoints.cramped.notified().await;
        for _ in 0..2 {
            // The empty write gives each checkpoint an entry of its own.
            if let Err(error) = async {
                node.write([], None).await?;
                node.checkpoint().await
            }
            .await
            {
                tracing::warn!(%error, "no room was made on the disk");
                break;
            }
        }
        tokio::time::sleep(SQUEEZE_PERIOD).await;
    }
}

impl Node {
    /// Whether the disk can take more. If not, the node sets about making room.
    pub(crate) fn has_room_on_disk(&self) -> bool {
        let checkpoint_bytes = self.0.checkpoints.progress.lock().checkpoint_bytes;
        let has_room = self.0.store.has_room(checkpoint_bytes);
        if !has_room {
            self.0.checkpoints.cramped.notify_waiters();
        }
        has_room
    }

    /// Writes a checkpoint now, while writes go on, and trims the store behind the one before.
    pub async fn checkpoint(&self) -> Result<()> {
        let Self(node) = self;
        let _writing = node.checkpoints.writing.lock().await;
        self.check_log()?;
        self.claim_checkpoint().await?;
        let covered = node.checkpoints.progress.lock().log_weight;
        let mut staging = Staging::new(&node.store);
        let manifest = self.stage_state(&mut staging).await?;
        let checkpoint = Checkpoint { seq: manifest.start.seq, manifest: BlobId::fresh() };
        staging.add(&[(checkpoint.manifest, encode_versioned(&manifest, 0))]).await?;
        node.store.publish(checkpoint, &manifest.pieces, manifest.end).await?;
        staging.ids.clear();

        let log_weight = node.checkpoints.progress.lock().log_weight.saturating_sub(covered);
        node.checkpoints.restart(Progress {
            seq: checkpoint.seq,
            checkpoint_bytes: manifest.bytes(),
            log_weight,
        });
        node.metrics.checkpoints.inc();
        tracing::info!(seq = checkpoint.seq, bytes = manifest.bytes(), "wrote a checkpoint");
        self.trim().await
    }

    async fn checkpoint_unless_another_did(&self) -> Result<()> {
        let known = *self.0.checkpoints.progress.lock();
        match self.0.store.checkpoints().await?.first() {
            Some(newest) if newest.seq > known.seq && self.0.store.is_shared() => {
                self.0.checkpoints.restart(Progress { seq: newest.seq, log_weight: 0, ..known });
                Ok(())
            }
            _ => self.checkpoint().await,
        }
    }

    /// In a cluster the other nodes go on, so only a lone node spares its successor a long replay.
    pub(crate) async fn checkpoint_before_closing(&self) {
        if !self.0.store.is_shared() && self.0.checkpoints.progress.lock().log_weight >= CLOSING_WEIGHT_MIN {
            self.checkpoint()
                .await
                .unwrap_or_else(|error| tracing::warn!(%error, "no checkpoint was written"));
        }
    }

    async fn claim_checkpoint(&self) -> Result<()> {
        match self.0.store.claim_checkpoint().await? {
            true => Ok(()),
            false => Err(Code::Conflict.error("another node is writing a checkpoint")),
        }
    }

    /// Takes one turn of the engine for the snapshot and one for each shard.
    async fn stage_state(&self, staging: &mut Staging) -> Result<Manifest> {
        let published = self.0.engine.published.clone();
        let (snapshot, start, generation) = self
            .query(move |state| (state.snapshot(), *published.position.lock(), published.generation()))
            .await?;
        let mut section_bytes = vec![stage_snapshot(snapshot, staging).await?];
        let (mut unstaged, mut live) = (BytesMut::new(), BTreeSet::new());
        for index in 0..SHARDS {
            let whole = unstaged.split_to(unstaged.len() / TRANSACTION_BYTES * TRANSACTION_BYTES).freeze();
            let (shard, _) = tokio::try_join!(
                self.0.engine.chore(move |state| state.encode_shard(index)),
                staging.add_pieces(whole)
            )?;
            live.extend(shard.blobs);
            section_bytes.push(shard.bytes.len());
            unstaged.unsplit(Bytes::from(shard.bytes).into());
            if index % 20 == 19 {
                self.claim_checkpoint().await?;
            }
        }
        let published = &self.0.engine.published;
        let end = *published.position.lock();
        if published.generation() != generation {
            return Err(Code::Unavailable.error("the state was loaded afresh meanwhile"));
        }
        staging.add_pieces(unstaged.freeze()).await?;
        Ok(Manifest {
            start,
            end,
            pieces: staging.ids.clone(),
            section_bytes,
            live: live.into_iter().collect(),
        })
    }

    /// Deletes the entries and blobs that neither of the two checkpoints needs.
    async fn trim(&self) -> Result<()> {
        let store = &self.0.store;
        let [newer, older] = store.checkpoints().await?[..] else { return Ok(()) };
        let mut live = HashSet::new();
        for checkpoint in [newer, older] {
            let manifest = match Manifest::load(store, checkpoint).await {
                // Another node has moved on, and trimmed further.
                Err(_) if !store.checkpoints().await?.contains(&checkpoint) => return Ok(()),
                manifest => manifest?,
            };
            live.extend(manifest.pieces.into_iter().chain(manifest.live).chain([checkpoint.manifest]));
        }
        store.trim(older.seq, &live).await
    }
}

/// Stages `snapshot` as another thread encodes it, and gives its size.
async fn stage_snapshot(snapshot: Snapshot, staging: &mut Staging) -> Result<usize> {
    let (mut pipe, writer) = tokio::io::duplex(TRANSACTION_BYTES);
    let writer = BufWriter::with_capacity(TRANSACTION_BYTES / 4, SyncIoBridge::new(writer));
    let encoding = tokio::task::spawn_blocking(move || snapshot.write_to(writer));
    let mut bytes = 0;
    loop {
        let mut piece = Vec::with_capacity(TRANSACTION_BYTES);
        match (&mut pipe).take(TRANSACTION_BYTES as u64).read_to_end(&mut piece).await {
            Ok(0) => return encoding.await.map_err(|_| stopped())?.map(|()| bytes),
            read => bytes += read.map_err(|_| stopped())?,
        }
        staging.add_pieces(piece.into()).await?;
    }
}
