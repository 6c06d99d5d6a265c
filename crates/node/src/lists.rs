//! Reading lists. A page is ranked and rendered once, and then served until it is `refresh` old.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use hotlist_engine::{BoardSpec, Explanation, ListQuery, Page, Selection, State};
use hotlist_model::{Code, Duration, Error, OwnedId, Result, Timestamp, limits};
use moka::future::Cache;
use moka::ops::compute::Op;
use tokio::task::JoinHandle;

use crate::engine::stopped;
use crate::{Holding, Node};

const HEADS_BYTES_MAX: u64 = 64 << 20;
/// How long a reader waits for a new page before it is given the old one, with its old `as_of`.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

/// A page, ranked and rendered.
#[derive(Debug)]
pub struct Head {
    pub page: Page,
    pub json: Bytes,
    /// A weak entity tag. It covers the rows and the total, so a page that has not changed keeps it.
    pub etag: Bytes,
    epoch: u64,
    /// By this node's clock.
    ranked_at: Timestamp,
    refresh: Duration,
    /// Whether the next page is being ranked already.
    is_renewed: AtomicBool,
}

impl Head {
    fn new(page: Page, epoch: u64, ranked_at: Timestamp, refresh: Duration) -> Self {
        let json = serde_json::to_string(&page).expect("a page renders");
        let content = json.rfind(",\"next_cursor\":").map_or(&*json, |end| &json[..end]);
        let etag = format!("W/\"{:016x}\"", rapidhash::v3::rapidhash_v3(content.as_bytes())).into();
        Self { page, json: json.into(), etag, epoch, ranked_at, refresh, is_renewed: false.into() }
    }

    /// Whether it will do for a reader who came at `now`, in `epoch`.
    fn is_current(&self, epoch: u64, now: Timestamp) -> bool {
        self.epoch >= epoch && now - self.ranked_at < self.refresh
    }

    /// A page that is read in the last eighth of its time is ranked anew meanwhile, so that the
    /// readers of a busy list never all wait for that. This is the end of the time, if it is so near.
    fn due_end(&self, now: Timestamp) -> Option<Timestamp> {
        let end = self.ranked_at + self.refresh;
        ((end - now).0 < self.refresh.0 / 8 && !self.is_renewed.load(Relaxed)).then_some(end)
    }

    /// How long until a reader would be given a newer page.
    pub fn time_left(&self, now: Timestamp) -> Duration {
        (self.ranked_at + self.refresh - now).min(self.refresh)
    }
}

/// The pages that were served lately, by board and query.
pub struct Heads(Cache<Key, Arc<Head>>);

type Key = (String, ListQuery);

impl Default for Heads {
    fn default() -> Self {
        // A page is held twice, as rows and as JSON, and its key may hold a cursor.
        let bytes = |_: &Key, head: &Arc<Head>| u32::try_from(head.json.len() * 4 + 512).unwrap_or(u32::MAX);
        let cache = Cache::builder().max_capacity(HEADS_BYTES_MAX).weigher(bytes);
        Self(cache.eviction_policy(moka::policy::EvictionPolicy::lru()).build())
    }
}

impl Node {
    /// A page of a board. It is at most `refresh` old, and holds every act of moderation so far.
    pub async fn list(&self, board: &str, query: ListQuery) -> Result<Arc<Head>> {
        self.check_page(&query)?;
        if query.fresh {
            self.sync().await?;
            let head = Box::pin(self.rank(board.to_owned(), query)).await?;
            let incomplete = || Code::Unavailable.error("some titles or data could not be loaded");
            return if head.page.incomplete { Err(incomplete()) } else { Ok(head) };
        }
        let (key, epoch, now) = ((board.to_owned(), query), self.0.engine.published.epoch(), self.now());
        match self.0.heads.0.get(&key).await {
            Some(head) if head.is_current(epoch, now) => {
                if let Some(end) = head.due_end(now) {
                    head.is_renewed.store(true, Relaxed);
                    self.renew(key, epoch, end);
                }
                Ok(head)
            }
            old => Box::pin(self.refresh(key, old.filter(|old| old.epoch >= epoch), epoch, now)).await,
        }
    }

    /// Whether [`list`](Self::list) would do no more than give this page, for the query that it came from.
    pub fn is_current(&self, head: &Head) -> bool {
        let now = self.now();
        head.is_current(self.0.engine.published.epoch(), now) && head.due_end(now).is_none()
    }

    /// Waits for a new page, but not for long if there is an `old` one.
    async fn refresh(
        &self,
        key: Key,
        old: Option<Arc<Head>>,
        epoch: u64,
        now: Timestamp,
    ) -> Result<Arc<Head>> {
        let mut task = self.renew(key, epoch, now);
        let refreshed = match (tokio::time::timeout(PATIENCE, &mut task).await, old) {
            (Ok(refreshed), _) => refreshed,
            (Err(_), Some(old)) => return Ok(old),
            (Err(_), None) => task.await,
        };
        refreshed.map_err(|_| stopped())?
    }

