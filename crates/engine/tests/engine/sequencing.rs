//! What the sequencer decides without the shards: the epoch, who answers a write, and what it may add.

use hotlist_engine::jobs::{Proof, Step};
use hotlist_engine::{
    ACTORS, AUTHORS, BlocklistChange, BoardSpec, Command, Entry, GrowthKind, Idempotency, Outcome, Sequenced,
    Sequencer, Settings, Write, prepare,
};
use hotlist_model::{Change, Code, Delivery, Duration, Event, Id, ItemPatch, Kind, Kinds, Message};
use hotlist_queue::{Action, Queues};

use crate::driver::{Driver, START};

fn event(item: u64, kind: Kind, delta: i64) -> Command {
    let event = Event { actor: Some(Id::Int(7)), delta, ..Event::new(Id::Int(item), kind) };
    prepare([event].into_iter().collect(), &Kinds::default(), &<_>::default(), START)
}

fn block(list: &str, ids: u64) -> Command {
    BlocklistChange { list: list.into(), add: (0..ids).map(Id::Int).collect(), purge: true, ..<_>::default() }
        .prepare()
}

fn hiding<Body>() -> ItemPatch<Body> {
    ItemPatch { hidden: Change::Set(true), ..ItemPatch::new(1.into()) }
}

fn queue(action: Action) -> Command {
    Command::Queue(hotlist_queue::Command { queue: "q".into(), action }.into())
}

fn send(key: u64) -> Command {
    queue(
        Action::send(&[Message { key: Some(key.into()), body: "1".into(), delivery: Delivery::default() }])
            .unwrap()
            .0,
    )
}

fn apply(sequencer: &mut Sequencer, writes: Vec<Write>) -> Sequenced {
    sequencer.apply(Entry { time: START, seed: 1, writes })
}

#[test]
fn the_epoch_rises_for_just_what_must_show_in_the_next_read() {
    let by = |author: u64, count| {
        let patch = |id: u64| ItemPatch { author: Change::Set(author.into()), ..ItemPatch::new(id.into()) };
        Command::Items((0..count).map(patch).collect::<Vec<_>>().into())
    };
    let mut sequencer = Sequencer::default();
    let cases = [
        (by(0, 1), false),
        (event(1, Kind::LIKE, 1), false),
        (queue(Action::Define(<_>::default())), false),
        (Command::Items(vec![hiding()].into()), true),
        (Command::Patch(ItemPatch::new(1.into()).into()), true),
        (Command::Delete(1.into()), true),
        (block(AUTHORS, 1), true),
        (by(0, 1), true),
        (by(0, 25_000), true),
        (by(1, 100), false),
        (Command::Board("b".into(), Some(BoardSpec::preset("top").into())), true),
        (Command::Configure(Box::default()), true),
    ];
    for (nth, (command, rises)) in cases.into_iter().enumerate() {
        let before = sequencer.epoch();
        apply(&mut sequencer, vec![command.into()]);
        assert_eq!(sequencer.epoch() > before, rises, "case {nth}");
    }
}

#[test]
fn a_vote_that_was_on_its_way_to_the_log_does_not_outlive_the_purge_of_its_actor() {
    let mut driver = Driver::new();
    driver.items(vec![ItemPatch::new(1.into())]);
    for command in [block(ACTORS, 8), event(1, Kind::LIKE, 1)] {
        driver.run(command).unwrap();
    }
    let unblock =
        BlocklistChange { list: ACTORS.into(), remove: [Id::Int(7)].into_iter().collect(), ..<_>::default() };
    driver.run(unblock.prepare()).unwrap();
    driver.run(event(1, Kind::FAVORITE, 1)).unwrap();
    let counts = driver.item(1).unwrap().counts;
    assert_eq!((counts["like"], counts["favorite"]), (0, 1));
}

