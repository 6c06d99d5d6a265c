//! One log gives one state, however it is batched and whatever else happens meanwhile.

use fastrand::Rng;
use hotlist_engine::jobs::{Claim, Import, Proof, Step};
use hotlist_engine::{
    ACTORS, AUTHORS, BlocklistChange, BoardSpec, Command, Entry, Idempotency, ListQuery, Merge, Outcome,
    Pieces, Selection, Settings, State, Turn, Write, prepare,
};
use hotlist_model::limits::SHARDS;
use hotlist_model::{
    Change, Counting, Delivery, Duration, Event, Id, Ids, ItemPatch, Kind, Message, OwnedId, Result,
    Timestamp,
};
use hotlist_queue::Action;

use crate::driver::START;
use crate::properties::for_seeds;

/// An entry as the log holds it: its time, and the key and the command of each write.
type Logged = (Timestamp, Vec<(Option<Idempotency>, Vec<u8>)>);

fn entry(log: &[Logged], index: usize) -> Entry {
    let write = |(idempotency, bytes): &(_, Vec<u8>)| Write {
        idempotency: *idempotency,
        commands: vec![Pieces::from(bytes.clone()).decode().unwrap()],
    };
    Entry { time: log[index].0, seed: index as u64 + 1, writes: log[index].1.iter().map(write).collect() }
}

/// One of `count` names, half of them integers and half text.
fn name(random: &mut Rng, count: u64) -> OwnedId {
    let number = random.u64(..count);
    if number.is_multiple_of(2) { number.into() } else { format!("n{number}").parse().unwrap() }
}

fn change<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Change<T> {
    match random.u8(..4) {
        0 => Change::Keep,
        1 => Change::Clear,
        _ => Change::Set(value(random)),
    }
}

fn patch<Body>(random: &mut Rng) -> ItemPatch<Body> {
    ItemPatch {
        author: change(random, |random| name(random, 30)),
        channels: change(random, |random| (0..random.u8(..3)).map(|_| name(random, 30)).collect()),
        hidden: change(random, Rng::bool),
        attrs: change(random, |random| vec![(format!("a{}", random.u8(..40)), random.bool().then_some(1.0))]),
        counts: change(random, |random| vec![(Kind(random.u8(..5)), random.i64(0..100_000))]),
        ..ItemPatch::new(name(random, 200))
    }
}

/// A few ids, or so many that they make a layer of their own.
fn blocked_ids(random: &mut Rng) -> Ids {
    let (few, many) = ((0..random.u8(..4)).map(|_| name(random, 30)).collect::<Vec<_>>(), [0, 0, 1500, 5200]);
    let filler = (0..many[random.usize(..4)]).map(|n| Id::Int(20 + n));
    few.iter().map(OwnedId::id).chain(filler).collect()
}

