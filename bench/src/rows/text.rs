//! Durable ingest of the text formats, beside Redis's sorted sets.

use std::io::Read;

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::read::GzEncoder;
use rayon::prelude::*;

use super::Target::Times;
use super::{EVENTS, Family, Row};
use crate::bench::Bench;
use crate::peers::redis::Redis;
use crate::server::{Load, Server};
use crate::wire::http::{self, Coding};
use crate::wire::{Flood, resp};
use crate::workload::Format;

pub const NDJSON_FAMILY: Family = Family { rows: &[&NDJSON], run: ndjson };
pub const SINGLE_FAMILY: Family = Family { rows: &[&SINGLE], run: single };
pub const OTHERS_FAMILY: Family = Family { rows: &[&JSON, &CSV, &GZIP, &ZSTD], run: others };

static NDJSON: Row = Row::new("ndjson", "Durable ingest, NDJSON, 1,000 a request, 16 connections", EVENTS)
    .beside("Redis, pipelined")
    .must(Times(8.0))
    .goal(Times(20.0));
static SINGLE: Row = Row::new("single", "Durable ingest, one event a request, 64 connections", EVENTS)
    .beside("Redis")
    .must(Times(0.6))
    .goal(Times(1.0));
static JSON: Row = Row::new("json", "Durable ingest, JSON arrays, 1,000 a request, 16 connections", EVENTS);
static CSV: Row = Row::new("csv", "Durable ingest, CSV, 1,000 a request, 16 connections", EVENTS);
static GZIP: Row = Row::new("gzip", "The same in NDJSON with gzip", EVENTS);
static ZSTD: Row = Row::new("zstd", "The same in NDJSON with zstd", EVENTS);

#[derive(Clone, Copy)]
struct Traffic {
    rows: usize,
    connections: usize,
}

const BULK: Traffic = Traffic { rows: 1000, connections: 16 };
const ONE_BY_ONE: Traffic = Traffic { rows: 1, connections: 64 };

fn ndjson(bench: &Bench) -> Result<()> {
    ingest(bench, &Server::start(bench)?, &NDJSON, Format::Ndjson, BULK, 20_000)?;
    bench.peer(&NDJSON, || zincrby(bench, &NDJSON, BULK, 1000))
}

fn single(bench: &Bench) -> Result<()> {
    ingest(bench, &Server::start(bench)?, &SINGLE, Format::Json, ONE_BY_ONE, 200_000)?;
    bench.peer(&SINGLE, || zincrby(bench, &SINGLE, ONE_BY_ONE, 200_000))
}

fn others(bench: &Bench) -> Result<()> {
    let server = Server::start(bench)?;
    let wanted = [(&JSON, Format::Json), (&CSV, Format::Csv)].into_iter().filter(|(row, _)| bench.wants(row));
    for (row, format) in wanted {
        ingest(bench, &server, row, format, BULK, 10_000)?;
    }
    let gzip = |body: &[u8]| {
        let mut packed = Vec::new();
        GzEncoder::new(body, Compression::fast()).read_to_end(&mut packed).map(|_| packed)
    };
    let codings: [(_, Coding); _] = [(&GZIP, gzip), (&ZSTD, |body| zstd::encode_all(body, 1))];
    for (row, coding) in codings.into_iter().filter(|(row, _)| bench.wants(row)) {
        let mut load = server.load(Format::Ndjson, bench.scaled(10_000), BULK.rows);
        load.requests.par_iter_mut().try_for_each(|request| http::compress(request, row.name, coding))?;
        send(bench, &server, row, &load, BULK)?;
    }
    Ok(())
}

fn ingest(
    bench: &Bench,
    server: &Server,
    row: &'static Row,
    format: Format,
    traffic: Traffic,
    requests: usize,
) -> Result<()> {
    send(bench, server, row, &server.load(format, bench.scaled(requests), traffic.rows), traffic)
}

fn send(bench: &Bench, server: &Server, row: &'static Row, load: &Load, traffic: Traffic) -> Result<()> {
    let rate = server.timed(row.name, || load.send(Flood::new(server.address, traffic.connections)))?;
    server.check_totals()?;
    bench.ours(row, rate);
    Ok(())
}

/// One `ZINCRBY` an event, on one sorted set that starts empty.
fn zincrby(bench: &Bench, row: &'static Row, traffic: Traffic, requests: usize) -> Result<f64> {
    let (redis, workload) = (Redis::start()?, &bench.workload);
    let mut hottest = 0;
    let pipelines = (0..bench.scaled(requests)).map(|serial| {
        let mut pipeline = Vec::new();
        for item in workload.batch(serial, traffic.rows).items {
            hottest += usize::from(item == 0);
            resp::push(&mut pipeline, &["ZINCRBY", "hot", "1", &workload.item_id(item)]);
        }
        pipeline
    });
    let pipelines: Vec<_> = pipelines.collect();
    let sent =
        Flood::new(redis.address(), traffic.connections).send(&pipelines, resp::lines(2 * traffic.rows))?;
    let score = "return tonumber(redis.call('ZSCORE', 'hot', ARGV[1])) or 0";
    let found = redis.ask(&["EVAL", score, "0", &workload.item_id(0)])?;
    ensure!(found == hottest.to_string(), "the first item's score is {found}, not {hottest}");
    bench.remark(row, redis.version()?);
    Ok((pipelines.len() * traffic.rows) as f64 / sent.elapsed.as_secs_f64())
}
