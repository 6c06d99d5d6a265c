//! The bodies of messages. They live in the store, many to a blob, behind a cache of whole blobs.
//!
//! A send puts its blobs in the cache, so a queue that keeps up never reads the store. Messages are
//! leased in about the order in which they were sent, so a long queue reads each blob only a few times.

use bytes::Bytes;
use hotlist_model::{BlobId, Result};
use hotlist_queue::{BLOB_BYTES, Body};
use hotlist_store::Store;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use crate::log::sound_blobs;
use crate::memory::{Memory, Reserved};

const CACHE_BYTES: usize = 64 << 20;
const CACHE_PERCENT_MAX: usize = 3;
/// How many blobs are held at a time. A reply that draws on more copies its bodies out of them.
const STEP_BLOBS: usize = 16;
/// A reply is cut short once its bodies come to this, or to this share of the memory for one request.
const REPLY_BYTES_MAX: usize = 64 << 20;
const REPLY_CAPACITY_DIVISOR: usize = 16;
/// The rest of a message, with its JSON.
const MESSAGE_BYTES: usize = 250;

#[derive(Clone)]
pub struct MessageBodies {
    store: Store,
    memory: Memory,
    blobs: Cache<BlobId, Bytes>,
}

impl MessageBodies {
    pub fn new(store: &Store, memory: &Memory) -> Self {
        /// The cache's own bookkeeping for each blob.
        const ENTRY_BYTES: u32 = 200;
        let blobs = Cache::builder()
            .max_capacity(memory.charge_cache(CACHE_BYTES, CACHE_PERCENT_MAX))
            .weigher(|_, blob: &Bytes| ENTRY_BYTES + blob.len() as u32)
            .eviction_policy(EvictionPolicy::lru());
        Self { store: store.clone(), memory: memory.clone(), blobs: blobs.build() }
    }

    /// How many bytes of bodies one reply should have.
    pub fn reply_bytes(&self) -> usize {
        (self.memory.request_max() / REPLY_CAPACITY_DIVISOR).clamp(1, REPLY_BYTES_MAX)
    }

    pub fn remember(&self, blobs: &[(BlobId, Bytes)]) {
        blobs.iter().for_each(|(id, blob)| self.blobs.insert(*id, blob.clone()));
        // The cache evicts only now and then, which a flood of large blobs would outrun.
        if blobs.len() > 1 {
            self.blobs.run_pending_tasks();
        }
    }

    /// The JSON of each of `bodies`, or `None` where it is damaged, with the memory for a reply of them.
    pub async fn load(&self, bodies: Vec<&Body>) -> Result<Reserved<Vec<Option<Bytes>>>> {
        let mut by_blob: Vec<_> = (0..bodies.len()).collect();
        by_blob.sort_by_key(|&index| bodies[index].blob());
        let groups: Vec<_> = by_blob.chunk_by(|&a, &b| bodies[a].blob() == bodies[b].blob()).collect();
        // A body is held in its blob or in a copy, and in the reply. The blobs of small bodies come on top.
        let bytes = bodies.iter().map(|body| MESSAGE_BYTES + 2 * body.json_bytes()).sum();
        let (mut texts, mut reservation) = (vec![None; bodies.len()], self.memory.reserve(bytes).await?);
        let keeps_blobs = groups.len() <= STEP_BLOBS;
        for step in groups.chunks(STEP_BLOBS) {
            let wanted = step.iter().map(|group| {
                (bodies[group[0]].blob(), group.iter().map(|&index| bodies[index].json_bytes()).sum())
            });
            let blobs = self.blobs(wanted.collect()).await?;
            for (group, blob) in step.iter().zip(&blobs) {
                let Some(blob) = blob else { continue };
                for &index in *group {
                    let text = bodies[index].read(blob);
                    texts[index] =
                        if keeps_blobs { text } else { text.as_deref().map(Bytes::copy_from_slice) };
                }
                reservation.grow_regardless(if keeps_blobs { blob.len().min(BLOB_BYTES) } else { 0 });
            }
        }
        Ok(reservation.hold(texts))
    }

    /// Each blob comes with how many bytes are wanted of it. A body that has no blob is read from an empty one.
    async fn blobs(&self, wanted: Vec<(Option<BlobId>, usize)>) -> Result<Vec<Option<Bytes>>> {
        let cached = |id: Option<BlobId>| id.map_or(Some(Bytes::new()), |id| self.blobs.get(&id));
        let mut blobs: Vec<_> = wanted.iter().map(|&(id, _)| cached(id)).collect();
        let missing = blobs.iter_mut().zip(wanted).filter(|(blob, _)| blob.is_none());
        let (places, ids): (Vec<_>, Vec<_>) =
            missing.filter_map(|(place, (id, bytes))| Some(((place, bytes), id?))).unzip();
        let (stored, damage) = sound_blobs(&self.store, &ids).await?;
        if let Some(error) = damage {
            tracing::error!(%error, "the bodies of some messages are damaged, and those messages are dead");
        }
        for (((place, wanted_bytes), id), blob) in places.into_iter().zip(ids).zip(stored) {
            // A blob whose bodies all go out now would only push out one that is still to be leased.
            if let Some(blob) = blob.as_ref().filter(|blob| blob.len() != wanted_bytes) {
                self.blobs.insert(id, blob.clone());
            }
            *place = blob;
        }
        Ok(blobs)
    }
}