fn command(random: &mut Rng, state: &State, now: Timestamp) -> Command {
    let totals =
        |random: &mut Rng| (0..9).map(|_| (name(random, 200), Kind::VIEW, random.i64(0..50))).collect();
    let queue = |action| Command::Queue(hotlist_queue::Command { queue: "q".into(), action }.into());
    match random.u8(..40) {
        0..14 => {
            let names: Vec<_> =
                (0..random.usize(..60)).map(|_| [name(random, 200), name(random, 30)]).collect();
            let events = names.iter().map(|[item, actor]| Event {
                actor: Some(actor.id()),
                at: now - Duration(random.i64(0..1 << 32) >> random.u32(..32)),
                delta: [1, 1, 40_000, -1][random.usize(..4)],
                ..Event::new(item.id(), Kind(random.u8(..5)))
            });
            prepare(events.collect(), state.sequencer.catalog().kinds(), state.sequencer.blocklists(), now)
        }
        14..22 => Command::Items((0..random.usize(..30)).map(|_| patch(random)).collect::<Vec<_>>().into()),
        22..24 => Command::Patch(patch(random).into()),
        24..28 => Command::Delete(name(random, 200)),
        28..31 => BlocklistChange {
            list: [ACTORS, AUTHORS, "quiet"][random.usize(..3)].into(),
            add: blocked_ids(random),
            remove: blocked_ids(random),
            purge: random.bool(),
            ttl: random.bool().then(|| Duration(1 << random.u32(..30))),
        }
        .prepare(),
        31 => Command::Configure(Box::new(Settings {
            timezone: ["Asia/Kathmandu", "UTC"][random.usize(..2)].parse().ok(),
            auto_create: random.bool(),
            retention: random.bool().then_some(Duration::days(2)),
            kinds: [(
                "view".into(),
                [Counting::Every, Counting::OncePer(Duration::days(1))][random.usize(..2)],
            )]
            .into(),
            ..Settings::default()
        })),
        32 => Command::Board(
            "mine".into(),
            random.bool().then(|| BoardSpec::formula("attr.a1 + like[1h]").into()),
        ),
        33 => Command::Import(Import { database: "db".into(), totals: totals(random) }.into()),
        34 => Command::Claim(Claim { table: "db.posts".into(), totals: totals(random) }.into()),
        35 => {
            Command::Job("source".into(), Step::Take(Proof::Unseen(vec![random.u64(..4)]), Vec::new()).into())
        }
        36 => queue(Action::Define(hotlist_queue::Settings {
            blocklist: random.bool().then(|| "quiet".into()),
            ..<_>::default()
        })),
        37..39 => {
            let message =
                Message { key: Some(name(random, 30)), body: "1".into(), delivery: Delivery::default() };
            queue(Action::send(&[message]).unwrap().0)
        }
        _ => queue(Action::Lease { max: 1, duration: Duration::seconds(1), body_bytes: 1000 }),
    }
}

/// A random log, with its outcomes and the digest after each `DIGEST_EVERY` entries, from applying one entry at a time.
struct Reference {
    log: Vec<Logged>,
    outcomes: Vec<Vec<Result<Outcome>>>,
    digests: Vec<u64>,
}

const ENTRIES: usize = 121;
const DIGEST_EVERY: usize = 20;

impl Reference {
    fn new(random: &mut Rng) -> Self {
        let (mut state, mut now) = (State::default(), START);
        let mut all = Self { log: Vec::new(), outcomes: Vec::new(), digests: Vec::new() };
        for index in 0..ENTRIES {
            now = now + Duration(random.i64(0..1 << 32) >> (random.u32(..90).min(32)));
            // All are prepared before any is applied, so some events meet a newer blocklist.
            let write = |_| {
                let key = (random.u8(..4) == 0).then(|| Idempotency::new(&[random.u8(..40)], &[]));
                (key, postcard::to_stdvec(&command(random, &state, now)).unwrap())
            };
            all.log.push((now, (0..index % 4).map(write).collect()));
            all.outcomes.push(state.apply(vec![entry(&all.log, index)]));
            all.digests.extend(index.is_multiple_of(DIGEST_EVERY).then(|| state.digest().unwrap()));
        }
        all
    }
}

#[derive(Default)]
struct Checkpoint {
    entries: usize,
    sequencer: Vec<u8>,
    queues: Vec<u8>,
    shards: Vec<Pieces>,
}

/// A node that does its background work at random moments.
#[derive(Default)]
struct Node {
    state: State,
    merge: Option<Merge>,
    checkpoint: Option<Checkpoint>,
}

