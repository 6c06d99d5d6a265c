//! A window or a decay over the history, kept as a dense column while some board reads it.

use hotlist_formula::{Clock, Span};
use hotlist_model::limits::HISTORY;
use hotlist_model::{Duration, Timestamp};

use super::Slot;
use super::cache::UNREAD_LIFE;
use super::counters::Counters;
use super::grid::{Grid, window_start};
use super::history::Bucket;
use crate::column::Column;
use crate::turn::Quota;

/// For each slot, the weighted sum of the buckets since `from`. New events are added as they come
/// and buckets are taken out as they leave, so a refresh costs only what has changed.
#[derive(Debug)]
pub struct View {
    pub span: Span,
    from: Timestamp,
    /// A decay weighs events as of this time, and is scaled to the present when it is read.
    weighed_at: Timestamp,
    pub read_at: Timestamp,
    sums: Sums,
}

#[derive(Debug)]
enum Sums {
    Plain(Counters),
    /// With its half-life.
    Decayed(Column<f64>, Duration),
}

/// A decay is rebuilt after this many half-lives, before new weights drown the old in rounding.
const HALF_LIVES_MAX: i64 = 16;

impl View {
    pub fn new(span: Span, buckets: &[Bucket], clock: Clock, quota: &mut Quota) -> Self {
        let from = start(span, clock);
        let sums = match span {
            Span::Decayed(half_life) => Sums::Decayed(Column::default(), half_life),
            _ => Sums::Plain(Counters::default()),
        };
        let mut view = Self { span, from, weighed_at: clock.now, read_at: clock.now, sums };
        buckets.iter().for_each(|bucket| view.add_bucket(bucket, 1, quota));
        view
    }

    /// Boards may read with clocks that are a moment apart, so a view never moves back.
    pub fn advance(&mut self, buckets: &[Bucket], grid: &Grid, clock: Clock, quota: &mut Quota) {
        let from = start(self.span, clock);
        let rebuild = match self.span {
            Span::Decayed(half_life) => {
                from > self.from || (clock.now - self.weighed_at).0 / HALF_LIVES_MAX > half_life.0
            }
            // The zone has changed, or a day has passed.
            Span::Today => from != self.from && clock.now >= self.read_at,
            _ => false,
        };
        // Once the buckets on both sides of `from` have merged, they cannot be told apart.
        if rebuild || self.from < grid.horizon || grid.bucket(self.from).0 != self.from {
            *self = Self::new(self.span, buckets, clock, quota);
        } else if from > self.from {
            for bucket in buckets.iter().take_while(|bucket| bucket.start < from) {
                self.add_bucket(bucket, -1, quota);
            }
            self.from = from;
        }
        self.read_at = self.read_at.max(clock.now);
    }

    /// Adds a whole bucket, or with a `sign` of -1 takes it out.
    fn add_bucket(&mut self, bucket: &Bucket, sign: i64, quota: &mut Quota) {
        const WORK_PER_ROW: usize = 8;
        if bucket.start + bucket.width > self.from {
            quota.spend(bucket.counts.len() * WORK_PER_ROW);
            self.add(bucket, bucket.counts.iter().map(|(slot, count)| (slot, count.saturating_mul(sign))));
        }
    }

    /// Adds counts that lie in `bucket`, unless that is before the view begins.
    #[inline]
    pub fn add(&mut self, bucket: &Bucket, rows: impl Iterator<Item = (Slot, i64)>) {
        match &mut self.sums {
            _ if bucket.start + bucket.width <= self.from => {}
            Sums::Plain(sums) => rows.for_each(|(slot, count)| sums.add(slot, count)),
            Sums::Decayed(sums, half_life) => {
                let weight =
                    halved(self.weighed_at - (bucket.start + Duration(bucket.width.0 / 2)), *half_life);
                rows.for_each(|(slot, count)| *sums.get_mut(slot) += weight * count as f64);
            }
        }
    }

    /// Adds the count of each of `slots` at `now` to `out`.
    pub fn load(&self, slots: &[Slot], now: Timestamp, out: &mut [f64]) {
        match &self.sums {
            Sums::Plain(sums) => sums.add_to(slots, out),
            Sums::Decayed(sums, half_life) => {
                let scale = halved(now - self.weighed_at, *half_life);
                sums.read(slots, out, |out, sum| *out += sum.max(0.0) * scale);
            }
        }
    }

    pub fn is_read(&self, now: Timestamp) -> bool {
        now - self.read_at < UNREAD_LIFE
    }

    /// The size of a view of so many slots, with room to grow, unless many counts are very large.
    pub fn expected_bytes(span: Span, slots: usize) -> usize {
        let width = if matches!(span, Span::Decayed(_)) { size_of::<f64>() } else { size_of::<i16>() };
        size_of::<Self>() + slots * width * 9 / 8
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.sums {
                Sums::Plain(sums) => sums.memory_bytes(),
                Sums::Decayed(sums, _) => sums.memory_bytes(),
            }
    }
}

fn start(span: Span, clock: Clock) -> Timestamp {
    match span {
        Span::Today => clock.midnight,
        Span::Window(window) => window_start(window, clock.now).0,
        Span::Decayed(_) | Span::Lifetime => window_start(HISTORY, clock.now).0,
    }
}

fn halved(age: Duration, half_life: Duration) -> f64 {
    (-age.as_seconds() / half_life.as_seconds()).exp2()
}
