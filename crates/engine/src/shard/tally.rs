//! A sparse count for each slot.

use std::cell::RefCell;

use hotlist_model::packed;
use serde::{Deserialize, Serialize};

use super::Slot;
use crate::column::grown;

/// Rows of slot and count, eight bytes each. Adding only appends, which misses no cache; rows for
/// one slot are summed now and then.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    #[serde(with = "packed")]
    slots: Vec<Slot>,
    #[serde(with = "packed")]
    counts: Vec<i32>,
    /// The rare counts that need more than 32 bits.
    large: Vec<(Slot, i64)>,
    /// How many rows there were after they were last summed.
    summed: usize,
}

/// Rows are summed when they have grown to this many, and to four times the last sum.
const UNSUMMED_ROWS_MIN: usize = 4096;

impl Tally {
    pub fn len(&self) -> usize {
        self.slots.len() + self.large.len()
    }

    #[inline(always)]
    pub fn add(&mut self, slot: Slot, count: i64) {
        self.push(slot, count);
        if self.len() >= UNSUMMED_ROWS_MIN.max(self.summed * 4) {
            self.sum();
        }
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot, count: i64) {
        match i32::try_from(count) {
            Ok(count) => {
                self.slots.push(slot);
                self.counts.push(count);
            }
            Err(_) => self.large.push((slot, count)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, i64)> {
        let small = self.slots.iter().zip(&self.counts).map(|(&slot, &count)| (slot, count.into()));
        small.chain(self.large.iter().copied())
    }

    pub fn absorb(&mut self, other: Self) {
        self.slots.extend(other.slots);
        self.counts.extend(other.counts);
        self.large.extend(other.large);
        self.summed = 0;
    }

    /// Sums the rows and gives back spare room, for a tally that should get few more.
    pub fn close(&mut self) {
        if self.len() > self.summed + self.summed / 4 {
            self.sum();
            self.slots.shrink_to_fit();
            self.counts.shrink_to_fit();
        }
    }

    /// Leaves one row for each slot whose count is not zero.
    #[inline(never)]
    fn sum(&mut self) {
        thread_local! {
            /// A sum for each slot: all zero between calls.
            static SUMS: RefCell<Vec<i64>> = RefCell::default();
        }
        SUMS.with_borrow_mut(|sums| {
            self.iter().for_each(|(slot, count)| {
                let sum = grown(sums, slot as usize);
                *sum = sum.saturating_add(count);
            });
            let large = std::mem::take(&mut self.large);
            let mut kept = 0;
            for row in 0..self.slots.len() {
                let slot = self.slots[row];
                let sum = std::mem::take(&mut sums[slot as usize]);
                let small = i32::try_from(sum).inspect_err(|_| self.large.push((slot, sum))).unwrap_or(0);
                (self.slots[kept], self.counts[kept]) = (slot, small);
                kept += usize::from(small != 0);
            }
            self.slots.truncate(kept);
            self.counts.truncate(kept);
            let rest = large.into_iter().map(|(slot, _)| (slot, std::mem::take(&mut sums[slot as usize])));
            rest.filter(|&(_, sum)| sum != 0).for_each(|(slot, sum)| self.push(slot, sum));
        });
        self.summed = self.len();
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        let old = std::mem::take(self);
        old.iter()
            .filter_map(|(slot, count)| Some((moves[slot as usize]?, count)))
            .for_each(|(slot, count)| self.push(slot, count));
        self.close();
    }

    pub fn memory_bytes(&self) -> usize {
        (self.slots.capacity() + self.counts.capacity()) * size_of::<Slot>() + size_of_val(&*self.large)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_survive_crossing_32_bits_either_way() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut tally, mut expected) = (Tally::default(), [0; 50]);
        for _ in 0..20_000 {
            let (slot, count) = (random.u32(..50), random.i64(..) >> random.u32(28..64));
            tally.add(slot, count);
            expected[slot as usize] += count;
        }
        tally.close();
        assert!(tally.len() <= 50 && tally.iter().all(|(slot, count)| expected[slot as usize] == count));
        assert_eq!(tally.iter().map(|(_, count)| count).sum::<i64>(), expected.iter().sum::<i64>());
    }
}