impl Node {
    fn do_something(&mut self, random: &mut Rng, log: &[Logged]) {
        let (State { sequencer, items, queues }, now) = (&mut self.state, log[log.len() - 1].0);
        match random.u8(..12) {
            0..3 => {
                let is_wanted = random.bool();
                items.step(|| is_wanted);
            }
            3 => _ = items.catch_up(),
            4 => {
                let selection = Selection { channels: vec![name(random, 30)], ..Selection::default() };
                drop(items.list("trending", &ListQuery { selection, ..ListQuery::default() }, now));
            }
            5 => drop(items.find(vec![name(random, 200)]).unwrap().finish(items)),
            6..9 => match self.merge.take() {
                Some(merge) => sequencer.install(merge.run()),
                None => self.merge = sequencer.next_merge(),
            },
            _ => {
                let checkpoint = self.checkpoint.get_or_insert_with(|| {
                    let mut checkpoint = Checkpoint { entries: log.len(), ..Checkpoint::default() };
                    sequencer.snapshot().write_to(&mut checkpoint.sequencer).unwrap();
                    Checkpoint { queues: postcard::to_stdvec(&queues.snapshot()).unwrap(), ..checkpoint }
                });
                let next = (checkpoint.shards.len()..SHARDS).take(random.usize(..30));
                checkpoint.shards.extend(next.map(|index| items.encode_shard(index).bytes.into()));
            }
        }
        if let Some(checkpoint) = self.checkpoint.take_if(|checkpoint| checkpoint.shards.len() == SHARDS) {
            let Checkpoint { entries, sequencer, queues, shards } = checkpoint;
            self.state = State::restore(sequencer.into(), queues.into(), shards).unwrap();
            self.state.apply((entries..log.len()).map(|index| entry(log, index)).collect());
        }
    }
}

#[test]
fn any_batching_with_steps_reads_merges_and_restarts_gives_the_same_outcomes_and_digests() {
    for_seeds(12, |seed| {
        let mut random = Rng::with_seed(seed);
        let Reference { log, outcomes, digests } = Reference::new(&mut random);
        let mut at_once = State::default();
        assert_eq!(at_once.apply((0..ENTRIES).map(|index| entry(&log, index)).collect()), outcomes.concat());
        assert_eq!(at_once.digest().ok().as_ref(), digests.last());

        let (mut node, busy) = (Node::default(), random.u8(2..7));
        for (index, outcomes) in outcomes.iter().enumerate() {
            assert_eq!(node.state.take(entry(&log, index)), *outcomes, "entry {index}");
            while random.u8(..8) < busy {
                node.do_something(&mut random, &log[..=index]);
            }
            if index.is_multiple_of(DIGEST_EVERY) {
                assert_eq!(node.state.digest(), Ok(digests[index / DIGEST_EVERY]), "entry {index}");
            }
        }
    });
}

#[test]
fn a_digest_sees_each_kind_of_change_to_an_item() {
    let digest = |patch: ItemPatch<_>, event: Event| {
        let mut state = State::default();
        let events =
            prepare([event].into_iter().collect(), state.sequencer.catalog().kinds(), &<_>::default(), START);
        let writes = vec![Command::Items(vec![patch].into()).into(), events.into()];
        state.apply(vec![Entry { time: START, seed: 1, writes }]);
        let Ok(Turn::Done(digest)) = state.items.digest() else { panic!("one item takes one step") };
        digest
    };
    let (item, like) =
        (ItemPatch::new(1.into()), Event { actor: Some(Id::Int(1)), ..Event::new(Id::Int(1), Kind::LIKE) });
    let patches = [
        ItemPatch { author: Change::Set(1.into()), ..item.clone() },
        ItemPatch { author: Change::Set(2.into()), ..item.clone() },
        ItemPatch { channels: Change::Set(vec![1.into(), 2.into()]), ..item.clone() },
        ItemPatch { channels: Change::Set(vec![2.into(), 1.into()]), ..item.clone() },
        ItemPatch { featured: Change::Set(true), ..item.clone() },
        ItemPatch { pinned: Change::Set(hotlist_model::Pinned::Everywhere), ..item.clone() },
        ItemPatch { attrs: Change::Set(vec![("x".into(), Some(0.0))]), ..item.clone() },
        ItemPatch { counts: Change::Set(vec![(Kind::VIEW, 0)]), ..item.clone() },
    ];
    let events = [
        like,
        Event { actor: Some(Id::Int(2)), ..like },
        Event { actor: None, ..like },
        Event { at: START - Duration(1), ..like },
        Event { delta: -1, ..like },
        Event { kind: Kind::DISLIKE, ..like },
    ];
    let mut digests: Vec<_> = patches.map(|patch| digest(patch, like)).into();
    digests.extend(events.map(|event| digest(item.clone(), event)));
    digests.sort_unstable();
    assert!(digests.is_sorted_by(|a, b| a < b));
}
