//! What a shard keeps only to answer lists quickly. It is built on demand, and never stored.

use std::cmp::Reverse;
use std::sync::Arc;

use fixedbitset::{Block, FixedBitSet};
use hotlist_formula::{Clock, Input, Span};
use hotlist_model::{Duration, Timestamp, warm};

use super::items::Items;
use super::scores::Scores;
use super::{Scorer, Shard, Shared, Slot};
use crate::Board;
use crate::names::Label;

/// Scores and views that nobody has read for this long are dropped.
pub const UNREAD_LIFE: Duration = Duration::minutes(5);
/// Room is set aside for the scores of this many boards.
pub const DEFAULT_BOARDS: usize = 5;

#[derive(Debug, Default)]
pub struct Cache {
    scores: Vec<Scores>,
    by_channel: Postings,
    by_author: Postings,
}

impl Cache {
    pub fn item_changed(&mut self, slot: Slot, relabelled: bool) {
        self.scores.iter_mut().for_each(|scores| scores.outdate(slot));
        for postings in [&mut self.by_channel, &mut self.by_author] {
            if relabelled && slot < postings.covered {
                *postings = Postings::default();
            }
        }
    }

    /// The scores of a board, if they are kept.
    pub fn scores(&self, board: &Arc<Board>) -> Option<&Scores> {
        self.scores.iter().find(|scores| Arc::ptr_eq(&scores.board, board))
    }

    pub fn forget_scores(&mut self) {
        self.scores.clear();
    }

    pub fn forget_board(&mut self, board: &Arc<Board>) {
        self.scores.retain(|scores| !Arc::ptr_eq(&scores.board, board));
    }

    pub fn scored_boards(&self) -> usize {
        self.scores.len()
    }

    pub fn drop_unread_scores(&mut self, now: Timestamp) {
        self.scores.retain(|scores| now - scores.now < UNREAD_LIFE);
    }

    pub fn memory_bytes(&self) -> usize {
        let postings = size_of_val(&*self.by_channel.pairs) + size_of_val(&*self.by_author.pairs);
        postings
            + self
                .scores
                .iter()
                .map(|scores| size_of_val(&*scores.values) + size_of_val(&*scores.bounds))
                .sum::<usize>()
    }
}

impl Shard {
    /// Keeps the scores of the `boards` that were read last, and windows of no greater size.
    pub fn shed(&mut self, boards: usize) {
        let scores = &mut self.cache.scores;
        if scores.len() > boards {
            scores.sort_by_key(|scores| Reverse(scores.now));
            scores.truncate(boards);
        }
        self.counts.history.shed_views(boards.saturating_mul(self.items.len() * size_of::<f64>()));
    }

    pub fn all_slots(&self) -> FixedBitSet {
        FixedBitSet::with_capacity_and_blocks(self.items.len(), std::iter::repeat(Block::MAX))
    }

    /// The slots that are in any of `channels`, if there are any.
    pub fn in_channels(&mut self, channels: &[Label]) -> Option<FixedBitSet> {
        self.cache.by_channel.slots(channels, &self.items, |slot| self.items.channels(slot))
    }

    /// The slots that are by any of `authors`, if there are any.
    pub fn by_authors(&mut self, authors: &[Label]) -> Option<FixedBitSet> {
        self.cache.by_author.slots(authors, &self.items, |slot| [self.items.authors.get(slot)].into_iter())
    }

    /// Readies the windows and decays that `board` reads.
    pub fn prepare(&mut self, board: &Board, clock: Clock, shared: &Shared) {
        for input in board.inputs() {
            if let &Input::Count(counted, span) = input
                && span != Span::Lifetime
            {
                shared.kinds(counted).for_each(|kind| self.counts.history.prepare(kind, span, clock));
            }
        }
    }

    /// Brings the scores of `board` up to date, at least for the slots in `wanted`.
    pub fn rescore(
        &mut self,
        board: &Arc<Board>,
        wanted: &FixedBitSet,
        clock: Clock,
        shared: &Shared,
    ) -> &Scores {
        self.prepare(board, clock, shared);
        let all = &mut self.cache.scores;
        self.counts
            .drain_dirty(|kind, dirty| all.iter_mut().for_each(|scores| scores.outdate_counts(kind, dirty)));
        let index = all.iter().position(|scores| Arc::ptr_eq(&scores.board, board)).unwrap_or_else(|| {
            all.push(Scores::new(board.clone()));
            all.len() - 1
        });
        all[index].update(wanted, &mut Scorer::new(&self.items, &self.counts, clock, shared));
        &all[index]
    }
}

/// With a label for every so many pairs, reading them all costs less than searching them cold.
const PAIRS_PER_LABEL_TO_WARM: usize = 1000;

/// The slots of each channel, or of each author.
#[derive(Debug, Default)]
struct Postings {
    /// Sorted.
    pairs: Vec<(Label, Slot)>,
    /// The slots from here on are newer than the pairs.
    covered: Slot,
}

impl Postings {
    fn slots<I: Iterator<Item = Label>>(
        &mut self,
        labels: &[Label],
        items: &Items,
        of: impl Fn(Slot) -> I,
    ) -> Option<FixedBitSet> {
        let new = self.covered..items.slots().end;
        if !new.is_empty() {
            self.covered = new.end;
            self.pairs.extend(new.flat_map(|slot| of(slot).map(move |label| (label, slot))));
            // The stable sort merges a short new run into the sorted rest in linear time.
            self.pairs.sort();
        }
        if labels.len() * PAIRS_PER_LABEL_TO_WARM > self.pairs.len() {
            warm(&self.pairs);
        }
        let mut slots = None;
        for &label in labels {
            let pairs = &self.pairs[self.pairs.partition_point(|pair| pair.0 < label)..];
            if pairs.first().is_some_and(|pair| pair.0 == label) {
                let words =
                    slots.get_or_insert_with(|| FixedBitSet::with_capacity(items.len())).as_mut_slice();
                for &(_, slot) in pairs.iter().take_while(|pair| pair.0 == label) {
                    words[(slot / Block::BITS) as usize] |= 1 << (slot % Block::BITS);
                }
            }
        }
        slots
    }
}
