//! An ordered set of triples of integers, packed, and shared with its clones.
//!
//! Triples lie in sorted leaves of up to 256, which a persistent tree finds. Within a leaf, each of
//! the three fields is stored as its distance from a base, in as few bytes as the leaf needs.
//! Neighbours in the order are close in value, so a triple takes 4 to 12 bytes in place of 24. A
//! change after a clone copies one leaf and one path of the tree, never the whole set.

use std::sync::Arc;

use imbl::OrdMap;

use crate::column::{PADDING, load, mask, partition_point, store, width_of};

pub type Triple = [u64; 3];

const LEAF_TRIPLES_MAX: usize = 256;
/// A leaf's buffer grows and shrinks by this many triples at a time.
const SPARE_TRIPLES: usize = 16;
/// A leaf without its buffer, and its share of the tree.
const LEAF_BYTES: usize = 176;
/// The most that one more triple adds to a set, averaged over many.
pub const TRIPLE_BYTES_MAX: usize = 28;

#[derive(Clone, Default)]
pub struct PackedSet {
    /// A leaf holds the triples above the key of the previous leaf, up to its own. None is empty.
    leaves: OrdMap<Triple, Arc<Leaf>>,
    bytes: usize,
}

#[derive(Clone)]
struct Leaf {
    bases: Triple,
    widths: [u8; 3],
    len: usize,
    bytes: Vec<u8>,
}

impl Leaf {
    fn new(triples: &[Triple]) -> Self {
        let (mut bases, mut widths) = ([0; 3], [0; 3]);
        for field in 0..3 {
            let values = triples.iter().map(|triple| triple[field]);
            let (least, most) = values.fold((u64::MAX, 0), |(a, b), value| (a.min(value), b.max(value)));
            widths[field] = width_of(most - least);
            // The spare range lies on both sides, so that most later triples fit as well.
            bases[field] = least.saturating_sub((mask(widths[field]) - (most - least)) / 2);
        }
        let mut leaf = Self { bases, widths, len: triples.len(), bytes: Vec::new() };
        leaf.bytes = vec![0; triples.len() * leaf.stride() + PADDING];
        triples.iter().enumerate().for_each(|(place, triple)| leaf.write(place, triple));
        leaf
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        usize::from(self.widths[0] + self.widths[1] + self.widths[2])
    }

    #[inline(always)]
    fn offset(&self, place: usize, field: usize) -> usize {
        place * self.stride() + usize::from([0, self.widths[0], self.widths[0] + self.widths[1]][field])
    }

    #[inline(always)]
    fn field(&self, place: usize, field: usize) -> u64 {
        self.bases[field] + load(&self.bytes, self.offset(place, field), self.widths[field])
    }

    #[inline(always)]
    fn get(&self, place: usize) -> Triple {
        [self.field(place, 0), self.field(place, 1), self.field(place, 2)]
    }

    fn write(&mut self, place: usize, triple: &Triple) {
        for (field, value) in triple.iter().enumerate() {
            let at = self.offset(place, field);
            store(&mut self.bytes, at, self.widths[field], value - self.bases[field]);
        }
    }

    fn triples(&self) -> impl Iterator<Item = Triple> {
        (0..self.len).map(|place| self.get(place))
    }

    /// The place of the first triple that is not less than `triple`.
    fn place_of(&self, triple: &Triple) -> usize {
        partition_point(self.len, |place| match self.field(place, 0) {
            first if first == triple[0] => self.get(place) < *triple,
            first => first < triple[0],
        })
    }

    fn insert(&mut self, triple: Triple) {
        let (place, stride) = (self.place_of(&triple), self.stride());
        debug_assert!(place == self.len || self.get(place) != triple);
        let fits = |field: usize| {
            triple[field].checked_sub(self.bases[field]).is_some_and(|rest| rest <= mask(self.widths[field]))
        };
        if !(0..3).all(fits) {
            let mut triples: Vec<_> = self.triples().collect();
            triples.insert(place, triple);
            return *self = Self::new(&triples);
        }
        let end = self.bytes.len();
        if end + stride > self.bytes.capacity() {
            self.bytes.reserve_exact(SPARE_TRIPLES * stride);
        }
        self.bytes.resize(end + stride, 0);
        self.bytes.copy_within(place * stride..end, (place + 1) * stride);
        self.len += 1;
        self.write(place, &triple);
    }

