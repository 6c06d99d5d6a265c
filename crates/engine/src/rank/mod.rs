//! Lists.
//!
//! A list is made in three steps. Each shard finds its members and brings their scores up to date
//! (`members`). The best of all shards are merged (`order`) and spread out (`caps`). Then the
//! boards of a `then` chain are joined (`list`), and a page is cut from the result.

mod caps;
mod cursor;
mod explain;
mod list;
mod members;
mod order;

use std::sync::Arc;

use hashbrown::HashMap;
use hotlist_formula::Clock;
use hotlist_model::{Duration, OwnedId, Result, Timestamp};
use serde::Serialize;

use self::cursor::Cursor;
pub use self::explain::Explanation;
use self::list::List;
use crate::shard::Shard;
use crate::{Board, Item, State};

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

/// The time at which each board that reads the clock was last scored. Moving it rescores every
/// item, so the lists of one board share it for its [`leeway`].
pub(crate) type Clocks = HashMap<String, Timestamp>;

/// How far a new page may already lag. It is served for the other half of `refresh`.
fn leeway(board: &Board) -> Duration {
    Duration(board.refresh().0 / 2)
}

impl State {
    /// A page of a saved board. Titles and `data` are left to [`Item::fill`].
    pub fn list(&mut self, board: &str, query: &ListQuery, now: Timestamp) -> Result<Page> {
        let board = self.catalog.board(board)?.clone();
        self.page(&board, query, now)
    }

    /// Does a little of the rescoring that the next list over all of `board` needs, if its formula
    /// reads the clock, and says whether there is more. That way no one turn of the engine is long.
    pub fn rescore_ahead(&mut self, board: &str, now: Timestamp) -> Result<bool> {
        /// About two milliseconds.
        const TURN_ITEMS: usize = 100_000;
        let chain = self.clocked_chain(&self.catalog.board(board)?.clone(), false, now)?;
        let ((shards, shared), (board, clock)) = (self.split(), &chain[0]);
        let is_behind =
            |shard: &&mut Shard| shard.cache.scores(board).is_none_or(|scores| scores.now != clock.now);
        let mut items = 0;
        for shard in shards.iter_mut().filter(|_| board.reads_clock()).filter(is_behind) {
            if items >= TURN_ITEMS {
                return Ok(true);
            }
            items += shard.items.len();
            shard.rescore(board, &shard.all_slots(), *clock, &shared);
        }
        Ok(false)
    }

    /// A page of a board that is not saved.
    pub fn preview(&mut self, board: &Arc<Board>, query: &ListQuery, now: Timestamp) -> Result<Page> {
        let page = self.page(board, &ListQuery { fresh: true, ..query.clone() }, now);
        self.shards.iter_mut().for_each(|shard| shard.cache.forget_board(board));
        page
    }

    fn page(&mut self, board: &Arc<Board>, query: &ListQuery, now: Timestamp) -> Result<Page> {
        let chain = self.clocked_chain(board, query.fresh, now)?;
        let as_of = chain.iter().map(|(_, clock)| clock.now).min().unwrap_or(now);
        let subject = Cursor::subject(&board.name, &query.selection);
        let (mut cursor, published_through) = match &query.start {
            &Start::Offset(offset) => (Cursor::at(offset, as_of), None),
            Start::Cursor(text) => {
                Cursor::decode(text, subject).map(|cursor| (cursor.clone(), Some(cursor.began)))?
            }
        };

        let (shards, shared, counted_until) =
            self.shards_as_of(if query.fresh { Timestamp::MAX } else { now - leeway(board) });
        let list = List::new(shards, &shared, &chain, &query.selection, published_through);
        let first_rank = cursor.position().saturating_add(1);
        let (places, more) = cursor.advance(query.limit, &list, &shared.salt);
        let row = |(place, rank): (&order::Place, usize)| {
            let shard = &list.shards[place.shard];
            Row {
                rank,
                score: place.score,
                board: place.board.name.clone(),
                item: Item::read(shard, place.slot, &shared),
                mine: None,
            }
        };
        let items = places.iter().zip(first_rank..).map(row).collect();
        Ok(Page {
            items,
            total: list.total(),
            next_cursor: more.then(|| cursor.encode(subject)),
            as_of: as_of.min(counted_until),
            incomplete: false,
        })
    }

    /// `board` and the boards that continue it, each with the time at which to score it. Every list
    /// begins here, so this is also where the scores that are too many go.
    fn clocked_chain(
        &mut self,
        board: &Arc<Board>,
        fresh: bool,
        now: Timestamp,
    ) -> Result<Vec<(Arc<Board>, Clock)>> {
        let (now, zone) = (self.reading_time(now), self.catalog.timezone().cloned().unwrap_or_default());
        self.shards.iter_mut().for_each(|shard| shard.shed(self.scored_boards_max));
        let shared_for = leeway(board);
        let clocked = |board: Arc<Board>| {
            let last = self.clocks.entry_ref(&board.name).or_insert(now);
            if fresh || !board.reads_clock() || !(Duration::ZERO..shared_for).contains(&(now - *last)) {
                *last = now;
            }
            (board, Clock { now: *last, midnight: zone.midnight(*last) })
        };
        Ok(self.catalog.chain(board)?.into_iter().map(clocked).collect())
    }
}
