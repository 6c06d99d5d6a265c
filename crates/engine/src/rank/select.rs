//! Finding some places of a list without sorting all of it.
//!
//! The first places take one pass, which keeps the best members that it has seen. A deep page would
//! need too much memory that way, so the pool is first narrowed, as in Floyd and Rivest's selection.
//! A sorted sample suggests a pivot a little before the page and one a little after it. The pool is
//! split at each, and counting one side shows which side has the page. So a misleading sample costs
//! time, but never changes the result. Two or three rounds narrow ten million members to a few
//! thousand. No two members are equal in the order, so tied scores narrow just as well.

use std::ops::Range;

use hotlist_model::Id;

use super::Thresholds;
use super::meter::{Meter, Metered};
use super::pool::{COMPARE_WORK, Pool, SortKey};

/// So many keys are sorted in one go, in a few milliseconds.
const SORT_KEYS_MAX: usize = 1 << 15;
/// Far more than are ever needed, unless the sample is tiny. What is left after them is sorted.
const ROUNDS_MAX: usize = 10;
/// The copies of the bit sets that narrowing holds at once.
const POOL_COPIES: usize = 2;

impl Pool {
    /// The best `count` members that are `wanted`, in order.
    pub fn best(
        &self,
        count: usize,
        wanted: impl Fn(&SortKey) -> bool,
        meter: &mut Meter,
    ) -> Metered<Vec<SortKey>> {
        let Some(last) = count.checked_sub(1) else { return Ok(Vec::new()) };
        let capacity = count.saturating_mul(2).min(self.slots());
        meter.reserve(POOL_COPIES * self.own_bytes() + capacity * size_of::<SortKey>())?;
        let mut best = Vec::with_capacity(capacity);
        // The worst of `count` known members. No member that is worse still is needed.
        let mut bar = None;
        self.scan(meter, |key| {
            if bar.is_none_or(|bar| self.order(&key, &bar).is_lt()) && wanted(&key) {
                best.push(key);
                if best.len() >= count.saturating_mul(2) {
                    bar = Some(*best.select_nth_unstable_by(last, |a, b| self.order(a, b)).1);
                    best.truncate(count);
                }
            }
            bar
        })?;
        self.sort_first(&mut best, count, meter)?;
        best.truncate(count);
        Ok(best)
    }

    /// Puts the best `count` of `keys` first, in order. It works in pieces, so that it can be interrupted.
    pub fn sort_first(&self, keys: &mut [SortKey], count: usize, meter: &mut Meter) -> Metered<()> {
        if keys.len() <= SORT_KEYS_MAX {
            meter.spend(keys.len() * keys.len().max(1).ilog2() as usize * COMPARE_WORK / 2)?;
            keys.sort_unstable_by(|a, b| self.order(a, b));
            return Ok(());
        }
        meter.spend(keys.len() * COMPARE_WORK)?;
        let middle = count.min(keys.len() / 2);
        keys.select_nth_unstable_by(middle, |a, b| self.order(a, b));
        let (better, worse) = keys.split_at_mut(middle);
        self.sort_first(better, middle, meter)?;
        if count > middle { self.sort_first(worse, count - middle, meter) } else { Ok(()) }
    }

    /// The members at `places`, which must lie within the pool.
    pub fn select(
        &self,
        mut places: Range<usize>,
        thresholds: Thresholds,
        meter: &mut Meter,
    ) -> Metered<Vec<SortKey>> {
        let mut narrowed = None::<Self>;
        for round in 0..ROUNDS_MAX {
            if places.start <= thresholds.sorted_offset_max.max(places.len()) {
                break;
            }
            meter.reserve(
                POOL_COPIES * self.own_bytes() + 2 * thresholds.sample_size * size_of::<SortKey>(),
            )?;
            let pool = narrowed.get_or_insert_with(|| self.clone());
            for pivot in pool.pivots(&places, thresholds.sample_size, round, meter)? {
                let mut better = pool.split_off_better(&pivot, meter)?;
                match better.len() {
                    count if count <= places.start => places = places.start - count..places.end - count,
                    count if count >= places.end => *pool = better,
                    _ => pool.append(&mut better),
                }
            }
        }
        let mut keys = narrowed.as_ref().unwrap_or(self).best(places.end, |_| true, meter)?;
        keys.drain(..places.start);
        Ok(keys)
    }

    /// How many members are better than `key`.
    pub fn count_better(&self, key: &SortKey, meter: &mut Meter) -> Metered<usize> {
        meter.reserve(POOL_COPIES * self.own_bytes())?;
        Ok(self.clone().split_off_better(key, meter)?.len())
    }

    /// Two members between which `places` very likely lie. Each `round` draws another sample.
    fn pivots(
        &self,
        places: &Range<usize>,
        size: usize,
        round: usize,
        meter: &mut Meter,
    ) -> Metered<[SortKey; 2]> {
        let (len, size) = (self.len(), size.clamp(1, self.len()));
        // One member from each of `size` equal stretches, picked by a hash so that no pattern misleads it.
        let index = |nth: usize| {
            let (start, end) = (nth * len / size, (nth + 1) * len / size);
            start + Id::Int((round * size + nth) as u64).stable_hash() as usize % (end - start)
        };
        let mut sample = self.pick((0..size).map(index));
        self.sort_first(&mut sample, size, meter)?;
        // About three standard deviations of a member's place in the sample.
        let margin = size.isqrt() * 3 / 2;
        let (first, last) = (places.start * size / len, places.end * size / len);
        Ok([sample[first.saturating_sub(margin)], sample[(last + margin).min(size - 1)]])
    }
}
