//! Paging by cursor while the list changes.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use fastrand::Rng;
use hotlist_engine::{BoardSpec, Command, ListQuery, Start};
use hotlist_model::{Change, Duration, Event, Id, ItemPatch, Kind};

use crate::driver::{Driver, ids};

fn send_items(driver: &mut Driver, numbers: std::ops::Range<u64>) {
    driver.items(
        numbers
            .map(|n| ItemPatch { author: Change::Set((n % 9).into()), ..ItemPatch::new(n.into()) })
            .collect(),
    );
}

/// Reads every page, and calls `between` after each.
fn read_all(driver: &mut Driver, limit: usize, mut between: impl FnMut(&mut Driver, &str)) -> Vec<String> {
    let (mut served, mut start) = (Vec::new(), Start::Offset(0));
    loop {
        let page = driver.list("paged", ListQuery { start, limit, ..ListQuery::default() }).unwrap();
        assert!(page.items.iter().map(|row| row.rank).eq(served.len() + 1..=served.len() + page.items.len()));
        served.extend(ids(&page));
        let Some(cursor) = page.next_cursor else { return served };
        between(driver, &cursor);
        start = Start::Cursor(cursor);
    }
}

#[test]
fn nothing_repeats_or_is_skipped_while_items_are_liked_added_hidden_and_deleted() {
    for seed in 0..30 {
        let (mut driver, mut random) = (Driver::new(), Rng::with_seed(seed));
        let spec = match seed % 3 {
            0 => BoardSpec::preset("top"),
            1 => BoardSpec { max_per_author: NonZeroU32::new(2), ..BoardSpec::preset("hacker-news") },
            _ => {
                BoardSpec { size: NonZeroU32::new(30), then: Some("new".into()), ..BoardSpec::preset("news") }
            }
        };
        driver.board("paged", spec).unwrap();
        send_items(&mut driver, 0..150);

        let (mut gone, mut next_id, limit) = (BTreeSet::new(), 1000, random.usize(3..40));
        let served = read_all(&mut driver, limit, |driver, _| {
            driver.now = driver.now + Duration(random.i64(1..100_000));
            let like = |_| Event {
                delta: random.i64(-20..50),
                ..Event::new(Id::Int(random.u64(..150)), Kind::LIKE)
            };
            driver.events((0..30).map(like).collect());
            send_items(driver, next_id..next_id + 2);
            next_id += 2;
            let (hidden, deleted) = (random.u64(..150), random.u64(..150));
            driver
                .run(Command::Patch(
                    ItemPatch { hidden: Change::Set(true), ..ItemPatch::new(hidden.into()) }.into(),
                ))
                .unwrap();
            driver.run(Command::Delete(deleted.into())).unwrap();
            gone.extend([hidden, deleted]);
            if random.u8(..10) == 0 {
                driver.restart();
            }
        });

        let distinct: BTreeSet<u64> = served.iter().map(|id| id.parse().unwrap()).collect();
        assert_eq!(distinct.len(), served.len(), "seed {seed} repeats an item");
        assert!((0..150).all(|id| distinct.contains(&id) || gone.contains(&id)), "seed {seed} skips an item");
        assert!(distinct.iter().all(|&id| id < 150), "seed {seed} lists an item newer than its first page");
    }
}

#[test]
fn a_cursor_stays_small_and_goes_on_past_a_thousand_items() {
    let mut driver = Driver::new();
    driver.board("paged", BoardSpec::preset("top")).unwrap();
    send_items(&mut driver, 0..1500);
    let mut expected: Vec<_> = (0..1500).map(|n| n.to_string()).collect();
    expected.sort();
    for limit in [100, 333] {
        assert_eq!(read_all(&mut driver, limit, |_, cursor| assert!(cursor.len() < 7000)), expected);
    }
}
