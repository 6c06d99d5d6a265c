//! Lists.
//!
//! A list is the boards of a `then` chain, one after another (`chain`). Each board takes two phases:
//!
//! 1. Gathering (`gather`): each shard brings its scores up to date and finds its `members`. This
//!    needs the shards, so it runs on their thread, in as many turns as it takes.
//! 2. Ordering: the members of all shards form a `pool`, from which the wanted places are selected
//!    (`select`) or spread out (`caps`). A pool borrows nothing. So ordering is first tried on the
//!    spot, and moves to another thread if it proves slow or large (`meter`).
//!
//! The result is a few ids with their scores. The last turn reads those items, and leaves out any
//! that can no longer be listed. The caches behind all this stay within a `budget`.
//!
//! Invariant: a read gathers each shard once for each board, at a time that it fixes when it begins.
//! So it ends whatever else happens, and it holds every write that came before it.

mod budget;
mod caps;
mod chain;
mod cursor;
mod explain;
mod gather;
mod members;
mod meter;
mod pool;
mod select;
mod spread;

use std::sync::Arc;

use hashbrown::HashMap;
use hotlist_formula::Clock;
use hotlist_model::{Duration, OwnedId, Result, Timestamp};
use serde::Serialize;

use self::budget::CacheBudget;
pub(crate) use self::budget::Windows;
use self::chain::{ChainRead, Found, Goal, Ranked};
use self::cursor::PageCursor;
pub use self::explain::Explanation;
use crate::shard::Scorer;
use crate::{Board, Item, Items, Turn};

