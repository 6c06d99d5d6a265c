//! Random histories, in which the engine must always agree with the model.

use std::num::NonZeroU32;

use fastrand::Rng;
use hotlist_engine::{ACTORS, AUTHORS, BoardSpec, Command, ListQuery, Row, Selection, Settings, State};
use hotlist_model::limits::SHARDS;
use hotlist_model::{Change, Duration, Events, Id, ItemPatch, Kind, OwnedId, Pinned, Timestamp, Zone};

use crate::driver::{Driver, START, ids};
use crate::model::{Event, Item, Model};

const ZONE: &str = "Asia/Kathmandu";

struct World {
    driver: Driver,
    model: Model,
    random: Rng,
}

fn id(text: &str) -> Id<'_> {
    Id::new(text).unwrap()
}

fn owned(text: &str) -> OwnedId {
    id(text).into()
}

fn batch(events: &[Event]) -> Events {
    let rows = events.iter().map(|Event { item, kind, actor, at, delta }| hotlist_model::Event {
        item: id(item),
        kind: *kind,
        actor: actor.as_deref().map(id),
        at: *at,
        delta: *delta,
    });
    rows.collect()
}

fn boards() -> [(&'static str, BoardSpec); 6] {
    let (spec, some) = (BoardSpec::formula, NonZeroU32::new);
    [
        ("totals", BoardSpec { pins: true, ..spec("like - dislike + 2 * comment + view / favorite") }),
        ("windows", spec("view[1m] + 10 * like[1h] + 100 * comment[7d] + 1000 * events[today]")),
        (
            "capped",
            BoardSpec { max_per_author: some(2), max_per_channel: some(9), pins: true, ..spec("like") },
        ),
        (
            "short",
            BoardSpec {
                size: some(7),
                filter: Some("like > 0".into()),
                then: Some("capped".into()),
                pins: true,
                ..spec("view")
            },
        ),
        (
            "steps",
            BoardSpec {
                filter: Some("age <= 3h".into()),
                ..spec("view + 100 * published_today + 1000 * (age < 1m)")
            },
        ),
        ("decays", spec("decayed(like, 6h)")),
    ]
}

impl World {
    fn new(seed: u64) -> Self {
        let mut driver = Driver::new();
        let boards = boards().map(|(name, spec)| (name.to_owned(), spec)).into();
        driver.configure(Settings { timezone: ZONE.parse().ok(), boards, ..Settings::default() });
        Self { driver, model: Model::default(), random: Rng::with_seed(seed) }
    }

    /// One of `count` ids, half of them integers and half text.
    fn name(&mut self, count: u32) -> String {
        let number = self.random.u32(..count);
        if number.is_multiple_of(2) { number.to_string() } else { format!("名{number}") }
    }

    /// A span from a millisecond to 40 days, and as often short as long.
    fn span(&mut self) -> Duration {
        Duration(self.random.i64(0..Duration::days(40).0) >> self.random.u32(..28))
    }

    fn event(&mut self) -> Event {
        let at = match self.random.u8(..4) {
            0 => Timestamp::MAX,
            1 => self.driver.now.floor(Duration::hours(1)),
            _ => self.driver.now - self.span(),
        };
        let items = [4, 80][self.random.usize(..2)];
        Event {
            item: self.name(items),
            kind: Kind(self.random.u8(..5)),
            actor: (self.random.u8(..8) > 0).then(|| self.name(6)),
            at,
            delta: [1, 1, 1, 1, 3, 0, -1, -2][self.random.usize(..8)],
        }
    }

    fn send_item(&mut self) {
        let name = self.name(80);
        let mut channels: Vec<_> = (0..self.random.u8(..3)).map(|_| self.name(3)).collect();
        channels.dedup();
        let published =
            if self.random.bool() { START } else { self.driver.now + Duration::minutes(1) - self.span() };
        let (hidden, pinned) = (self.random.u8(..10) == 0, self.random.u8(..20) == 0);
        let item = Item { channels, author: self.name(12), published, hidden, pinned };
        self.driver.items(vec![ItemPatch {
            channels: Change::Set(item.channels.iter().map(|channel| owned(channel)).collect()),
            author: Change::Set(owned(&item.author)),
            published_at: Change::Set(published),
            hidden: Change::Set(hidden),
            pinned: Change::Set(if pinned { Pinned::Everywhere } else { Pinned::Nowhere }),
            ..ItemPatch::new(owned(&name))
        }]);
        self.model.deleted.remove(&name);
        self.model.items.insert(name, item);
    }

    fn step(&mut self) {
        match self.random.u8(..100) {
            0..35 => self.send_item(),
            35..65 => {
                let events: Vec<_> = (0..self.random.usize(..20)).map(|_| self.event()).collect();
                events.iter().for_each(|event| self.model.event(event, self.driver.now));
                self.driver.events(batch(&events));
            }
            65..80 => self.driver.now = self.driver.now + Duration(self.span().0 / 64),
            80..83 => {
                let name = self.name(80);
                self.model.delete(&name);
                self.driver.run(Command::Delete(owned(&name))).unwrap();
            }
            83 => {
                let actor = self.name(20);
                self.model.purge(&actor);
                self.driver.block(ACTORS, id(&actor), true);
                self.model.blocked_actors.insert(actor);
            }
            84 => {
                let author = self.name(30);
                self.driver.block(AUTHORS, id(&author), false);
                self.model.blocked_authors.insert(author);
            }
            85..90 => self.driver.checkpoint(self.random.usize(..SHARDS / 2)),
            90 => self.driver.restart(),
            _ => self.compare_one_list(),
        }
    }

    fn expected(&self, board: &str, channels: &[String]) -> Vec<(String, f64)> {
        let (now, spec) = (self.driver.now, boards().into_iter().find(|(name, _)| *name == board).unwrap().1);
        let midnight = ZONE.parse::<Zone>().unwrap().midnight(now);
        let score = |item: &str| {
            let since = |kind, time| self.model.count(item, kind, time) as f64;
            let total = |kind| since(kind, Timestamp::MIN);
            // A window begins on the edge of a bucket that is at most 1/24 as long.
            let window = |kind, length: Duration, bucket| since(kind, (now - length).floor(bucket));
            match board {
                "totals" => {
                    let votes = total(Kind::LIKE) - total(Kind::DISLIKE);
                    (votes + 2.0 * total(Kind::COMMENT) + total(Kind::VIEW) / total(Kind::FAVORITE), true)
                }
                "windows" => {
                    let views = window(Kind::VIEW, Duration::minutes(1), Duration::seconds(2));
                    let likes = window(Kind::LIKE, Duration::hours(1), Duration::minutes(1));
                    let comments = window(Kind::COMMENT, Duration::days(7), Duration::hours(4));
                    let today: f64 = (0..5).map(|kind| since(Kind(kind), midnight)).sum();
                    (views + 10.0 * likes + 100.0 * comments + 1000.0 * today, true)
                }
                "steps" => {
                    let published = self.model.items[item].published;
                    let (today, recent) = (published >= midnight, now - published < Duration::minutes(1));
                    let bonus = 100.0 * f64::from(today) + 1000.0 * f64::from(recent);
                    (total(Kind::VIEW) + bonus, now - published <= Duration::hours(3))
                }
                "capped" => (total(Kind::LIKE), true),
                _ => (total(Kind::VIEW), total(Kind::LIKE) > 0.0),
            }
        };
        let mut list = self.model.list(&spec, channels, now, score);
        if let Some(next) = &spec.then {
            // The board that continues is spread out among the items that are left to it.
            let mut rest = Model {
                items: self.model.items.clone(),
                blocked_authors: self.model.blocked_authors.clone(),
                ..Model::default()
            };
            rest.items.retain(|id, _| list.iter().all(|(taken, _)| taken != id));
            let spec = boards().into_iter().find(|(name, _)| name == next).unwrap().1;
            list.extend(rest.list(&spec, channels, now, |item| {
                (self.model.count(item, Kind::LIKE, Timestamp::MIN) as f64, true)
            }));
        }
        list
    }

    fn compare_one_list(&mut self) {
        let board = boards()[self.random.usize(..5)].0;
        let channels: Vec<_> =
            (0..self.random.u8(..3)).map(|n| ["0", "名1"][usize::from(n)].to_owned()).collect();
        let expected = self.expected(board, &channels);
        let selection = Selection {
            channels: channels.iter().map(|channel| owned(channel)).collect(),
            ..Selection::default()
        };
        let limit = self.random.usize(1..70);
        let page = self
            .driver
            .list(board, ListQuery { selection: selection.clone(), limit, ..ListQuery::default() })
            .unwrap();
        let found: Vec<_> = ids(&page).into_iter().zip(page.items.iter().map(|row| row.score)).collect();
        assert_eq!(
            (found.as_slice(), page.total),
            (&expected[..limit.min(expected.len())], expected.len()),
            "{board} {channels:?}"
        );

        let name = self.name(80);
        let explanation =
            self.driver.state.items.explain(board, owned(&name), &selection, self.driver.now).unwrap();
        let explanation = explanation.finish(&mut self.driver.state.items).unwrap();
        assert_eq!(explanation.rank, expected.iter().position(|(id, _)| *id == name).map(|index| index + 1));
        assert_eq!(explanation.reason.is_none(), explanation.listed);
    }
}

/// Runs `test` on each seed, and says which one failed.
pub fn for_seeds(seeds: u64, test: impl Fn(u64) + std::panic::RefUnwindSafe) {
    for seed in 0..seeds {
        assert!(std::panic::catch_unwind(|| test(seed)).is_ok(), "seed {seed}");
    }
}

#[test]
fn lists_agree_with_the_model_through_checkpoints_and_restarts() {
    for_seeds(24, |seed| {
        let mut world = World::new(seed);
        (0..400).for_each(|_| world.step());
        world.driver.restart();
        (0..8).for_each(|_| world.compare_one_list());
    });
}

#[test]
fn shuffled_and_repeated_delivery_changes_nothing() {
    for_seeds(20, |seed| {
        let mut world = World::new(seed);
        (0..40).for_each(|_| world.send_item());
        // Between equal times the later arrival stands, so give each event a time of its own.
        let mut events: Vec<_> =
            (0..400).map(|n| Event { at: START - Duration(n * 60_013), ..world.event() }).collect();
        events.iter().for_each(|event| world.model.event(event, START));

        let votes = events
            .iter()
            .filter(|event| event.actor.is_some() && ![Kind::VIEW, Kind::COMMENT].contains(&event.kind));
        events.extend(votes.step_by(2).cloned().collect::<Vec<_>>());
        world.random.shuffle(&mut events);
        events.chunks(world.random.usize(1..200)).for_each(|events| drop(world.driver.events(batch(events))));
        (0..8).for_each(|_| world.compare_one_list());
    });
}

#[test]
fn a_decay_is_within_one_percent_of_the_plain_count() {
    for_seeds(6, |seed| {
        let mut world = World::new(seed);
        world.driver.items(vec![ItemPatch::new(1.into())]);
        let mut times = Vec::new();
        for _ in 0..100 {
            world.driver.now = world.driver.now + Duration(world.span().0 / 200);
            times.push(world.driver.now - Duration(world.span().0 / 8));
            let like = Event {
                item: "1".into(),
                kind: Kind::LIKE,
                actor: None,
                at: times[times.len() - 1],
                delta: 1,
            };
            world.driver.events(batch(&[like]));

            let exact: f64 =
                times.iter().map(|&at| 0.5_f64.powf((world.driver.now - at).as_seconds() / 21_600.0)).sum();
            let found = world.driver.list("decays", ListQuery::default()).unwrap().items[0].score;
            assert!((found - exact).abs() <= times.len() as f64 / 100.0, "{found} is not {exact}");
        }
    });
}

#[test]
fn two_half_engines_merged_equal_one() {
    for_seeds(6, |seed| {
        let mut world = World::new(seed);
        (0..300).for_each(|_| world.step());
        let query = ListQuery { limit: 25, fresh: true, ..ListQuery::default() };
        let mut halves = [0..SHARDS / 2, SHARDS / 2..SHARDS].map(State::holding);
        halves.iter_mut().for_each(|half| world.driver.replay(half, 0));
        for board in ["windows", "top", "hot"] {
            let pages = halves
                .each_mut()
                .map(|half| half.read(|items| items.list(board, &query, world.driver.now)).unwrap());
            let mut merged: Vec<_> = pages.iter().flat_map(|page| &page.items).collect();
            let merit = |row: &Row| {
                (board == "hot" && row.item.pinned == Pinned::Everywhere, row.score, row.item.published_at)
            };
            merged.sort_by(|a, b| (merit(b), &a.item.id).partial_cmp(&(merit(a), &b.item.id)).unwrap());

            let whole = world.driver.list(board, query.clone()).unwrap();
            assert!(pages.iter().all(|page| page.total > 0));
            assert_eq!(whole.total, pages[0].total + pages[1].total);
            assert_eq!(
                ids(&whole),
                merged.iter().take(25).map(|row| row.item.id.to_string()).collect::<Vec<_>>()
            );
        }
    });
}

#[test]
fn an_item_leaves_a_board_in_the_very_millisecond_that_it_is_too_old() {
    let mut driver = Driver::new();
    let posted = |id: u64| ItemPatch {
        published_at: Change::Set(START - Duration(id as i64)),
        ..ItemPatch::new(id.into())
    };
    driver.items((0..5).map(posted).collect());
    driver.board("young", BoardSpec { filter: Some("age < 1s".into()), ..BoardSpec::formula("1") }).unwrap();
    for elapsed in [0].into_iter().chain(990..1003) {
        driver.now = START + Duration(elapsed);
        assert_eq!(
            driver.list("young", ListQuery::default()).unwrap().total as i64,
            (1000 - elapsed).clamp(0, 5)
        );
    }
}

/// Few items reach one shard in the tests above. Here one has thousands, in many pages of votes.
#[test]
fn a_crowded_shard_keeps_its_counts_through_a_sweep() {
    let mut driver = Driver::new();
    let items: Vec<_> = (0..).map(Id::Int).filter(|id| id.shard() == 0).take(9000).collect();
    let likes = |delta| -> Events {
        let voters = items
            .iter()
            .enumerate()
            .flat_map(|(n, &item)| (0..n as u64 % 4).map(move |actor| (item, Id::Int(actor))));
        voters
            .map(|(item, actor)| hotlist_model::Event {
                actor: Some(actor),
                delta,
                ..hotlist_model::Event::new(item, Kind::LIKE)
            })
            .collect()
    };
    driver.items(items.iter().map(|&id| ItemPatch::new(id.into())).collect());
    driver.events(likes(1));
    driver
        .board("liked", BoardSpec { filter: Some("like[1h] == 3".into()), ..BoardSpec::formula("like") })
        .unwrap();
    assert_eq!(driver.list("liked", ListQuery::default()).unwrap().total, 2250);

    items[..6000].iter().for_each(|&id| drop(driver.run(Command::Delete(id.into()))));
    driver.now = driver.now + Duration::minutes(2);
    driver.events(likes(1));
    driver.restart();
    assert_eq!(driver.list("liked", ListQuery::default()).unwrap().total, 750);
    driver.events(likes(-1));
    assert_eq!(driver.list("top", ListQuery::default()).unwrap().items[0].score, 0.0);
}

#[test]
fn under_a_flood_a_list_lags_by_no_more_than_as_of_says_and_a_fresh_one_not_at_all() {
    let mut driver = Driver::new();
    driver.items(vec![ItemPatch::new(0.into())]);
    let (mut sent_at, mut lagged) = (Vec::new(), false);
    for round in 0..30 {
        driver.now = driver.now + Duration(7);
        driver.events((0..12_000).map(|item| hotlist_model::Event::new(Id::Int(item), Kind::LIKE)).collect());
        sent_at.push(driver.now);
        let fresh = round % 25 == 24;
        let page =
            driver.state.items.list("top", &ListQuery { fresh, ..ListQuery::default() }, driver.now).unwrap();
        let page = page.finish(&mut driver.state.items).unwrap();
        let due = if fresh { sent_at.len() } else { sent_at.partition_point(|&at| at < page.as_of) };
        assert!(page.items[0].score >= due as f64 && driver.now - page.as_of <= Duration(125));
        lagged |= page.items[0].score < sent_at.len() as f64;
    }
    assert!(lagged);
}

#[test]
fn with_no_memory_left_boards_take_turns_to_keep_their_scores_and_windows() {
    let mut driver = Driver::new();
    let items: Vec<_> = (0..).map(Id::Int).filter(|id| id.shard() == 0).take(9000).collect();
    driver.items(items.iter().map(|&id| ItemPatch::new(id.into())).collect());
    for n in 1..=20 {
        driver
            .board(&format!("b{n}"), BoardSpec::formula(&format!("like * {n} + 0 * decayed(like, {n}h)")))
            .unwrap();
    }
    driver.state.items.set_cache_bytes(1 << 20);
    let mut sizes = Vec::new();
    for (likes, n) in (1..).zip((1..=20).chain(1..=3)) {
        driver.now = driver.now + Duration(1);
        driver.events(items.iter().map(|&id| hotlist_model::Event::new(id, Kind::LIKE)).collect());
        let page = driver.list(&format!("b{n}"), ListQuery::default()).unwrap();
        assert_eq!((page.total, page.items[0].score), (9000, f64::from(likes * n)));
        sizes.push(driver.state.items.statistics().memory.caches);
    }
    assert!(sizes[0] < sizes[3] && sizes.iter().all(|&size| size <= 1 << 20), "{sizes:?}");
}