    /// Ranks a page that will do at `now`: once, however many readers are waiting for it.
    fn renew(&self, key: Key, epoch: u64, now: Timestamp) -> JoinHandle<Result<Arc<Head>>> {
        let node = self.clone();
        tokio::spawn(async move {
            let entry = node.0.heads.0.entry(key.clone()).and_try_compute_with(async |head| match head {
                Some(head) if head.value().is_current(epoch, now) => Ok(Op::Nop),
                old => node.rank(key.0, key.1).await.map(|new| {
                    // While the store is away, an older page with its titles is the better one.
                    let is_better = |old: &Head| old.epoch >= epoch && !old.page.incomplete;
                    let keeps = new.page.incomplete
                        && node.check_log().is_err()
                        && old.is_some_and(|old| is_better(old.value()));
                    if keeps { Op::Nop } else { Op::Put(new) }
                }),
            });
            Ok(entry.await?.unwrap().into_value())
        })
    }

    async fn rank(&self, board: String, query: ListQuery) -> Result<Arc<Head>> {
        let (board, query) = (Arc::new(board), Arc::new(query));
        if !query.fresh && query.selection.channels.is_empty() && query.selection.author.is_none() {
            self.rescore_ahead(&board).await;
        }
        let attempt = || {
            let (board, query) = (board.clone(), query.clone());
            self.head(move |state, now| {
                Ok((state.list(&board, &query, now)?, state.catalog().board(&board)?.refresh()))
            })
        };
        // Another node may have saved the board, or freed a title, a moment ago.
        let head = attempt().await;
        let is_behind =
            head.as_ref().map_or_else(|error| error.code == Code::NotFound, |head| head.page.incomplete);
        if is_behind && self.sync().await.is_ok() { attempt().await } else { head }
    }

    /// Rescores a board in short turns, so that other readers and the writers come between. The
    /// list does whatever is left, and reports any error.
    async fn rescore_ahead(&self, board: &Arc<String>) {
        const TURNS_MAX: usize = 12;
        for _ in 0..TURNS_MAX {
            let (board, node) = (board.clone(), self.clone());
            if self.0.engine.chore(move |state| state.rescore_ahead(&board, node.now())).await != Ok(Ok(true))
            {
                break;
            }
        }
    }

    /// A page of a board that is not saved.
    pub async fn preview(&self, spec: &BoardSpec, query: ListQuery) -> Result<Arc<Head>> {
        self.check_page(&query)?;
        self.sync().await.or_else(|error| if query.fresh { Err(error) } else { Ok(()) })?;
        let board = self.catalog().compile("preview", spec, self.limits())?;
        self.head(move |state, now| Ok((state.preview(&board, &query, now)?, Duration::ZERO))).await
    }

    async fn head(
        &self,
        rank: impl FnOnce(&mut State, Timestamp) -> Result<(Page, Duration)> + Send + 'static,
    ) -> Result<Arc<Head>> {
        let (node, known_at) = (self.clone(), self.known_at());
        let ranked = self.query(move |state| {
            let now = node.now();
            Result::<_>::Ok((rank(state, now)?, node.0.engine.published.epoch(), now))
        });
        let ((mut page, refresh), epoch, now) = ranked.await??;
        let ranked_at = page.as_of.min(now);
        page.as_of = page.as_of.min(known_at);
        let filled = self.fill(page.items.iter_mut().map(|row| &mut row.item).collect()).await;
        let holding = match filled {
            Err(error) if matches!(error.code, Code::Overloaded | Code::StorageFull) => return Err(error),
            filled => filled.ok(),
        };
        page.incomplete = holding.is_none();
        let bytes = holding.as_ref().map_or(usize::MAX, Holding::bytes);
        Ok(Self::offload(bytes, move || Head::new(page, epoch, ranked_at, refresh)).await.into())
    }

    /// `head` with each row's `mine`: the standing votes of `actor`, which are never cached.
    pub async fn with_votes(&self, head: &Head, actor: OwnedId) -> Result<Arc<Head>> {
        let (mut page, now) = (head.page.clone(), self.now());
        let marked = self.query(move |state| {
            page.items
                .iter_mut()
                .for_each(|row| row.mine = Some(state.votes_of(actor.id(), row.item.id.id(), now)));
            page
        });
        Ok(Head::new(marked.await?, head.epoch, head.ranked_at, head.refresh).into())
    }

    /// An item's rank and the terms of its score, or the reason that it is not listed.
    pub async fn explain(&self, board: &str, id: OwnedId, selection: Selection) -> Result<Explanation> {
        self.sync().await.ok();
        let (board, node, known_at) = (board.to_owned(), self.clone(), self.known_at());
        let explanation =
            self.query(move |state| state.explain(&board, id.id(), &selection, node.now())).await??;
        Ok(Explanation { as_of: explanation.as_of.min(known_at), ..explanation })
    }

    /// The first page of the list over all, within this node's limit on a page.
    pub fn default_query(&self) -> ListQuery {
        let query = ListQuery::default();
        ListQuery { limit: query.limit.min(self.limits().page_items as usize), ..query }
    }

    fn check_page(&self, query: &ListQuery) -> Result<()> {
        if query.limit == 0 {
            return Err(Error::invalid("limit: expected at least 1, found 0"));
        }
        limits::check("items in a page", query.limit, self.limits().page_items)
            .map_err(|error| error.at("limit"))
    }
}
