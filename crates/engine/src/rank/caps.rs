//! `max_per_author` and `max_per_channel`: finding enough of a list to spread it out.
//!
//! There is no telling how far down the items that keep to the caps are. So the best members are
//! sorted and spread out (`spread.rs`), and if a run cannot be filled from them, eight times as many
//! are taken. All rounds together cost little more than the last.

use std::num::NonZeroU32;
use std::ops::Range;

use hashbrown::HashSet;
use hotlist_model::limits::CAP_RUN;

use super::Selection;
use super::meter::{Meter, Metered};
use super::pool::{Pool, SortKey};
use super::spread::{Groups, Spread};
use crate::Board;

/// What one sorted member takes at most: its key, its group, its place in a heap, and the result.
const BYTES_PER_MEMBER: usize = 80;

/// The most places in one run for one author, and for one channel.
#[derive(Clone, Copy)]
pub struct Caps(pub [Option<NonZeroU32>; 2]);

impl Caps {
    /// A cap is left out where every item would share it.
    pub fn of(board: &Board, selection: &Selection) -> Self {
        let by_author = board.spec.max_per_author.filter(|_| selection.author.is_none());
        Self([by_author, board.spec.max_per_channel.filter(|_| selection.channels.len() != 1)])
    }

    pub fn any(self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    /// The members at `places` once `pool` is spread out.
    pub fn select(self, pool: &Pool, places: Range<usize>, meter: &mut Meter) -> Metered<Vec<SortKey>> {
        let (keys, order) = self.arrange(pool, places.end, places.end, None, meter)?;
        Ok(order[places.start..].iter().map(|&index| keys[index as usize]).collect())
    }

    /// How many members come before `key` once `pool` is spread out.
    pub fn count_before(self, pool: &Pool, key: SortKey, meter: &mut Meter) -> Metered<usize> {
        let better = pool.count_better(&key, meter)?;
        Ok(self.arrange(pool, better + 1, usize::MAX, Some(key), meter)?.1.len() - 1)
    }

    /// Spreads out `pool` as far as `count` places, or as far as the member `last`. That takes `depth`
    /// members at least. It gives the members that it has sorted, and for each place an index into them.
    fn arrange(
        self,
        pool: &Pool,
        depth: usize,
        count: usize,
        last: Option<SortKey>,
        meter: &mut Meter,
    ) -> Metered<(Vec<SortKey>, Vec<u32>)> {
        // Only the best `count` of a group can matter. Once those are known the group is full, and
        // deeper rounds leave it out. So a first page does not sort a flood.
        let (mut full, mut of_full_groups) = (HashSet::new(), Vec::new());
        let (len, mut depth) = (pool.len(), depth.saturating_add(CAP_RUN).saturating_mul(2));
        loop {
            meter.reserve((depth + of_full_groups.len()).min(len) * BYTES_PER_MEMBER)?;
            let mut keys =
                pool.best(depth.min(len), |key| full.is_empty() || !full.contains(&pool.labels(key)), meter)?;
            let is_whole = keys.len() < depth;
            if !of_full_groups.is_empty() {
                keys.reserve_exact(of_full_groups.len());
                keys.extend(of_full_groups);
                pool.sort_first(&mut keys, usize::MAX, meter)?;
            }
            let groups = Groups::new(keys.iter().map(|key| pool.labels(key)).collect(), meter)?;
            let last = last.and_then(|last| keys.iter().position(|key| *key == last));
            if let Some(order) = Spread::new(self, &groups, is_whole).first(count, last, meter)? {
                return Ok((keys, order));
            }
            full = groups.with_at_least(count).filter(|&labels| labels != [0; 2]).collect();
            keys.retain(|key| full.contains(&pool.labels(key)));
            keys.shrink_to_fit();
            (of_full_groups, depth) = (keys, depth * 8);
        }
    }
}
