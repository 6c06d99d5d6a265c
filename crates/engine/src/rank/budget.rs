//! The memory budget of scores, windows and postings.
//!
//! Each shard gets a share in proportion to its items, and evicts on its own to stay within it. So
//! shards can be scored side by side with no lock.
//!
//! A formula may read more windows than fit in a share. Then the read borrows a [`Workspace`], by
//! which all shares shrink. It builds the windows of one shard there, scores that shard, and drops
//! them. Only the scores are needed for all shards at once. If even that is too much, it is refused.
//!
//! Invariant: the shares and the workspaces add up to no more than the budget.

use std::sync::{Arc, Weak};

use hotlist_formula::Clock;
use hotlist_model::{Code, Error, Kinds, Result};

use crate::shard::{Needs, Progress, SCORE_BYTES_PER_WORD, Shard};
use crate::turn::Quota;
use crate::{Board, Items};

#[derive(Debug)]
pub struct CacheBudget {
    bytes: usize,
    /// A workspace ends when its read drops it.
    workspaces: Vec<Weak<Workspace>>,
}

impl Default for CacheBudget {
    fn default() -> Self {
        Self { bytes: usize::MAX, workspaces: Vec::new() }
    }
}

/// Memory that one shard may use beyond its share.
#[derive(Debug)]
pub struct Workspace {
    shard: usize,
    bytes: usize,
}

impl CacheBudget {
    /// How much the caches of each shard may take.
    pub fn shares(&self, shards: &[Shard]) -> Vec<usize> {
        let per_word = self.unlent_bytes() / words(shards).max(1);
        let mut shares: Vec<_> = shards.iter().map(|shard| shard.words() * per_word).collect();
        self.workspaces.iter().filter_map(Weak::upgrade).for_each(|lent| shares[lent.shard] += lent.bytes);
        shares
    }

    fn unlent_bytes(&self) -> usize {
        let lent = self.workspaces.iter().filter_map(Weak::upgrade).map(|lent| lent.bytes).sum();
        self.bytes.saturating_sub(lent)
    }

    fn trim(&self, shards: &mut [Shard]) {
        let shares = self.shares(shards);
        shards.iter_mut().zip(shares).for_each(|(shard, share)| shard.trim_caches(share));
    }

    /// Sets memory aside for the windows and postings that a read needs in one shard.
    pub fn lend(&mut self, shards: &mut [Shard], shard: usize, needs: &Needs) -> Result<Arc<Workspace>> {
        let bytes = shards[shard].input_bytes(needs);
        let needed = bytes + usize::from(needs.scores.is_some()) * words(shards) * SCORE_BYTES_PER_WORD;
        if needed > self.bytes {
            let fewer = if needs.windows.is_empty() {
                ""
            } else {
                "use fewer windows and decays in its formula, or "
            };
            return Err(Code::StorageFull.error(format_args!(
                "scoring this board needs {needed} bytes of memory, and {} are left for it; \
                 {fewer}give the server more memory",
                self.bytes
            )));
        }
        if needed > self.unlent_bytes() {
            return Err(in_use());
        }
        let workspace = Arc::new(Workspace { shard, bytes });
        self.workspaces.retain(|lent| lent.strong_count() > 0);
        self.workspaces.push(Arc::downgrade(&workspace));
        self.trim(shards);
        Ok(workspace)
    }
}

fn words(shards: &[Shard]) -> usize {
    shards.iter().map(Shard::words).sum()
}

/// The error for a read that would fit, if other reads did not hold the memory.
pub fn in_use() -> Error {
    Code::Overloaded.error("other lists are using the memory that this one needs; try again in a moment")
}

impl Items {
    /// Keeps scores, windows and postings within `bytes`, by evicting those that were read longest
    /// ago. A list needs at least ten bytes for each item. New items make windows grow between reads,
    /// so call this regularly.
    pub fn set_cache_bytes(&mut self, bytes: usize) {
        self.ranking.budget.bytes = bytes;
        self.ranking.budget.trim(&mut self.shards);
    }
}

/// The windows of one board in one shard, for a reader that runs the formula itself.
pub struct Windows {
    shard: usize,
    needs: Needs,
    clock: Clock,
    progress: Progress,
    workspace: Option<Arc<Workspace>>,
}

impl Windows {
    pub fn new(shard: usize, board: Option<&Arc<Board>>, clock: Clock, kinds: &Kinds) -> Self {
        let needs = board.map(|board| Needs::windows_of(board, kinds)).unwrap_or_default();
        Self { shard, needs, clock, progress: Progress::default(), workspace: None }
    }

    /// Builds them as far as `quota` goes, and says whether all are ready.
    pub fn prepare(&mut self, items: &mut Items, mut quota: Quota) -> Result<bool> {
        let (budget, shards) = (&mut items.ranking.budget, &mut items.shards);
        let share = budget.shares(shards)[self.shard];
        let fits = |shard: &mut Shard| {
            shard.needed_bytes(&self.needs) <= share && shard.make_room(&self.needs, share)
        };
        if self.workspace.is_none() && !self.needs.windows.is_empty() && !fits(&mut shards[self.shard]) {
            self.workspace = Some(budget.lend(shards, self.shard, &self.needs)?);
            let share = budget.shares(shards)[self.shard];
            shards[self.shard].make_room(&self.needs, share);
        }
        Ok(shards[self.shard].prepare(&self.needs, self.clock, &mut self.progress, &mut quota))
    }

    /// Drops them at once if they do not fit in the shard's share.
    pub fn release(self, items: &mut Items) {
        if self.workspace.is_some() {
            items.shards[self.shard].drop_windows(&self.needs);
        }
    }
}
