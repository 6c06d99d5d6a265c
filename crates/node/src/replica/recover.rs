//! Recovery: the newest sound checkpoint, and the log after it. It only reads the store.

use hotlist_engine::{Pieces, State};
use hotlist_model::{Code, Error, Result, Timestamp};
use hotlist_store::{Checkpoint, Position, Store};

use super::{LogSize, Manifest};
use crate::log::{Reader, VERSION, blobs, decode_entry};
use crate::offload::offload;
use crate::tasks::stopped;

pub struct Recovered {
    pub state: Box<State>,
    pub reader: Reader,
    pub log_size: LogSize,
    /// The database's clock when the log was last read, on PostgreSQL.
    pub database_time: Option<Timestamp>,
    /// The checkpoints that were passed over, and why.
    damaged: Vec<(Checkpoint, Error)>,
}

pub async fn recover(store: &Store) -> Result<Recovered> {
    let (recovered, damaged) = with_fallback(store, |checkpoint| recover_from(store, checkpoint)).await?;
    Ok(Recovered { damaged, ..recovered })
}

/// Tries `load` from each checkpoint in turn, and then from the start of the log, which is trimmed only
/// behind the older of two. It also gives the checkpoints that turned out to be damaged.
pub async fn with_fallback<T, F: Future<Output = Result<T>>>(
    store: &Store,
    load: impl Fn(Option<Checkpoint>) -> F,
) -> Result<(T, Vec<(Checkpoint, Error)>)> {
    let (mut checkpoints, mut damage) = (store.checkpoints().await?, Vec::new());
    while damage.len() <= checkpoints.len() {
        match Box::pin(load(checkpoints.get(damage.len()).copied())).await {
            Ok(loaded) => return Ok((loaded, checkpoints.into_iter().zip(damage).collect())),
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
    let (mut state, mut position, mut end_seq, mut log_size) =
        (State::default(), Position::default(), 0, LogSize::default());
    if let Some(checkpoint) = checkpoint {
        let restore = |sections: Vec<Pieces>| {
            let mut sections = sections.into_iter();
            let mut next = || sections.next().unwrap_or_default();
            State::restore(next(), next(), sections.collect())
        };
        let manifest;
        (state, manifest) = sections(store, checkpoint, VERSION, restore).await?;
        (position, end_seq) = (manifest.start, manifest.end.seq);
        log_size = LogSize::after(checkpoint.seq, manifest.bytes());
    }
    let reader = Reader { store: store.clone(), position, version: VERSION };
    let recovered =
        Recovered { state: state.into(), reader, log_size, database_time: None, damaged: Vec::new() };
    let recovered = recovered.replay().await?;
    if recovered.reader.position.seq >= end_seq { Ok(recovered) } else { Err(recovered.reader.broken()) }
}

/// Loads a checkpoint of format `version`, and gives what `restore` makes of its sections.
pub async fn sections<T: Send + 'static>(
    store: &Store,
    checkpoint: Checkpoint,
    version: u8,
    restore: fn(Vec<Pieces>) -> Result<T>,
) -> Result<(T, Manifest)> {
    let load = async {
        let manifest = Manifest::load(store, checkpoint, version).await?;
        let mut rest: Pieces = blobs(store, &manifest.pieces).await?.into_iter().collect();
        let sections: Option<_> = manifest.section_bytes.iter().map(|&bytes| rest.split_to(bytes)).collect();
        let sections = sections.ok_or_else(|| Code::Damaged.error("it ends early"))?;
        Ok((offload(usize::MAX, move || restore(sections)).await?, manifest))
    };
    load.await.map_err(|error: Error| error.at(format_args!("checkpoint {}", checkpoint.seq)))
}

impl Recovered {
    /// Applies the rest of the log.
    pub async fn replay(mut self) -> Result<Self> {
        let mut next = self.reader.next(decode_entry).await?;
        loop {
            let segment = next.ok_or_else(|| self.reader.broken())?;
            self.log_size.add(segment.weight);
            self.database_time = segment.database_time;
            let entries = segment.entries.into_iter().map(|(_, entry)| entry);
            // The next segment is read while this one is applied.
            let mut state = self.state;
            let applying = tokio::task::spawn_blocking(move || (state.replay(entries), state).1);
            next = if segment.reaches_head { None } else { self.reader.next(decode_entry).await? };
            self.state = applying.await.map_err(|_| stopped())?;
            if segment.reaches_head {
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
}
