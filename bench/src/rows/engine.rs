//! The engine alone, in this process: no store, no HTTP and no decoding.

use std::time::Instant;

use anyhow::Result;
use arrow_array::RecordBatch;
use hotlist_engine::{
    ACTORS, BlocklistChange, BoardSpec, Command, Entry, ListQuery, Page, Settings, State, Write, prepare,
};
use hotlist_model::{Events, Id, Ids, Timestamp};
use rayon::prelude::*;

use super::Target::Times;
use super::rank::BATCHES;
use super::{EVENTS, Family, Row};
use crate::bench::Bench;
use crate::peers::python::{self, Ranked};
use crate::workload::{ARROW_ROWS, Batch, Naming, Tally, Workload};

pub const FAMILY: Family = Family { rows: &[&ENGINE], run };

static ENGINE: Row = Row::new("engine", "20 M events in memory to a top 30, no store", EVENTS)
    .beside("DuckDB")
    .must(Times(1.0))
    .goal(Times(2.5));

/// The batches that are prepared side by side and then applied together.
const GROUP: usize = 32;

/// What this process hands the library. Like the peer, that knows no item until an event names it.
pub struct Input {
    pub settings: Settings,
    pub blocklist: BlocklistChange,
    pub batches: Vec<Events>,
    pub events: usize,
    pub tally: Tally,
}

impl Input {
    pub const BOARD: &str = "bench";

    pub fn new(bench: &Bench) -> Self {
        let (workload, count) = (&bench.workload, bench.scaled(BATCHES));
        let (naming, mut tally) = (workload.naming, Tally::new(workload));
        let batches = (0..count).map(|serial| workload.batch(serial, ARROW_ROWS));
        let batches =
            batches.inspect(|batch| _ = tally.add(batch)).map(|batch| events(workload, batch)).collect();
        let boards = [(Self::BOARD.into(), BoardSpec::formula(Tally::FORMULA))].into();
        let blocked = ids(naming, workload.blocked_actors().map(u64::from));
        Self {
            settings: Settings { auto_create: true, boards, ..Settings::default() },
            blocklist: BlocklistChange { list: ACTORS.into(), add: blocked, ..Default::default() },
            batches,
            events: count * ARROW_ROWS,
            tally,
        }
    }
}

pub fn top(page: &Page) -> Vec<(String, f64)> {
    page.items.iter().map(|row| (row.item.id.to_string(), row.score)).collect()
}

fn run(bench: &Bench) -> Result<()> {
    let (Input { settings, blocklist, batches, events, mut tally }, workload) =
        (Input::new(bench), &bench.workload);
    let (count, rate) = (batches.len(), |seconds: f64| events as f64 / seconds);
    let mut state = State::default();
    apply(&mut state, vec![Command::Configure(settings.into()), blocklist.prepare()])?;
    let (page, seconds) = bench.meter.measure(ENGINE.name, std::process::id(), || {
        let (start, mut batches) = (Instant::now(), batches.into_iter());
        while batches.len() > 0 {
            let (sequencer, now) = (&state.sequencer, Timestamp::now());
            let (kinds, blocklists) = (sequencer.catalog().kinds(), sequencer.blocklists());
            let group: Vec<_> = batches.by_ref().take(GROUP).collect();
            let commands =
                group.into_par_iter().map(|events| prepare(events, kinds, blocklists, now)).collect();
            apply(&mut state, commands)?;
        }
        let query = ListQuery { fresh: true, ..ListQuery::default() };
        let page = state.read(|items| items.list(Input::BOARD, &query, Timestamp::now()))?;
        Ok((page, start.elapsed().as_secs_f64()))
    })?;
    tally.check_top(workload, &top(&page))?;
    bench.ours(&ENGINE, rate(seconds));

    bench.peer(&ENGINE, || {
        let events = python::events_file(workload, count)?;
        let blocked = workload.naming.column(workload.blocked_actors().map(u64::from));
        let blocked = python::arrow_file([RecordBatch::try_from_iter([("actor", blocked)])?])?;
        let ranked: Ranked = python::run(python::DUCKDB_TOP, &[&"memory", &events.path(), &blocked.path()])?;
        tally.check_top(workload, &ranked.top)?;
        bench.remark(&ENGINE, format!("DuckDB {}", ranked.version));
        Ok(rate(ranked.seconds))
    })
}

/// As on a node, shards count in rotation. The list at the end has them count the rest.
fn apply(state: &mut State, commands: Vec<Command>) -> Result<()> {
    let writes = commands.into_iter().map(Write::from).collect();
    let outcomes = state.take(Entry { time: Timestamp::now(), seed: fastrand::u64(..), writes });
    while state.items.has_due_work() {
        state.items.step(|| false);
    }
    Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
}

fn events(workload: &Workload, batch: Batch) -> Events {
    let naming = workload.naming;
    Events {
        items: ids(naming, batch.items.into_iter().map(|item| workload.item_number(item))),
        kinds: batch.kinds,
        actors: ids(naming, batch.actors.into_iter().map(u64::from)),
        ats: batch.ats.into_iter().map(Timestamp).collect(),
        deltas: Vec::new(),
    }
}

fn ids(naming: Naming, numbers: impl Iterator<Item = u64>) -> Ids {
    if naming == Naming::Integer {
        return numbers.map(Id::Int).collect();
    }
    let mut ids = Ids::default();
    numbers.for_each(|n| naming.with_text(n, |text| ids.push(Id::Text(text))));
    ids
}
