//! Reads that take many turns, with thresholds so low that a few hundred items reach every path.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use fastrand::Rng;
use hotlist_engine::jobs::{Export, Scores};
use hotlist_engine::{
    AUTHORS, BoardSpec, Command, ListQuery, Page, Selection, Stamp, Start, Thresholds, Turn,
};
use hotlist_model::{Change, Code, Duration, Event, Id, ItemPatch, Kind, Limits, OwnedId, Pinned, Result};

use crate::driver::{Driver, START, ids};
use crate::model::{Item, Model};
use crate::properties::for_seeds;

const CHANNELS: u64 = 6;
/// Items in this channel are on no list that is compared, so they may change during a read.
const BYSTANDERS: u64 = 99;

/// The turns of each kind that reads have taken.
#[derive(Debug, Default)]
struct Taken {
    again: usize,
    aside: usize,
}

/// Finishes a read, and calls `between` before each further turn.
fn finish<T: Send + 'static>(
    driver: &mut Driver,
    mut turn: Turn<T>,
    taken: &mut Taken,
    mut between: impl FnMut(&mut Driver),
) -> Result<T> {
    for _ in 0..100_000 {
        if !matches!(turn, Turn::Done(_)) {
            between(driver);
        }
        turn = match turn {
            Turn::Done(result) => return Ok(result),
            Turn::Again(next) => {
                taken.again += 1;
                next(&mut driver.state.items)?
            }
            Turn::Aside { work, .. } => {
                taken.aside += 1;
                std::thread::spawn(|| work(&|| false)).join().unwrap()?
            }
        };
    }
    panic!("the read does not end");
}

fn tiny_thresholds(random: &mut Rng) -> Thresholds {
    Thresholds {
        turn_work: 1 << random.u32(..16),
        turn_bytes: 1 << random.u32(..18),
        sorted_offset_max: random.usize(..8),
        sample_size: random.usize(1..64),
    }
}

/// Ids that crowd into the first few shards.
fn crowded(from: u64, shards: usize) -> impl Iterator<Item = u64> {
    (from..).filter(move |&n| Id::Int(n).shard() < shards)
}

fn owned(text: &str) -> OwnedId {
    text.parse().unwrap()
}

fn page_at(offset: usize, limit: usize) -> ListQuery {
    let selection =
        Selection { channels: (0..CHANNELS).map(OwnedId::from).collect(), ..Selection::default() };
    ListQuery { selection, start: Start::Offset(offset), limit, fresh: true }
}

fn cache_bytes(driver: &mut Driver) -> usize {
    driver.state.items.statistics().memory.caches
}

struct Site {
    driver: Driver,
    model: Model,
    likes: BTreeMap<String, i64>,
    /// The chain of boards `b0`, `b1` and so on.
    chain: Vec<BoardSpec>,
}

