//! The first page of `hot`, beside nginx serving the same bytes.

use anyhow::{Result, ensure};

use super::Target::Times;
use super::half_load::HalfLoad;
use super::{Family, Row, Unit};
use crate::bench::Bench;
use crate::peers::nginx::{Nginx, wrk};
use crate::server::{Page, Server};
use crate::wire::Flood;
use crate::wire::http::{self, Client};
use crate::workload::{ARROW_ROWS, Format};

pub const FAMILY: Family = Family { rows: &[&PAGE, &BUSY_PAGE], run };

const PAGES: Unit = Unit::PerSecond("pages");
static PAGE: Row = Row::new("page", "First page of 30, with titles", PAGES)
    .beside("nginx")
    .must(Times(0.9))
    .goal(Times(1.2));
static BUSY_PAGE: Row =
    Row::new("page-busy", "First page, under half the top load", PAGES).beside("nginx").must(Times(0.9));

const PATH: &str = "/v1/boards/hot/items";

fn run(bench: &Bench) -> Result<()> {
    let (server, duration) = (Server::start(bench)?, bench.seconds(3));
    server.load(Format::Arrow, bench.scaled(30), ARROW_ROWS).send(Flood::new(server.address, 1))?;
    let page = String::from_utf8(server.client()?.get_bytes(&format!("{PATH}?fresh=true"))?.to_vec())?;
    let titles = http::parse::<Page>(page.as_bytes())?.items.iter().flat_map(|item| &item.title).count();
    ensure!(titles == 30, "expected 30 titles on the first page, found {titles}");
    let start_nginx = || {
        let nginx = Nginx::start(&page);
        let same = Client::connect(nginx.address())?.get_bytes(Nginx::PATH)? == page.as_bytes();
        ensure!(same, "it serves other bytes than hotlist did");
        Ok(nginx)
    };

    if bench.wants(&PAGE) {
        bench.ours(&PAGE, server.timed(PAGE.name, || wrk(server.address, PATH, duration))?);
        bench.peer(&PAGE, || {
            let nginx = start_nginx()?;
            wrk(nginx.address(), Nginx::PATH, duration)
        })?;
        bench.remark(&PAGE, format!("{} bytes", page.len()));
    }
    if bench.wants(&BUSY_PAGE) {
        let load = HalfLoad::new(bench, &server)?;
        let ours = || load.run(&BUSY_PAGE, duration, |_| wrk(server.address, PATH, duration));
        // The state grows throughout, so hotlist goes both before and after nginx.
        let (before, mut remark) = ours()?;
        // hotlist takes the same ingest meanwhile, so that nginx has no more of the cores than it had.
        bench.peer(&BUSY_PAGE, || {
            let nginx = start_nginx()?;
            let (address, row) = (nginx.address(), Row { name: "nginx", ..BUSY_PAGE });
            let theirs = || load.run(&row, duration, |_| wrk(address, Nginx::PATH, duration));
            let ((first, _), (second, load)) = (theirs()?, theirs()?);
            remark += &format!("; nginx {load}");
            Ok(first.midpoint(second))
        })?;
        bench.ours(&BUSY_PAGE, before.midpoint(ours()?.0));
        bench.remark(&BUSY_PAGE, remark);
    }
    server.check_totals()
}
