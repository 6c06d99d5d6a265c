//! The last 31 days of a shard's counts, behind windows, `today` and `decayed`.

use hotlist_formula::{Clock, Span};
use hotlist_model::{Duration, Kind, Timestamp};

use super::Slot;
use super::grid::Grid;
use super::sparse_counts::SparseCounts;
use super::view::View;
use crate::Statistics;
use crate::column::grown;
use crate::digest::{ShardDigest, hash_of};
use crate::stored::{self, Packed};
use crate::turn::Quota;

/// Counts by kind, then by time, then by slot. It is kept whatever boards exist, so that a new
/// board has its past at once.
#[derive(Debug, Default)]
pub struct History {
    kinds: Vec<KindHistory>,
    /// The second to which the buckets have been aged.
    second: Timestamp,
    grid: Option<Grid>,
}

#[derive(Debug, Default)]
struct KindHistory {
    /// Oldest first.
    buckets: Vec<Bucket>,
    views: Vec<View>,
}

#[derive(Debug)]
pub struct Bucket {
    pub start: Timestamp,
    pub width: Duration,
    pub counts: SparseCounts,
}

impl History {
    /// Merges the buckets that have aged into wider ones, and drops those that are too old.
    #[inline]
    pub fn age(&mut self, now: Timestamp) {
        let second = now.floor(Duration::seconds(1));
        if second != self.second {
            let grid = self.grid.insert(Grid::at(second));
            self.kinds.iter_mut().for_each(|kind| kind.age(grid, second));
            self.second = second;
        }
    }

    #[inline(always)]
    pub fn add(&mut self, kind: Kind, slot: Slot, at: Timestamp, delta: i64) {
        let KindHistory { buckets, views } = grown(&mut self.kinds, kind.index());
        let bucket = match buckets.last_mut() {
            Some(last) if last.start <= at && at < last.start + last.width => last,
            _ => match Self::bucket(buckets, self.grid.get_or_insert_with(|| Grid::at(self.second)), at) {
                Some(bucket) => bucket,
                None => return,
            },
        };
        bucket.counts.add(slot, delta);
        views.iter_mut().for_each(|view| view.add(bucket, std::iter::once((slot, delta))));
    }

