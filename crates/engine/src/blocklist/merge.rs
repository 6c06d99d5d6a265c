//! Compaction: rewriting the newest layers of a blocklist as one, without the blocks that have ended.
//!
//! Each layer costs every look-up a probe of its Bloom filter. So a layer is merged with those above
//! it once they are a fair share of its size, which keeps the number of layers logarithmic.
//! A merge is not logged, and runs on any thread while changes go on.

use std::sync::Arc;

use hotlist_model::{Id, Timestamp};

use super::table::{IdTable, Part, REMOVED, part_of, parts_for};
use super::{Blocklist, Blocklists, Layer, until_in};

/// A layer is merged once those above it have one id for this many of its own.
const SIZE_RATIO: usize = 8;
/// A layer up to this size takes a few milliseconds to rewrite, so it is merged with any other.
const SMALL_IDS: usize = 50_000;

/// A merge that is worth doing.
pub struct Merge {
    list: String,
    /// The list's layers, up to the last that is merged.
    layers: Vec<Layer>,
    /// The first that is merged.
    first: usize,
    now: Timestamp,
}

/// A finished [`Merge`].
pub struct Merged {
    merge: Merge,
    table: IdTable,
}

impl Blocklist {
    /// The layers that no change will write to, and the first of them that should be merged.
    fn layers_to_merge(&self, now: Timestamp) -> Option<(&[Layer], usize)> {
        let open = self.layers.last().is_some_and(Layer::is_open);
        let closed = &self.layers[..self.layers.len() - usize::from(open)];
        let mut above: usize = closed.iter().map(|layer| layer.table.len()).sum();
        let first = closed.iter().position(|Layer { table, until }| {
            above -= table.len();
            let is_outgrown = above > 0 && table.len() <= SMALL_IDS.max(above * SIZE_RATIO);
            is_outgrown || until.unwrap_or(table.stale_at) <= now
        })?;
        Some((closed, first))
    }
}

impl Blocklists {
    pub(crate) fn next_merge(&self, now: Timestamp) -> Option<Merge> {
        self.iter().find_map(|(name, list)| {
            let (layers, first) = list.layers_to_merge(now)?;
            Some(Merge { list: name.to_owned(), layers: layers.to_vec(), first, now })
        })
    }

    /// Puts the merged layer in the place of its sources. If they are gone, it does nothing.
    pub(crate) fn install(&mut self, Merged { merge, table }: Merged) {
        let Some(list) = Arc::make_mut(&mut self.0).get_mut(&merge.list) else { return };
        let is_same = |(a, b): (&Layer, &Layer)| Arc::ptr_eq(&a.table, &b.table) && a.until == b.until;
        if list.layers.len() >= merge.layers.len() && list.layers.iter().zip(&merge.layers).all(is_same) {
            let merged = (table.len() > 0).then(|| Layer { table: Arc::new(table), until: None });
            Arc::make_mut(&mut list.layers).splice(merge.first..merge.layers.len(), merged);
        }
    }
}

impl Merge {
    /// An upper estimate of the memory that running it takes.
    pub fn bytes(&self) -> usize {
        let bytes = |layer: &Layer| {
            let gains_times =
                layer.until.is_some_and(|until| until != Timestamp::MAX) || self.layers.len() > 1;
            layer.table.memory_bytes() + layer.table.len() * size_of::<Timestamp>() * usize::from(gains_times)
        };
        self.layers[self.first..].iter().map(bytes).sum::<usize>() * 9 / 8
    }

    pub fn run(self) -> Merged {
        let parts = parts_for(self.layers[self.first..].iter().map(|layer| layer.table.len()).sum());
        let part = |index| {
            let blocks = self.blocks(index, parts);
            Part::of(blocks.len(), blocks.into_iter())
        };
        Merged { table: IdTable::new((0..parts).map(part).collect()), merge: self }
    }

    /// What goes into the part at `index`, of `parts`.
    fn blocks(&self, index: usize, parts: usize) -> Vec<(Id<'_>, Timestamp)> {
        let (older, mut blocks) = (&self.layers[..self.first], Vec::new());
        for (depth, layer) in self.layers.iter().enumerate().skip(self.first) {
            let sources = &layer.table.parts[..];
            let sources = if sources.len() == parts { &sources[index..=index] } else { sources };
            for (id, until) in sources.iter().flat_map(|part| layer.blocks(part)) {
                if part_of(id.stable_hash(), parts) != index
                    || until_in(&self.layers[depth + 1..], id).is_some()
                {
                    continue;
                }
                if until > self.now {
                    blocks.push((id, until));
                } else if until_in(older, id).is_some_and(|older| older > self.now) {
                    // Without it, the block in an older layer would show again.
                    blocks.push((id, REMOVED));
                }
            }
        }
        blocks
    }
}
