//! Finding the blocked ids in a whole column, which every batch of events goes through.
//!
//! Nearly all ids are ruled out by the Bloom filters, in a loop with no branch for each id. Only the
//! few that are left are looked up in the exact sets.

use hotlist_model::{Ids, Timestamp, prefetch, warm};

use super::bloom::BloomFilter;
use super::table::{PARTS, part_of};
use super::{Blocklist, Layer};

impl Blocklist {
    /// The rows of `ids` that are blocked, in order.
    pub fn find(&self, ids: &Ids, now: Timestamp) -> Vec<u32> {
        let is_blocked = |&row: &u32| ids.get(row as usize).is_some_and(|id| self.contains(id, now));
        match (&self.layers[..], ids.len()) {
            ([], _) => Vec::new(),
            (_, few @ ..PARTS) => (0..few as u32).filter(is_blocked).collect(),
            ([largest, ..], _) => {
                let mut rows = self.suspects(ids);
                let suspects = || rows.iter().map(|&row| ids.id(row as usize));
                suspects().for_each(|id| largest.table.part(id.stable_hash()).ids.prefetch(id));
                suspects().for_each(|id| _ = largest.table.part(id.stable_hash()).ids.guess(id));
                rows.retain(is_blocked);
                rows
            }
        }
    }

    /// The rows that the Bloom filters do not rule out, found 64 at a time.
    fn suspects(&self, ids: &Ids) -> Vec<u32> {
        let (mut small, mut large) = (Vec::new(), Vec::<[&[u64]; PARTS]>::new());
        for Layer { table, .. } in self.layers.iter() {
            if let [whole] = &table.parts[..] {
                small.push(&whole.filter);
                continue;
            }
            // That is, if there is an id for every other cache line.
            if ids.len() >= table.parts[0].filter.0.len() * 4 {
                table.parts.iter().for_each(|part| warm(&part.filter.0));
            }
            large.push(std::array::from_fn(|part| &*table.parts[part].filter.0));
        }
        let (mut rows, mut hashes, mut probes) = (Vec::new(), [0; 64], [(&0, 0); 64]);
        let mut unread = ids.iter();
        for first in (0..ids.len() as u32).step_by(hashes.len()) {
            let hashes = &mut hashes[..unread.len().min(64)];
            hashes.iter_mut().zip(unread.by_ref()).for_each(|(hash, id)| *hash = id.stable_hash());
            let mut suspects = 0_u64;
            for filter in &small {
                suspects |=
                    hashes.iter().rfold(0, |found, &hash| found << 1 | u64::from(filter.may_hold(hash)));
            }
            // All 64 words of a large filter are asked for before any is tested, so that their cache misses overlap.
            for filters in &large {
                for (probe, &hash) in probes.iter_mut().zip(&*hashes) {
                    let filter = filters[part_of(hash, PARTS)];
                    let (word, bits) = BloomFilter::word_and_bits(filter.len(), hash);
                    *probe = (&filter[word], bits);
                    prefetch(probe.0);
                }
                let test =
                    |found: u64, &(word, bits): &(&u64, u64)| found << 1 | u64::from(word & bits == bits);
                suspects |= probes[..hashes.len()].iter().rfold(0, test);
            }
            while suspects != 0 {
                rows.push(first + suspects.trailing_zeros());
                suspects &= suspects - 1;
            }
        }
        rows
    }
}
