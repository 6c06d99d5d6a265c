//! `hotlist rank` on a file.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::Target::Times;
use super::commands::events_file;
use super::{EVENTS, Family, Row};
use crate::bench::Bench;
use crate::peers::python::{self, Ranked};
use crate::server::{self, Page};
use crate::wire::http;
use crate::workload::Tally;

pub const FAMILY: Family = Family { rows: &[&RANK], run };

static RANK: Row = Row::new("rank", "`hotlist rank` on a CSV of 20 M events, whole process", EVENTS)
    .beside("DuckDB")
    .must(Times(1.0))
    .goal(Times(2.0));

/// 20 M events.
pub const BATCHES: usize = 306;

fn run(bench: &Bench) -> Result<()> {
    let (workload, batches) = (&bench.workload, bench.scaled(BATCHES));
    let mut tally = Tally::without_blocklist(workload);
    let (file, events) = events_file(workload, batches, &mut tally)?;
    let rate = |start: Instant| events as f64 / start.elapsed().as_secs_f64();

    let mut command = Command::new(server::binary()?);
    command.args(["rank", "--formula", Tally::FORMULA, "--limit", "30", "--format", "json", "--events"]);
    let start = Instant::now();
    let (printed, ours) = (crate::peers::output(command.arg(file.path()))?, rate(start));
    tally.check_top(workload, &http::parse::<Page>(printed.as_bytes())?.scores())?;
    bench.ours(&RANK, ours);

    bench.peer(&RANK, || {
        let start = Instant::now();
        let (ranked, theirs): (Ranked, _) =
            (python::run(python::DUCKDB_TOP, &[&"csv", &file.path()])?, rate(start));
        tally.check_top(workload, &ranked.top)?;
        bench.remark(&RANK, format!("DuckDB {}", ranked.version));
        Ok(theirs)
    })
}
