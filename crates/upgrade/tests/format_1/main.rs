//! A history that release 0.1.0 applied, and what it then answered.
//!
//! `history.bin` holds 160 entries with every kind of command, and a checkpoint that began after the
//! first 120. Its shards were encoded three to an entry, so most are ahead of its snapshot, and use
//! names that the snapshot lacks. `answers.ndjson` is what [`answers`] gave on that release at the end,
//! except that a lease whose message was acknowledged now repeats as an empty one.
//! Neither file is ever made again.

use hotlist_engine::jobs::{Export, Scores};
use hotlist_engine::{Idempotency, Item, ListQuery, Outcome, Pieces, Selection, Stamp, State};
use hotlist_model::limits::SHARDS;
use hotlist_model::{Code, Duration, OwnedId, Timestamp};
use hotlist_upgrade::Format1;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct History {
    checkpoint: Vec<Vec<u8>>,
    entries_in_checkpoint: usize,
    log: Vec<Logged>,
}

#[derive(Deserialize)]
struct Logged {
    time: Timestamp,
    seed: u64,
    writes: Vec<(Option<Idempotency>, Vec<Vec<u8>>)>,
}

fn history() -> History {
    postcard::from_bytes(include_bytes!("history.bin")).unwrap()
}

fn pieces(all: &[Vec<u8>]) -> Vec<Pieces> {
    all.iter().cloned().map(Pieces::from).collect()
}

fn replay(mut state: Format1, log: &[Logged]) -> Format1 {
    for Logged { time, seed, writes } in log {
        state
            .apply(*time, *seed, writes.iter().map(|(key, commands)| (*key, pieces(commands))).collect())
            .unwrap();
    }
    state
}

/// The state after it has been written as a checkpoint of the current format, and read again.
fn restarted(mut state: State) -> State {
    let mut sequencer = Vec::new();
    state.sequencer.snapshot().write_to(&mut sequencer).unwrap();
    let queues = postcard::to_stdvec(&state.queues.snapshot()).unwrap();
    let shards = (0..SHARDS).map(|index| state.items.encode_shard(index).bytes.into()).collect();
    State::restore(sequencer.into(), queues.into(), shards).unwrap()
}

fn name(n: u64) -> OwnedId {
    if n.is_multiple_of(2) { n.into() } else { format!("n{n}").parse().unwrap() }
}

fn about_item(state: &mut State, id: OwnedId, export: &Export, now: Timestamp) -> Value {
    let item = state.read(|items| items.find(vec![id.clone()])).unwrap().pop();
    let bodies: Vec<_> = item.iter().flat_map(Item::bodies).collect();
    let votes_of =
        |actor| state.read(|items| items.votes_of(name(actor), vec![id.clone()], now)).unwrap()[0].join(" ");
    let votes: Vec<_> = item.iter().flat_map(|_| 0..8).map(votes_of).collect();
    let views = state.items.activity(id.id(), Duration::days(31), now).map(|activity| {
        activity.counts["view"]
            .iter()
            .copied()
            .enumerate()
            .filter(|&(_, count)| count != 0)
            .collect::<Vec<_>>()
    });
    let changes =
        state.items.changes(export, id.id().shard(), (Stamp::MIN, &Scores::default()), &[], now).unwrap();
    let exported = changes.items.iter().find(|changed| changed.id == id);
    let exported = exported.map(|changed| (changed.totals[0].count, changed.totals[0].known, changed.score));
    let reason =
        state.read(|items| items.explain("new", id.clone(), &Selection::default(), now)).unwrap().reason;
    json!([id, item, bodies, votes, views, exported, reason])
}

fn answers(mut state: State, log: &[Logged]) -> Vec<Value> {
    let (now, catalog) = (log[log.len() - 1].time, state.sequencer.catalog().clone());
    let export = Export::new(&catalog, "db.posts", &["view".into()], Some("mine")).unwrap();
    let stamp = format!("{:?}", state.sequencer.stamp());
    let mut lines = vec![json!(["state", stamp, state.items.statistics().events, export.basis])];
    lines.extend((0..44).map(|n| about_item(&mut state, name(n), &export, now)));
    for board in ["hot", "top", "mine"] {
        let query = ListQuery { limit: 12, fresh: true, ..ListQuery::default() };
        let page = state.read(|items| items.list(board, &query, now)).unwrap();
        let rows: Vec<_> = page.items.iter().map(|row| (&row.item.id, row.score)).collect();
        lines.push(json!([board, rows, page.total, page.next_cursor]));
    }
    lines.push(json!(catalog.boards().map(|(board, _)| &board.name).collect::<Vec<_>>()));
    for (list, blocked) in state.sequencer.blocklists().iter() {
        let times = (0..8).chain(100..108).map(|n| (n, blocked.until(name(n).id()).0));
        lines.push(json!([list, times.filter(|&(_, until)| until > now.0).collect::<Vec<_>>()]));
    }
    lines.extend(["sink", "source"].map(|job| json!(format!("{:?}", state.sequencer.job(job)))));
    lines.extend(catalog.queues().map(|queue| json!(queue)));
    for key in log.iter().filter_map(|entry| entry.writes[0].0) {
        let of_queue = || Some(state.queues.receipt("file", key, now)?.map(Outcome::Queue));
        lines.push(json!(match state.sequencer.receipt(key).or_else(of_queue) {
            Some(Ok(Outcome::Queue(hotlist_queue::Outcome::Leased(lease)))) =>
                format!("{} leased", lease.messages.len()),
            other => format!("{:?}", other.map(|outcome| outcome.map_err(|error| error.code))),
        }));
    }
    lines
}

#[test]
fn every_answer_is_the_same_after_an_upgrade_from_a_checkpoint_or_from_the_whole_log() {
    let History { checkpoint, entries_in_checkpoint, log } = history();
    let expected: Vec<Value> =
        include_str!("answers.ndjson").lines().map(|line| line.parse().unwrap()).collect();
    let restored = Format1::restore(pieces(&checkpoint)).unwrap();
    for state in [replay(restored, &log[entries_in_checkpoint..]), replay(Format1::default(), &log)] {
        let found = answers(restarted(state.finish().unwrap().0), &log);
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
        assert_eq!(found.len(), expected.len());
    }
}

#[test]
fn a_checkpoint_that_is_cut_short_or_ahead_of_its_log_is_damaged() {
    let History { mut checkpoint, .. } = history();
    let code = |sections: &[Vec<u8>]| {
        Format1::restore(pieces(sections)).and_then(Format1::finish).err().map(|error| error.code)
    };
    assert_eq!(code(&checkpoint), Some(Code::Damaged));
    assert_eq!(code(&checkpoint[..SHARDS]), Some(Code::Damaged));
    checkpoint[0].pop();
    assert_eq!(code(&checkpoint), Some(Code::Damaged));
}
