//! Why an item is where it is, or is not listed at all.

use std::sync::Arc;

use hotlist_formula::{Clock, Term, is_true};
use hotlist_model::{OwnedId, Result, Timestamp};
use serde::Serialize;

use super::chain::{ChainRead, Found, Goal};
use super::{Selection, Windows};
use crate::shard::{Flags, Scorer, Shard, Shared, Slot};
use crate::turn::Quota;
use crate::{Board, Items, Turn};

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Explanation {
    pub listed: bool,
    #[schema(required)]
    pub rank: Option<usize>,
    #[schema(required)]
    pub score: Option<f64>,
    /// The board whose score this is: the one asked for, or the one that continues it with this item.
    pub board: String,
    /// The value of each part of the formula.
    pub terms: Vec<Term>,
    /// Why the item is not listed.
    #[schema(required)]
    pub reason: Option<String>,
    pub as_of: Timestamp,
}

impl Items {
    pub fn explain(
        &mut self,
        board: &str,
        id: OwnedId,
        selection: &Selection,
        now: Timestamp,
    ) -> Result<Turn<Explanation>> {
        let (board, selection) = (self.catalog.board(board)?.clone(), selection.clone());
        let tasks = self.all_but_events_from(now - super::leeway(&board)).and_item(id.id(), self);
        self.when_done(tasks, move |items| items.find_rank(board, id, selection, now))
    }

    fn find_rank(
        &mut self,
        board: Arc<Board>,
        id: OwnedId,
        selection: Selection,
        now: Timestamp,
    ) -> Result<Turn<Explanation>> {
        let chain = self.clocked_chain(&board, true, now)?;
        let (clock, done_until) = (chain[0].1, self.done_until());
        let ((shards, shared), as_of) = (self.shards(), clock.now.min(done_until));
        let mut subject = Subject { id, selection, board, clock, as_of, rank: None };
        if let Err(reason) = subject.slot(&shards[subject.id.id().shard()], &shared) {
            return Ok(Turn::Done(subject.missing(reason)));
        }
        let read =
            ChainRead::new(self, chain, subject.selection.clone(), None, Goal::Item(subject.id.clone()));
        read.run(self, move |items, Found { mut places, total }| {
            if let Some(place) = places.pop() {
                (subject.board, subject.rank) = (place.board, Some(total));
            }
            let windows =
                Windows::new(subject.id.id().shard(), Some(&subject.board), clock, items.catalog.kinds());
            subject.finish(windows, items)
        })
    }
}

/// The item that is being explained, and what is known of it so far.
struct Subject {
    id: OwnedId,
    selection: Selection,
    /// The board that lists it, or else the one that was asked for.
    board: Arc<Board>,
    clock: Clock,
    as_of: Timestamp,
    rank: Option<usize>,
}

impl Subject {
    /// The item's slot, or why it has none.
    fn slot(&self, shard: &Shard, shared: &Shared) -> Result<Slot, &'static str> {
        let (items, id) = (&shard.items, self.id.id());
        items.find(id, shared.catalog.settings()).ok_or_else(|| {
            match items.find_any(id).map(|slot| items.flags.get(slot)) {
                Some(flags) if flags.has(Flags::DELETED) => "the item was deleted",
                Some(_) => "the item has not been sent, though it has events",
                None => "the item has not been sent",
            }
        })
    }

    fn missing(&self, reason: &str) -> Explanation {
        Explanation {
            listed: false,
            rank: None,
            score: None,
            board: self.board.name.clone(),
            terms: Vec::new(),
            reason: Some(reason.to_owned()),
            as_of: self.as_of,
        }
    }

    /// Works out the terms of the score, once the windows that they read are there.
    fn finish(self, mut windows: Windows, items: &mut Items) -> Result<Turn<Explanation>> {
        if !windows.prepare(items, Quota::new(items.ranking.thresholds.turn_work))? {
            return Turn::again(|items| self.finish(windows, items));
        }
        let (shards, shared) = items.shards();
        let shard = &shards[self.id.id().shard()];
        let explanation = match self.slot(shard, &shared) {
            Ok(slot) => self.describe(shard, slot, &shared),
            Err(reason) => self.missing(reason),
        };
        windows.release(items);
        Ok(Turn::Done(explanation))
    }

    fn describe(&self, shard: &Shard, slot: Slot, shared: &Shared) -> Explanation {
        let Self { selection, board, clock, .. } = self;
        let mut scorer = Scorer::new(&shard.items, &shard.counts, *clock, shared);
        let score = Some(scorer.value(&board.score, slot)).filter(|score| score.is_finite());
        // The item may have been hidden since it was ranked.
        let cause = item_reason(shard, slot, selection, clock.now, shared);
        let rank = self.rank.filter(|_| cause.is_none());
        Explanation {
            listed: rank.is_some(),
            rank,
            score,
            board: board.name.clone(),
            terms: scorer.explain(&board.score, slot),
            reason: cause.or_else(|| rank.is_none().then(|| board_reason(board, slot, score, &mut scorer))),
            as_of: self.as_of,
        }
    }
}

/// What keeps an item off this list whatever the board is.
fn item_reason(
    shard: &Shard,
    slot: Slot,
    selection: &Selection,
    now: Timestamp,
    shared: &Shared,
) -> Option<String> {
    let (items, names) = (&shard.items, shared.names);
    let published = items.published.get(slot);
    let selected =
        |label| selection.channels.iter().any(|channel| names.channels.name(label) == Some(channel.id()));
    if items.flags.get(slot).has(Flags::HIDDEN) {
        Some("the item is hidden".into())
    } else if names.barred_until(items.authors.get(slot)) > now {
        Some("its author is blocked".into())
    } else if published > now {
        Some(format!("the item is scheduled: it will be published at {published}"))
    } else if !selection.channels.is_empty() && !items.channels(slot).any(selected) {
        Some("the item is not in this channel".into())
    } else {
        None
    }
}

fn board_reason(board: &Board, slot: Slot, score: Option<f64>, scorer: &mut Scorer) -> String {
    let failed = board.filters.iter().find(|(filter, _)| !is_true(scorer.value(filter, slot)));
    match (failed, score, board.spec.size) {
        (Some((_, text)), ..) => format!("the board's `where` is false for it: {text}"),
        (_, None, _) => "its score is not a finite number".into(),
        (.., Some(size)) => format!("it ranks below the board's size of {size}"),
        _ => "the filters of this list leave it out".into(),
    }
}
