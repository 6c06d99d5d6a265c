//! A page that has been ranked and rendered, and the cache of such pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use hotlist_engine::{ListQuery, Page, Start};
use hotlist_model::{Duration, OwnedId, Timestamp};
use moka::future::Cache;
use moka::policy::EvictionPolicy;

use crate::memory::{Memory, Reservation};

const CACHE_BYTES: usize = 64 << 20;
const CACHE_PERCENT_MAX: usize = 3;

pub struct RenderedPage {
    pub page: Page,
    /// It stays charged to the budget until the last reply that shares it has been sent.
    pub json: Bytes,
    /// A weak entity tag. It covers the rows and the total, so a page that has not changed keeps it.
    pub etag: Bytes,
    pub(super) freshness: Freshness,
    /// Whether the next page is being ranked already.
    is_renewed: AtomicBool,
    /// For the rows in `page`.
    pub(super) reservation: Reservation,
}

#[derive(Clone, Copy)]
pub(super) struct Freshness {
    pub epoch: u64,
    /// By this node's clock.
    pub ranked_at: Timestamp,
    pub refresh: Duration,
}

impl RenderedPage {
    /// `reservation` is for the rows and their JSON together.
    pub(super) fn new(page: Page, freshness: Freshness, mut reservation: Reservation) -> Self {
        let json = serde_json::to_string(&page).expect("a page renders");
        let content = json.rfind(",\"next_cursor\":").map_or(&*json, |end| &json[..end]);
        let etag = format!("W/\"{:016x}\"", rapidhash::v3::rapidhash_v3(content.as_bytes())).into();
        let json = reservation.split_off(reservation.bytes() / 2).attach(json.into());
        reservation.shrink_to(2 * json.len());
        Self { page, json, etag, freshness, is_renewed: false.into(), reservation }
    }

    /// Whether it will do for a reader who came at `now`, in `epoch`.
    pub(super) fn is_current(&self, epoch: u64, now: Timestamp) -> bool {
        self.freshness.epoch >= epoch && now < self.expires_at()
    }

    pub(super) fn expires_at(&self) -> Timestamp {
        self.freshness.ranked_at + self.freshness.refresh
    }

    /// A page that is read in the last eighth of its time is ranked anew meanwhile, so that the
    /// readers of a busy list never all wait for that.
    pub(super) fn is_due_for_renewal(&self, now: Timestamp) -> bool {
        (self.expires_at() - now).0 < self.freshness.refresh.0 / 8 && !self.is_renewed.load(Relaxed)
    }

    pub(super) fn mark_renewed(&self) {
        self.is_renewed.store(true, Relaxed);
    }

    /// How long until a reader would be given a newer page.
    pub fn time_left(&self, now: Timestamp) -> Duration {
        (self.expires_at() - now).min(self.freshness.refresh)
    }
}

impl std::fmt::Debug for RenderedPage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.page.fmt(f)
    }
}

/// A board, and a query of it.
pub(super) type PageKey = (String, ListQuery);

/// The pages that were served lately.
pub(super) fn cache(memory: &Memory) -> Cache<PageKey, Arc<RenderedPage>> {
    let weigh = |key: &PageKey, page: &Arc<RenderedPage>| {
        u32::try_from(key_bytes(key) + page.reservation.bytes() + page.json.len()).unwrap_or(u32::MAX)
    };
    let cache = Cache::builder().max_capacity(memory.charge_cache(CACHE_BYTES, CACHE_PERCENT_MAX));
    cache.weigher(weigh).eviction_policy(EvictionPolicy::lru()).build()
}

/// A key can be far larger than its page: it may hold a cursor, and thousands of authors.
pub(super) fn key_bytes((board, ListQuery { selection, start, .. }): &PageKey) -> usize {
    /// The cache's own bookkeeping for an entry, and the allocator's for a piece of text.
    const ENTRY_BYTES: usize = 512;
    const TEXT_BYTES: usize = 16;
    let ids = selection.channels.iter().chain(&selection.author).chain(&selection.exclude_authors);
    let id_bytes = |id: &OwnedId| size_of::<OwnedId>() + TEXT_BYTES + id.id().with_text(str::len);
    let cursor_bytes = if let Start::Cursor(cursor) = start { cursor.len() } else { 0 };
    ENTRY_BYTES + board.len() + cursor_bytes + ids.map(id_bytes).sum::<usize>()
}
