//! Reading lists. A page is ranked and rendered once, and then served until it is `refresh` old.
//!
//! Moderation cannot wait for that. It raises the replica's epoch before it is acknowledged, and a page
//! from an older epoch is never served.

mod page;

use std::sync::Arc;

use hotlist_engine::{BoardSpec, Explanation, Items, ListQuery, Page, Selection, Turn};
use hotlist_model::{Code, Duration, Error, Limits, OwnedId, Result, Timestamp, limits};
use moka::future::Cache;
use moka::ops::compute::Op;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

pub use self::page::RenderedPage;
use self::page::{Freshness, PageKey};
use crate::bodies::Bodies;
use crate::memory::Memory;
use crate::offload::offload;
use crate::replica::Replica;
use crate::tasks::stopped;
use crate::time::Time;

/// How long a reader waits for a new page before it is given the old one, with its old `as_of`.
const STALE_PAGE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);
/// How long a list that is not `fresh` waits for this node's own latest writes to be followed. That takes
/// long only behind a large write of another node, and `as_of` then says what the list holds.
const OWN_WRITES_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(200);
/// The cache frees the keys that it has evicted only some hundreds of entries later, outside the budget. So
/// a query with a larger key, which is one reader's own and seldom repeated, is not cached.
const CACHED_KEY_BYTES_MAX: usize = 16 << 10;

#[derive(Clone)]
pub struct ListService(Arc<Shared>);

struct Shared {
    replica: Replica,
    bodies: Bodies,
    memory: Memory,
    limits: Arc<Limits>,
    time: Arc<Time>,
    pages: Cache<PageKey, Arc<RenderedPage>>,
}

impl ListService {
    pub(crate) fn new(
        replica: &Replica,
        bodies: &Bodies,
        memory: &Memory,
        limits: &Arc<Limits>,
        time: &Arc<Time>,
    ) -> Self {
        Self(Arc::new(Shared {
            replica: replica.clone(),
            bodies: bodies.clone(),
            memory: memory.clone(),
            limits: limits.clone(),
            time: time.clone(),
            pages: page::cache(memory),
        }))
    }

    /// A page of a board. It is at most `refresh` old, and holds every act of moderation so far.
    pub async fn page(&self, board: &str, query: ListQuery) -> Result<Arc<RenderedPage>> {
        self.check_limit(&query)?;
        let (Shared { replica, time, pages, .. }, key) = (&*self.0, (board.to_owned(), query));
        if key.1.fresh {
            replica.sync().await?;
            let page = Box::pin(self.rank(&key)).await?;
            let incomplete = || Code::Unavailable.error("some titles or data could not be loaded");
            return if page.page.incomplete { Err(incomplete()) } else { Ok(page) };
        }
        if page::key_bytes(&key) > CACHED_KEY_BYTES_MAX {
            return Box::pin(self.rank(&key)).await;
        }
        let (epoch, now) = (replica.epoch(), time.now());
        match pages.get(&key).await {
            Some(page) if page.is_current(epoch, now) => {
                if page.is_due_for_renewal(now) {
                    page.mark_renewed();
                    self.renew(key, epoch, page.expires_at());
                }
                Ok(page)
            }
            old => {
                Box::pin(self.refresh(key, old.filter(|old| old.freshness.epoch >= epoch), epoch, now)).await
            }
        }
    }

    /// Whether [`page`](Self::page) would do no more than give this one, for the query that it came from.
    pub fn is_current(&self, page: &RenderedPage) -> bool {
        let now = self.0.time.now();
        page.is_current(self.0.replica.epoch(), now) && !page.is_due_for_renewal(now)
    }

    /// Waits for a new page, but not for long if there is an `old` one. The ranking stops if the reader
    /// goes away, and goes on for later readers if this one is given the old page.
    async fn refresh(
        &self,
        key: PageKey,
        old: Option<Arc<RenderedPage>>,
        epoch: u64,
        now: Timestamp,
    ) -> Result<Arc<RenderedPage>> {
        let mut task = AbortOnDropHandle::new(self.renew(key, epoch, now));
        let refreshed = match (timeout(STALE_PAGE_TIMEOUT, &mut task).await, old) {
            (Ok(Ok(Err(error))), Some(old)) if error.code == Code::Unavailable => return Ok(old),
            (Ok(refreshed), _) => refreshed,
            (Err(_), Some(old)) => {
                task.detach();
                return Ok(old);
            }
            (Err(_), None) => task.await,
        };
        refreshed.map_err(|_| stopped())?
    }

