//! Where the buckets of history begin and end.
//!
//! Buckets widen as they age, each width a multiple of the last, and none is wider than 1/24 of its
//! age. For its first 26 hours a bucket lies within one quarter of an hour, so it crosses no
//! midnight in any time zone while `[today]` can still ask for it.

use hotlist_model::limits::HISTORY;
use hotlist_model::{Duration, Timestamp};

/// Each width in seconds, and the age at which it starts.
const TIERS: [(i64, i64); 12] = [
    (1, 0),
    (2, 24 * 2),
    (4, 24 * 4),
    (12, 24 * 12),
    (60, 24 * 60),
    (180, 24 * 180),
    (900, 24 * 900),
    (3600, 26 * 3600),
    (7200, 24 * 7200),
    (14_400, 24 * 14_400),
    (28_800, 24 * 28_800),
    (86_400, 24 * 86_400),
];

fn tiers() -> [(Duration, Duration); TIERS.len()] {
    TIERS.map(|(width, age)| (Duration::seconds(width), Duration::seconds(age)))
}

/// Where a window that ends at `now` begins, and the width of the buckets there. It begins on the
/// edge of a bucket, so its count depends on the events alone and not on how far they have merged.
pub fn window_start(window: Duration, now: Timestamp) -> (Timestamp, Duration) {
    let (width, _) = tiers().into_iter().rfind(|&(_, age)| age <= window).unwrap_or(tiers()[0]);
    ((now - window).floor(width), width)
}

/// The buckets at one second.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    /// For each tier, the time before which buckets are at least that wide.
    edges: [Timestamp; TIERS.len()],
    /// Nothing before this is kept.
    pub horizon: Timestamp,
}

impl Grid {
    pub fn at(now: Timestamp) -> Self {
        Self {
            edges: tiers().map(|(width, age)| (now - age).floor(width)),
            horizon: window_start(HISTORY, now).0,
        }
    }

    /// The start and the width of the bucket in which `time` falls.
    pub fn bucket(&self, time: Timestamp) -> (Timestamp, Duration) {
        let tier = self.edges.partition_point(|&edge| time < edge).saturating_sub(1);
        let width = Duration::seconds(TIERS[tier].0);
        (time.floor(width), width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_narrow_and_windows_begin_on_their_edges() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let now = Timestamp(random.i64(1 << 40..1 << 41));
            let age = Duration(random.i64(0..=HISTORY.0) >> random.u32(0..20));
            let grid = Grid::at(now);
            let (start, width) = grid.bucket(now - age);
            assert!(width.0 == 1000 || width.0 * 24 <= (now - (start + width)).0);
            assert!(age > Duration::hours(25) || Duration::minutes(15).0 % width.0 == 0);

            let window = age.max(Duration::minutes(1));
            let (from, _) = window_start(window, now);
            assert!(from >= grid.horizon && grid.bucket(from).0 == from);
            assert!((window.0..=window.0 + window.0 / 24).contains(&(now - from).0));
        }
    }
}
