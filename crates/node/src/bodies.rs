//! Titles and `data`. They live in the store, several to a blob, behind a cache in this
//! process (L1) and optionally one in Redis (L2).
//!
//! A body never changes and its key is never reused, so nothing cached is ever out of date.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hotlist_engine::Item;
use hotlist_model::{BlobId, BodyId, Code, Duration, Error, Result};
use hotlist_store::Store;
use moka::sync::Cache;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use tokio::runtime::Handle;

use crate::health::CacheCounts;
use crate::l2::L2;
use crate::metrics::Metrics;
use crate::{Holding, Node};

/// A blob is closed at this size. A larger one would cost more to read for one title, and would keep
/// more replaced titles on disk for the sake of one that is live.
const BLOB_BYTES: usize = 8 << 10;

/// Packs the bodies of one write into blobs.
#[derive(Default)]
pub struct Packer {
    blobs: Vec<(BlobId, Vec<String>)>,
    open_bytes: usize,
}

impl Packer {
    pub fn add(&mut self, text: String) -> BodyId {
        self.open_bytes += text.len();
        if let Some((blob, texts)) = self.blobs.last_mut().filter(|_| self.open_bytes <= BLOB_BYTES)
            && let Ok(place) = u8::try_from(texts.len())
        {
            texts.push(text);
            return BodyId::new(*blob, place);
        }
        let blob = BlobId::fresh();
        self.open_bytes = text.len();
        self.blobs.push((blob, vec![text]));
        BodyId::new(blob, 0)
    }

    pub fn finish(self) -> Vec<(BlobId, Bytes)> {
        let encode = |texts: Vec<String>| postcard::to_stdvec(&texts).expect("text encodes").into();
        self.blobs.into_iter().map(|(blob, texts)| (blob, encode(texts))).collect()
    }
}

/// The `[cache]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheOptions {
    pub max_size: CacheSize,
    /// How long a body stays in this process after it was loaded.
    pub ttl: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a number of bodies, or a size such as \"256MiB\"")]
pub enum CacheSize {
    Bodies(u64),
    Bytes(bytesize::ByteSize),
}

impl Default for CacheOptions {
    fn default() -> Self {
        Self { max_size: CacheSize::Bytes(bytesize::ByteSize::mib(128)), ttl: None }
    }
}

type Texts = HashMap<BodyId, Arc<str>>;
type Load = Shared<BoxFuture<'static, Arc<Loaded>>>;

/// The bodies that could be had, and why the others could not.
#[derive(Default)]
struct Loaded {
    texts: Texts,
    error: Option<Error>,
}

#[derive(Clone, Default)]
struct Level {
    hits: Counter,
    misses: Counter,
}

impl Level {
    fn new(metrics: &Metrics, name: &str, place: &str) -> Self {
        let counter = |what, help| {
            metrics.register(&format!("cache_{name}_{what}"), &format!("{help} {place}"), Counter::default())
        };
        Self { hits: counter("hits", "Bodies found in"), misses: counter("misses", "Bodies not found in") }
    }

    fn count(&self, hits: usize, misses: usize) {
        self.hits.inc_by(hits as u64);
        self.misses.inc_by(misses as u64);
    }
}

#[derive(Clone)]
pub struct Bodies {
    store: Store,
    cache: Cache<BodyId, Arc<str>>,
    l2: Option<Arc<L2>>,
    /// The load that will bring each body that is on its way.
    loading: Arc<Mutex<HashMap<BodyId, Load>>>,
    levels: [Level; 2],
    /// The node's, which outlasts those of its readers.
    runtime: Handle,
}

impl Bodies {
    pub fn new(store: Store, l2: Option<L2>, options: &CacheOptions, metrics: &Metrics) -> Self {
        /// The cache's own bookkeeping for each body.
        const ENTRY_BYTES: u32 = 200;
        let mut cache = match options.max_size {
            CacheSize::Bodies(count) => Cache::builder().max_capacity(count),
            CacheSize::Bytes(bytes) => Cache::builder()
                .max_capacity(bytes.0)
                .weigher(|_, text: &Arc<str>| ENTRY_BYTES + text.len() as u32),
        };
        if let Some(ttl) = options.ttl {
            cache = cache.time_to_live(ttl.min(Duration::days(3650)).into());
        }
        let levels = [Level::new(metrics, "l1", "this process"), Level::new(metrics, "l2", "Redis")];
        Self {
            store,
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
            let ended = |_| Loaded { texts: Texts::new(), error: Some(crate::engine::stopped()) };
            let load = task.map(move |loaded| loaded.unwrap_or_else(ended).into()).boxed().shared();
            loading.extend(new.into_iter().map(|body| (body, load.clone())));
        }
        bodies.into_iter().map(|body| (body, loading[&body].clone())).collect()
    }

