//! Why an item is where it is, or is not listed at all.

use hotlist_formula::{Term, is_true};
use hotlist_model::{Id, Result, Timestamp};
use serde::Serialize;

use super::Selection;
use super::list::List;
use crate::shard::{Flags, Scorer, Shard, Shared, Slot};
use crate::{Board, State};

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

impl State {
    pub fn explain(
        &mut self,
        board: &str,
        id: Id,
        selection: &Selection,
        now: Timestamp,
    ) -> Result<Explanation> {
        let chain = self.clocked_chain(&self.catalog.board(board)?.clone(), true, now)?;
        let (board, clock) = (&*chain[0].0, chain[0].1);
        self.shard(id.shard());
        let (shards, shared, counted_until) = self.shards_as_of(now - super::leeway(board));
        let as_of = clock.now.min(counted_until);
        let unlisted = |reason: &str| Explanation {
            listed: false,
            rank: None,
            score: None,
            board: board.name.clone(),
            terms: Vec::new(),
            reason: Some(reason.to_owned()),
            as_of,
        };
        let shard = &mut shards[id.shard()];
        let Some(slot) = shard.items.find(id, shared.catalog.settings()) else {
            return Ok(unlisted(match shard.items.find_any(id).map(|slot| shard.items.flags.get(slot)) {
                Some(flags) if flags.has(Flags::DELETED) => "the item was deleted",
                Some(_) => "the item has not been sent, though it has events",
                None => "the item has not been sent",
            }));
        };
        shard.prepare(board, clock, &shared);

        let list = List::new(shards, &shared, &chain, selection, None);
        let (shard, found) = (&list.shards[id.shard()], list.find(id.shard(), slot));
        let board = found.map_or(board, |(_, place)| place.board);
        let mut scorer = Scorer::new(&shard.items, &shard.counts, clock, &shared);
        let score = Some(scorer.value(&board.score, slot)).filter(|score| score.is_finite());
        let reason = found.is_none().then(|| {
            let cause = item_reason(shard, slot, selection, clock.now, &shared);
            cause.unwrap_or_else(|| board_reason(board, slot, score, &mut scorer))
        });
        Ok(Explanation {
            listed: found.is_some(),
            rank: found.map(|(before, _)| before + 1),
            score,
            board: board.name.clone(),
            terms: scorer.explain(&board.score, slot),
            reason,
            as_of,
        })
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