impl Site {
    /// Many scores and times are tied. One author and one channel each flood the list.
    fn new(random: &mut Rng) -> Self {
        let (mut driver, mut model, mut likes) = (Driver::new(), Model::default(), BTreeMap::new());
        send_bystanders(&mut driver);
        let (mut patches, spread) = (Vec::new(), [1, 3, 1000][random.usize(..3)]);
        for n in crowded(0, 3).take(240) {
            let mut flooded = |count| if random.bool() { 0 } else { random.u64(..count) };
            let (author, channel) = (flooded(9), flooded(CHANNELS));
            let (published, pinned) =
                (START - Duration::seconds(random.i64(0..spread)), random.u8(..30) == 0);
            let name = if n % 4 == 0 { format!("t{n}") } else { n.to_string() };
            patches.push(ItemPatch {
                author: Change::Set(author.into()),
                channels: Change::Set(vec![channel.into()]),
                published_at: Change::Set(published),
                pinned: Change::Set(if pinned { Pinned::Everywhere } else { Pinned::Nowhere }),
                ..ItemPatch::new(owned(&name))
            });
            let (channels, author) = (vec![channel.to_string()], author.to_string());
            model.items.insert(name.clone(), Item { channels, author, published, hidden: false, pinned });
            likes.insert(name, random.i64(0..=spread));
        }
        driver.items(patches);
        driver.events(
            likes
                .iter()
                .map(|(id, &delta)| Event { delta, ..Event::new(Id::new(id).unwrap(), Kind::LIKE) })
                .collect(),
        );

        let boards = random.usize(1..5);
        let board = |index| BoardSpec {
            filter: random.bool().then(|| "like > 0".into()),
            size: NonZeroU32::new(random.u32(..150)).filter(|_| random.bool()),
            then: (index + 1 < boards).then(|| format!("b{}", index + 1)),
            pins: random.bool(),
            max_per_author: NonZeroU32::new(random.u32(1..8)).filter(|_| random.bool()),
            max_per_channel: NonZeroU32::new(random.u32(1..12)).filter(|_| random.bool()),
            ..BoardSpec::formula(["like", "like[7d] + age", "-like"][random.usize(..3)])
        };
        let chain: Vec<_> = (0..boards).map(board).collect();
        for (index, spec) in chain.iter().enumerate().rev() {
            driver.board(&format!("b{index}"), spec.clone()).unwrap();
        }
        driver.state.items.set_thresholds(tiny_thresholds(random));
        Self { driver, model, likes, chain }
    }

    fn expected(&self) -> Vec<(String, f64)> {
        let (now, mut list) = (self.driver.now, Vec::<(String, f64)>::new());
        for spec in &self.chain {
            let score = |id: &str| {
                let (likes, age) =
                    (self.likes[id] as f64, (now - self.model.items[id].published).as_seconds());
                let score = match spec.formula.as_deref() {
                    Some("like") => likes,
                    Some("-like") => -likes,
                    _ => likes + age,
                };
                (score, spec.filter.is_none() || likes > 0.0)
            };
            let taken: BTreeSet<_> = list.iter().map(|(id, _)| id.clone()).collect();
            let uncut = BoardSpec { size: None, max_per_author: None, max_per_channel: None, ..spec.clone() };
            let members = self.model.list(&uncut, &[], now, score).len();
            // A board that is not cut at its size is spread out among the items that are left to it.
            let is_cut = spec.size.is_some_and(|size| (size.get() as usize) < members);
            let mut left = Model { items: self.model.items.clone(), ..Model::default() };
            left.items.retain(|id, _| is_cut || !taken.contains(id));
            list.extend(left.list(spec, &[], now, score).into_iter().filter(|(id, _)| !taken.contains(id)));
        }
        list
    }
}

fn bystanders() -> impl Iterator<Item = u64> {
    static IDS: std::sync::LazyLock<Vec<u64>> =
        std::sync::LazyLock::new(|| crowded(1 << 20, 1).take(1100).collect());
    IDS.iter().copied()
}

fn send_bystanders(driver: &mut Driver) {
    let patch =
        |n: u64| ItemPatch { channels: Change::Set(vec![BYSTANDERS.into()]), ..ItemPatch::new(n.into()) };
    driver.items(bystanders().map(patch).collect());
}

/// Does something that must not change the lists that are being read.
fn disturb(driver: &mut Driver, random: &mut Rng) {
    match random.u8(..100) {
        0..20 => {
            let item = Id::Int(bystanders().nth(random.usize(..1000)).unwrap());
            driver.events([Event::new(item, Kind::LIKE)].into_iter().collect());
        }
        20..30 => driver.items(vec![ItemPatch {
            author: Change::Set(7.into()),
            ..ItemPatch::new(random.u64(1 << 30..1 << 31).into())
        }]),
        // Another reader moves the board's clock, and gives up after one turn.
        30..60 => {
            driver.now = driver.now + Duration::seconds(1);
            drop(driver.state.items.list("b0", &page_at(0, 5), driver.now));
        }
        60 => drop(driver.board("other", BoardSpec::preset("top"))),
        // With so many slots retired, the next tidy sweeps the shard.
        61 if random.bool() => {
            bystanders().take(450).for_each(|n| drop(driver.run(Command::Delete(n.into()))));
            send_bystanders(driver);
            driver.now = driver.now + Duration::minutes(2);
            driver.items(Vec::new());
        }
        _ => {}
    }
}