/// Which items a list is of. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    /// Items in any of these, unless there are none.
    pub channels: Vec<OwnedId>,
    pub author: Option<OwnedId>,
    pub exclude_authors: Vec<OwnedId>,
    pub published_after: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    Offset(usize),
    /// The `next_cursor` of the page before.
    Cursor(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListQuery {
    pub selection: Selection,
    pub start: Start,
    pub limit: usize,
    /// Ranks at this very moment, and holds every write that was acknowledged before it.
    pub fresh: bool,
}

impl Default for ListQuery {
    fn default() -> Self {
        Self { selection: Selection::default(), start: Start::Offset(0), limit: 30, fresh: false }
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Page {
    pub items: Vec<Row>,
    /// The length of the whole list.
    pub total: usize,
    /// Null on the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
    /// The list holds every write before this time.
    pub as_of: Timestamp,
    /// Present if some titles or `data` could not be loaded, and so are null.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Row {
    /// Counts from 1.
    pub rank: usize,
    pub score: f64,
    /// The board that ranked this row: the one asked for, or one that continues it.
    pub board: String,
    #[serde(flatten)]
    pub item: Item,
    /// With `actor`, the kinds of that actor's standing votes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mine: Option<Vec<String>>,
}

/// Where reads change from one method to another. No result depends on these. Tests lower them, to
/// reach every path with few items.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// The work after which a phase of a read ends its turn, in about nanoseconds of one core.
    pub turn_work: usize,
    /// Ordering that needs more memory than this moves to another thread.
    pub turn_bytes: usize,
    /// A page is found by sorting all places before it, if there are no more than these.
    pub sorted_offset_max: usize,
    /// How many members are sampled to find a deeper page.
    pub sample_size: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { turn_work: 4_000_000, turn_bytes: 4 << 20, sorted_offset_max: 4000, sample_size: 2048 }
    }
}

/// What lists keep beside the shards. None of it is stored.
#[derive(Debug, Default)]
pub(crate) struct Ranking {
    /// The time at which each board that reads the clock was last scored. Moving it rescores every
    /// item, so the lists of one board share it for its [`leeway`].
    pub clocks: HashMap<String, Timestamp>,
    budget: CacheBudget,
    thresholds: Thresholds,
}

/// How far a new page may already lag. It is served for the other half of `refresh`.
fn leeway(board: &Board) -> Duration {
    Duration(board.refresh().0 / 2)
}

impl Items {
    /// A page of a saved board. Titles and `data` are left to [`Item::fill`].
    pub fn list(&mut self, board: &str, query: &ListQuery, now: Timestamp) -> Result<Turn<Page>> {
        let board = self.catalog.board(board)?.clone();
        self.page(board, query.clone(), now)
    }

    /// A page of a board that is not saved.
    pub fn preview(&mut self, board: &Arc<Board>, query: &ListQuery, now: Timestamp) -> Result<Turn<Page>> {
        self.page(board.clone(), ListQuery { fresh: true, ..query.clone() }, now)
    }

    pub fn set_thresholds(&mut self, thresholds: Thresholds) {
        self.ranking.thresholds = thresholds;
    }

    fn page(&mut self, board: Arc<Board>, query: ListQuery, now: Timestamp) -> Result<Turn<Page>> {
        let tasks =
            if query.fresh { self.everything() } else { self.all_but_events_from(now - leeway(&board)) };
        self.when_done(tasks, move |items| items.rank(&board, query, now))
    }

    fn rank(&mut self, board: &Arc<Board>, query: ListQuery, now: Timestamp) -> Result<Turn<Page>> {
        let chain = self.clocked_chain(board, query.fresh, now)?;
        let scored_at = chain.iter().map(|(_, clock)| clock.now).min().unwrap_or(now);
        let subject = PageCursor::subject(&board.name, &query.selection);
        let (mut cursor, published_through) = match &query.start {
            &Start::Offset(offset) => (PageCursor::at(offset, scored_at), None),
            Start::Cursor(text) => {
                PageCursor::decode(text, subject).map(|cursor| (cursor.clone(), Some(cursor.began)))?
            }
        };
        let as_of = scored_at.min(self.done_until());

        let (limit, goal) = (query.limit, Goal::Places(cursor.places_needed(query.limit)));
        let read = ChainRead::new(self, chain, query.selection, published_through, goal);
        read.run(self, move |items, Found { mut places, total }| {
            let salt = *items.shards().1.salt;
            let more = cursor.cut_page(&mut places, limit, &salt);
            let rows = items.rows(&places, cursor.position(), now);
            cursor.advance(rows.iter().map(|row| row.item.id.id()), &salt);
            Ok(Turn::Done(Page {
                total: total - (places.len() - rows.len()),
                items: rows,
                next_cursor: more.then(|| cursor.encode(subject)),
                as_of,
                incomplete: false,
            }))
        })
    }

    /// The rows of a page that has so many places `before` it. An item is left out if it was hidden
    /// or deleted, or its author was blocked, since it was ranked.
    fn rows(&mut self, places: &[Ranked], before: usize, now: Timestamp) -> Vec<Row> {
        let now = self.reading_time(now);
        let (shards, shared) = self.shards();
        let clock = Clock { now, midnight: shared.zone.midnight(now) };
        let mut rows = Vec::with_capacity(places.len());
        for Ranked { id, score, board } in places {
            let shard = &shards[id.id().shard()];
            let scorer = Scorer::new(&shard.items, &shard.counts, clock, &shared);
            if let Some(slot) = shard.items.find_any(id.id()).filter(|&slot| scorer.listed_from(slot) <= now)
            {
                let (rank, item) = (before + rows.len() + 1, Item::read(shard, slot, &shared));
                rows.push(Row { rank, score: *score, board: board.name.clone(), item, mine: None });
            }
        }
        rows
    }

    /// `board` and the boards that continue it, each with the time at which to score it.
    fn clocked_chain(
        &mut self,
        board: &Arc<Board>,
        fresh: bool,
        now: Timestamp,
    ) -> Result<Vec<(Arc<Board>, Clock)>> {
        let (now, zone) = (self.reading_time(now), self.catalog.zone());
        let shared_for = leeway(board);
        let clocked = |board: Arc<Board>| {
            let last = self.ranking.clocks.entry_ref(&board.name).or_insert(now);
            if fresh || !board.reads_clock() || !(Duration::ZERO..shared_for).contains(&(now - *last)) {
                *last = now;
            }
            (board, Clock { now: *last, midnight: zone.midnight(*last) })
        };
        Ok(self.catalog.chain(board)?.into_iter().map(clocked).collect())
    }
}
