//! The engine alone, in this process: no store, no HTTP and no decoding.

use std::time::Instant;

use anyhow::Result;
use arrow_array::RecordBatch;
use hotlist_engine::{
    ACTORS, BlocklistChange, BoardSpec, Command, Entry, ListQuery, Settings, State, Write, prepare,
};
use hotlist_model::{Events, Id, Ids, Timestamp};
use rayon::prelude::*;

use super::Target::Times;
use super::rank::BATCHES;
use super::{EVENTS, Family, Row};
use crate::bench::Bench;
use crate::peers::python::{self, Ranked};
use crate::workload::{ARROW_ROWS, Batch, Naming, Tally, scramble};

pub const FAMILY: Family = Family { rows: &[&ENGINE], run };

static ENGINE: Row = Row::new("engine", "20 M events in memory to a top 30, no store", EVENTS)
    .beside("DuckDB")
    .must(Times(1.0))
    .goal(Times(2.5));

/// The batches that are prepared side by side and then applied together.
const GROUP: usize = 32;

fn run(bench: &Bench) -> Result<()> {
    let (workload, count) = (&bench.workload, bench.scaled(BATCHES));
    let (naming, mut tally) = (workload.naming, Tally::new(workload));
    let batches = (0..count).map(|serial| workload.batch(serial, ARROW_ROWS));
    let batches: Vec<_> =
        batches.inspect(|batch| _ = tally.add(batch)).map(|batch| events(naming, batch)).collect();
    let blocked = || workload.blocked_actors().map(u64::from);
    let rate = |seconds: f64| (count * ARROW_ROWS) as f64 / seconds;

    // Like the peer, it knows no item until an event names it.
    let board = BoardSpec { formula: Some(Tally::FORMULA.into()), ..BoardSpec::default() };
    let settings =
        Settings { auto_create: true, boards: [("bench".into(), board)].into(), ..Settings::default() };
    let blocklist =
        BlocklistChange { list: ACTORS.into(), add: ids(naming, blocked()), ..Default::default() };
    let mut state = State::default();
    apply(&mut state, vec![Command::Configure(settings.into()), Command::Blocklist(blocklist.into())])?;
    let (page, seconds) = bench.meter.measure(ENGINE.name, std::process::id(), || {
        let (start, mut batches) = (Instant::now(), batches.into_iter());
        while batches.len() > 0 {
            let (kinds, blocklists, now) = (state.catalog().kinds(), state.blocklists(), Timestamp::now());
            let group: Vec<_> = batches.by_ref().take(GROUP).collect();
            let commands =
                group.into_par_iter().map(|events| prepare(events, kinds, blocklists, now)).collect();
            apply(&mut state, commands)?;
        }
        Ok((
            state.list("bench", &ListQuery { fresh: true, ..ListQuery::default() }, Timestamp::now())?,
            start.elapsed().as_secs_f64(),
        ))
    })?;
    let top: Vec<_> =
        page.items.iter().map(|row| (row.item.id.id().with_text(str::to_owned), row.score)).collect();
    tally.check_top(workload, &top)?;
    bench.ours(&ENGINE, rate(seconds));

    bench.peer(&ENGINE, || {
        let events = python::events_file(workload, count)?;
        let blocked =
            python::arrow_file([RecordBatch::try_from_iter([("actor", naming.column(blocked()))])?])?;
        let ranked: Ranked = python::run(python::DUCKDB_TOP, &[&"memory", &events.path(), &blocked.path()])?;
        tally.check_top(workload, &ranked.top)?;
        bench.remark(&ENGINE, format!("DuckDB {}", ranked.version));
        Ok(rate(ranked.seconds))
    })
}

fn apply(state: &mut State, commands: Vec<Command>) -> Result<()> {
    let writes = commands.into_iter().map(Write::from).collect();
    let outcomes = state.apply(&[Entry { time: Timestamp::now(), seed: fastrand::u64(..), writes }]);
    Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
}

fn events(naming: Naming, batch: Batch) -> Events {
    Events {
        items: ids(naming, batch.items.into_iter().map(scramble)),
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