#[test]
fn pages_and_ranks_agree_with_the_model_whatever_happens_between_turns() {
    let all = std::sync::Mutex::new(Taken::default());
    for_seeds(40, |seed| {
        let (mut random, mut taken) = (Rng::with_seed(seed), all.lock().unwrap());
        let mut site = Site::new(&mut random);
        for _ in 0..2 {
            let expected = site.expected();
            let (offset, limit) = (random.usize(..expected.len() + 5), 1 << random.u32(..7));
            let (driver, query) = (&mut site.driver, page_at(offset, limit));
            let id = site.likes.keys().nth(random.usize(..site.likes.len())).unwrap();
            let list = driver.state.items.list("b0", &query, driver.now).unwrap();
            let explain = driver.state.items.explain("b0", owned(id), &query.selection, driver.now).unwrap();

            let page = finish(driver, list, &mut taken, |driver| disturb(driver, &mut random)).unwrap();
            let found: Vec<_> = ids(&page).into_iter().zip(page.items.iter().map(|row| row.score)).collect();
            assert_eq!(found, expected.iter().skip(offset).take(limit).cloned().collect::<Vec<_>>());
            assert_eq!(
                (page.total, page.next_cursor.is_some()),
                (expected.len(), offset + limit < expected.len())
            );
            let explanation =
                finish(driver, explain, &mut taken, |driver| disturb(driver, &mut random)).unwrap();
            assert_eq!(explanation.rank, expected.iter().position(|(at, _)| at == id).map(|index| index + 1));
        }
    });
    let taken = all.lock().unwrap();
    assert!(taken.again > 500 && taken.aside > 50, "{taken:?}");
}

#[test]
fn a_deep_page_is_the_same_as_that_part_of_the_sorted_list() {
    for_seeds(6, |seed| {
        let (mut driver, mut random) = (Driver::new(), Rng::with_seed(seed));
        let spread = [1, 2, 5000][seed as usize % 3];
        let mut items: Vec<_> = (0..3000_u64)
            .map(|n| (random.u8(..50) != 0, -random.i64(0..spread), random.i64(0..spread), n.to_string()))
            .collect();
        let patch = |(unpinned, likes, age, id): &(bool, i64, i64, String)| ItemPatch {
            pinned: Change::Set(if *unpinned { Pinned::Nowhere } else { Pinned::Everywhere }),
            counts: Change::Set(vec![(Kind::LIKE, -likes)]),
            published_at: Change::Set(START - Duration(*age)),
            ..ItemPatch::new(owned(id))
        };
        driver.items(items.iter().map(patch).collect());
        driver.board("deep", BoardSpec { pins: true, ..BoardSpec::formula("like") }).unwrap();
        items.sort();
        for _ in 0..10 {
            driver.state.items.set_thresholds(tiny_thresholds(&mut random));
            let (offset, limit) = (random.usize(900..3010), 1 << random.u32(..10));
            let query = ListQuery { start: Start::Offset(offset), limit, ..ListQuery::default() };
            let page = driver.list("deep", query).unwrap();
            assert!(ids(&page).iter().eq(items.iter().skip(offset).take(limit).map(|item| &item.3)));
            assert!(page.items.iter().zip(offset + 1..).all(|(row, rank)| row.rank == rank));
        }
    });
}

