//! The headline: durable ingest of Arrow.

use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::Target::Times;
use super::{EVENTS, Family, Row};
use crate::bench::Bench;
use crate::peers::python::{self, Ingested};
use crate::server::{Server, alongside};
use crate::wire::Flood;
use crate::workload::{ARROW_ROWS, Format, Shape};

pub const FAMILY: Family = Family { rows: &[&ARROW], run };

pub static ARROW: Row = Row::new("arrow", "Durable ingest, Arrow, 65,536 events a request", EVENTS)
    .beside("ClickHouse")
    .must(Times(2.0))
    .goal(Times(5.2));

pub const CONNECTIONS: usize = 8;
/// 200 M events.
const REQUESTS: usize = 3052;
/// 40 M events: for the peer, which a short run favours, and for shapes of up to 81 bytes an event.
pub const FEWER_REQUESTS: usize = 611;

fn run(bench: &Bench) -> Result<()> {
    let (rate, mut remark) = ingest(bench, &Server::start(bench)?, ARROW.name)?;
    bench.ours(&ARROW, rate);
    bench.peer(&ARROW, || {
        let (batches, directory) = (bench.scaled(FEWER_REQUESTS), tempfile::tempdir()?);
        let file = python::events_file(&bench.workload, batches)?;
        let [rows, writers] = [ARROW_ROWS, CONNECTIONS].map(|n| n.to_string());
        let arguments = [&file.path() as _, &directory.path() as _, &rows as _, &writers as _];
        let Ingested { version, seconds, events, commits } =
            python::run(python::CLICKHOUSE_INGEST, &arguments)?;
        ensure!(
            events == batches * ARROW_ROWS,
            "its counts add up to {events}, not {}",
            batches * ARROW_ROWS
        );
        ensure!(commits == batches, "it wrote {commits} parts for {batches} batches");
        remark += &format!("; ClickHouse {version}");
        Ok(events as f64 / seconds)
    })?;
    bench.remark(&ARROW, remark);
    Ok(())
}

/// The rate of a whole run, and a remark on it.
///
/// A full run must span a checkpoint. If the server has begun none by half way it is asked for one,
/// and the clock runs until one is complete.
pub fn ingest(bench: &Bench, server: &Server, row: &str) -> Result<(f64, String)> {
    let requests =
        bench.scaled(if server.workload.shape == Shape::Standard { REQUESTS } else { FEWER_REQUESTS });
    let load = server.load(Format::Arrow, requests, ARROW_ROWS);
    let needs_checkpoint = bench.is_full_scale() && server.workload.shape == Shape::Standard;
    let checkpoints = server.status()?.checkpoints;
    let (half_way, at_half_way) = mpsc::channel();
    let watch = move |request| {
        if request == requests / 2 {
            half_way.send(()).ok();
        }
    };
    let checkpoint = move |_: &_| {
        if needs_checkpoint && at_half_way.recv().is_ok() {
            let status = server.status()?;
            if status.checkpoints == checkpoints && !status.checkpointing {
                server.checkpoint()?;
            }
            server.wait_until(|status| status.checkpoints > checkpoints)?;
        }
        Ok(())
    };
    let elapsed = server.timed(row, || {
        let start = Instant::now();
        alongside(|| load.send_watched(Flood::new(server.address, CONNECTIONS), watch), checkpoint)?;
        Ok(start.elapsed())
    })?;
    let remark = format!("checkpoints: {}", server.status()?.checkpoints - checkpoints);
    server.check_totals()?;
    Ok((load.rows as f64 / elapsed.as_secs_f64(), remark))
}
