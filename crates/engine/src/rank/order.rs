//! The order of a list, and finding its best items across shards.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use fixedbitset::Block;
use hotlist_model::{Id, Timestamp};

use super::members::Members;
use crate::Board;
use crate::shard::{Shard, Slot};

/// An item on a list. The better of two is the lesser.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub pinned: bool,
    pub score: f64,
    published: Timestamp,
    pub id: Id<'a>,
    pub shard: usize,
    pub slot: Slot,
    pub board: &'a Board,
}

impl Place<'_> {
    /// Pinned first, then by score and time descending, then by id as text.
    pub fn order(&self, other: &Self) -> Ordering {
        (other.pinned.cmp(&self.pinned))
            .then_with(|| other.score.total_cmp(&self.score))
            .then_with(|| Reverse(self.published).cmp(&Reverse(other.published)))
            .then_with(|| self.id.cmp(&other.id))
    }
}

/// All members of one board's list, in no order.
pub struct Pool<'a> {
    pub board: &'a Arc<Board>,
    pub shards: &'a [Shard],
    /// For each shard.
    pub members: Vec<Members>,
}

impl<'a> Pool<'a> {
    pub fn len(&self) -> usize {
        self.members.iter().map(Members::len).sum()
    }

    #[inline]
    fn place(&self, shard: usize, slot: Slot, score: f64, pinned: bool) -> Place<'a> {
        let items = &self.shards[shard].items;
        Place {
            pinned,
            score,
            published: items.published.get(slot),
            id: items.id(slot),
            shard,
            slot,
            board: self.board,
        }
    }

    fn scores(&self, shard: usize) -> &'a [f64] {
        self.shards[shard].cache.scores(self.board).map_or(&[], |scores| &scores.values)
    }

    /// Each word of a shard's members that has any: its first slot, its bits, and the bounds and
    /// values of its scores.
    fn words(&self, shard: usize) -> impl DoubleEndedIterator<Item = (Slot, Block, [f64; 2], &'a [f64])> {
        let bounds = self.shards[shard].cache.scores(self.board).map_or(&[][..], |scores| &scores.bounds);
        let scores = bounds.iter().zip(self.scores(shard).chunks(Block::BITS as usize));
        let words = self.members[shard].slots.as_slice().iter().zip(scores).enumerate();
        let word = |(word, (&bits, (&bounds, scores)))| (word as Slot * Block::BITS, bits, bounds, scores);
        words.map(word).filter(|&(_, bits, ..)| bits != 0)
    }

    pub fn find(&self, shard: usize, slot: Slot) -> Option<Place<'a>> {
        let Members { pinned, slots } = &self.members[shard];
        match pinned.iter().find(|pin| pin.0 == slot) {
            Some(&(_, score)) => Some(self.place(shard, slot, score, true)),
            None => slots
                .contains(slot as usize)
                .then(|| self.place(shard, slot, self.scores(shard)[slot as usize], false)),
        }
    }

    /// Hands `each` the pinned members, and the others that may be better than the bar. That is
    /// whichever place `each` returned last.
    #[inline]
    fn scan(&self, mut each: impl FnMut(usize, Slot, f64, bool) -> Option<Place<'a>>) {
        let floor_of = |bar: Option<Place>| {
            bar.map_or((f64::MIN, Timestamp::MIN), |bar| {
                (if bar.pinned { f64::INFINITY } else { bar.score }, bar.published)
            })
        };
        let (mut floor, mut since) = floor_of(None);
        for (shard, Members { pinned, .. }) in self.members.iter().enumerate() {
            pinned
                .iter()
                .for_each(|&(slot, score)| (floor, since) = floor_of(each(shard, slot, score, true)));
            let published = self.shards[shard].items.published.written();
            // Later slots hold newer items, which tend to be better and so raise the bar early.
            for (first, mut bits, [_, highest], scores) in self.words(shard).rev() {
                let times = &published[first as usize..][..scores.len()];
                if highest < floor
                    || (highest == floor && !times.iter().rfold(false, |any, &time| any | (time >= since)))
                {
                    continue;
                }
                while let Some(bit) = bits.checked_ilog2() {
                    bits ^= 1 << bit;
                    let score = scores[bit as usize];
                    if score > floor || (score == floor && times[bit as usize] >= since) {
                        (floor, since) = floor_of(each(shard, first + bit, score, false));
                    }
                }
            }
        }
    }

    /// The best `count` members that are pinned or `wanted` by shard and slot, in order.
    pub fn best(&self, count: usize, wanted: impl Fn(usize, Slot) -> bool) -> Vec<Place<'a>> {
        let Some(last) = count.checked_sub(1) else { return Vec::new() };
        let mut best: Vec<Place> = Vec::new();
        // The worst of `count` known members. No member that is worse still is needed.
        let mut bar: Option<Place> = None;
        self.scan(|shard, slot, score, pinned| {
            if (pinned || wanted(shard, slot))
                && let place = self.place(shard, slot, score, pinned)
                && bar.is_none_or(|bar| place.order(&bar).is_lt())
            {
                best.push(place);
                if best.len() >= count.saturating_mul(2) {
                    bar = Some(*best.select_nth_unstable_by(last, Place::order).1);
                    best.truncate(count);
                }
            }
            bar
        });
        best.sort_unstable_by(Place::order);
        best.truncate(count);
        best
    }

    /// How many members are better than `place`.
    pub fn count_better(&self, place: &Place) -> usize {
        let mut better = 0;
        for (shard, Members { pinned, .. }) in self.members.iter().enumerate() {
            let is_better = |slot, score, pinned| self.place(shard, slot, score, pinned).order(place).is_lt();
            better += pinned.iter().filter(|&&(slot, score)| is_better(slot, score, true)).count();
            for (first, members, [lowest, highest], scores) in self.words(shard).filter(|_| !place.pinned) {
                if !(lowest..=highest).contains(&place.score) {
                    better += usize::from(lowest > place.score) * members.count_ones() as usize;
                    continue;
                }
                // A full word with no tie, which is the usual case, is counted in vector code.
                let count = |(above, tied): (u64, u64), &score: &f64| {
                    (above + u64::from(score > place.score), tied + u64::from(score == place.score))
                };
                if let (Block::MAX, (above, 0)) = (members, scores.iter().fold((0, 0), count)) {
                    better += above as usize;
                    continue;
                }
                for (bit, &score) in (0..).zip(scores) {
                    let wins_tie = score == place.score && is_better(first + bit, score, false);
                    better += usize::from((score > place.score) | wins_tie) & members >> bit;
                }
            }
        }
        better
    }
}