    /// The bucket for `at`, which is made if need be, unless `at` is too long ago.
    fn bucket<'a>(buckets: &'a mut Vec<Bucket>, grid: &Grid, at: Timestamp) -> Option<&'a mut Bucket> {
        if at < grid.horizon {
            return None;
        }
        let index = buckets.partition_point(|bucket| bucket.start + bucket.width <= at);
        if buckets.get(index).is_none_or(|bucket| at < bucket.start) {
            let (start, width) = grid.bucket(at);
            buckets.insert(index, Bucket { start, width, counts: SparseCounts::default() });
        }
        Some(&mut buckets[index])
    }

    /// Brings the view of `span` up to `clock`, and makes it if there is none.
    pub fn prepare(&mut self, kind: Kind, span: Span, clock: Clock, quota: &mut Quota) {
        let Some(KindHistory { buckets, views }) = self.kinds.get_mut(kind.index()) else { return };
        let grid = self.grid.get_or_insert_with(|| Grid::at(self.second));
        match views.iter_mut().find(|view| view.span == span) {
            Some(view) => view.advance(buckets, grid, clock, quota),
            None if buckets.is_empty() => {}
            None => views.push(View::new(span, buckets, clock, quota)),
        }
    }

    /// A view that was [prepared](Self::prepare). There is none for a kind with no events.
    pub fn view(&self, kind: Kind, span: Span) -> Option<&View> {
        self.kinds.get(kind.index())?.views.iter().find(|view| view.span == span)
    }

    /// What that view takes, or will take once it is prepared for so many slots.
    pub fn expected_view_bytes(&self, kind: Kind, span: Span, slots: usize) -> usize {
        let has_events = self.kinds.get(kind.index()).is_some_and(|kind| !kind.buckets.is_empty());
        let expected = if has_events { View::expected_bytes(span, slots) } else { 0 };
        self.view(kind, span).map_or(0, View::memory_bytes).max(expected)
    }

    pub fn views(&self) -> impl Iterator<Item = (Kind, &View)> {
        let kinds = self.kinds.iter().zip((0..=u8::MAX).map(Kind));
        kinds.flat_map(|(history, kind)| history.views.iter().map(move |view| (kind, view)))
    }

    pub fn drop_view(&mut self, kind: Kind, span: Span) {
        if let Some(history) = self.kinds.get_mut(kind.index()) {
            history.views.retain(|view| view.span != span);
        }
    }

    pub fn drop_unread_views(&mut self, now: Timestamp) {
        self.kinds.iter_mut().for_each(|kind| kind.views.retain(|view| view.is_read(now)));
    }

    /// One item's counts since `from`, each with the start of its bucket.
    pub fn of_item(&self, kind: Kind, slot: Slot, from: Timestamp) -> impl Iterator<Item = (Timestamp, i64)> {
        let buckets = self.kinds.get(kind.index()).into_iter().flat_map(|kind| &kind.buckets);
        buckets.filter(move |bucket| bucket.start >= from).flat_map(move |bucket| {
            bucket.counts.iter().filter(move |row| row.0 == slot).map(|(_, count)| (bucket.start, count))
        })
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        for KindHistory { buckets, views } in &mut self.kinds {
            buckets.iter_mut().for_each(|bucket| bucket.counts.renumber(moves));
            views.clear();
        }
    }

    /// The buckets of each kind, and the second to which they have been aged.
    pub fn to_stored(&self) -> (Vec<Vec<stored::Bucket>>, Timestamp) {
        let bucket = |&Bucket { start, width, ref counts }: &Bucket| {
            let (slots, counts) = counts.summed();
            stored::Bucket { start, width, slots: Packed(slots), counts: Packed(counts) }
        };
        (self.kinds.iter().map(|kind| kind.buckets.iter().map(bucket).collect()).collect(), self.second)
    }

    pub fn from_stored(kinds: Vec<Vec<stored::Bucket>>, second: Timestamp) -> Self {
        let bucket = |stored::Bucket { start, width, slots, counts }| Bucket {
            start,
            width,
            counts: slots.0.into_iter().zip(counts.0).collect(),
        };
        let kind = |buckets: Vec<_>| KindHistory {
            buckets: buckets.into_iter().map(bucket).collect(),
            views: Vec::new(),
        };
        Self { kinds: kinds.into_iter().map(kind).collect(), second, grid: None }
    }

    pub fn digest(&self, digest: &mut ShardDigest) {
        for (kind, KindHistory { buckets, .. }) in self.kinds.iter().enumerate() {
            for Bucket { start, width, counts } in buckets {
                let (field, (slots, counts)) = (hash_of(&("history", kind, start, width)), counts.summed());
                slots.into_iter().zip(counts).for_each(|(slot, count)| digest.add(field, slot, count as u64));
            }
        }
    }

    pub fn measure(&self, into: &mut Statistics) {
        for KindHistory { buckets, .. } in &self.kinds {
            into.history_buckets += buckets.iter().map(|bucket| bucket.counts.len()).sum::<usize>();
            into.memory.history += buckets.iter().map(|bucket| bucket.counts.memory_bytes()).sum::<usize>();
            into.memory.history += size_of_val(&**buckets);
        }
    }
}

impl KindHistory {
    fn age(&mut self, grid: &Grid, second: Timestamp) {
        self.buckets.retain_mut(|bucket| {
            (bucket.start, bucket.width) = grid.bucket(bucket.start);
            bucket.start >= grid.horizon
        });
        for merging in self.buckets.chunk_by_mut(|a, b| a.start == b.start).filter(|same| same.len() > 1) {
            merging[0].counts = merging.iter().flat_map(|bucket| bucket.counts.iter()).collect();
        }
        self.buckets.dedup_by_key(|bucket| bucket.start);
        self.buckets
            .iter_mut()
            .filter(|bucket| bucket.start < second)
            .for_each(|bucket| bucket.counts.close());
    }
}
