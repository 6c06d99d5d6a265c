//! What a shard keeps only to answer lists quickly: the scores of boards, and postings. It is built
//! on demand, never stored, and may be dropped between any two turns (`eviction.rs`).

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use fixedbitset::{Block, FixedBitSet};
use hotlist_formula::Clock;
use hotlist_model::{Duration, Timestamp};

use super::postings::Postings;
use super::scores::{BoardScores, ScoreColumn};
use super::{Needs, Scorer, Shard, Shared, Slot};
use crate::Board;
use crate::copy_on_write::CopyOnWrite;
use crate::turn::Quota;

/// Scores and views that nobody has read for this long are dropped.
pub const UNREAD_LIFE: Duration = Duration::minutes(5);

#[derive(Debug, Default)]
pub struct Cache {
    pub(super) scores: Vec<BoardScores>,
    /// The size of all score columns of this shard, with those that only a list still holds.
    pub(super) score_bytes: Arc<AtomicUsize>,
    pub(super) by_channel: Postings,
    pub(super) by_author: Postings,
    pub numbering: Arc<Numbering>,
}

/// One assignment of slots to a shard's items, which lasts from one sweep to the next. A read that
/// keeps slots between turns keeps this with them, and can then translate them after a sweep.
#[derive(Debug, Default)]
pub struct Numbering {
    /// Set by the sweep that ends it: the old slot of each new slot, and the numbering that follows.
    pub next: OnceLock<(Vec<Slot>, Arc<Numbering>)>,
}

/// How far a read has come in a shard that is too much work for one turn.
#[derive(Default)]
pub struct Progress {
    windows: usize,
    /// The read's own copy. Other readers may move the clock of the cached scores, or evict them.
    scores: Option<BoardScores>,
}

impl Progress {
    pub fn holds_scores(&self) -> bool {
        self.scores.is_some()
    }
}

impl Cache {
    pub fn item_changed(&mut self, slot: Slot, relabelled: bool) {
        self.scores.iter_mut().for_each(|scores| scores.outdate(slot));
        if relabelled {
            self.by_channel.relabel(slot);
            self.by_author.relabel(slot);
        }
    }

    pub fn forget_scores(&mut self) {
        self.scores.clear();
    }

    pub fn forget_board(&mut self, board: &Arc<Board>) {
        self.scores.retain(|scores| !Arc::ptr_eq(&scores.board, board));
    }

    pub fn drop_unread_scores(&mut self, now: Timestamp) {
        self.scores.retain(|scores| now - scores.now < UNREAD_LIFE);
    }

    /// Starts afresh after a sweep that has kept only the slots in `kept`.
    pub fn renumber(&mut self, kept: Vec<Slot>) {
        let old = std::mem::replace(self, Self { score_bytes: self.score_bytes.clone(), ..Self::default() });
        old.numbering.next.get_or_init(|| (kept, self.numbering.clone()));
    }
}

impl Shard {
    pub fn all_slots(&self) -> FixedBitSet {
        FixedBitSet::with_capacity_and_blocks(self.items.len(), std::iter::repeat(Block::MAX))
    }

    /// Builds the windows in `needs`, as far as `quota` goes, and says whether all are ready.
    pub fn prepare(
        &mut self,
        needs: &Needs,
        clock: Clock,
        progress: &mut Progress,
        quota: &mut Quota,
    ) -> bool {
        let (earlier, rest) = needs.windows.split_at(progress.windows.min(needs.windows.len()));
        for (nth, &(kind, span)) in rest.iter().enumerate() {
            if nth > 0 && quota.is_spent() {
                return false;
            }
            self.counts.history.prepare(kind, span, clock, quota);
            progress.windows += 1;
        }
        // Those of earlier turns are seldom evicted. Building them again at once makes sure of an end.
        earlier.iter().for_each(|&(kind, span)| self.counts.history.prepare(kind, span, clock, quota));
        true
    }

    /// Brings the scores of `board` up to date for the slots in `wanted`, as far as `quota` goes. Once
    /// they are, it gives the listed slots and the scores. The windows must be [ready](Self::prepare).
    pub fn rescore(
        &mut self,
        (board, clock): (&Arc<Board>, Clock),
        wanted: &FixedBitSet,
        shared: &Shared,
        progress: &mut Progress,
        quota: &mut Quota,
    ) -> Option<(FixedBitSet, CopyOnWrite<ScoreColumn>)> {
        let Cache { scores: all, score_bytes, .. } = &mut self.cache;
        self.counts
            .drain_dirty(|kind, dirty| all.iter_mut().for_each(|scores| scores.outdate_counts(kind, dirty)));
        let mut scorer = Scorer::new(&self.items, &self.counts, clock, shared);
        if let Some(own) = &mut progress.scores {
            return own.update(wanted, &mut scorer, quota).then(|| (own.listed.clone(), own.column.clone()));
        }
        let index = all.iter().position(|scores| Arc::ptr_eq(&scores.board, board)).unwrap_or_else(|| {
            all.push(BoardScores::new(board.clone(), score_bytes.clone()));
            all.len() - 1
        });
        if all[index].update(wanted, &mut scorer, quota) {
            return Some((all[index].listed.clone(), all[index].column.clone()));
        }
        // Scores that read the clock would be out of date for the next read, so those are not copied.
        progress.scores = Some(if board.reads_clock() { all.swap_remove(index) } else { all[index].clone() });
        None
    }
}
