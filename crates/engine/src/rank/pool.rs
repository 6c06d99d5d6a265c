//! All members of one board's list, and the order among them.
//!
//! A [`Pool`] is not sorted. It is a bit set of slots for each shard, with the columns that the order
//! depends on. It shares those columns with the shards and borrows nothing, so it can move to another
//! thread while writes go on. Every pass over it skips 64 slots at a time by their score bounds.

use std::cmp::Ordering;

use fixedbitset::{Block, FixedBitSet};
use hotlist_model::{Id, IdSet, Timestamp};

use super::members::Members;
use super::meter::{Meter, Metered};
use crate::column::Column;
use crate::copy_on_write::CopyOnWrite;
use crate::names::Label;
use crate::shard::{Shard, Slot};

/// The work of comparing two members, which may go as far as their ids.
pub const COMPARE_WORK: usize = 12;
const WORD_SLOTS: usize = Block::BITS as usize;

/// One member of a pool, with all that it is sorted by except its id. Ids only break ties, so they
/// stay in the pool, and a key takes 24 bytes.
#[derive(Clone, Copy, PartialEq)]
pub struct SortKey {
    pub score: f64,
    published: Timestamp,
    pub slot: Slot,
    /// The index of its segment in the pool.
    segment: u16,
    pub pinned: bool,
}

/// One shard's part of a pool.
#[derive(Clone)]
pub struct Segment {
    shard: usize,
    members: Members,
    ids: CopyOnWrite<IdSet>,
    published: CopyOnWrite<Column<Timestamp>>,
    /// The authors and the first channels, each only if it is capped.
    labels: [Option<CopyOnWrite<Column<Label>>>; 2],
}

impl Segment {
    pub fn new(index: usize, shard: &Shard, members: Members, capped: [bool; 2]) -> Self {
        let items = &shard.items;
        let labels =
            [capped[0].then(|| items.authors.clone()), capped[1].then(|| items.first_channels.clone())];
        Self { shard: index, members, ids: items.ids.clone(), published: items.published.clone(), labels }
    }

    /// Each word of members that has any: its first slot, its bits, and the bounds and values of its scores.
    fn words(&self) -> impl DoubleEndedIterator<Item = (Slot, Block, [f64; 2], &[f64])> {
        let Members { slots, scores, .. } = &self.members;
        let scores = scores.bounds.iter().zip(scores.values.chunks(WORD_SLOTS));
        let words = slots.as_slice().iter().zip(scores).enumerate();
        let word = |(word, (&bits, (&bounds, scores)))| (word as Slot * Block::BITS, bits, bounds, scores);
        words.map(word).filter(|&(_, bits, ..)| bits != 0)
    }
}

/// The members of one board's list in all shards, in no order.
#[derive(Clone)]
pub struct Pool(Vec<Segment>);

impl Pool {
    pub fn new(segments: Vec<Segment>) -> Self {
        Self(segments)
    }

