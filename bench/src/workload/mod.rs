//! The imagined site: its items, its actors, and what they do. All of it follows from fixed seeds.

mod encode;
mod items;
mod messages;
mod naming;
mod popularity;
mod shape;
mod tally;

use std::sync::Arc;

use fastrand::Rng;
use hotlist_model::{Duration, Kind, Timestamp};

pub use self::encode::{Format, arrow_stream};
pub use self::messages::{Deliveries, MESSAGES_A_REQUEST, message_body};
pub use self::naming::{Naming, scramble};
use self::popularity::Popularity;
pub use self::shape::Shape;
pub use self::tally::{Counts, Tally};
use crate::options::Site;

/// The events in one Arrow request.
pub const ARROW_ROWS: usize = 65_536;
/// The default kinds, by their number.
pub const KINDS: [&str; 5] = ["view", "like", "dislike", "comment", "favorite"];

/// Items are numbered from the most popular down, and actors from 0 with every eleventh blocked.
/// `naming` turns those numbers into ids.
#[derive(Clone)]
pub struct Workload {
    pub shape: Shape,
    pub site: Site,
    pub naming: Naming,
    pub channels: u32,
    /// The first channel has half of the items.
    pub has_large_channel: bool,
    /// Only likes and favorites.
    pub votes_only: bool,
    /// Events carry an `at`, anywhere in the last three days.
    pub late: bool,
    popularity: Arc<Popularity>,
    /// The items are published evenly over `span`, up to `start`.
    start: Timestamp,
    span: Duration,
    /// How many items came before these.
    earlier_items: u32,
}

/// Events as columns of numbers.
pub struct Batch {
    pub items: Vec<u32>,
    pub kinds: Vec<Kind>,
    pub actors: Vec<u32>,
    /// Unix milliseconds. Empty unless the events are late.
    pub ats: Vec<i64>,
}

impl Workload {
    pub fn new(site: Site, shape: Shape) -> Self {
        let popularity = match shape {
            Shape::Uniform => Popularity::new(site.items, |_| 1.0),
            Shape::OneHot => Popularity::new(site.items, |n| if n == 0 { site.items.into() } else { 1.0 }),
            _ => Popularity::new(site.items, |n| 1.0 / f64::from(n + 1)),
        };
        let naming = match shape {
            Shape::Uuid => Naming::Uuid,
            Shape::Chinese => Naming::Chinese,
            _ => Naming::Integer,
        };
        Self {
            shape,
            site,
            naming,
            channels: if shape == Shape::ManyChannels { 100_000 } else { 32 },
            has_large_channel: false,
            votes_only: shape == Shape::Votes,
            late: shape == Shape::Late,
            popularity: Arc::new(popularity),
            start: Timestamp::now(),
            span: Duration::days(5),
            earlier_items: 0,
        }
    }

    /// Moves on to as many other items, which have just been published.
    pub fn renew(&mut self) {
        (self.start, self.span) = (Timestamp::now(), Duration::seconds(1));
        self.earlier_items = self.earlier_items.wrapping_add(self.site.items);
    }

    /// The `serial`th batch of an endless series, so that a peer can be given the same events.
    pub fn batch(&self, serial: usize, rows: usize) -> Batch {
        let mut rng = Rng::with_seed(Rng::with_seed(serial as u64).u64(..));
        let items = (0..rows).map(|_| self.popularity.pick(rng.u64(..))).collect();
        let mix = if self.votes_only { &VOTES_MIX } else { &STANDARD_MIX };
        let kinds = (0..rows).map(|_| mix[rng.u32(..100) as usize]).collect();
        let actors = (0..rows).map(|_| self.pick_actor(&mut rng)).collect();
        let late_rows = if self.late { rows } else { 0 };
        let ats = (0..late_rows).map(|_| self.start.0 - rng.i64(0..Duration::days(3).0)).collect();
        Batch { items, kinds, actors, ats }
    }

    fn pick_actor(&self, rng: &mut Rng) -> u32 {
        let n = rng.u32(..self.site.actors / 10 * 10);
        if rng.u32(..100) == 0 { n / 10 * 11 + 10 } else { n + n / 10 }
    }

    pub fn blocked_actors(&self) -> impl ExactSizeIterator<Item = u32> + use<> {
        (0..self.site.actors / 10).map(|n| n * 11 + 10)
    }

    pub fn item_id(&self, item: u32) -> String {
        self.naming.text(self.item_number(item))
    }

    /// What `naming` makes an item's id of.
    #[inline]
    pub fn item_number(&self, item: u32) -> u64 {
        scramble(self.earlier_items.wrapping_add(item))
    }
}

pub fn is_blocked(actor: u32) -> bool {
    actor % 11 == 10
}

const STANDARD_MIX: [Kind; 100] = mix(&[(Kind::LIKE, 7), (Kind::COMMENT, 2), (Kind::FAVORITE, 1)]);
const VOTES_MIX: [Kind; 100] = mix(&[(Kind::LIKE, 88), (Kind::FAVORITE, 12)]);

/// A hundred kinds with the given percentages, and views for the rest.
const fn mix(mut percentages: &[(Kind, usize)]) -> [Kind; 100] {
    let (mut kinds, mut filled) = ([Kind::VIEW; 100], 0);
    while let [(kind, percentage), rest @ ..] = percentages {
        let end = filled + *percentage;
        while filled < end {
            kinds[filled] = *kind;
            filled += 1;
        }
        percentages = rest;
    }
    kinds
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE: Site = Site { items: 1000, actors: 10_000 };

    fn assert_share<T>(column: &[T], matches: impl Fn(&T) -> bool, expected: f64) {
        let share = column.iter().filter(|value| matches(value)).count() as f64 / column.len() as f64;
        assert!((share / expected - 1.0).abs() < 0.07, "{share} is not about {expected}");
    }

    #[test]
    fn the_standard_events_have_the_documented_shares() {
        let batch = Workload::new(SITE, Shape::Standard).batch(0, 300_000);
        let harmonic: f64 = (1..=1000).map(|n| 1.0 / f64::from(n)).sum();
        assert_share(&batch.items, |&item| item == 0, 1.0 / harmonic);
        assert_share(&batch.items, |&item| item == 9, 0.1 / harmonic);
        assert_share(&batch.items, |&item| item >= 500, 2_f64.ln() / harmonic);
        assert_share(&batch.kinds, |&kind| kind == Kind::VIEW, 0.9);
        assert_share(&batch.kinds, |&kind| kind == Kind::LIKE, 0.07);
        assert_share(&batch.kinds, |&kind| kind == Kind::FAVORITE, 0.01);
        assert_share(&batch.actors, |&actor| is_blocked(actor), 0.01);
        assert!(batch.ats.is_empty());
    }

    #[test]
    fn one_hot_item_takes_half() {
        assert_share(&Workload::new(SITE, Shape::OneHot).batch(0, 10_000).items, |&item| item == 0, 0.5);
    }

    #[test]
    fn a_serial_number_always_gives_its_own_batch() {
        let workload = Workload::new(SITE, Shape::Standard);
        assert_eq!(workload.batch(1, 50).actors, workload.batch(1, 50).actors);
        assert_ne!(workload.batch(1, 50).actors, workload.batch(2, 50).actors);
    }
}
