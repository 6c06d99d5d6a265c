//! Loading a site: its items in each format, and its blocklist.

use std::time::Instant;

use anyhow::Result;

use super::{Family, ITEMS, Row, Unit};
use crate::bench::Bench;
use crate::server::Server;
use crate::workload::Format;

pub const FAMILY: Family = Family { rows: &[&NDJSON, &JSON, &CSV, &ARROW, &BLOCKLIST], run };

static NDJSON: Row = Row::new("items", "Durable load of new items, NDJSON, 5,000 a request", ITEMS);
static JSON: Row = Row::new("items-json", "The same in JSON", ITEMS);
static CSV: Row = Row::new("items-csv", "The same in CSV", ITEMS);
static ARROW: Row = Row::new("items-arrow", "The same in Arrow", ITEMS);
static BLOCKLIST: Row =
    Row::new("blocklist", "Blocking 1 M actors, JSON, 200,000 a request", Unit::PerSecond("ids"));

fn run(bench: &Bench) -> Result<()> {
    let rows =
        [(&NDJSON, Format::Ndjson), (&JSON, Format::Json), (&CSV, Format::Csv), (&ARROW, Format::Arrow)];
    for (row, format) in rows.into_iter().filter(|(row, _)| bench.wants(row)) {
        let server = Server::empty(bench, &[])?;
        bench.ours(row, server.timed(row.name, || server.send_items(format))?);
        server.check_totals()?;
    }
    if bench.wants(&BLOCKLIST) {
        let (server, start) = (Server::empty(bench, &[])?, Instant::now());
        server.block_actors()?;
        bench.ours(&BLOCKLIST, bench.workload.blocked_actors().len() as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}