    /// Ranks a page that will do at `now`: once, however many readers are waiting for it.
    fn renew(&self, key: PageKey, epoch: u64, now: Timestamp) -> JoinHandle<Result<Arc<RenderedPage>>> {
        let lists = self.clone();
        tokio::spawn(async move {
            let entry = lists.0.pages.entry_by_ref(&key).and_try_compute_with(async |page| match page {
                Some(page) if page.value().is_current(epoch, now) => Ok(Op::Nop),
                old => lists.rank(&key).await.map(|new| {
                    // While the database is unavailable, an older page with its titles is the better one.
                    let is_better = |old: &RenderedPage| old.freshness.epoch >= epoch && !old.page.incomplete;
                    let keeps = new.page.incomplete
                        && lists.0.replica.progress().check().is_err()
                        && old.is_some_and(|old| is_better(old.value()));
                    if keeps { Op::Nop } else { Op::Put(new) }
                }),
            });
            Ok(entry.await?.unwrap().into_value())
        })
    }

    async fn rank(&self, key: &PageKey) -> Result<Arc<RenderedPage>> {
        let attempt = async || {
            let (board, query) = key.clone();
            let refresh = self.0.replica.catalog().board(&board)?.refresh();
            self.render(refresh, page::key_bytes(key), move |items, now| items.list(&board, &query, now))
                .await
        };
        // Another node may have saved the board, or freed a title, a moment ago.
        let page = attempt().await;
        let is_behind =
            page.as_ref().map_or_else(|error| error.code == Code::NotFound, |page| page.page.incomplete);
        if is_behind && self.0.replica.sync().await.is_ok() { attempt().await } else { page }
    }

    /// A page of a board that is not saved.
    pub async fn preview(&self, spec: &BoardSpec, query: ListQuery) -> Result<Arc<RenderedPage>> {
        self.check_limit(&query)?;
        self.0.replica.sync().await.or_else(|error| if query.fresh { Err(error) } else { Ok(()) })?;
        let board = self.0.replica.catalog().compile("preview", spec, &self.0.limits)?;
        self.render(Duration::ZERO, 0, move |items, now| items.preview(&board, &query, now)).await
    }

    /// `query_bytes` is the memory that the query itself holds meanwhile.
    async fn render(
        &self,
        refresh: Duration,
        query_bytes: usize,
        rank: impl FnOnce(&mut Items, Timestamp) -> Result<Turn<Page>> + Send + 'static,
    ) -> Result<Arc<RenderedPage>> {
        let Shared { replica, bodies, memory, time, .. } = &*self.0;
        let _query = memory.reserve(query_bytes).await?;
        timeout(OWN_WRITES_TIMEOUT, replica.barrier()).await.ok();
        let (epoch, complete_until, clock) = (replica.epoch(), replica.complete_until(), time.clone());
        let mut page = replica.items_in_turns(move |items| rank(items, clock.now())).await?;
        let freshness = Freshness { epoch, ranked_at: page.as_of.min(time.now()), refresh };
        page.as_of = page.as_of.min(complete_until);
        let filled = bodies.fill(page.items.iter_mut().map(|row| &mut row.item).collect()).await?;
        page.incomplete = filled.error.is_some();
        let reservation = filled.reservation;
        Ok(offload(reservation.bytes() / 2, move || RenderedPage::new(page, freshness, reservation))
            .await
            .into())
    }

    /// `rendered` with each row's `mine`: the standing votes of `actor`, which are never cached.
    pub async fn with_votes(&self, rendered: &RenderedPage, actor: OwnedId) -> Result<Arc<RenderedPage>> {
        let Shared { replica, memory, time, .. } = &*self.0;
        let reservation = memory.reserve(rendered.reservation.bytes() + 2 * rendered.json.len()).await?;
        let (mut page, freshness, now) = (rendered.page.clone(), rendered.freshness, time.now());
        let ids = page.items.iter().map(|row| row.item.id.clone()).collect();
        replica.barrier().await?;
        let votes = replica.items_in_turns(move |items| items.votes_of(actor, ids, now)).await?;
        page.items.iter_mut().zip(votes).for_each(|(row, kinds)| row.mine = Some(kinds));
        Ok(offload(rendered.json.len(), move || RenderedPage::new(page, freshness, reservation)).await.into())
    }

    /// An item's rank and the terms of its score, or the reason that it is not listed.
    pub async fn explain(&self, board: &str, id: OwnedId, selection: Selection) -> Result<Explanation> {
        let (replica, board, time) = (&self.0.replica, board.to_owned(), self.0.time.clone());
        replica.sync().await.ok();
        let complete_until = replica.complete_until();
        let explanation =
            replica.items_in_turns(move |items| items.explain(&board, id, &selection, time.now())).await?;
        Ok(Explanation { as_of: explanation.as_of.min(complete_until), ..explanation })
    }

    /// The first page of the list over all, within this node's limit on a page.
    pub fn default_query(&self) -> ListQuery {
        let query = ListQuery::default();
        ListQuery { limit: query.limit.min(self.0.limits.page_items as usize), ..query }
    }

    fn check_limit(&self, query: &ListQuery) -> Result<()> {
        if query.limit == 0 {
            return Err(Error::invalid("limit: expected at least 1, found 0"));
        }
        limits::check("items in a page", query.limit, self.0.limits.page_items)
            .map_err(|error| error.at("limit"))
    }
}
