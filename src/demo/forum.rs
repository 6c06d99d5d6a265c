//! The demo's posts and readers. A post draws fewer readers as it ages, but now and then one
//! catches fire, and that is what moves the lists.

use std::collections::VecDeque;

use hotlist_model::{Change, Duration, Event, Events, Id, ItemPatch, Kind, Pinned, Result, Timestamp};
use hotlist_node::Node;

/// A channel and a title on each line.
const TITLES: &str = include_str!("titles.txt");
const AUTHORS: [&str; 12] = [
    "saltmarsh",
    "owl_hours",
    "tinkerfox",
    "second_draft",
    "mossy",
    "slowlane",
    "kettle",
    "north_window",
    "paper_kite",
    "quietbyte",
    "fernweh",
    "left_pedal",
];
const CHINESE_AUTHORS: [&str; 4] = ["山间小路", "半杯乌龙", "夜航船", "橘子汽水"];
const READERS: u64 = 50_000;

/// How many posts there are at the start, and how many of the newest still find readers.
const POSTS: u64 = 64;
const TICKS_PER_POST: u64 = 150;
const TICKS_PER_FIRE: u64 = 25;

#[derive(Default)]
pub struct Forum {
    posts: VecDeque<Post>,
    published: u64,
}

struct Post {
    id: u64,
    published_at: Timestamp,
    /// Its views in its first hour.
    appeal: f64,
    /// The share of its readers who dislike it.
    friction: f64,
    /// Extra views in each tick. It dies down.
    fire: f64,
}

impl Post {
    fn views_per_hour(&self, at: Timestamp) -> f64 {
        self.appeal / (1.0 + (at - self.published_at).as_seconds() / 10_000.0)
    }

    /// How many events of each kind come with `views` readers.
    fn reactions(&self, views: f64) -> [(Kind, i64); 5] {
        let shares = [
            (Kind::VIEW, 1.0),
            (Kind::LIKE, 0.11 - self.friction),
            (Kind::DISLIKE, self.friction),
            (Kind::COMMENT, 0.015 + self.friction / 2.0),
            (Kind::FAVORITE, 0.012),
        ];
        shares.map(|(kind, share)| {
            (kind, (views * share * (0.7 + 0.6 * fastrand::f64()) + fastrand::f64()) as i64)
        })
    }

    /// All that has happened to it, summed in steps that get finer towards `now`.
    fn past(&self, now: Timestamp) -> Vec<Event<'static>> {
        let (mut events, mut at) = (Vec::new(), self.published_at);
        while at < now {
            let step = Duration::minutes(if now - at > Duration::hours(2) { 15 } else { 1 });
            let reactions = self.reactions(self.views_per_hour(at) * step.as_seconds() / 3600.0);
            let some = reactions.into_iter().filter(|&(_, count)| count > 0);
            events.extend(some.map(|(kind, delta)| Event {
                at,
                delta,
                ..Event::new(Id::Int(self.id), kind)
            }));
            at = at + step;
        }
        events
    }
}

impl Forum {
    /// Sends the last three days.
    pub async fn open(node: &Node) -> Result<Self> {
        let (mut forum, now) = (Self::default(), node.now());
        let ages = (1..=POSTS as i64).rev().map(|n| Duration::minutes(n * n + 3 * n));
        let mut items: Vec<_> = ages.map(|age| forum.publish(now - age)).collect();
        items[0].pinned = Change::Set(Pinned::Everywhere);
        node.items(items, None).await?;
        node.events(forum.posts.iter().flat_map(|post| post.past(now)).collect(), None).await?;
        (0..4).for_each(|_| forum.kindle());
        Ok(forum)
    }

    pub async fn step(&mut self, node: &Node, tick: u64) -> Result<()> {
        if tick.is_multiple_of(TICKS_PER_POST) {
            self.posts.pop_front();
            node.items(vec![self.publish(node.now())], None).await?;
        }
        if tick.is_multiple_of(TICKS_PER_FIRE) {
            self.kindle();
        }
        node.events(self.visits(node.now()), None).await.map(drop)
    }

    fn kindle(&mut self) {
        self.posts[fastrand::usize(POSTS as usize / 4..POSTS as usize)].fire += 3.0 + 9.0 * fastrand::f64();
    }

    fn visits(&mut self, now: Timestamp) -> Events {
        let mut events = Vec::new();
        for post in &mut self.posts {
            post.fire *= 0.985;
            for (kind, count) in post.reactions(post.fire + post.views_per_hour(now) / 10_000.0) {
                let reader = || Some(Id::Int(fastrand::u64(1..READERS)));
                events.extend(
                    (0..count).map(|_| Event { actor: reader(), ..Event::new(Id::Int(post.id), kind) }),
                );
            }
        }
        events.into_iter().collect()
    }

    fn publish(&mut self, published_at: Timestamp) -> ItemPatch {
        let titles: Vec<_> = TITLES.lines().filter_map(|line| line.split_once(' ')).collect();
        let (round, (channel, title)) =
            (self.published as usize / titles.len(), titles[self.published as usize % titles.len()]);
        self.published += 1;
        let (id, appeal) = (self.published, 80.0 * 12_f64.powf(fastrand::f64()));
        let fire = if id > POSTS { appeal / 40.0 } else { 0.0 };
        self.posts.push_back(Post {
            id,
            published_at,
            appeal,
            friction: 0.05 * fastrand::f64().powi(4),
            fire,
        });

        let authors = if title.is_ascii() { &AUTHORS[..] } else { &CHINESE_AUTHORS };
        ItemPatch {
            title: Change::Set(if round == 0 {
                title.to_owned()
            } else {
                format!("{title} ({})", round + 1)
            }),
            channels: Change::Set(vec![Id::Text(channel).into()]),
            author: Change::Set(Id::Text(authors[fastrand::usize(..authors.len())]).into()),
            published_at: Change::Set(published_at),
            featured: Change::Set(id.is_multiple_of(13)),
            ..ItemPatch::new(id.into())
        }
    }
}
