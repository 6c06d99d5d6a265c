//! Applying entries that may be damaged.
//!
//! Random bytes are seldom a command. So each four bytes of the input choose a sound command, a byte of
//! its encoding, the bits to flip there, and how long after the last entry it comes.

use std::sync::LazyLock;

use hotlist_engine::jobs::{Claim, Import, Proof, Step};
use hotlist_engine::{
    ACTORS, AUTHORS, BlocklistChange, BoardSpec, Command, Entry, ListQuery, Pieces, Settings, State, prepare,
};
use hotlist_model::limits::SHARDS;
use hotlist_model::{
    Change, Counting, Delivery, Duration, Event, Id, ItemPatch, Kind, Kinds, Message, Pinned,
};
use hotlist_queue::Action;

use crate::NOW;

static COMMANDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let ids = [Id::Int(1), Id::Text("né")];
    let event = |n: usize| Event {
        actor: Some(ids[n / 2 % 2]),
        at: NOW,
        delta: [1, 1, -1][n % 3],
        ..Event::new(ids[n % 2], Kind(n as u8 % 5))
    };
    let patch = |id: Id| ItemPatch {
        author: Change::Set(id.into()),
        channels: Change::Set(ids.map(Into::into).into()),
        published_at: Change::Set(NOW),
        pinned: Change::Set(Pinned::Everywhere),
        attrs: Change::Set(vec![("x".into(), Some(1.0))]),
        counts: Change::Set(vec![(Kind::LIKE, 3)]),
        ..ItemPatch::new(id.into())
    };
    let block = |list: &str| {
        let (add, remove) = (ids.into_iter().collect(), ids[..1].iter().copied().collect());
        BlocklistChange { list: list.into(), add, remove, purge: true, ttl: Some(Duration::hours(1)) }
            .prepare()
    };
    let settings = Settings {
        timezone: "+08:00".parse().ok(),
        auto_create: true,
        retention: Some(Duration::days(9)),
        kinds: [("like".into(), Counting::OncePer(Duration::hours(1)))].into(),
        queues: [("q".into(), <_>::default())].into(),
        ..Settings::default()
    };
    let totals = || ids.map(|id| (id.into(), Kind::VIEW, 5)).into();
    let queue = |action| Command::Queue(hotlist_queue::Command { queue: "q".into(), action }.into());
    let message = Message { key: Some(ids[1].into()), body: "1".into(), delivery: Delivery::default() };
    let commands = [
        prepare((0..6).map(event).collect(), &Kinds::default(), &<_>::default(), NOW),
        Command::Items(Vec::from(ids.map(patch)).into()),
        Command::Patch(patch(ids[0]).into()),
        Command::Delete(ids[1].into()),
        block(ACTORS),
        block(AUTHORS),
        Command::Board(
            "hot".into(),
            Some(BoardSpec::formula("attr.x + decayed(like, 1h) + view[today]").into()),
        ),
        Command::Configure(settings.into()),
        Command::Import(Import { database: "d".into(), totals: totals() }.into()),
        Command::Claim(Claim { table: "d.t".into(), totals: totals() }.into()),
        queue(Action::send(&[message]).unwrap().0),
        queue(Action::Lease { max: 1, duration: Duration::seconds(1), body_bytes: 100 }),
        Command::Job("j".into(), Step::Take(Proof::Unseen(vec![1]), Vec::new()).into()),
    ];
    commands.iter().map(|command| postcard::to_stdvec(command).unwrap()).collect()
});

/// A command that decodes can be applied. The state can then be read, and a checkpoint of it has the same digest.
pub fn entries(input: &[u8]) {
    let (mut state, mut time) = (State::default(), NOW);
    for &[choice, place, flip, wait] in input.as_chunks().0.iter().take(32) {
        let mut bytes = COMMANDS[usize::from(choice) % COMMANDS.len()].clone();
        let place = (usize::from(choice) / COMMANDS.len() * 256 + usize::from(place)) % bytes.len();
        bytes[place] ^= flip;
        time = time + Duration((1 << (wait % 34)) - 1);
        if let Ok(command) = Pieces::from(bytes).decode::<Command>() {
            command.growth();
            state.take(Entry { time, seed: 1, writes: vec![command.into()] });
        }
    }
    state.read(|items| items.list("hot", &ListQuery::default(), time)).ok();

    let mut sequencer = Vec::new();
    state.sequencer.snapshot().write_to(&mut sequencer).unwrap();
    let queues = postcard::to_stdvec(&state.queues.snapshot()).unwrap();
    let shards = (0..SHARDS).map(|index| state.items.encode_shard(index).bytes.into()).collect();
    assert_eq!(State::restore(sequencer.into(), queues.into(), shards).unwrap().digest(), state.digest());
}