    async fn load(self, bodies: Vec<BodyId>, outage: Option<Error>) -> Loaded {
        let mut texts = self.read_l2(&bodies).await;
        let missing: Vec<_> = bodies.iter().copied().filter(|body| !texts.contains_key(body)).collect();
        let Loaded { texts: stored, error } = match outage {
            None => self.read_store(&missing).await,
            error => Loaded { texts: Texts::new(), error },
        };
        if let Some(l2) = &self.l2 {
            l2.put_many(stored.iter().map(|(&body, text)| (body, text.clone())).collect());
        }
        texts.extend(stored);
        texts.iter().for_each(|(&body, text)| self.cache.insert(body, text.clone()));
        let mut loading = self.loading.lock();
        bodies.iter().for_each(|body| drop(loading.remove(body)));
        Loaded { texts, error }
    }

    async fn read_l2(&self, bodies: &[BodyId]) -> Texts {
        let Some(l2) = &self.l2 else { return Texts::new() };
        let texts: Texts = l2.get_many(bodies).await.collect();
        self.levels[1].count(texts.len(), bodies.len() - texts.len());
        texts
    }

    async fn read_store(&self, bodies: &[BodyId]) -> Loaded {
        let mut ids: Vec<_> = bodies.iter().map(|body| body.blob()).collect();
        ids.sort_unstable();
        ids.dedup();
        let (blobs, error) = match self.store.blobs(&ids).await {
            Ok(blobs) => (blobs, None),
            Err(error) if error.code == Code::Damaged => {
                tracing::error!(%error, "some titles or data are damaged; send their items again");
                let mut sound = Vec::new();
                for &id in &ids {
                    sound.push(self.store.blobs(&[id]).await.ok().and_then(|mut one| one.pop()?));
                }
                (sound, Some(error))
            }
            Err(error) => return Loaded { texts: Texts::new(), error: Some(error) },
        };
        let text = |&body: &BodyId| {
            let blob = blobs[ids.binary_search(&body.blob()).ok()?].as_ref()?;
            let texts: Vec<&str> = postcard::from_bytes(blob).ok()?;
            Some((body, Arc::from(*texts.get(usize::from(body.place()))?)))
        };
        Loaded { texts: bodies.iter().filter_map(text).collect(), error }
    }
}

impl Node {
    /// Fills in the titles and `data` of `items`. Keep the holding until they are rendered. If the
    /// store fails, those that could be had are filled in all the same.
    pub(crate) async fn fill(&self, mut items: Vec<&mut Item>) -> Result<Holding> {
        /// Between two steps, a page that outgrows the memory is refused.
        const STEP_ITEMS: usize = 32;
        /// Text is held in its item, as JSON, and in the buffer that the JSON has outgrown.
        const COPIES: usize = 3;
        let (mut holding, mut error) = (self.holding(), None);
        for items in items.chunks_mut(STEP_ITEMS) {
            let texts = self.texts(items.iter().flat_map(|item| item.bodies()).collect(), &mut error).await;
            holding.take_when_full(texts.values().map(|text| text.len() * COPIES).sum())?;
            items.iter_mut().for_each(|item| item.fill(|body| texts.get(&body).map(|text| text.to_string())));
        }
        error.map_or(Ok(holding), Err)
    }

    /// Once `error` says that the store is away, only the caches are asked.
    async fn texts(&self, mut missing: Vec<BodyId>, error: &mut Option<Error>) -> Texts {
        let (bodies, mut texts) = (&self.0.bodies, Texts::new());
        missing.retain(|&body| bodies.cache.get(&body).map(|text| texts.insert(body, text)).is_none());
        bodies.levels[0].count(texts.len(), missing.len());
        let outage = self.check_log().err().or(error.clone().filter(|error| error.code == Code::Unavailable));
        for (body, load) in bodies.loads(missing, outage) {
            let loaded = load.await;
            match loaded.texts.get(&body) {
                Some(text) => drop(texts.insert(body, text.clone())),
                None => *error = Some(loaded.error.clone().unwrap_or_else(freed)),
            }
        }
        texts
    }
}

fn freed() -> Error {
    Code::Unavailable.error("a title has been replaced and freed since this node read the log")
}
