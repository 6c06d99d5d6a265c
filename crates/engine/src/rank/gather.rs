//! The first phase of reading a board: scoring each shard and finding its members, in short turns.
//!
//! A turn takes whole shards, side by side, until its quota is spent. Only a shard that is a whole
//! turn's work by itself is left half done. A finished shard is not visited again, and its scores are
//! held as they were, so neither writes nor other readers can keep the phase from ending. The one
//! exception is a sweep, which is rare: it renumbers the slots, and that shard is then gathered again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fixedbitset::FixedBitSet;
use hotlist_formula::Clock;
use hotlist_model::{Code, Result, Timestamp};
use rayon::prelude::*;

use super::Selection;
use super::budget::{Workspace, in_use};
use super::members::{Filter, Members};
use crate::shard::{Needs, Numbering, Progress, Shard, Shared, shards_per_thread};
use crate::turn::Quota;
use crate::{Board, Items};

/// The work of the passes over a shard's bit sets, for each word.
const WORK_PER_WORD: usize = 6;
/// The work of scoring one pinned item by itself.
const WORK_PER_PIN: usize = 100;

/// What a read keeps of one shard between turns.
pub struct ShardRead {
    numbering: Arc<Numbering>,
    /// The slots that the selection allows, once they are known. All boards of a chain share them.
    selected: Option<FixedBitSet>,
    /// The slots that earlier boards of the chain have listed.
    pub taken: FixedBitSet,
    stage: Stage,
}

/// How far the current board has come in one shard.
enum Stage {
    Scoring(Progress, Option<Arc<Workspace>>),
    /// With nothing if there plainly are no members.
    Gathered(Option<Members>),
}

impl Default for Stage {
    fn default() -> Self {
        Self::Scoring(Progress::default(), None)
    }
}

impl ShardRead {
    pub fn new(shard: &Shard) -> Self {
        let numbering = shard.cache.numbering.clone();
        Self { numbering, selected: None, taken: FixedBitSet::new(), stage: Stage::default() }
    }

    /// Hands over the members, which makes the shard ready for the next board.
    pub fn take_members(&mut self) -> Option<Members> {
        match std::mem::take(&mut self.stage) {
            Stage::Gathered(members) => members,
            Stage::Scoring(..) => None,
        }
    }

    /// Whether earlier boards have left nothing to list.
    pub fn is_exhausted(&self) -> bool {
        self.selected.as_ref().is_some_and(|selected| selected.is_subset(&self.taken))
    }

    fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Scoring(..))
    }

    fn follow_sweeps(&mut self, shard: &Shard) -> Result<()> {
        while !Arc::ptr_eq(&self.numbering, &shard.cache.numbering) {
            let Some((old_slots, numbering)) = self.numbering.next.get() else {
                return Err(
                    Code::Unavailable.error("the items were loaded afresh during this read; try again")
                );
            };
            let taken = old_slots.iter().enumerate().filter(|&(_, &old)| self.taken.contains(old as usize));
            let taken = taken.map(|(new, _)| new).collect();
            *self = Self { numbering: numbering.clone(), selected: None, taken, stage: Stage::default() };
        }
        Ok(())
    }
}

/// The gathering of one board.
pub struct Gather<'a> {
    pub board: &'a Arc<Board>,
    pub clock: Clock,
    pub selection: &'a Selection,
    pub published_through: Option<Timestamp>,
}

