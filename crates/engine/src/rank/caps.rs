//! `max_per_author` and `max_per_channel`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU32;

use hashbrown::{HashMap, HashSet};
use hotlist_model::limits::CAP_RUN;

use super::Selection;
use super::order::{Place, Pool};
use crate::Board;
use crate::names::Label;
use crate::shard::Slot;

/// The most places in one run for one author, and for one channel.
#[derive(Clone, Copy)]
pub struct Caps([Option<NonZeroU32>; 2]);

/// An item's author and first channel, each 0 if it has none or has no cap.
type Group = [Label; 2];

impl Caps {
    /// A cap is left out where every item would share it.
    pub fn of(board: &Board, selection: &Selection) -> Self {
        let by_author = board.spec.max_per_author.filter(|_| selection.author.is_none());
        Self([by_author, board.spec.max_per_channel.filter(|_| selection.channels.len() != 1)])
    }

    pub fn any(self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    /// The first `count` places of `pool`, spread out.
    pub fn arrange<'a>(self, pool: &Pool<'a>, count: usize) -> Vec<Place<'a>> {
        if !self.any() {
            return pool.best(count, |_, _| true);
        }
        // There is no telling how far down the items that keep to the caps are, so look ever deeper.
        // Only the best `count` of a group can matter: once those are known, it is left out.
        let (mut full, mut of_full_groups) = (HashSet::<Group>::new(), Vec::new());
        let mut depth = count.saturating_add(CAP_RUN).saturating_mul(2);
        loop {
            let mut best = pool.best(depth, |shard, slot| !full.contains(&self.group(pool, shard, slot)));
            let all = best.len() < depth;
            best.append(&mut of_full_groups);
            best.sort_by(Place::order);
            // Pinned items are in no group: they are never moved, and use up nobody's share.
            let group =
                |place: &Place| if place.pinned { [0; 2] } else { self.group(pool, place.shard, place.slot) };
            let groups: Vec<_> = best.iter().map(group).collect();
            if let Some(order) = self.spread(&groups, count, all) {
                return order.into_iter().map(|index| best[index]).collect();
            }
            let mut sizes = HashMap::<_, usize>::new();
            groups.iter().for_each(|&group| *sizes.entry(group).or_default() += 1);
            full = sizes.into_iter().filter(|&(_, size)| size >= count).map(|(group, _)| group).collect();
            of_full_groups =
                best.into_iter().filter(|place| !place.pinned && full.contains(&group(place))).collect();
            depth = depth.saturating_mul(8);
        }
    }

    fn group(self, pool: &Pool, shard: usize, slot: Slot) -> Group {
        let items = &pool.shards[shard].items;
        let labels = [items.authors.get(slot), items.first_channels.get(slot)];
        [0, 1].map(|cap| if self.0[cap].is_some() { labels[cap] } else { 0 })
    }

    /// Orders the first `count` of some items, given the group of each, best first. If they are not
    /// `all` of the list and a run cannot be filled from them, there is no answer yet.
    fn spread(self, groups: &[Group], count: usize, all: bool) -> Option<Vec<usize>> {
        // Only the best remaining item of each group competes, so a flood is passed over in one step.
        let (mut firsts, mut next_in_group) = (HashMap::new(), vec![None; groups.len()]);
        for (index, group) in groups.iter().enumerate().rev() {
            next_in_group[index] = firsts.insert(group, index).map(Reverse);
        }
        let mut waiting: BinaryHeap<_> = firsts.into_values().map(Reverse).collect();

        let (mut order, count) = (Vec::new(), count.min(groups.len()));
        while order.len() < count {
            let run_end = count.min(order.len() + CAP_RUN);
            let (mut used, mut over_cap) = (HashMap::<_, u32>::new(), BinaryHeap::new());
            while order.len() < run_end {
                let Some(Reverse(index)) = waiting.pop() else {
                    let Reverse(index) = over_cap.pop().filter(|_| all)?;
                    order.push(index);
                    over_cap.extend(next_in_group[index]);
                    continue;
                };
                let shares =
                    [0, 1].map(|cap| (cap, groups[index][cap])).into_iter().filter(|&(_, label)| label != 0);
                if shares
                    .clone()
                    .any(|share| used.get(&share).copied() >= self.0[share.0].map(NonZeroU32::get))
                {
                    over_cap.push(Reverse(index));
                    continue;
                }
                shares.for_each(|share| *used.entry(share).or_default() += 1);
                order.push(index);
                waiting.extend(next_in_group[index]);
            }
            waiting.append(&mut over_cap);
        }
        Some(order)
    }
}
