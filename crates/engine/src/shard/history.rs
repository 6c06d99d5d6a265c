//! The last 31 days of a shard's counts, behind windows, `today` and `decayed`.

use hotlist_formula::{Clock, Span};
use hotlist_model::{Duration, Kind, Timestamp};
use serde::{Deserialize, Serialize};

use super::Slot;
use super::grid::Grid;
use super::tally::Tally;
use super::view::View;
use crate::Statistics;
use crate::column::grown;

/// Counts by kind, then by time, then by slot. It is kept whatever boards exist, so that a new
/// board has its past at once.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct History {
    kinds: Vec<KindHistory>,
    /// The second to which the buckets have been aged.
    second: Timestamp,
    #[serde(skip)]
    grid: Option<Grid>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct KindHistory {
    /// Oldest first.
    buckets: Vec<Bucket>,
    #[serde(skip)]
    views: Vec<View>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bucket {
    pub start: Timestamp,
    pub width: Duration,
    pub tally: Tally,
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
        bucket.tally.add(slot, delta);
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
            buckets.insert(index, Bucket { start, width, tally: Tally::default() });
        }
        Some(&mut buckets[index])
    }

    /// Brings the view of `span` up to `clock`, and makes it if there is none.
    pub fn prepare(&mut self, kind: Kind, span: Span, clock: Clock) {
        let Some(KindHistory { buckets, views }) = self.kinds.get_mut(kind.index()) else { return };
        let grid = self.grid.get_or_insert_with(|| Grid::at(self.second));
        match views.iter_mut().find(|view| view.span == span) {
            Some(view) => view.advance(buckets, grid, clock),
            None => views.push(View::new(span, buckets, clock)),
        }
    }

    /// A view that was [prepared](Self::prepare). There is none for a kind with no events.
    pub fn view(&self, kind: Kind, span: Span) -> Option<&View> {
        self.kinds.get(kind.index())?.views.iter().find(|view| view.span == span)
    }

    pub fn drop_unread_views(&mut self, now: Timestamp) {
        self.kinds.iter_mut().for_each(|kind| kind.views.retain(|view| view.is_read(now)));
    }

    /// Drops the views that were read longest ago, until the rest fit in `bytes`.
    pub fn shed_views(&mut self, bytes: usize) {
        /// Less than this in a shard is not worth building again.
        const TRIFLING_BYTES: usize = 64 << 10;
        loop {
            let views = self.kinds.iter().flat_map(|kind| &kind.views);
            if views.clone().map(View::memory_bytes).sum::<usize>() <= bytes.max(TRIFLING_BYTES) {
                return;
            }
            let oldest = views.map(|view| view.read_at).min();
            self.kinds.iter_mut().for_each(|kind| kind.views.retain(|view| Some(view.read_at) != oldest));
        }
    }

    /// One item's counts since `from`, each with the start of its bucket.
    pub fn of_item(&self, kind: Kind, slot: Slot, from: Timestamp) -> impl Iterator<Item = (Timestamp, i64)> {
        let buckets = self.kinds.get(kind.index()).into_iter().flat_map(|kind| &kind.buckets);
        buckets.filter(move |bucket| bucket.start >= from).flat_map(move |bucket| {
            bucket.tally.iter().filter(move |row| row.0 == slot).map(|(_, count)| (bucket.start, count))
        })
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        for KindHistory { buckets, views } in &mut self.kinds {
            buckets.iter_mut().for_each(|bucket| bucket.tally.renumber(moves));
            views.clear();
        }
    }

    pub fn measure(&self, into: &mut Statistics) {
        for KindHistory { buckets, views } in &self.kinds {
            into.history_buckets += buckets.iter().map(|bucket| bucket.tally.len()).sum::<usize>();
            into.memory.history += buckets.iter().map(|bucket| bucket.tally.memory_bytes()).sum::<usize>();
            into.memory.history += size_of_val(&**buckets);
            // A view has a row for each item, however much or little history there is.
            into.memory.items += views.iter().map(View::memory_bytes).sum::<usize>();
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
            merging[0].tally = merging.iter().flat_map(|bucket| bucket.tally.iter()).collect();
        }
        self.buckets.dedup_by_key(|bucket| bucket.start);
        self.buckets
            .iter_mut()
            .filter(|bucket| bucket.start < second)
            .for_each(|bucket| bucket.tally.close());
    }
}
