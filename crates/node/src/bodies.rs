//! Titles and `data`. They live in the store, several to a blob, behind a cache.
//!
//! A body never changes and its key is never reused, so nothing cached is ever out of date.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hotlist_engine::Item;
use hotlist_model::{BlobId, BodyId, Code, Duration, Result};
use hotlist_store::Store;
use moka::sync::Cache;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;

use crate::metrics::Metrics;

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
type Load = Shared<BoxFuture<'static, Result<Arc<Texts>>>>;

#[derive(Clone)]
pub struct Bodies {
    store: Store,
    cache: Cache<BodyId, Arc<str>>,
    /// The load that will bring each body that is on its way.
    loading: Arc<Mutex<HashMap<BodyId, Load>>>,
    pub hits: Counter,
    pub misses: Counter,
}

impl Bodies {
    pub fn new(store: Store, options: &CacheOptions, metrics: &Metrics) -> Self {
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
        let hits = metrics.register("cache_l1_hits", "Bodies found in this process", Counter::default());
        let misses =
            metrics.register("cache_l1_misses", "Bodies not found in this process", Counter::default());
        Self { store, cache: cache.build(), loading: Arc::default(), hits, misses }
    }

    /// Fills in the titles and `data` of `items`, and says how many bytes they come to.
    pub async fn fill(&self, items: Vec<&mut Item>) -> Result<usize> {
        let (mut texts, mut missing) = (Texts::new(), Vec::new());
        for body in items.iter().flat_map(|item| item.bodies()) {
            match self.cache.get(&body) {
                Some(text) => drop(texts.insert(body, text)),
                None => missing.push(body),
            }
        }
        self.hits.inc_by(texts.len() as u64);
        self.misses.inc_by(missing.len() as u64);
        for (body, load) in self.loads(missing) {
            texts.extend(load.await?.get(&body).map(|text| (body, text.clone())));
        }
        items.into_iter().for_each(|item| item.fill(|body| texts.get(&body).map(|text| text.to_string())));
        Ok(texts.values().map(|text| text.len()).sum())
    }

    /// The load of each of `bodies`: one that is under way, or else a new one for all the rest.
    fn loads(&self, bodies: Vec<BodyId>) -> Vec<(BodyId, Load)> {
        let mut loading = self.loading.lock();
        let new: Vec<_> = bodies.iter().copied().filter(|body| !loading.contains_key(body)).collect();
        if !new.is_empty() {
            // In a task of its own, so that it finishes for the others if this reader gives up.
            let task = tokio::spawn(self.clone().load(new.clone()));
            let load = async { task.await.map_err(|_| crate::engine::stopped())? }.boxed().shared();
            loading.extend(new.into_iter().map(|body| (body, load.clone())));
        }
        bodies.into_iter().map(|body| (body, loading[&body].clone())).collect()
    }

    async fn load(self, bodies: Vec<BodyId>) -> Result<Arc<Texts>> {
        let texts = self.read(&bodies).await;
        texts.iter().flatten().for_each(|(&body, text)| self.cache.insert(body, text.clone()));
        let mut loading = self.loading.lock();
        bodies.iter().for_each(|body| drop(loading.remove(body)));
        texts.map(Arc::new)
    }

    async fn read(&self, bodies: &[BodyId]) -> Result<Texts> {
        let mut ids: Vec<_> = bodies.iter().map(|body| body.blob()).collect();
        ids.sort_unstable();
        ids.dedup();
        let blobs = self.store.blobs(&ids).await?;
        let text = |&body: &BodyId| {
            let blob = blobs[ids.binary_search(&body.blob()).ok()?].as_ref()?;
            Some((
                body,
                Arc::from(*postcard::from_bytes::<Vec<&str>>(blob).ok()?.get(usize::from(body.place()))?),
            ))
        };
        let gone =
            || Code::Unavailable.error("a title has been replaced and freed since this node read the log");
        bodies.iter().map(text).collect::<Option<_>>().ok_or_else(gone)
    }
}
