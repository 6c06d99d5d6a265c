//! Reading entries back from the store.

use bytes::Bytes;
use hotlist_engine::{Entry, Idempotency, Pieces, Write};
use hotlist_model::{BlobId, Code, Error, Result, Timestamp};
use hotlist_store::{self as store, Position, Store};

use super::record::{Part, Record, decode, decode_versioned, weight};
use crate::offload::offload;

/// Enough that each shard is visited for many rows at a time.
const SEGMENT_BYTES: usize = 4 << 20;

pub struct Reader {
    pub store: Store,
    /// The last entry that was read.
    pub position: Position,
    /// The format that the entries must have.
    pub version: u8,
}

/// Consecutive entries.
pub struct Segment<T> {
    pub entries: Vec<(Position, T)>,
    pub reaches_head: bool,
    /// How much they count toward the next checkpoint.
    pub weight: u64,
    pub database_time: Option<Timestamp>,
}

/// An entry whose commands are loaded, but not decoded.
pub struct EncodedEntry {
    pub time: Timestamp,
    pub seed: u64,
    pub writes: Vec<(Option<Idempotency>, Vec<Pieces>)>,
}

impl Reader {
    pub fn is_next(&self, entry: &store::Entry) -> bool {
        (entry.position.seq, entry.previous) == (self.position.seq + 1, self.position.id)
    }

    /// The next entries, each as `decode` makes it, or `None` if the log does not go on from here: it
    /// was trimmed past this point, or a failover or a restore replaced its end.
    pub async fn next<T: Send + 'static>(
        &mut self,
        decode: fn(EncodedEntry) -> Result<T>,
    ) -> Result<Option<Segment<T>>> {
        let tail = self.store.read(self.position.seq, SEGMENT_BYTES).await?;
        if !tail.entries.first().map_or(tail.head == self.position, |first| self.is_next(first))
            || !tail.entries.is_sorted_by(|a, b| a.position.id == b.previous)
        {
            return Ok(None);
        }
        let (mut loaded, mut weight, mut bytes, mut end) = (Vec::new(), 0, 0, self.position);
        for entry in tail.entries {
            // A short entry may name any amount of staged commands.
            if bytes > SEGMENT_BYTES {
                break;
            }
            end = entry.position;
            let encoded = self.load(entry, &mut weight).await.map_err(|error| error.at(place(end)))?;
            bytes += encoded.writes.iter().flat_map(|(_, commands)| commands).map(Pieces::len).sum::<usize>();
            loaded.push((end, encoded));
        }
        let decode_one =
            move |(position, entry)| Ok((position, decode(entry).map_err(|e| e.at(place(position)))?));
        let entries =
            offload(bytes, move || loaded.into_iter().map(decode_one).collect::<Result<_>>()).await?;
        self.position = end;
        Ok(Some(Segment { entries, reaches_head: end == tail.head, weight, database_time: tail.now }))
    }

    async fn load(&self, entry: store::Entry, total_weight: &mut u64) -> Result<EncodedEntry> {
        let records: Vec<Record> = decode_versioned(&entry.payload, self.version)?;
        *total_weight += weight(&entry.payload, &records);
        let mut writes = Vec::new();
        for record in records {
            let mut commands = Vec::new();
            for part in record.commands {
                commands.push(match part {
                    Part::Inline(bytes) => bytes.into(),
                    Part::Staged(ids) => blobs(&self.store, &ids).await?.into_iter().collect(),
                });
            }
            writes.push((record.idempotency, commands));
        }
        Ok(EncodedEntry { time: entry.time, seed: entry.position.id, writes })
    }

    /// The error for a log that does not go on from here.
    pub fn broken(&self) -> Error {
        Code::Damaged.error(format_args!("the log does not go on from entry {}", self.position.seq))
    }
}

pub fn decode_entry(EncodedEntry { time, seed, writes }: EncodedEntry) -> Result<Entry> {
    let write = |(idempotency, commands): (_, Vec<Pieces>)| {
        Ok(Write { idempotency, commands: commands.into_iter().map(decode).collect::<Result<_>>()? })
    };
    Ok(Entry { time, seed, writes: writes.into_iter().map(write).collect::<Result<_>>()? })
}

fn place(position: Position) -> String {
    format!("log entry {}", position.seq)
}

/// Blobs that must all be there.
pub async fn blobs(store: &Store, ids: &[BlobId]) -> Result<Vec<Bytes>> {
    let blobs: Option<_> = store.blobs(ids).await?.into_iter().collect();
    blobs.ok_or_else(|| Code::Damaged.error("a blob that it names is missing"))
}

/// Those of the blobs that are there and sound, with the error of one that is damaged.
pub async fn sound_blobs(store: &Store, ids: &[BlobId]) -> Result<(Vec<Option<Bytes>>, Option<Error>)> {
    let damage = match store.blobs(ids).await {
        Err(error) if error.code == Code::Damaged => error,
        blobs => return Ok((blobs?, None)),
    };
    let mut sound = Vec::new();
    for &id in ids {
        sound.extend(match store.blobs(&[id]).await {
            Err(error) if error.code == Code::Damaged => vec![None],
            blob => blob?,
        });
    }
    Ok((sound, Some(damage)))
}
