//! The state as bytes, for checkpoints, and as one hash, for comparing nodes.
//!
//! A checkpoint is a [`Snapshot`] and then each shard, encoded while the log moves on. Every shard
//! remembers how far it had come, and sits out that much of the replay.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use hotlist_model::limits::SHARDS;
use hotlist_model::{BlobId, Code, Error, ReceiptLog, Result};
use hotlist_queue::Queues;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::jobs::Ledger;
use crate::names::Names;
use crate::shard::Shard;
use crate::{AUTHORS, Blocklist, Catalog, Pieces, Stamp, State, Statistics};

/// All of the state but its shards. It is quick to take, and can be encoded on another thread.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    stamp: Stamp,
    salt: Option<u64>,
    events: u64,
    catalog: Arc<Catalog>,
    blocklists: BTreeMap<String, Blocklist>,
    names: Names,
    receipts: ReceiptLog,
    queues: Queues,
    jobs: Ledger,
}

impl Snapshot {
    /// Its queues or blocklists may be most of the memory, so it is not encoded into one buffer.
    pub fn write_to(&self, writer: impl io::Write) -> Result<()> {
        postcard::to_io(self, writer).map(drop).map_err(|error| Code::Unavailable.error(error))
    }
}

pub struct EncodedShard {
    pub bytes: Vec<u8>,
    /// The blobs that hold the bodies of its items.
    pub blobs: Vec<BlobId>,
}

impl State {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            stamp: self.stamp,
            salt: self.salt,
            events: self.events,
            catalog: self.catalog.clone(),
            blocklists: self.blocklists.snapshot(),
            names: self.names.clone(),
            receipts: self.receipts.log.clone(),
            queues: self.queues.clone(),
            jobs: self.jobs.clone(),
        }
    }

    pub fn encode_shard(&mut self, index: usize) -> EncodedShard {
        let (stamp, (shard, shared)) = (self.stamp, self.shard(index));
        // Growing the buffer as it fills would copy it several times over.
        let mut size = Statistics::default();
        shard.measure(shared.catalog.settings(), &mut size);
        let bytes = encode(&(stamp, &*shard), Vec::with_capacity(size.memory.total()));
        EncodedShard { bytes, blobs: shard.items.blobs() }
    }

    /// The state at the snapshot. It may be read once the log is applied as far as the last shard.
    pub fn restore(snapshot: Pieces, shards: Vec<Pieces>) -> Result<Self> {
        if shards.len() != SHARDS {
            return Err(damaged(format_args!("it has {} shards", shards.len())));
        }
        let Snapshot { stamp, salt, events, catalog, blocklists, mut names, receipts, queues, jobs } =
            decode(snapshot)?;
        let shard =
            |bytes| decode(bytes).map(|(skips_through, shard): (_, Shard)| Shard { skips_through, ..shard });
        let shards = shards.into_par_iter().map(shard).collect::<Result<_>>()?;
        let authors = names.authors.clone();
        names.recheck(
            authors.iter(),
            blocklists.get(AUTHORS).ok_or_else(|| damaged("no list of authors"))?,
            stamp.time(),
        );
        let (blocklists, receipts) = (blocklists.into(), receipts.into());
        Ok(Self {
            stamp,
            salt,
            events,
            catalog,
            blocklists,
            names,
            receipts,
            queues,
            jobs,
            shards,
            ..Self::default()
        })
    }

    /// A hash that two states share if they have applied the same log, however they got there.
    pub fn digest(&mut self) -> u64 {
        let shards: Vec<_> = self
            .all_shards()
            .0
            .par_iter()
            .map(|shard| hash(&(&shard.items, &shard.counts, &shard.known, shard.votes.digest())))
            .collect();
        hash(&(self.snapshot(), shards))
    }
}

fn encode(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_io(value, bytes).expect("the state encodes")
}

fn decode<T: DeserializeOwned>(bytes: Pieces) -> Result<T> {
    bytes.decode().map_err(damaged)
}

fn hash(value: &impl Serialize) -> u64 {
    rapidhash::v3::rapidhash_v3(&encode(value, Vec::new()))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Code::Damaged.error(format_args!("the checkpoint cannot be read: {cause}"))
}
