//! Nodes on PostgreSQL, which runs on the same cores with its default settings.

use anyhow::Result;
use hotlist_testkit::Postgres;

use super::Target::{AtMost, Times};
use super::arrow::{self, ARROW};
use super::freshness::{self, Probe};
use super::half_load::HalfLoad;
use super::{EVENTS, Family, Row, Unit};
use crate::bench::Bench;
use crate::server::Server;

pub const FAMILY: Family = Family { rows: &[&POSTGRES, &ACROSS_NODES], run };

static POSTGRES: Row = Row::new("postgres", "Durable ingest, Arrow, on PostgreSQL", EVENTS)
    .beside("hotlist on SQLite")
    .must(Times(0.4))
    .goal(Times(0.8));
static ACROSS_NODES: Row =
    Row::new("across-nodes", "From a write on one node to the list on another, p99", Unit::Seconds)
        .must(AtMost(0.5));

fn run(bench: &Bench) -> Result<()> {
    let postgres = Postgres::start();
    let node = || Server::empty(bench, &["--database", &postgres.url()]);
    let mut first = node()?;
    first.fill()?;
    let (rate, remark) = arrow::ingest(bench, &first, POSTGRES.name)?;
    bench.ours(&POSTGRES, rate);
    bench.remark(
        &POSTGRES,
        format!(
            "{remark}; PostgreSQL {}",
            postgres.sql("SELECT current_setting('server_version_num')::int / 10000")
        ),
    );

    if bench.wants(&ACROSS_NODES) {
        let mut second = node()?;
        // Both nodes apply every event on the same cores, so half of one node's top rate is their top.
        let load = HalfLoad::of(rate / 2.0, &first);
        freshness::measure(bench, &ACROSS_NODES, &load, Probe::place(&first, &second, "hot")?)?;
        second.client()?.get_bytes("/v1/boards/hot/items?fresh=true")?;
        std::mem::swap(&mut first.tally, &mut second.tally);
        second.check_totals()?;
    }
    drop((first, postgres));

    let on_sqlite = || Ok(arrow::ingest(bench, &Server::start(bench)?, ARROW.name)?.0);
    bench.peer(&POSTGRES, || bench.latest(&ARROW).map_or_else(on_sqlite, Ok))
}
