//! Recovery: the newest sound checkpoint, and the log after it.

use hotlist_engine::{Pieces, State};
use hotlist_model::{Code, Result};
use hotlist_store::{Checkpoint, Position, Store};

use super::checkpoint::Progress;
use super::manifest::Manifest;
use super::reader::{Reader, blobs};
use crate::Node;

pub struct Recovered {
    pub state: State,
    pub reader: Reader,
    pub progress: Progress,
}

pub async fn recover(store: &Store) -> Result<Recovered> {
    let mut checkpoints = store.checkpoints().await?;
    // The log is trimmed only behind the older of two checkpoints, so the last resort is its start.
    let mut damage = Vec::new();
    while damage.len() <= checkpoints.len() {
        match recover_from(store, checkpoints.get(damage.len()).copied()).await {
            Ok(recovered) => {
                for (&checkpoint, error) in checkpoints.iter().zip(damage) {
                    tracing::warn!(%error, "recovered from further back");
                    store.withdraw(checkpoint).await.ok();
                }
                return Ok(recovered);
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

    let mut reader = Reader { store: store.clone(), position };
    let broken = |seq| Code::Damaged.error(format_args!("the log does not go on from entry {seq}"));
    let mut next = reader.next().await?;
    loop {
        let run = next.ok_or_else(|| broken(reader.position.seq))?;
        progress.log_weight += run.weight;
        let entries: Vec<_> = run.entries.into_iter().map(|(_, entry)| entry).collect();
        // The next run is read while this one is applied.
        let applying = tokio::task::spawn_blocking(move || (state.apply(&entries), state).1);
        next = if run.reaches_head { None } else { reader.next().await? };
        state = applying.await.map_err(|_| crate::engine::stopped())?;
        if run.reaches_head {
            let whole = reader.position.seq >= end_seq;
            return if whole {
                Ok(Recovered { state, reader, progress })
            } else {
                Err(broken(reader.position.seq))
            };
        }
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
