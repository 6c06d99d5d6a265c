//! What a shard's events add up to.

use fixedbitset::FixedBitSet;
use hotlist_model::{Kind, Timestamp};

use super::Slot;
use super::counters::Counters;
use super::history::History;
use crate::column::{Column, grown};
use crate::digest::ShardDigest;
use crate::stored;

/// Counts are signed and only clamped when read, so they come out the same in any order.
#[derive(Debug, Default)]
pub struct Counts {
    kinds: Vec<KindCounts>,
    pub history: History,
}

#[derive(Debug, Default)]
struct KindCounts {
    totals: Counters,
    /// The time of the latest event that was not an undo, or 0.
    latest: Column<Timestamp>,
    /// The slots that have changed since the boards last asked.
    dirty: FixedBitSet,
}

impl Counts {
    /// Counts an event.
    #[inline(always)]
    pub fn count(&mut self, kind: Kind, slot: Slot, at: Timestamp, delta: i64) {
        self.change(kind, slot, at, delta, delta > 0);
    }

    /// Changes a count, in the total and in the history at `at`. With `is_event`, `at` is also the
    /// time of an event for `last` to give, even if `delta` is zero.
    #[inline(always)]
    pub fn change(&mut self, kind: Kind, slot: Slot, at: Timestamp, delta: i64, is_event: bool) {
        let KindCounts { totals, latest, .. } = self.changing(kind, slot);
        if is_event {
            let latest = latest.get_mut(slot);
            *latest = at.max(*latest);
        }
        if delta != 0 {
            totals.add(slot, delta);
            self.history.add(kind, slot, at, delta);
        }
    }

    /// Takes back a vote that was cast at `at`.
    pub fn withdraw(&mut self, kind: Kind, slot: Slot, at: Timestamp) {
        self.change(kind, slot, at, -1, false);
    }

    /// Replaces a total, and leaves the history as it is.
    pub fn replace(&mut self, kind: Kind, slot: Slot, total: i64) {
        self.changing(kind, slot).totals.set(slot, total);
    }

    #[inline(always)]
    fn changing(&mut self, kind: Kind, slot: Slot) -> &mut KindCounts {
        let counts = grown(&mut self.kinds, kind.index());
        if slot as usize >= counts.dirty.len() {
            counts.dirty.grow(slot as usize + 1);
        }
        counts.dirty.insert(slot as usize);
        counts
    }

    pub fn total(&self, kind: Kind, slot: Slot) -> i64 {
        self.totals(kind).map_or(0, |totals| totals.get(slot).max(0))
    }

    pub fn totals(&self, kind: Kind) -> Option<&Counters> {
        self.kinds.get(kind.index()).map(|counts| &counts.totals)
    }

    pub fn latest(&self, kind: Kind) -> Option<&Column<Timestamp>> {
        self.kinds.get(kind.index()).map(|counts| &counts.latest)
    }

    /// Hands over, for each kind, the slots that have changed since the last call.
    pub fn drain_dirty(&mut self, mut each: impl FnMut(Kind, &FixedBitSet)) {
        for (kind, counts) in (0..=u8::MAX).map(Kind).zip(&mut self.kinds) {
            if !counts.dirty.is_clear() {
                each(kind, &counts.dirty);
                counts.dirty.clear();
            }
        }
    }

    /// Keeps only the slots in `kept`. `moves` has the new number of each old slot.
    pub fn keep(&mut self, kept: &[Slot], moves: &[Option<Slot>]) {
        for KindCounts { totals, latest, dirty } in &mut self.kinds {
            totals.keep(kept);
            latest.keep(kept);
            *dirty = FixedBitSet::new();
        }
        self.history.renumber(moves);
    }

    #[inline(always)]
    pub fn prefetch(&self, kind: Kind, slot: Slot) {
        if let Some(KindCounts { totals, latest, .. }) = self.kinds.get(kind.index()) {
            totals.prefetch(slot);
            latest.prefetch(slot);
        }
    }

    pub fn to_stored(&self) -> Vec<stored::KindCounts> {
        let stored = |kind: &KindCounts| stored::KindCounts {
            totals: (&kind.totals).into(),
            latest: (&kind.latest).into(),
        };
        self.kinds.iter().map(stored).collect()
    }

    pub fn from_stored(kinds: Vec<stored::KindCounts>, history: History) -> Self {
        let counts = |stored::KindCounts { totals, latest }| KindCounts {
            totals: totals.0.into_iter().collect(),
            latest: latest.into(),
            dirty: FixedBitSet::new(),
        };
        Self { kinds: kinds.into_iter().map(counts).collect(), history }
    }

    pub fn digest(&self, digest: &mut ShardDigest) {
        for (kind, KindCounts { totals, latest, .. }) in self.kinds.iter().enumerate() {
            digest.add_column(("totals", kind), &stored::Packed::from(totals).into());
            digest.add_column(("latest", kind), latest);
        }
        self.history.digest(digest);
    }

    /// The history aside.
    pub fn memory_bytes(&self) -> usize {
        self.kinds.iter().map(|kind| kind.totals.memory_bytes() + kind.latest.memory_bytes()).sum()
    }
}
