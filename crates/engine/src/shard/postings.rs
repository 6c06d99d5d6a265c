//! The slots of each channel and of each author, for lists that select some of them.

use fixedbitset::{Block, FixedBitSet};
use hotlist_model::{Timestamp, warm};

use super::fields::Fields;
use super::{Shard, Slot};
use crate::names::Label;
use crate::turn::Quota;

impl Shard {
    /// The slots that are in any of `channels`, if there are any.
    pub fn in_channels(
        &mut self,
        channels: &[Label],
        now: Timestamp,
        quota: &mut Quota,
    ) -> Option<FixedBitSet> {
        self.cache.by_channel.update(&self.items, |slot| self.items.channels(slot), now, quota);
        self.cache.by_channel.slots(channels, quota)
    }

    /// The slots that are by any of `authors`, if there are any.
    pub fn by_authors(
        &mut self,
        authors: &[Label],
        now: Timestamp,
        quota: &mut Quota,
    ) -> Option<FixedBitSet> {
        self.cache.by_author.update(
            &self.items,
            |slot| [self.items.authors.get(slot)].into_iter(),
            now,
            quota,
        );
        self.cache.by_author.slots(authors, quota)
    }
}

/// With a label for every so many pairs, reading them all costs less than searching them cold.
const PAIRS_PER_LABEL_TO_WARM: usize = 1000;
/// The work of sorting a new pair into place, and of searching for one label.
const SEARCH_WORK: usize = 40;

/// An inverted index from labels to slots.
#[derive(Debug, Default)]
pub struct Postings {
    /// Sorted.
    pairs: Vec<(Label, Slot)>,
    /// The slots from here on are newer than the pairs.
    covered: Slot,
    pub read_at: Timestamp,
}

impl Postings {
    /// Takes in that an item has a new author or new channels.
    pub fn relabel(&mut self, slot: Slot) {
        if slot < self.covered {
            *self = Self::default();
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.pairs.capacity() * size_of::<(Label, Slot)>()
    }

    /// The size once all `slots` are covered, if each new one has one label.
    pub fn expected_bytes(&self, slots: usize) -> usize {
        (self.pairs.len() + slots - self.covered as usize) * size_of::<(Label, Slot)>()
    }

    fn update<I: Iterator<Item = Label>>(
        &mut self,
        items: &Fields,
        labels_of: impl Fn(Slot) -> I,
        now: Timestamp,
        quota: &mut Quota,
    ) {
        self.read_at = self.read_at.max(now);
        let new = self.covered..items.slots().end;
        if !new.is_empty() {
            let old_pairs = self.pairs.len();
            self.covered = new.end;
            self.pairs.reserve_exact(new.len());
            self.pairs.extend(new.flat_map(|slot| labels_of(slot).map(move |label| (label, slot))));
            self.pairs.shrink_to_fit();
            // The stable sort merges a short new run into the sorted rest in linear time.
            self.pairs.sort();
            quota.spend(old_pairs * 2 + (self.pairs.len() - old_pairs) * SEARCH_WORK);
        }
    }

    fn slots(&self, labels: &[Label], quota: &mut Quota) -> Option<FixedBitSet> {
        if labels.len() * PAIRS_PER_LABEL_TO_WARM > self.pairs.len() {
            warm(&self.pairs);
        }
        let (mut slots, mut found) = (None, 0);
        for &label in labels {
            let pairs = &self.pairs[self.pairs.partition_point(|pair| pair.0 < label)..];
            if pairs.first().is_some_and(|pair| pair.0 == label) {
                let words = slots
                    .get_or_insert_with(|| FixedBitSet::with_capacity(self.covered as usize))
                    .as_mut_slice();
                for &(_, slot) in pairs.iter().take_while(|pair| pair.0 == label) {
                    words[(slot / Block::BITS) as usize] |= 1 << (slot % Block::BITS);
                    found += 1;
                }
            }
        }
        quota.spend(labels.len() * SEARCH_WORK + found);
        slots
    }
}
