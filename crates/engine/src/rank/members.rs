//! Which items of a shard are on a list.

use std::ops::RangeInclusive;

use fixedbitset::{Block, FixedBitSet};
use hotlist_formula::Clock;
use hotlist_model::{Duration, OwnedId, Pinned, Timestamp};

use super::Selection;
use crate::Board;
use crate::copy_on_write::CopyOnWrite;
use crate::names::{Label, Labels};
use crate::shard::{ScoreColumn, Scorer, Shard, Shared, Slot};
use crate::turn::Quota;

/// A [`Selection`] in the numbers that shards use. A name that no item has gets no number.
pub struct Filter<'a> {
    pub selection: &'a Selection,
    channels: Vec<Label>,
    authors: Vec<Label>,
    excluded: Vec<Label>,
    published: RangeInclusive<Timestamp>,
}

impl<'a> Filter<'a> {
    pub fn new(selection: &'a Selection, published_through: Option<Timestamp>, shared: &Shared) -> Self {
        let labels =
            |labels: &Labels, ids: &[OwnedId]| ids.iter().filter_map(|id| labels.find(id.id())).collect();
        let from = selection.published_after.map_or(Timestamp::MIN, |after| after + Duration(1));
        Self {
            selection,
            channels: labels(&shared.names.channels, &selection.channels),
            authors: labels(&shared.names.authors, selection.author.as_slice()),
            excluded: labels(&shared.names.authors, &selection.exclude_authors),
            published: from..=published_through.unwrap_or(Timestamp::MAX),
        }
    }

    /// The slots of `shard` that are selected, unless there plainly are none.
    pub fn slots(&self, shard: &mut Shard, now: Timestamp, quota: &mut Quota) -> Option<FixedBitSet> {
        let mut slots = match self.selection.author {
            Some(_) => shard.by_authors(&self.authors, now, quota)?,
            None if !self.selection.channels.is_empty() => shard.in_channels(&self.channels, now, quota)?,
            None => shard.all_slots(),
        };
        if self.selection.author.is_some() && !self.selection.channels.is_empty() {
            slots.intersect_with(&shard.in_channels(&self.channels, now, quota)?);
        }
        if !self.excluded.is_empty() {
            shard.by_authors(&self.excluded, now, quota).inspect(|excluded| slots.difference_with(excluded));
        }
        if !(self.published.contains(&Timestamp::MIN) && self.published.contains(&shard.items.published_max))
        {
            quota.spend(slots.count_ones(..));
            let times = shard.items.published.written().chunks(Block::BITS as usize);
            for (word, times) in slots.as_mut_slice().iter_mut().zip(times).filter(|(word, _)| **word != 0) {
                *word &= times
                    .iter()
                    .rfold(0, |bits, time| bits << 1 | Block::from(self.published.contains(time)));
            }
        }
        Some(slots)
    }

    fn pins(&self, pinned: &Pinned) -> bool {
        match pinned {
            Pinned::In(channels) => channels.iter().any(|channel| self.selection.channels.contains(channel)),
            _ => *pinned == Pinned::Everywhere,
        }
    }
}

/// The items of one shard that are on one board's list.
#[derive(Clone)]
pub struct Members {
    /// With their scores, which they have even if `where` is false.
    pub pinned: Vec<(Slot, f64)>,
    /// The rest.
    pub slots: FixedBitSet,
    /// The scores of the rest.
    pub scores: CopyOnWrite<ScoreColumn>,
}

impl Members {
    /// The members among `selected`, given the slots that the board lists and their scores.
    pub fn new(
        (mut slots, scores): (FixedBitSet, CopyOnWrite<ScoreColumn>),
        shard: &Shard,
        selected: &FixedBitSet,
        filter: &Filter,
        (board, clock): (&Board, Clock),
        shared: &Shared,
    ) -> Self {
        slots.intersect_with(selected);
        let mut pinned = Vec::new();
        if board.spec.pins && filter.selection.author.is_none() {
            let mut scorer = Scorer::new(&shard.items, &shard.counts, clock, shared);
            for (&slot, pin) in &shard.items.pins {
                if selected.contains(slot as usize)
                    && filter.pins(pin)
                    && scorer.listed_from(slot) <= clock.now
                {
                    slots.remove(slot as usize);
                    pinned.extend(
                        Some((slot, scorer.value(&board.score, slot))).filter(|(_, score)| score.is_finite()),
                    );
                }
            }
        }
        Self { pinned, slots, scores }
    }

    pub fn len(&self) -> usize {
        self.pinned.len() + self.slots.count_ones(..)
    }

    /// Takes out the slots in `taken`.
    pub fn exclude(&mut self, taken: &FixedBitSet) {
        self.slots.difference_with(taken);
        self.pinned.retain(|&(slot, _)| !taken.contains(slot as usize));
    }

    pub fn add_to(&self, taken: &mut FixedBitSet) {
        taken.union_with(&self.slots);
        self.pinned.iter().for_each(|&(slot, _)| taken.grow_and_insert(slot as usize));
    }
}