#[test]
fn a_queue_answers_its_own_writes_and_sees_the_blocklist_as_of_each() {
    let (mut sequencer, mut queues) = (Sequencer::default(), Queues::default());
    let define = || {
        queue(Action::Define(hotlist_queue::Settings { blocklist: Some("quiet".into()), ..<_>::default() }))
    };
    let fence = || Command::Job("source".into(), Step::Take(Proof::Unseen(vec![1]), Vec::new()).into());
    let key = Idempotency::new(b"key", &[]);
    let writes = vec![
        define().into(),
        block("quiet", 0).into(),
        define().into(),
        Write { idempotency: Some(key), commands: vec![fence(), send(0)] },
        Write { idempotency: None, commands: vec![fence(), send(0)] },
        block("quiet", 1).into(),
        send(0).into(),
    ];
    let Sequenced { outcomes, queue_writes, .. } = apply(&mut sequencer, writes);
    let codes: Vec<_> =
        outcomes.into_iter().map(|outcome| Some(outcome?.err().map(|error| error.code))).collect();
    let (ok, error) = (Some(None), |code| Some(Some(code)));
    assert_eq!(codes, [error(Code::NotFound), ok, ok, None, error(Code::Conflict), ok, None]);

    let accepted = |write: hotlist_engine::QueueWrite| match (write.answers, write.apply(&mut queues)) {
        (answers, Ok(Outcome::Queue(hotlist_queue::Outcome::Sent(sent)))) => (answers, Some(sent.accepted)),
        (answers, _) => (answers, None),
    };
    assert!(queue_writes.into_iter().map(accepted).eq([
        (None, None),
        (Some(3), Some(1)),
        (Some(6), Some(0))
    ]));
    assert!(sequencer.receipt(key).is_none() && queues.receipt("q", key, START).is_some());
}

#[test]
fn the_catalog_knows_every_queue_and_keeps_requests_from_those_of_the_file() {
    let mut driver = Driver::new();
    assert_eq!(driver.run(queue(Action::Delete)).unwrap_err().code, Code::NotFound);
    driver.configure(Settings { queues: [("q".into(), <_>::default())].into(), ..Settings::default() });
    assert_eq!(driver.run(queue(Action::Delete)).unwrap_err().code, Code::Conflict);
    driver.configure(Settings::default());
    driver.restart();
    assert!(driver.state.sequencer.catalog().queue("q").is_ok() && driver.state.queues.get("q").is_ok());
    driver.run(queue(Action::Delete)).unwrap();
    assert_eq!((driver.state.sequencer.catalog().queues().len(), driver.state.queues.iter().count()), (0, 0));
}

#[test]
fn a_full_state_can_still_count_known_items_moderate_and_free() {
    use GrowthKind::{Adds, AddsUnlessKnown, Changes, Frees};
    let cases = [
        (event(1, Kind::LIKE, 1), Adds),
        (event(1, Kind::LIKE, -1), AddsUnlessKnown),
        (event(1, Kind::VIEW, 1), AddsUnlessKnown),
        (Command::Items(vec![hiding()].into()), Adds),
        (Command::Patch(hiding().into()), Frees),
        (Command::Patch(ItemPatch { author: Change::Set(1.into()), ..hiding() }.into()), Changes),
        (block(ACTORS, 1000), Changes),
        (block(ACTORS, 1001), Adds),
        (send(1), Adds),
        (queue(Action::Lease { max: 1, duration: Duration(1), body_bytes: 1 }), Changes),
        (queue(Action::Tick), Frees),
    ];
    cases.iter().for_each(|(command, kind)| assert_eq!(command.growth().kind, *kind, "{command:?}"));

    let mut driver = Driver::new();
    driver.items(vec![ItemPatch::new(1.into())]);
    driver.statistics();
    assert_eq!([1, 2].map(|item| driver.state.items.knows_all(&event(item, Kind::VIEW, 1))), [true, false]);
}

#[test]
fn growth_is_no_less_than_what_a_batch_adds() {
    let names: Vec<_> = (0..20_000).map(|n| format!("a-rather-long-name-{n}")).collect();
    let ids = || names.iter().map(|name| Id::Text(name));
    let events = |kind| {
        let events = ids().map(|id| Event { actor: Some(id), ..Event::new(id, kind) });
        prepare(events.collect(), &Kinds::default(), &<_>::default(), START)
    };
    let patch = |id: Id| ItemPatch {
        author: Change::Set(id.into()),
        channels: Change::Set(vec![id.into()]),
        ..ItemPatch::new(id.into())
    };
    let items = Command::Items(ids().map(patch).collect::<Vec<_>>().into());
    for command in [events(Kind::VIEW), events(Kind::LIKE), items, block("quiet", 20_000)] {
        let (mut driver, growth) = (Driver::new(), command.growth());
        driver.run(command).unwrap();
        let added = driver.statistics().memory.total() + driver.state.sequencer.memory().total();
        assert!((added..added * 4).contains(&growth.bytes), "{growth:?} for {added}");
    }
}
