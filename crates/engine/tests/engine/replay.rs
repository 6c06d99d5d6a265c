//! A log gives the same state on any host, and a damaged one is refused.

use hotlist_engine::jobs::Export;
use hotlist_engine::{Command, Entry, ListQuery, Pieces, Settings, State, prepare};
use hotlist_model::{Change, Counting, Duration, Event, Id, ItemPatch, Kind, Kinds, Timestamp, Zone};

use crate::driver::{Driver, START};

#[test]
fn clearing_an_attribute_before_it_is_known_survives_a_restart() {
    let mut driver = Driver::new();
    driver.checkpoint(usize::MAX);
    for (id, value) in [(1, None), (2, Some(1.0))] {
        driver.items(vec![ItemPatch {
            attrs: Change::Set(vec![("x".into(), value)]),
            ..ItemPatch::new(id.into())
        }]);
        driver.statistics();
    }
    driver.restart();
    assert_eq!([1, 2].map(|id| driver.item(id).unwrap().attrs.unwrap().len()), [0, 1]);
}

/// The zone as a host would read it whose rules put it `hours` ahead of UTC.
fn almaty(hours: i32) -> Zone {
    postcard::from_bytes(&postcard::to_stdvec(&("Asia/Almaty", 0_i32, vec![(0_i64, hours * 3600)])).unwrap())
        .unwrap()
}

#[test]
fn a_replay_counts_by_the_rules_of_the_zone_that_were_logged() {
    // Midnight falls between these two only if the zone is 9 hours ahead, which no host says it is.
    let times = [14, 15].map(|hour| Timestamp::parse(&format!("2026-03-01T{hour}:30:00Z"), None).unwrap());
    let mut bases = Vec::new();
    for (zone, views) in [(almaty(9), 2), ("Asia/Almaty".parse().unwrap(), 1)] {
        let mut driver = Driver::new();
        let kinds = [("view".into(), Counting::OncePer(Duration::days(1)))].into();
        driver.configure(Settings { timezone: Some(zone), auto_create: true, kinds, ..Settings::default() });
        driver.checkpoint(usize::MAX);
        let view = |at| Event { actor: Some(Id::Int(1)), at, ..Event::new(Id::Int(1), Kind::VIEW) };
        driver.events(times.map(view).into_iter().collect());
        driver.restart();
        assert_eq!(driver.item(1).unwrap().counts["view"], views);

        let mut from_the_start = State::default();
        driver.replay(&mut from_the_start, 0);
        assert_eq!(from_the_start.digest(), driver.state.digest());
        bases.push(Export::new(driver.state.sequencer.catalog(), "posts", &[], Some("top")).unwrap().basis);
    }
    assert_eq!(bases[0], bases[1]);
}

#[test]
fn a_command_with_any_byte_changed_is_refused_or_applied() {
    let (item, actor) = (Id::Text("né"), Some(Id::Text("ann")));
    let events = [Kind::VIEW, Kind::LIKE].map(|kind| Event { actor, at: START, ..Event::new(item, kind) });
    let patch = ItemPatch { channels: Change::Set(vec![1.into()]), ..ItemPatch::new(item.into()) };
    let change = hotlist_engine::BlocklistChange {
        list: "actors".into(),
        add: actor.into_iter().collect(),
        purge: true,
        ..<_>::default()
    };
    let events = prepare(events.into_iter().collect(), &Kinds::default(), &<_>::default(), START);
    let (mut state, mut refused, mut applied) = (State::default(), 0, 0);
    for command in [events, Command::Items(vec![patch].into()), change.prepare()] {
        let bytes = postcard::to_stdvec(&command).unwrap();
        for (place, flip) in (0..bytes.len()).flat_map(|place| [1, 2, 0x40, 0x80].map(|flip| (place, flip))) {
            let mut damaged = bytes.clone();
            damaged[place] ^= flip;
            match Pieces::from(damaged).decode::<Command>() {
                Ok(command) => {
                    applied +=
                        state.apply(vec![Entry { time: START, seed: 1, writes: vec![command.into()] }]).len()
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 100 && applied > 100, "{refused} {applied}");
    state.read(|items| items.list("hot", &ListQuery::default(), START)).unwrap();
}
