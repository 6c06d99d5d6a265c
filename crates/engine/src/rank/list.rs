//! A whole list: the boards of a `then` chain, one after another, without repeats.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use hotlist_formula::Clock;
use hotlist_model::Timestamp;
use rayon::prelude::*;

use super::Selection;
use super::caps::Caps;
use super::members::{Filter, Members};
use super::order::{Place, Pool};
use crate::Board;
use crate::shard::{Shard, Shared, Slot, shards_per_thread};

pub struct List<'a> {
    pub shards: &'a [Shard],
    parts: Vec<Part<'a>>,
}

/// What one board adds to the list.
enum Part<'a> {
    /// A board that ends at its `size`.
    Cut(Vec<Place<'a>>),
    /// A board that runs to its last member. It is put in order only as far as it is read.
    Whole(Pool<'a>, Caps),
}

impl<'a> List<'a> {
    pub fn new(
        shards: &'a mut [Shard],
        shared: &Shared,
        chain: &'a [(Arc<Board>, Clock)],
        selection: &Selection,
        published_through: Option<Timestamp>,
    ) -> Self {
        let filter = Filter::new(selection, published_through, shared);
        let rows =
            if selection.author.is_some() { 0 } else { shards.iter().map(|shard| shard.items.len()).sum() };
        let find = |shard: &mut Shard| {
            let Some(selected) = filter.slots(shard) else { return Vec::new().into_iter() };
            let members = chain
                .iter()
                .map(|(board, clock)| Members::find(shard, &selected, &filter, board, *clock, shared));
            members.collect::<Vec<_>>().into_iter()
        };
        let mut found: Vec<_> =
            shards.par_iter_mut().with_min_len(shards_per_thread(rows)).map(find).collect();

        let shards = &*shards;
        let mut taken = vec![FixedBitSet::new(); shards.len()];
        let part = |(board, _): &'a (Arc<Board>, Clock)| {
            let members = found.iter_mut().map(|shard| shard.next().unwrap_or_default()).collect();
            let (mut pool, caps) = (Pool { board, shards, members }, Caps::of(board, selection));
            let size = board.spec.size.map(|size| size.get() as usize);
            if let Some(size) = size.filter(|&size| size < pool.len()) {
                let mut places = caps.arrange(&pool, size);
                places.retain(|place| !taken[place.shard].contains(place.slot as usize));
                places.iter().for_each(|place| taken[place.shard].grow_and_insert(place.slot as usize));
                return Part::Cut(places);
            }
            pool.members.iter_mut().zip(&mut taken).for_each(|(members, taken)| members.claim(taken));
            Part::Whole(pool, caps)
        };
        Self { shards, parts: chain.iter().map(part).collect() }
    }

    pub fn total(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }

    /// The first `count` places.
    pub fn first(&self, count: usize) -> Vec<Place<'a>> {
        let mut places = Vec::new();
        for part in &self.parts {
            match (part, count - places.len()) {
                (_, 0) => break,
                (Part::Cut(cut), wanted) => places.extend(cut.iter().take(wanted)),
                (Part::Whole(pool, caps), wanted) => places.extend(caps.arrange(pool, wanted)),
            }
        }
        places
    }

    /// An item's place, and how many come before it.
    pub fn find(&self, shard: usize, slot: Slot) -> Option<(usize, Place<'a>)> {
        let mut before = 0;
        for part in &self.parts {
            if let Some((index, place)) = part.find(shard, slot) {
                return Some((before + index, place));
            }
            before += part.len();
        }
        None
    }
}

impl<'a> Part<'a> {
    fn len(&self) -> usize {
        match self {
            Self::Cut(places) => places.len(),
            Self::Whole(pool, _) => pool.len(),
        }
    }

    fn find(&self, shard: usize, slot: Slot) -> Option<(usize, Place<'a>)> {
        let among = |places: &[Place<'a>]| {
            places.iter().copied().enumerate().find(|(_, at)| (at.shard, at.slot) == (shard, slot))
        };
        match self {
            Self::Cut(places) => among(places),
            Self::Whole(pool, caps) => {
                let place = pool.find(shard, slot)?;
                let better = pool.count_better(&place);
                if !caps.any() {
                    return Some((better, place));
                }
                let mut depths = std::iter::successors(Some(better + 1), |depth| depth.checked_mul(4));
                depths.find_map(|depth| among(&caps.arrange(pool, depth)))
            }
        }
    }
}