#[test]
fn an_item_that_is_removed_during_a_read_is_not_shown() {
    for_seeds(12, |seed| {
        let mut random = Rng::with_seed(seed);
        let mut site = Site::new(&mut random);
        let (mut expected, mut gone) = (site.expected().into_iter().map(|(id, _)| id), BTreeSet::new());
        let driver = &mut site.driver;
        driver.state.items.set_thresholds(Thresholds { turn_bytes: 0, ..tiny_thresholds(&mut random) });
        let turn = driver.state.items.list("b0", &page_at(0, 100), driver.now).unwrap();
        let remove = |driver: &mut Driver| {
            let Some(id) = expected.next() else { return };
            match random.u8(..20) {
                0 => {
                    let author = &site.model.items[&id].author;
                    driver.block(AUTHORS, Id::new(author).unwrap(), false);
                    gone.extend(
                        site.model
                            .items
                            .iter()
                            .filter(|(_, item)| item.author == *author)
                            .map(|(id, _)| id.clone()),
                    );
                }
                1..10 => drop(driver.run(Command::Delete(owned(&id)))),
                _ => {
                    driver.items(vec![ItemPatch { hidden: Change::Set(true), ..ItemPatch::new(owned(&id)) }])
                }
            }
            gone.insert(id);
        };
        let page = finish(driver, turn, &mut Taken::default(), remove).unwrap();
        let shown: BTreeSet<_> = ids(&page).into_iter().collect();
        assert!(!gone.is_empty() && shown.is_disjoint(&gone) && shown.len() == page.items.len());
        assert!(page.items.iter().zip(1..).all(|(row, rank)| row.rank == rank));
    });
}

/// So many items, each with one like. Half are in one channel, and a quarter are by one author.
fn liked_items(count: u64) -> Driver {
    let mut driver = Driver::new();
    let patch = |n: u64| ItemPatch {
        author: Change::Set((if n % 4 == 1 { 0 } else { n % 997 }).into()),
        channels: Change::Set(vec![(if n.is_multiple_of(2) { 0 } else { n % 199 }).into()]),
        published_at: Change::Set(START - Duration(n as i64)),
        ..ItemPatch::new(n.into())
    };
    driver.items((0..count).map(patch).collect());
    driver.events((0..count).map(|n| Event::new(Id::Int(n), Kind::LIKE)).collect());
    driver
}

fn capped() -> BoardSpec {
    BoardSpec {
        max_per_author: NonZeroU32::new(2),
        max_per_channel: NonZeroU32::new(5),
        ..BoardSpec::preset("new")
    }
}

#[test]
fn an_ordinary_page_is_done_in_its_first_turn() {
    let mut driver = liked_items(20_000);
    driver.board("capped", capped()).unwrap();
    for board in ["hot", "news", "trending", "capped"] {
        assert!(
            matches!(driver.state.items.list(board, &ListQuery::default(), START), Ok(Turn::Done(_))),
            "{board}"
        );
    }
}

#[test]
fn spreading_out_floods_takes_little_work_for_each_item_and_stops_when_the_client_has_gone() {
    const ITEMS: usize = 20_000;
    let mut driver = liked_items(ITEMS as u64);
    driver.board("capped", capped()).unwrap();
    driver.state.items.set_thresholds(Thresholds { turn_bytes: 0, ..Thresholds::default() });
    for is_gone in [false, true] {
        // Ordering asks about its client once for each run, and for each group that it parks.
        let steps = std::sync::atomic::AtomicUsize::new(0);
        let is_cancelled = || steps.fetch_add(1, std::sync::atomic::Ordering::Relaxed) > 500 && is_gone;
        let mut turn =
            driver.state.items.explain("capped", (ITEMS as u64 - 2).into(), &Selection::default(), START);
        while let Ok(Turn::Aside { work, .. }) = turn {
            turn = work(&is_cancelled);
        }
        let rank =
            turn.and_then(|turn| turn.finish(&mut driver.state.items)).map(|explanation| explanation.rank);
        assert_eq!(
            rank.map_err(|error| error.code),
            if is_gone { Err(Code::Timeout) } else { Ok(Some(ITEMS)) }
        );
        assert!(steps.into_inner() < if is_gone { 510 } else { 2 * ITEMS });
    }
}

