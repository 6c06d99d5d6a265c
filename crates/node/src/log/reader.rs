//! Reading entries back from the store.

use bytes::Bytes;
use hotlist_engine::{Entry, Pieces, Write};
use hotlist_model::{BlobId, Code, Result, Timestamp};
use hotlist_store::{self as store, Position, Store};

use super::checkpoint::weight;
use super::record::{Part, Record, decode, decode_versioned};
use crate::Node;

/// Enough that the engine visits each shard for many rows at a time.
const RUN_BYTES: usize = 4 << 20;

pub struct Reader {
    pub store: Store,
    /// The last entry that was read.
    pub position: Position,
}

/// Consecutive entries.
pub struct Run {
    pub entries: Vec<(Position, Entry)>,
    pub reaches_head: bool,
    /// How much they count toward the next checkpoint.
    pub weight: u64,
    pub database_time: Option<Timestamp>,
}

impl Reader {
    pub fn is_next(&self, entry: &store::Entry) -> bool {
        (entry.position.seq, entry.previous) == (self.position.seq + 1, self.position.id)
    }

    /// The next entries, or `None` if the log does not go on from here: it was trimmed past this
    /// point, or a failover or a restore replaced its end.
    pub async fn next(&mut self) -> Result<Option<Run>> {
        let tail = self.store.read(self.position.seq, RUN_BYTES).await?;
        if !tail.entries.first().map_or(tail.head == self.position, |first| self.is_next(first))
            || !tail.entries.is_sorted_by(|a, b| a.position.id == b.previous)
        {
            return Ok(None);
        }
        let (mut loaded, mut run_weight, mut bytes, mut end) = (Vec::new(), 0, 0, self.position);
        for entry in tail.entries {
            // A short entry may name any amount of staged commands.
            if bytes > RUN_BYTES {
                break;
            }
            end = entry.position;
            let records =
                self.load(&entry.payload, &mut run_weight).await.map_err(|e| e.at(place(entry.position)))?;
            bytes += records.iter().flat_map(|(_, commands)| commands).map(Pieces::len).sum::<usize>();
            loaded.push((entry.position, entry.time, records));
        }
        let entries =
            Node::offload(bytes, || loaded.into_iter().map(decode_entry).collect::<Result<_>>()).await?;
        self.position = end;
        Ok(Some(Run { entries, reaches_head: end == tail.head, weight: run_weight, database_time: tail.now }))
    }

    /// The records of an entry, each with the bytes of its commands.
    async fn load(&self, payload: &Bytes, run_weight: &mut u64) -> Result<Vec<Loaded>> {
        let records: Vec<Record> = decode_versioned(payload)?;
        *run_weight += weight(payload, &records);
        let mut loaded = Vec::new();
        for record in records {
            let mut commands = Vec::new();
            for part in record.commands {
                commands.push(match part {
                    Part::Inline(bytes) => bytes.into(),
                    Part::Staged(ids) => blobs(&self.store, &ids).await?.into_iter().collect(),
                });
            }
            loaded.push((record.idempotency, commands));
        }
        Ok(loaded)
    }
}

type Loaded = (Option<hotlist_engine::Idempotency>, Vec<Pieces>);

fn decode_entry((position, time, records): (Position, Timestamp, Vec<Loaded>)) -> Result<(Position, Entry)> {
    let write = |(idempotency, commands): Loaded| {
        Ok(Write { idempotency, commands: commands.into_iter().map(decode).collect::<Result<_>>()? })
    };
    let writes =
        records.into_iter().map(write).collect::<Result<_>>().map_err(|error| error.at(place(position)))?;
    Ok((position, Entry { time, seed: position.id, writes }))
}

fn place(position: Position) -> String {
    format!("log entry {}", position.seq)
}

/// Blobs that must all be there.
pub async fn blobs(store: &Store, ids: &[BlobId]) -> Result<Vec<Bytes>> {
    let blobs: Option<_> = store.blobs(ids).await?.into_iter().collect();
    blobs.ok_or_else(|| Code::Damaged.error("a blob that it names is missing"))
}
