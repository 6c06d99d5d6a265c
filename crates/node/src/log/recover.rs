//! Recovery: the newest sound checkpoint, and the log after it.

use hotlist_engine::{Pieces, State};
use hotlist_model::{Code, Error, Result, Timestamp};
use hotlist_store::{Checkpoint, Position, Store};

use super::checkpoint::Progress;
use super::manifest::Manifest;
use super::reader::{Reader, blobs};
use crate::Node;

pub struct Recovered {
    pub state: State,
    pub reader: Reader,
    pub progress: Progress,
    /// The database's clock when the log was last read, on PostgreSQL.
    pub database_time: Option<Timestamp>,
    /// The checkpoints that were passed over, and why.
    damaged: Vec<(Checkpoint, Error)>,
}

/// It only reads the store.
pub async fn recover(store: &Store) -> Result<Recovered> {
    let mut checkpoints = store.checkpoints().await?;
    // The log is trimmed only behind the older of two checkpoints, so the last resort is its start.
    let mut damage = Vec::new();
    while damage.len() <= checkpoints.len() {
        match recover_from(store, checkpoints.get(damage.len()).copied()).await {
            Ok(recovered) => {
                return Ok(Recovered { damaged: checkpoints.into_iter().zip(damage).collect(), ..recovered });
            }
            Err(error) if error.code == Code::Damaged => damage.push(error),
            Err(error) => return Err(error),
        }
        // What looks like damage may be another node's trimming.
        let newer = store.checkpoints().await?;
        if newer != checkpoints {
            (checkpoints, damage) = (newer, Vec::new());
        }
    }
    Err(damage.remove(0))
}

async fn recover_from(store: &Store, checkpoint: Option<Checkpoint>) -> Result<Recovered> {
    let (mut state, mut position, mut end_seq, mut progress) =
        (State::default(), Position::default(), 0, Progress::default());
    if let Some(checkpoint) = checkpoint {
        let manifest;
        (state, manifest) = restore(store, checkpoint)
            .await
            .map_err(|e| e.at(format_args!("checkpoint {}", checkpoint.seq)))?;
        (position, end_seq) = (manifest.start, manifest.end.seq);
        progress = Progress { seq: checkpoint.seq, checkpoint_bytes: manifest.bytes(), log_weight: 0 };
    }
    let reader = Reader { store: store.clone(), position };
    let recovered =
        Recovered { state, reader, progress, database_time: None, damaged: Vec::new() }.replay().await?;
    if recovered.reader.position.seq >= end_seq { Ok(recovered) } else { Err(recovered.broken()) }
}

impl Recovered {
    /// Applies the rest of the log.
    pub async fn replay(mut self) -> Result<Self> {
        let mut next = self.reader.next().await?;
        loop {
            let run = next.ok_or_else(|| self.broken())?;
            self.progress.log_weight += run.weight;
            self.database_time = run.database_time;
            let entries: Vec<_> = run.entries.into_iter().map(|(_, entry)| entry).collect();
            // The next run is read while this one is applied.
            let mut state = self.state;
            let applying = tokio::task::spawn_blocking(move || (state.apply(&entries), state).1);
            next = if run.reaches_head { None } else { self.reader.next().await? };
            self.state = applying.await.map_err(|_| crate::engine::stopped())?;
            if run.reaches_head {
                return Ok(self);
            }
        }
    }

    /// Takes them off the list, so that they do not count among the two that are kept.
    pub async fn withdraw_damaged_checkpoints(&mut self) {
        for (checkpoint, error) in std::mem::take(&mut self.damaged) {
            tracing::warn!(%error, "recovered from further back");
            self.reader.store.withdraw(checkpoint).await.ok();
        }
    }

    fn broken(&self) -> Error {
        Code::Damaged.error(format_args!("the log does not go on from entry {}", self.reader.position.seq))
    }
}

async fn restore(store: &Store, checkpoint: Checkpoint) -> Result<(State, Manifest)> {
    let manifest = Manifest::load(store, checkpoint).await?;
    let mut rest: Pieces = blobs(store, &manifest.pieces).await?.into_iter().collect();
    let sections: Option<Vec<_>> = manifest.section_bytes.iter().map(|&bytes| rest.split_to(bytes)).collect();
    let mut sections = sections.ok_or_else(|| Code::Damaged.error("it ends early"))?.into_iter();
    let restore = move || State::restore(sections.next().unwrap_or_default(), sections.collect());
    Ok((Node::offload(usize::MAX, restore).await?, manifest))
}
