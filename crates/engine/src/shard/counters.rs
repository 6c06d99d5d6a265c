//! A signed 64-bit count for each slot, in two bytes for most.

use std::collections::BTreeMap;

use super::Slot;
use crate::column::{Column, grown};
use crate::stored::Packed;

/// A count that outgrows its two bytes spills into a map, and goes on from zero. So even the
/// busiest item seldom needs the map, and a shard's counts stay in the nearest cache.
#[derive(Debug, Default)]
pub struct Counters {
    small: Column<i16>,
    spilled: BTreeMap<Slot, i64>,
}

impl Counters {
    pub fn get(&self, slot: Slot) -> i64 {
        self.spilled.get(&slot).unwrap_or(&0).saturating_add(self.small.get(slot).into())
    }

    #[inline(always)]
    pub fn add(&mut self, slot: Slot, delta: i64) {
        let small = self.small.get_mut(slot);
        match i16::try_from(delta.saturating_add((*small).into())) {
            Ok(sum) => *small = sum,
            Err(_) => self.set(slot, self.get(slot).saturating_add(delta)),
        }
    }

    #[inline(never)]
    pub fn set(&mut self, slot: Slot, count: i64) {
        let small = i16::try_from(count).ok();
        self.small.set(slot, small.unwrap_or(0));
        match small {
            Some(_) => self.spilled.remove(&slot),
            None => self.spilled.insert(slot, count),
        };
    }

    /// Adds the count of each of `slots`, which ascend, to `out`. One below zero adds nothing.
    pub fn add_to(&self, mut slots: &[Slot], mut out: &mut [f64]) {
        let add = |sum: &mut f64, count: i16| *sum += f64::from(count.max(0));
        let (Some(&first), Some(&last)) = (slots.first(), slots.last()) else { return };
        for (&slot, _) in self.spilled.range(first..=last) {
            if let Ok(row) = slots.binary_search(&slot) {
                self.small.read(&slots[..row], out, add);
                out[row] += self.get(slot).max(0) as f64;
                (slots, out) = (&slots[row + 1..], &mut out[row + 1..]);
            }
        }
        self.small.read(slots, out, add);
    }

    /// Keeps only `slots`, which ascend, and closes the gaps.
    pub fn keep(&mut self, slots: &[Slot]) {
        *self = slots.iter().map(|&slot| self.get(slot)).collect();
    }

    #[inline(always)]
    pub fn prefetch(&self, slot: Slot) {
        self.small.prefetch(slot);
    }

    pub fn memory_bytes(&self) -> usize {
        /// A slot and a count, in a node that is about half full.
        const SPILLED_BYTES: usize = 24;
        self.small.memory_bytes() + self.spilled.len() * SPILLED_BYTES
    }
}

impl FromIterator<i64> for Counters {
    fn from_iter<I: IntoIterator<Item = i64>>(counts: I) -> Self {
        let mut counters = Self::default();
        (0..)
            .zip(counts)
            .filter(|&(_, count)| count != 0)
            .for_each(|(slot, count)| counters.add(slot, count));
        counters
    }
}

/// They are stored as a plain column, up to the last that is not zero.
impl From<&Counters> for Packed<i64> {
    fn from(counters: &Counters) -> Self {
        let mut counts: Vec<i64> = counters.small.written().iter().map(|&count| count.into()).collect();
        counters.spilled.keys().for_each(|&slot| *grown(&mut counts, slot as usize) = counters.get(slot));
        counts.truncate(counts.iter().rposition(|&count| count != 0).map_or(0, |last| last + 1));
        Self(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_hold_what_plain_numbers_hold() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut counters, mut expected) = (Counters::default(), [0; 50]);
        for step in 0..20_000 {
            let slot = random.u32(..50);
            let count = random.i64(..) >> random.u32(if slot < 15 { 28 } else { 48 }..64);
            if step % 7 == 0 {
                counters.set(slot, count);
                expected[slot as usize] = count;
            } else {
                counters.add(slot, count);
                expected[slot as usize] += count;
            }
            if step % 500 == 0 {
                counters = Packed::from(&counters).0.into_iter().collect();
            }
            let slots: Vec<Slot> = (0..50).filter(|_| step % 2 == 0 || random.bool()).collect();
            let mut sums = vec![1.0; slots.len()];
            counters.add_to(&slots, &mut sums);
            assert!(slots.iter().map(|&slot| 1.0 + expected[slot as usize].max(0) as f64).eq(sums));
        }
        counters.keep(&[3, 4, 49]);
        assert_eq!([0, 1, 2, 3].map(|slot| counters.get(slot)), [expected[3], expected[4], expected[49], 0]);
    }
}
