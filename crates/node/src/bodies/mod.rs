//! Titles and `data`. They live in the store, several to a blob, behind a cache in this
//! process (L1) and optionally one in Redis (L2).
//!
//! A body never changes and its key is never reused, so nothing cached is ever out of date.

mod l2;
mod packer;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hotlist_engine::Item;
use hotlist_model::{BodyId, Code, Duration, Error, Result};
use moka::sync::Cache;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

pub use self::l2::{L2, probe_redis};
pub use self::packer::Packer;
use crate::log::sound_blobs;
use crate::memory::{Memory, Reservation};
use crate::metrics::Metrics;
use crate::replica::Replica;
use crate::tasks::stopped;

const CACHE_BYTES: usize = 128 << 20;
/// The most of the memory that the cache takes by default, and when its size is configured.
const CACHE_PERCENT: usize = 6;
const CACHE_PERCENT_MAX: usize = 25;

/// The `[cache]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheOptions {
    pub max_size: Option<CacheSize>,
    /// How long a body stays in this process after it was loaded.
    pub ttl: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a number of bodies, or a size such as \"256MiB\"")]
pub enum CacheSize {
    Bodies(u64),
    Bytes(bytesize::ByteSize),
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct CacheCounts {
    pub l1_hits: u64,
    pub l1_misses: u64,
    /// Of the misses above, those that Redis had, and those that it had not or was unavailable for.
    pub l2_hits: u64,
    pub l2_misses: u64,
    /// Whether Redis is in use. Null if none is configured.
    pub l2_up: Option<bool>,
}

/// What came of filling in items.
pub struct Filled {
    /// For the items, and for their JSON. Keep it until they are rendered.
    pub reservation: Reservation,
    /// Why some titles or `data` were left null.
    pub error: Option<Error>,
}

impl Filled {
    pub fn complete(self) -> Result<Reservation> {
        self.error.map_or(Ok(self.reservation), Err)
    }
}

type Texts = HashMap<BodyId, Arc<str>>;
type Load = Shared<BoxFuture<'static, Arc<Loaded>>>;

/// The bodies that could be had, and why the others could not.
#[derive(Default)]
struct Loaded {
    texts: Texts,
    error: Option<Error>,
    /// The memory for the texts of large blobs, or why there was none.
    reservation: Option<Result<Reservation>>,
}

impl From<Error> for Loaded {
    fn from(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

#[derive(Clone, Default)]
struct Level {
    hits: Counter,
    misses: Counter,
}

impl Level {
    fn new(metrics: &Metrics, name: &str, place: &str) -> Self {
        let counter = |what, help| metrics.add(&format!("cache_{name}_{what}"), &format!("{help} {place}"));
        Self { hits: counter("hits", "Bodies found in"), misses: counter("misses", "Bodies not found in") }
    }

    fn count(&self, hits: usize, misses: usize) {
        self.hits.inc_by(hits as u64);
        self.misses.inc_by(misses as u64);
    }
}

#[derive(Clone)]
pub struct Bodies {
    replica: Replica,
    memory: Memory,
    cache: Cache<BodyId, Arc<str>>,
    l2: Option<Arc<L2>>,
    /// The load that will bring each body that is on its way.
    loading: Arc<Mutex<HashMap<BodyId, Load>>>,
    levels: [Level; 2],
    /// The node's, which outlasts those of its readers.
    runtime: Handle,
}

impl Bodies {
    pub fn new(
        replica: &Replica,
        l2: Option<L2>,
        options: &CacheOptions,
        memory: &Memory,
        metrics: &Metrics,
    ) -> Self {
        /// The cache's own bookkeeping for each body.
        const ENTRY_BYTES: u64 = 200;
        // A limit on the number of bodies is kept by giving each at least its share of the capacity.
        let (capacity, least_weight) = match options.max_size {
            None => (memory.charge_cache(CACHE_BYTES, CACHE_PERCENT), 0),
            Some(CacheSize::Bytes(bytes)) => (memory.charge_cache(bytes.0 as usize, CACHE_PERCENT_MAX), 0),
            Some(CacheSize::Bodies(count)) => {
                let capacity =
                    memory.charge_cache((count as usize).saturating_mul(64 << 10), CACHE_PERCENT_MAX);
                (capacity, capacity / count.max(1))
            }
        };
        let weigh =
            move |_: &BodyId, text: &Arc<str>| least_weight.max(ENTRY_BYTES + text.len() as u64) as u32;
        let mut cache = Cache::builder().max_capacity(capacity).weigher(weigh);
        if let Some(ttl) = options.ttl {
            cache = cache.time_to_live(ttl.min(Duration::days(3650)).into());
        }
        let levels = [Level::new(metrics, "l1", "this process"), Level::new(metrics, "l2", "Redis")];
        Self {
            replica: replica.clone(),
            memory: memory.clone(),
            cache: cache.build(),
            l2: l2.map(Arc::new),
            loading: Arc::default(),
            levels,
            runtime: Handle::current(),
        }
    }

    pub fn counts(&self) -> CacheCounts {
        let [(l1_hits, l1_misses), (l2_hits, l2_misses)] =
            self.levels.each_ref().map(|level| (level.hits.get(), level.misses.get()));
        CacheCounts { l1_hits, l1_misses, l2_hits, l2_misses, l2_up: self.l2.as_ref().map(|l2| l2.is_up()) }
    }

    /// The load of each of `bodies`: one that is under way, or else a new one for all the rest.
    fn loads(&self, bodies: Vec<BodyId>, outage: Option<Error>) -> Vec<(BodyId, Load)> {
        let mut loading = self.loading.lock();
        let new: Vec<_> = bodies.iter().copied().filter(|body| !loading.contains_key(body)).collect();
        if !new.is_empty() {
            // In a task of its own, so that it finishes for the others if this reader gives up.
            let task = self.runtime.spawn(self.clone().load(new.clone(), outage));
            let ended = |_| Loaded::from(stopped());
            let load = task.map(move |loaded| loaded.unwrap_or_else(ended).into()).boxed().shared();
            loading.extend(new.into_iter().map(|body| (body, load.clone())));
        }
        bodies.into_iter().map(|body| (body, loading[&body].clone())).collect()
    }

    async fn load(self, bodies: Vec<BodyId>, outage: Option<Error>) -> Loaded {
        let mut texts = self.read_l2(&bodies).await;
        let missing: Vec<_> = bodies.iter().copied().filter(|body| !texts.contains_key(body)).collect();
        let Loaded { texts: stored, error, reservation } = match outage {
            None => self.read_store(&missing).await.unwrap_or_else(Loaded::from),
            Some(error) => error.into(),
        };
        if let Some(l2) = &self.l2 {
            l2.put_many(stored.iter().map(|(&body, text)| (body, text.clone())).collect());
        }
        texts.extend(stored);
        texts.iter().for_each(|(&body, text)| self.cache.insert(body, text.clone()));
        let mut loading = self.loading.lock();
        bodies.iter().for_each(|body| drop(loading.remove(body)));
        Loaded { texts, error, reservation }
    }

    async fn read_l2(&self, bodies: &[BodyId]) -> Texts {
        let Some(l2) = &self.l2 else { return Texts::new() };
        let texts: Texts = l2.get_many(bodies).await.collect();
        self.levels[1].count(texts.len(), bodies.len() - texts.len());
        texts
    }

    async fn read_store(&self, bodies: &[BodyId]) -> Result<Loaded> {
        /// Smaller blobs are not worth refusing a page for, as a load has only a few.
        const LARGE_BLOB_BYTES: usize = 32 << 10;
        /// The database driver's, the blob and the text.
        const COPIES: usize = 3;
        if bodies.is_empty() {
            return Ok(Loaded::default());
        }
        let mut ids: Vec<_> = bodies.iter().map(|body| body.blob()).collect();
        ids.sort_unstable();
        ids.dedup();
        let (store, mut reservation) = (self.replica.store(), self.memory.reservation());
        let bytes = store.large_blob_bytes(&ids, LARGE_BLOB_BYTES).await?;
        if let Err(refusal) = reservation.grow(bytes * COPIES) {
            return Ok(Loaded { reservation: Some(Err(refusal)), ..Loaded::default() });
        }
        let (blobs, error) = sound_blobs(store, &ids).await?;
        if let Some(error) = &error {
            tracing::error!(%error, "some titles or data are damaged; send their items again");
        }
        let text = |&body: &BodyId| {
            let blob = blobs[ids.binary_search(&body.blob()).ok()?].as_ref()?;
            Some((body, Arc::from(packer::unpack(blob, body)?)))
        };
        let texts = bodies.iter().filter_map(text).collect();
        reservation.shrink_to(bytes);
        Ok(Loaded { texts, error, reservation: Some(Ok(reservation)) })
    }

    /// Fills in the titles and `data` of `items`. It fails only for want of memory: if the store fails,
    /// those that could be had are filled in all the same.
    pub async fn fill(&self, mut items: Vec<&mut Item>) -> Result<Filled> {
        /// The size of a body is not known until it is loaded, so they are loaded a few at a time.
        const STEP_ITEMS: usize = 32;
        /// Text is held in its item, and as JSON in a buffer that may be twice as large as it needs.
        const COPIES: usize = 3;
        /// The rest of a row, with its JSON, and each of its channels.
        const ROW_BYTES: usize = 1500;
        const CHANNEL_BYTES: usize = 150;
        let (mut reservation, mut error) = (self.memory.reservation(), None);
        for items in items.chunks_mut(STEP_ITEMS) {
            let texts = self.texts(items.iter().flat_map(|item| item.bodies()).collect(), &mut error).await?;
            let rows: usize = items.iter().map(|item| ROW_BYTES + item.channels.len() * CHANNEL_BYTES).sum();
            reservation.grow(rows + texts.values().map(|text| text.len() * COPIES).sum::<usize>())?;
            items.iter_mut().for_each(|item| item.fill(|body| texts.get(&body).map(|text| text.to_string())));
        }
        Ok(Filled { reservation, error })
    }

    /// Once `error` says that the database is unavailable, only the caches are asked.
    async fn texts(&self, mut missing: Vec<BodyId>, error: &mut Option<Error>) -> Result<Texts> {
        let mut texts = Texts::new();
        missing.retain(|&body| self.cache.get(&body).map(|text| texts.insert(body, text)).is_none());
        self.levels[0].count(texts.len(), missing.len());
        let outage = self
            .replica
            .progress()
            .check()
            .err()
            .or(error.clone().filter(|error| error.code == Code::Unavailable));
        for (body, load) in self.loads(missing, outage) {
            let loaded = load.await;
            if let Some(Err(refusal)) = &loaded.reservation {
                return Err(refusal.clone());
            }
            match loaded.texts.get(&body) {
                Some(text) => drop(texts.insert(body, text.clone())),
                None => *error = Some(loaded.error.clone().unwrap_or_else(freed)),
            }
        }
        Ok(texts)
    }
}

fn freed() -> Error {
    Code::Unavailable.error("a title has been replaced and freed since this node read the log")
}
