//! Names, tombstones and unsent ids are freed once nothing needs them.

use hotlist_engine::{AUTHORS, Command, ListQuery, NewNames, Selection, Settings};
use hotlist_model::limits::SHARDS;
use hotlist_model::{Change, Code, Duration, Event, Events, Id, ItemPatch, Kind, Limits, OwnedId};

use crate::driver::{Driver, ids};

fn post<Body>(id: u64, author: &str, channels: &[&str]) -> ItemPatch<Body> {
    ItemPatch {
        author: Change::Set(author.parse().unwrap()),
        channels: Change::Set(channels.iter().map(|channel| channel.parse().unwrap()).collect()),
        ..ItemPatch::new(id.into())
    }
}

fn channels(driver: &mut Driver, prefix: &str, limit: usize) -> Vec<String> {
    let found = driver.state.read(|items| items.channels(prefix.into(), limit)).unwrap();
    found.iter().map(OwnedId::to_string).collect()
}

fn likes(item: u64, actors: u64) -> Events {
    (0..actors)
        .map(|actor| Event { actor: Some(Id::Int(actor)), ..Event::new(Id::Int(item), Kind::LIKE) })
        .collect()
}

fn reason(driver: &mut Driver, id: u64) -> String {
    let now = driver.now;
    driver
        .state
        .read(|items| items.explain("new", id.into(), &Selection::default(), now))
        .unwrap()
        .reason
        .unwrap()
}

#[test]
fn a_channel_is_freed_with_its_last_item_and_then_counts_toward_no_limit() {
    let mut driver = Driver::new();
    driver.items(vec![post(1, "ann", &["rust", "go"]), post(2, "ann", &["rust", "ruby", "10", "9"])]);
    assert_eq!(channels(&mut driver, "", 4), ["10", "9", "go", "ruby"]);
    assert_eq!(channels(&mut driver, "ru", 9), ["ruby", "rust"]);
    let check = |driver: &mut Driver, name| {
        let limits = Limits { channels: 5, ..Limits::default() };
        driver
            .state
            .items
            .check_names(&NewNames::of(&[post(3, "ann", &[name])]), &limits)
            .map_err(|error| error.code)
    };
    assert_eq!([check(&mut driver, "go"), check(&mut driver, "zig")], [Ok(()), Err(Code::LimitExceeded)]);

    driver.run(Command::Delete(2.into())).unwrap();
    driver.run(Command::Patch(post(404, "bob", &["nowhere"]).into())).unwrap();
    assert_eq!(channels(&mut driver, "", 9), ["go", "rust"]);
    assert_eq!(check(&mut driver, "zig"), Ok(()));
    driver.restart();
    driver.items(vec![post(1, "ann", &["go"])]);
    assert_eq!(channels(&mut driver, "", 9), ["go"]);
}

#[test]
fn the_names_of_a_deleted_item_are_in_no_checkpoint() {
    let mut driver = Driver::new();
    driver.items(vec![post(1, "secret author", &["secret channel"])]);
    let secrets = |driver: &mut Driver| {
        let mut bytes: Vec<_> =
            (0..SHARDS).flat_map(|index| driver.state.items.encode_shard(index).bytes).collect();
        driver.state.sequencer.snapshot().write_to(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).matches("secret").count()
    };
    assert_eq!(secrets(&mut driver), 2);
    driver.run(Command::Delete(1.into())).unwrap();
    assert_eq!(secrets(&mut driver), 0);
}

#[test]
fn a_new_name_inherits_neither_the_items_nor_the_block_of_one_that_was_freed() {
    let (mut driver, name) = (Driver::new(), |prefix, n| format!("{prefix}{n}"));
    let listed = |driver: &mut Driver, name: &str| {
        let selection = Selection { channels: vec![name.parse().unwrap()], ..Selection::default() };
        ids(&driver.list("new", ListQuery { selection, ..ListQuery::default() }).unwrap())
    };
    for n in 0..100 {
        driver.items(vec![post(n, &name("old", n), &[&name("old", n)])]);
        assert_eq!(listed(&mut driver, &name("old", n)), [n.to_string()]);
        driver.block(AUTHORS, Id::Text(&name("old", n)), false);
    }
    (0..100).for_each(|n| drop(driver.run(Command::Delete(n.into()))));
    for n in 100..200 {
        driver.items(vec![post(n, &name("new", n), &[&name("new", n)])]);
        assert_eq!(listed(&mut driver, &name("new", n)), [n.to_string()]);
    }
    driver.items(vec![post(0, "old0", &["old0"])]);
    assert_eq!(reason(&mut driver, 0), "its author is blocked");
}

#[test]
fn a_tombstone_keeps_no_votes_and_goes_31_days_after_its_last_event() {
    let mut driver = Driver::new();
    driver.items(vec![post(1, "ann", &["rust"])]);
    driver.run(Command::Delete(1.into())).unwrap();
    driver.wait(Duration::days(30));
    driver.events(likes(1, 2000));
    let statistics = driver.statistics();
    assert_eq!((statistics.votes, statistics.history_buckets, statistics.unsent_ids), (0, 0, 0));

    driver.wait(Duration::days(31));
    driver.restart();
    assert_eq!(reason(&mut driver, 1), "the item was deleted");
    let bytes = driver.statistics().memory.items;
    driver.wait(Duration::minutes(1));
    assert_eq!(reason(&mut driver, 1), "the item has not been sent");
    assert!(driver.statistics().memory.items < bytes);
}

#[test]
fn under_auto_create_a_tombstone_stays() {
    let mut driver = Driver::new();
    driver.configure(Settings {
        auto_create: true,
        retention: Some(Duration::days(1)),
        ..Settings::default()
    });
    driver.run(Command::Delete(1.into())).unwrap();
    driver.wait(Duration::days(400));
    driver.events(likes(1, 1));
    driver.events(likes(2, 1));
    assert_eq!(ids(&driver.list("top", ListQuery::default()).unwrap()), ["2"]);
}

#[test]
fn deleting_a_tombstone_does_not_grow_the_state() {
    let mut driver = Driver::new();
    driver.events(likes(1, 1));
    driver.run(Command::Delete(1.into())).unwrap();
    assert_eq!(reason(&mut driver, 1), "the item was deleted");
    let bytes = driver.statistics().memory.items;
    for _ in 0..300 {
        driver.run(Command::Delete(1.into())).unwrap();
    }
    assert_eq!(driver.statistics().memory.items, bytes);
}

#[test]
fn unsent_ids_are_counted_and_retention_applies_to_them() {
    let mut driver = Driver::new();
    driver.configure(Settings { retention: Some(Duration::hours(1)), ..Settings::default() });
    (1..=3).for_each(|item| drop(driver.events(likes(item, 1))));
    driver.wait(Duration::minutes(40));
    driver.items(vec![post(1, "ann", &[])]);
    driver.events(likes(2, 1));
    let sizes = |driver: &mut Driver| (driver.statistics().items, driver.statistics().unsent_ids);
    assert_eq!(sizes(&mut driver), (1, 2));
    driver.wait(Duration::minutes(40));
    assert_eq!(sizes(&mut driver), (1, 1));
    driver.wait(Duration::minutes(40));
    assert_eq!(sizes(&mut driver), (0, 0));
}