impl Gather<'_> {
    /// Goes on until `quota` is spent, and says whether every shard has its members.
    pub fn run(&self, reads: &mut [ShardRead], items: &mut Items, quota: &mut Quota) -> Result<bool> {
        reads.iter_mut().zip(&items.shards).try_for_each(|(read, shard)| read.follow_sweeps(shard))?;
        let needs = Needs {
            scores: Some(self.board.clone()),
            by_channel: !self.selection.channels.is_empty(),
            by_author: self.selection.author.is_some() || !self.selection.exclude_authors.is_empty(),
            ..Needs::windows_of(self.board, items.catalog.kinds())
        };
        let only = Self::lend_workspace(reads, items, &needs)?;
        let shares = items.ranking.budget.shares(&items.shards);
        let turn_work = items.ranking.thresholds.turn_work;
        let is_saved =
            items.catalog.board(&self.board.name).is_ok_and(|saved| Arc::ptr_eq(saved, self.board));

        let (shards, shared) = items.shards();
        let filter = Filter::new(self.selection, self.published_through, &shared);
        let rows = match (only, &self.selection.author) {
            (None, None) => shards.iter().map(|shard| shard.items.len()).sum(),
            _ => 0,
        };
        let threads = if shards_per_thread(rows) == 1 { rayon::current_num_threads() } else { 1 };
        let (limit, spent) = (quota.left().saturating_mul(threads).max(1), AtomicUsize::new(0));
        let step = |(index, (read, shard)): (usize, (&mut ShardRead, &mut Shard))| {
            if read.is_pending() && only.is_none_or(|only| only == index) && spent.load(Relaxed) < limit {
                let holds_room =
                    matches!(&read.stage, Stage::Scoring(progress, _) if progress.holds_scores());
                if !holds_room && !shard.make_room(&needs, shares[index]) {
                    return Err(in_use());
                }
                let mut quota = Quota::new(turn_work);
                self.step(read, shard, (&filter, &needs), &shared, &mut quota);
                if !is_saved {
                    shard.cache.forget_board(self.board);
                }
                // What is built can be a little larger than was expected.
                shard.trim_caches(shares[index]);
                spent.fetch_add(quota.spent(), Relaxed);
            }
            Ok(())
        };
        reads
            .par_iter_mut()
            .zip(shards)
            .enumerate()
            .with_min_len(shards_per_thread(rows))
            .try_for_each(step)?;
        // The last term is for going through the windows of every shard, to add up their sizes.
        quota.spend(spent.into_inner().div_ceil(threads) + needs.windows.len() * reads.len() * 20);
        Ok(!reads.iter().any(ShardRead::is_pending))
    }

    /// Finds a shard whose share is too small for `needs`, and gives it a workspace unless it has one.
    /// Such shards are scored one at a time.
    fn lend_workspace(reads: &mut [ShardRead], items: &mut Items, needs: &Needs) -> Result<Option<usize>> {
        if let Some(index) = reads.iter().position(|read| matches!(read.stage, Stage::Scoring(_, Some(_)))) {
            return Ok(Some(index));
        }
        let (budget, shards) = (&mut items.ranking.budget, &mut items.shards);
        for (index, (read, share)) in reads.iter_mut().zip(budget.shares(shards)).enumerate() {
            if let Stage::Scoring(_, workspace) = &mut read.stage
                && shards[index].needed_bytes(needs) > share
            {
                *workspace = Some(budget.lend(shards, index, needs)?);
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn step(
        &self,
        read: &mut ShardRead,
        shard: &mut Shard,
        (filter, needs): (&Filter, &Needs),
        shared: &Shared,
        quota: &mut Quota,
    ) {
        let Stage::Scoring(progress, workspace) = &mut read.stage else { return };
        let Self { board, clock, .. } = *self;
        let selected =
            read.selected.get_or_insert_with(|| filter.slots(shard, clock.now, quota).unwrap_or_default());
        // A board with a `size` counts the items of earlier boards toward it. Others need not score them.
        let mut untaken = None;
        if board.spec.size.is_none() && !read.taken.is_empty() {
            untaken.insert(selected.clone()).difference_with(&read.taken);
        }
        let wanted = untaken.as_ref().unwrap_or(selected);
        quota.spend(wanted.as_slice().len() * WORK_PER_WORD);
        let mut members = None;
        if !wanted.is_clear() {
            if !shard.prepare(needs, clock, progress, quota) {
                return;
            }
            let Some(scored) = shard.rescore((board, clock), wanted, shared, progress, quota) else { return };
            let found = members.insert(Members::new(scored, shard, wanted, filter, (board, clock), shared));
            quota.spend(found.pinned.len() * WORK_PER_PIN);
        }
        if workspace.is_some() {
            shard.drop_windows(needs);
        }
        read.stage = Stage::Gathered(members);
    }
}