    /// No fewer than its members, and quicker to count.
    pub fn slots(&self) -> usize {
        self.0.iter().map(|segment| segment.members.slots.len()).sum()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|segment| segment.members.len()).sum()
    }

    /// The members in each shard that has a segment.
    pub fn members_mut(&mut self) -> impl Iterator<Item = (usize, &mut Members)> {
        self.0.iter_mut().map(|segment| (segment.shard, &mut segment.members))
    }

    /// The size of its bit sets and pins, which is what a copy of the pool takes.
    pub fn own_bytes(&self) -> usize {
        let bytes = |members: &Members| size_of_val(members.slots.as_slice()) + size_of_val(&*members.pinned);
        self.0.iter().map(|segment| size_of::<Segment>() + bytes(&segment.members)).sum()
    }

    /// The size of the columns of items that it shares. A shard copies them if it has to change them.
    pub fn shared_bytes(&self) -> usize {
        let bytes = |segment: &Segment| {
            let labels: usize = segment.labels.iter().flatten().map(|labels| labels.memory_bytes()).sum();
            segment.ids.memory_bytes() + segment.published.memory_bytes() + labels
        };
        self.0.iter().map(bytes).sum()
    }

    #[inline]
    fn key(&self, segment: usize, slot: Slot, score: f64, pinned: bool) -> SortKey {
        SortKey {
            score,
            published: self.0[segment].published.get(slot),
            slot,
            segment: segment as u16,
            pinned,
        }
    }

    pub fn shard(&self, key: &SortKey) -> usize {
        self.0[usize::from(key.segment)].shard
    }

    #[inline]
    pub fn id(&self, key: &SortKey) -> Id<'_> {
        self.0[usize::from(key.segment)].ids.ids().id(key.slot as usize)
    }

    /// A member's author and first channel, each 0 if it has none or has no cap. Pinned items have
    /// neither: they are never moved, and use up nobody's share.
    pub fn labels(&self, key: &SortKey) -> [Label; 2] {
        let columns = self.0[usize::from(key.segment)].labels.each_ref();
        columns.map(|column| column.as_ref().filter(|_| !key.pinned).map_or(0, |column| column.get(key.slot)))
    }

    /// The better of two is the lesser: pinned first, then by score and time descending, then by id as text.
    #[inline]
    pub fn order(&self, a: &SortKey, b: &SortKey) -> Ordering {
        (b.pinned.cmp(&a.pinned))
            .then_with(|| b.score.total_cmp(&a.score))
            .then_with(|| b.published.cmp(&a.published))
            .then_with(|| self.id(a).cmp(&self.id(b)))
    }

    /// The member with this id, if there is one.
    pub fn find(&self, id: Id) -> Option<SortKey> {
        let index = self.0.iter().position(|segment| segment.shard == id.shard())?;
        let (Members { pinned, slots, scores }, slot) = (&self.0[index].members, self.0[index].ids.find(id)?);
        match pinned.iter().find(|pin| pin.0 == slot) {
            Some(&(_, score)) => Some(self.key(index, slot, score, true)),
            None => slots
                .contains(slot as usize)
                .then(|| self.key(index, slot, scores.values[slot as usize], false)),
        }
    }

    /// The members at `indexes`, which ascend, where members are counted as they lie in memory.
    pub fn pick(&self, indexes: impl Iterator<Item = usize>) -> Vec<SortKey> {
        let (mut indexes, mut keys, mut passed) = (indexes.peekable(), Vec::new(), 0);
        for (index, segment) in self.0.iter().enumerate() {
            let pinned = &segment.members.pinned;
            while let Some(nth) = indexes.next_if(|&nth| nth < passed + pinned.len()) {
                keys.push(self.key(index, pinned[nth - passed].0, pinned[nth - passed].1, true));
            }
            passed += pinned.len();
            for (first, bits, _, scores) in segment.words() {
                let end = passed + bits.count_ones() as usize;
                while let Some(nth) = indexes.next_if(|&nth| nth < end) {
                    let bit = (passed..nth).fold(bits, |bits, _| bits & (bits - 1)).trailing_zeros();
                    keys.push(self.key(index, first + bit, scores[bit as usize], false));
                }
                passed = end;
            }
        }
        keys
    }

    /// Hands `each` the pinned members, and the others that may be better than the bar. That is
    /// whichever key `each` returned last.
    #[inline]
    pub fn scan(&self, meter: &mut Meter, mut each: impl FnMut(SortKey) -> Option<SortKey>) -> Metered<()> {
        let floor_of = |bar: Option<SortKey>| {
            bar.map_or((f64::MIN, Timestamp::MIN), |bar| {
                (if bar.pinned { f64::INFINITY } else { bar.score }, bar.published)
            })
        };
        let (mut floor, mut since) = floor_of(None);
        for (index, segment) in self.0.iter().enumerate() {
            let Members { pinned, slots, .. } = &segment.members;
            let mut work = slots.as_slice().len() * 2 + pinned.len() * COMPARE_WORK;
            for &(slot, score) in pinned {
                (floor, since) = floor_of(each(self.key(index, slot, score, true)));
            }
            let published = segment.published.written();
            // Later slots hold newer items, which tend to be better and so raise the bar early.
            for (first, mut bits, [_, highest], scores) in segment.words().rev() {
                if highest < floor {
                    continue;
                }
                let times = &published[first as usize..][..scores.len()];
                work += WORD_SLOTS / 2;
                if highest == floor && !times.iter().rfold(false, |any, &time| any | (time >= since)) {
                    continue;
                }
                while let Some(bit) = bits.checked_ilog2() {
                    bits ^= 1 << bit;
                    let score = scores[bit as usize];
                    if score > floor || (score == floor && times[bit as usize] >= since) {
                        (floor, since) = floor_of(each(self.key(index, first + bit, score, false)));
                        work += 2 * COMPARE_WORK;
                    }
                }
            }
            meter.spend(work)?;
        }
        Ok(())
    }

    /// Moves the members that are better than `pivot` to a pool of their own. Keys hold in both pools.
    pub fn split_off_better(&mut self, pivot: &SortKey, meter: &mut Meter) -> Metered<Self> {
        let mut better = Vec::with_capacity(self.0.len());
        for index in 0..self.0.len() {
            let slots = self.better_slots(index, pivot, meter)?;
            let is_better =
                |&(slot, score): &(Slot, f64)| self.order(&self.key(index, slot, score, true), pivot).is_lt();
            let (pinned, worse) = self.0[index].members.pinned.iter().copied().partition(is_better);
            let members = &mut self.0[index].members;
            members.pinned = worse;
            members.slots.difference_with(&slots);
            let members = Members { pinned, slots, scores: members.scores.clone() };
            better.push(Segment { members, ..self.0[index].clone() });
        }
        Ok(Self(better))
    }

    /// Takes back what was [split off](Self::split_off_better).
    pub fn append(&mut self, other: &mut Self) {
        for ((_, members), (_, other)) in self.members_mut().zip(other.members_mut()) {
            members.slots.union_with(&other.slots);
            members.pinned.append(&mut other.pinned);
        }
    }

    /// The members of one segment that are better than `pivot`, pinned ones aside.
    fn better_slots(&self, index: usize, pivot: &SortKey, meter: &mut Meter) -> Metered<FixedBitSet> {
        let segment = &self.0[index];
        let mut slots = FixedBitSet::with_capacity(segment.members.slots.len());
        let mut work = slots.as_slice().len() * 4;
        for (first, members, [lowest, highest], scores) in segment.words().filter(|_| !pivot.pinned) {
            let mut better = if lowest > pivot.score { Block::MAX } else { 0 };
            if (lowest..=highest).contains(&pivot.score) {
                better = bits_of(scores, |score| score > pivot.score);
                work += WORD_SLOTS;
                if scores.iter().fold(false, |any, &score| any | (score == pivot.score)) {
                    let mut tied = members & bits_of(scores, |score| score == pivot.score);
                    let times = &segment.published.written()[first as usize..][..scores.len()];
                    better |= tied & bits_of(times, |time| time > pivot.published);
                    tied &= bits_of(times, |time| time == pivot.published);
                    work += 2 * WORD_SLOTS + tied.count_ones() as usize * COMPARE_WORK;
                    while let Some(bit) = tied.checked_ilog2() {
                        tied ^= 1 << bit;
                        better |=
                            Block::from(segment.ids.ids().id((first + bit) as usize) < self.id(pivot)) << bit;
                    }
                }
            }
            slots.as_mut_slice()[first as usize / WORD_SLOTS] = better & members;
        }
        meter.spend(work).map(|()| slots)
    }
}

/// A bit for each of up to 64 `values`, set if it passes `test`.
#[inline]
fn bits_of<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> Block {
    // The tests fill bytes, in vector code. A multiplication then gathers eight bytes into eight bits.
    let mut passed = [0_u8; WORD_SLOTS];
    passed.iter_mut().zip(values).for_each(|(passed, &value)| *passed = test(value).into());
    let gather =
        |eight: [u8; 8]| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as Block;
    passed.as_chunks().0.iter().rfold(0, |bits, &eight| bits << 8 | gather(eight))
}