    fn remove(&mut self, triple: &Triple) -> bool {
        let (place, stride) = (self.place_of(triple), self.stride());
        let is_there = place < self.len && self.get(place) == *triple;
        if is_there {
            self.bytes.drain(place * stride..(place + 1) * stride);
            self.len -= 1;
            if self.bytes.capacity() > self.bytes.len() + 2 * SPARE_TRIPLES * stride {
                self.bytes.shrink_to_fit();
            }
        }
        is_there
    }

    /// From the length, since the capacity changes when the leaf is copied.
    fn memory_bytes(&self) -> usize {
        LEAF_BYTES + self.bytes.len() + SPARE_TRIPLES / 2 * self.stride()
    }
}

impl PackedSet {
    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    /// The least triple that is not less than `from`.
    #[inline]
    pub fn first_from(&self, from: Triple) -> Option<Triple> {
        let (_, leaf) = self.leaves.get_next(&from)?;
        match leaf.place_of(&from) {
            place if place < leaf.len => Some(leaf.get(place)),
            _ => self.leaves.range(from..).nth(1).map(|(_, next)| next.get(0)),
        }
    }

    pub fn iter_from(&self, from: Triple) -> impl Iterator<Item = Triple> {
        self.leaves
            .range(from..)
            .flat_map(|(_, leaf)| leaf.triples())
            .skip_while(move |triple| *triple < from)
    }

    /// Adds a triple that the set does not have.
    pub fn insert(&mut self, triple: Triple) {
        let Some((&key, leaf)) = self.leaves.get_next_mut(&triple) else {
            return self.put([u64::MAX; 3], &[triple]);
        };
        let leaf = Arc::make_mut(leaf);
        self.bytes -= leaf.memory_bytes();
        leaf.insert(triple);
        self.bytes += leaf.memory_bytes();
        if leaf.len > LEAF_TRIPLES_MAX {
            let triples = self.take(&key);
            let (low, high) = triples.split_at(triples.len() / 2);
            self.put(low[low.len() - 1], low);
            self.put(key, high);
        }
    }

    /// Says whether the set had the triple.
    pub fn remove(&mut self, triple: Triple) -> bool {
        let Some((&key, leaf)) = self.leaves.get_next_mut(&triple) else { return false };
        let leaf = Arc::make_mut(leaf);
        self.bytes -= leaf.memory_bytes();
        let was_there = leaf.remove(&triple);
        self.bytes += leaf.memory_bytes();
        match leaf.len {
            0 => drop(self.take(&key)),
            len @ (1 | 8 | 32) => self.merge_with_next(key, len),
            _ => {}
        }
        was_there
    }

    /// Keeps a set that shrinks from ending as many leaves of a few triples each.
    fn merge_with_next(&mut self, key: Triple, len: usize) {
        let next = self.leaves.range(key..).nth(1);
        if let Some((&next, _)) = next.filter(|(_, next)| len + next.len <= LEAF_TRIPLES_MAX * 3 / 4) {
            let triples = [self.take(&key), self.take(&next)].concat();
            self.put(next, &triples);
        }
    }

    fn take(&mut self, key: &Triple) -> Vec<Triple> {
        let Some(leaf) = self.leaves.remove(key) else { return Vec::new() };
        self.bytes -= leaf.memory_bytes();
        leaf.triples().collect()
    }

    fn put(&mut self, key: Triple, triples: &[Triple]) {
        let leaf = Leaf::new(triples);
        self.bytes += leaf.memory_bytes();
        self.leaves.insert(key, Arc::new(leaf));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_set_agrees_with_a_plain_one_as_it_grows_and_empties() {
        let mut random = fastrand::Rng::with_seed(1);
        for shift in [0, 20, 50, 60] {
            let (mut set, mut plain) = (PackedSet::default(), BTreeSet::new());
            for step in 0.. {
                let triple = [random.u64(..) >> shift, random.u64(..3), random.u64(..) >> random.u32(..64)];
                let next = plain.range(triple..).next().copied();
                assert_eq!(set.first_from(triple), next);
                if step < 3000 && plain.insert(triple) {
                    set.insert(triple);
                }
                if step == 3000 {
                    assert!(set.iter_from(triple).eq(plain.range(triple..).copied()));
                }
                if step > 3000 || step % 4 == 0 {
                    let Some(gone) = next.or(plain.first().copied()) else { break };
                    assert!(set.remove(gone) && plain.remove(&gone) && !set.remove(gone));
                }
            }
            assert_eq!((set.is_empty(), set.memory_bytes()), (true, 0));
        }
    }
}