fn decays() -> BoardSpec {
    BoardSpec::formula(
        &(1..=30).map(|hours| format!("decayed(events, {hours}h)")).collect::<Vec<_>>().join(" + "),
    )
}

#[test]
fn windows_that_do_not_fit_are_built_for_one_shard_at_a_time() {
    const BUDGET: usize = 150_000;
    let mut driver = liked_items(5000);
    driver.board("decays", decays()).unwrap();
    let preview = driver.state.sequencer.catalog().compile("preview", &decays(), &Limits::default()).unwrap();
    let export = Export::new(driver.state.sequencer.catalog(), "table", &[], Some("decays")).unwrap();
    let rows = |page: Page| page.items.iter().map(|row| (row.item.id.clone(), row.score)).collect::<Vec<_>>();
    let expected = rows(driver.list("decays", ListQuery::default()).unwrap());
    assert!(cache_bytes(&mut driver) > 5 * BUDGET);

    driver.state.items.set_cache_bytes(BUDGET);
    driver.state.items.set_thresholds(Thresholds { turn_work: 5000, ..Thresholds::default() });
    let (query, mut taken) = (ListQuery::default(), Taken::default());
    let within_budget = |driver: &mut Driver| assert!(cache_bytes(driver) <= BUDGET);
    for is_preview in [false, true] {
        let state = &mut driver.state;
        let turn = if is_preview {
            state.items.preview(&preview, &query, START)
        } else {
            state.items.list("decays", &query, START)
        };
        assert_eq!(rows(finish(&mut driver, turn.unwrap(), &mut taken, within_budget).unwrap()), expected);
    }
    let turn = driver.state.items.explain("decays", 0.into(), &query.selection, START).unwrap();
    assert_eq!(finish(&mut driver, turn, &mut taken, within_budget).unwrap().score, Some(expected[0].1));
    let changes = |driver: &mut Driver| {
        driver.state.items.changes(&export, 0, (Stamp::MIN, &Scores::default()), &[], START)
    };
    assert_eq!(changes(&mut driver).unwrap().items[0].score, Some(expected[0].1));
    within_budget(&mut driver);

    driver.state.items.set_cache_bytes(5000);
    assert_eq!(driver.list("decays", query).unwrap_err().code, Code::StorageFull);
    assert_eq!(changes(&mut driver).err().map(|error| error.code), Some(Code::StorageFull));
}

#[test]
fn a_long_chain_takes_the_memory_of_one_board_and_a_dropped_read_holds_none() {
    const BUDGET: usize = 70_000;
    let mut driver = liked_items(3000);
    for n in (0..40).rev() {
        let (size, then) = (NonZeroU32::new(n + 1), (n < 39).then(|| format!("b{}", n + 1)));
        driver.board(&format!("b{n}"), BoardSpec { size, then, ..BoardSpec::formula("-age") }).unwrap();
    }
    driver.state.items.set_cache_bytes(BUDGET);
    driver.state.items.set_thresholds(Thresholds { turn_work: 20_000, ..Thresholds::default() });
    let turn = driver.state.items.list("b0", &ListQuery::default(), START).unwrap();
    let page =
        finish(&mut driver, turn, &mut Taken::default(), |driver| assert!(cache_bytes(driver) <= BUDGET));
    assert!(
        page.unwrap()
            .items
            .iter()
            .zip(0..)
            .all(|(row, n)| row.item.id == n.into() && row.board == format!("b{n}"))
    );

    // There is room for one board, and an unfinished read is using it.
    let unfinished = driver.state.items.list("b0", &ListQuery::default(), START).unwrap();
    assert_eq!(driver.list("top", ListQuery::default()).unwrap_err().code, Code::Overloaded);
    drop(unfinished);
    assert_eq!(driver.list("top", ListQuery::default()).unwrap().total, 3000);
    driver.state.items.set_cache_bytes(0);
    assert_eq!(cache_bytes(&mut driver), 0);
}
