//! Spreading out sorted items, so that no author or channel has more than its cap in a run of places.
//!
//! Each place goes to the best remaining item whose author and channel are both below their caps in
//! the current run. If there is none, it goes to the best remaining item. Passing over the same
//! blocked items in every run would take quadratic time. Two things avoid that:
//!
//! - Items with the same author and channel form a group, and only the best of each group competes.
//! - A blocked group is parked in a heap of the author or channel that blocked it. That heap competes
//!   as one candidate, by its best item, and is passed over whole while its owner is at its cap.
//!
//! A group moves again only if it is the best candidate while its other label is at its cap. So a
//! flood costs one step in each run, be it of one author in many channels or of many authors in one.
//!
//! Invariant: the best remaining item of each group is in exactly one of `unblocked` and `parked`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use hotlist_model::limits::CAP_RUN;

use super::caps::Caps;
use super::meter::{Meter, Metered};
use crate::names::Label;

/// An item's place before spreading. The better of two is the lesser.
type Index = u32;
/// An author or a channel: which of the two caps applies to it, and its label.
type Owner = (u8, Label);
type MinHeap<T> = BinaryHeap<Reverse<T>>;

/// The work of one step, which is a few operations on heaps and maps.
const STEP_WORK: usize = 80;

/// Sorted items, with those of each group linked from best to worst.
pub struct Groups {
    /// The author and channel of each item.
    labels: Vec<[Label; 2]>,
    /// The next item of its group, or 0, which follows none.
    next: Vec<Index>,
    firsts: Vec<Index>,
}

impl Groups {
    pub fn new(labels: Vec<[Label; 2]>, meter: &mut Meter) -> Metered<Self> {
        meter.spend(labels.len() * STEP_WORK)?;
        let group = |labels: [Label; 2]| u64::from(labels[0]) << 32 | u64::from(labels[1]);
        let mut by_group: Vec<(u64, Index)> = labels.iter().copied().map(group).zip(0..).collect();
        by_group.sort_unstable();
        let (mut next, mut firsts) = (vec![0; labels.len()], Vec::new());
        for group in by_group.chunk_by(|a, b| a.0 == b.0) {
            firsts.push(group[0].1);
            group.windows(2).for_each(|pair| next[pair[0].1 as usize] = pair[1].1);
        }
        Ok(Self { labels, next, firsts })
    }

    fn next(&self, item: Index) -> Option<Index> {
        Some(self.next[item as usize]).filter(|&next| next != 0)
    }

    /// The labels of the groups that have at least `count` items.
    pub fn with_at_least(&self, count: usize) -> impl Iterator<Item = [Label; 2]> {
        let size = |first| std::iter::successors(Some(first), |&item| self.next(item)).count();
        self.firsts
            .iter()
            .filter(move |&&first| size(first) >= count)
            .map(|&first| self.labels[first as usize])
    }

    fn owners(&self, item: Index) -> impl Iterator<Item = Owner> + use<> {
        (0..).zip(self.labels[item as usize]).filter(|&(_, label)| label != 0)
    }
}

pub struct Spread<'a> {
    caps: Caps,
    groups: &'a Groups,
    /// Whether these are all items that can matter. If not, a later one might keep to the caps.
    is_whole: bool,
    unblocked: MinHeap<Index>,
    parked: HashMap<Owner, MinHeap<Index>>,
    /// The best parked item of each owner that is below its cap. Outdated entries are dropped when met.
    offers: MinHeap<(Index, Owner)>,
    /// The places that each owner has had in this run.
    used: HashMap<Owner, u32>,
    /// The owners that are at their cap in this run.
    saturated: Vec<Owner>,
}

impl<'a> Spread<'a> {
    pub fn new(caps: Caps, groups: &'a Groups, is_whole: bool) -> Self {
        let unblocked = groups.firsts.iter().copied().map(Reverse).collect();
        let (parked, offers, used, saturated) = Default::default();
        Self { caps, groups, is_whole, unblocked, parked, offers, used, saturated }
    }

    /// The items of the first `count` places, or of those up to the item `last`. It gives nothing if
    /// that depends on items that it does not have.
    pub fn first(
        mut self,
        count: usize,
        last: Option<usize>,
        meter: &mut Meter,
    ) -> Metered<Option<Vec<Index>>> {
        let mut order = Vec::with_capacity(count.min(self.groups.labels.len()));
        while order.len() < count {
            if order.len() % CAP_RUN == 0 {
                meter.spend(CAP_RUN * STEP_WORK)?;
                self.used.clear();
                std::mem::take(&mut self.saturated).into_iter().for_each(|owner| self.offer(owner));
            }
            let Some(item) = self.take_within_caps(meter)?.or_else(|| self.take_over_caps()) else {
                debug_assert!(!self.is_whole, "the goal lies within the list");
                return Ok(None);
            };
            order.push(item);
            if last == Some(item as usize) {
                break;
            }
        }
        Ok(Some(order))
    }

    /// Takes the best item whose owners are below their caps, and parks the better ones.
    fn take_within_caps(&mut self, meter: &mut Meter) -> Metered<Option<Index>> {
        while let Some(item) = self.pop_candidate() {
            if let Some(owner) = self.groups.owners(item).find(|owner| self.saturated.contains(owner)) {
                self.parked.entry(owner).or_default().push(Reverse(item));
                meter.spend(STEP_WORK)?;
                continue;
            }
            for owner in self.groups.owners(item) {
                let used = self.used.entry(owner).or_default();
                *used += 1;
                if self.caps.0[usize::from(owner.0)].is_some_and(|cap| *used == cap.get()) {
                    self.saturated.push(owner);
                }
            }
            self.unblocked.extend(self.groups.next(item).map(Reverse));
            return Ok(Some(item));
        }
        Ok(None)
    }

    /// Takes the best item of all, when each one is parked with an owner that is at its cap.
    fn take_over_caps(&mut self) -> Option<Index> {
        let tops = self.saturated.iter().filter_map(|&owner| Some((self.best_parked(owner)?, owner)));
        let (item, owner) = tops.min().filter(|_| self.is_whole)?;
        self.unpark(owner);
        self.unblocked.extend(self.groups.next(item).map(Reverse));
        Some(item)
    }

    /// Removes the best item that is not parked with an owner at its cap.
    fn pop_candidate(&mut self) -> Option<Index> {
        while let Some(&Reverse((item, owner))) = self.offers.peek()
            && self.unblocked.peek().is_none_or(|&Reverse(unblocked)| item < unblocked)
        {
            self.offers.pop();
            if !self.saturated.contains(&owner) && self.best_parked(owner) == Some(item) {
                self.unpark(owner);
                self.offer(owner);
                return Some(item);
            }
        }
        self.unblocked.pop().map(|Reverse(item)| item)
    }

    fn best_parked(&self, owner: Owner) -> Option<Index> {
        self.parked.get(&owner)?.peek().map(|&Reverse(item)| item)
    }

    fn unpark(&mut self, owner: Owner) {
        if self.parked.get_mut(&owner).is_some_and(|heap| heap.pop().is_some() && heap.is_empty()) {
            self.parked.remove(&owner);
        }
    }

    fn offer(&mut self, owner: Owner) {
        self.offers.extend(self.best_parked(owner).map(|item| Reverse((item, owner))));
    }
}
