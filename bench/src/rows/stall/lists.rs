//! The heaviest reads. Their boards rank by time alone, so the right order is known.

use anyhow::{Context, Result, ensure};
use hotlist_model::limits::CAP_RUN;
use serde::Deserialize;
use serde_json::json;

use super::{longest, longest_row};
use crate::bench::Bench;
use crate::options::Site;
use crate::rows::{Family, Row};
use crate::server::{Page, Server};
use crate::wire::http;
use crate::workload::{Format, Workload};

pub const FAMILY: Family = Family { rows: &[&EXPLAIN, &CHAIN], run };
pub const LARGE_FAMILY: Family = Family { rows: &[&OFFSET, &DIGEST], run: run_large };

static EXPLAIN: Row = longest_row(
    "stall-explain",
    "The longest wait of a one-event write while an old post on a capped board is explained",
);
static CHAIN: Row = longest_row("stall-chain", "The same, during a page of a `then` chain of 241 boards");
static OFFSET: Row = longest_row("stall-offset", "The same, during `offset=9900000` on 10 M items");
static DIGEST: Row = longest_row("stall-digest", "The same, during `status?digest=true` on 10 M items");

const CHAIN_BOARDS: usize = 241;

fn run(bench: &Bench) -> Result<()> {
    let mut server = Server::empty(bench, &[])?;
    (server.workload.channels, server.workload.has_large_channel) = (20, true);
    server.fill()?;
    if bench.wants(&EXPLAIN) {
        explain(bench, &server)?;
    }
    if bench.wants(&CHAIN) {
        chain(bench, &server)?;
    }
    Ok(())
}

fn run_large(bench: &Bench) -> Result<()> {
    let Workload { site, shape, .. } = bench.workload;
    let items = bench.scaled(10 * site.items as usize).max(1000);
    let mut server = Server::empty(bench, &[])?;
    server.workload = Workload::new(Site { items: items.try_into()?, ..site }, shape);
    server.send_items(Format::Arrow)?;
    if bench.wants(&OFFSET) {
        newest_first(bench, &OFFSET, &server, "new", items / 100 * 99, 30)?;
    }
    if bench.wants(&DIGEST) {
        digest(bench, &server)?;
    }
    Ok(())
}

fn explain(bench: &Bench, server: &Server) -> Result<()> {
    #[derive(Deserialize)]
    struct Explanation {
        rank: usize,
    }

    let (mut client, postings) = (server.client()?, server.workload.postings());
    client.put(
        "/v1/boards/capped",
        &json!({ "formula": "published", "max_per_author": 2, "max_per_channel": 5 }),
    )?;
    let older = postings.len() / 100;
    let post = postings.iter().filter(|posting| posting.channel == 0).nth(older).context("too few posts")?;
    let id = server.workload.item_id(post.item);
    let path = format!("/v1/boards/capped/items/{}", http::escape(&id));
    let Explanation { rank } = longest(bench, &EXPLAIN, server, || client.get(&path))?;

    // The other channels have run out by then, so only the older posts of the large one come after it.
    // The cap on authors may still move it within its run.
    let expected = postings.len() - older;
    ensure!(rank.abs_diff(expected) < CAP_RUN, "expected a rank near {expected}, found {rank}");
    let page: Page = client.get(&format!("/v1/boards/capped/items?limit=1&offset={}", rank - 1))?;
    ensure!(
        page.items.first().is_some_and(|item| item.id == id),
        "the list does not have {id} at rank {rank}"
    );
    Ok(())
}

/// Each board has a formula of its own, and all but the last give four items to the page.
fn chain(bench: &Bench, server: &Server) -> Result<()> {
    let mut client = server.client()?;
    for n in (0..CHAIN_BOARDS).rev() {
        let formula = format!("published + {n}");
        let board = match n + 1 {
            CHAIN_BOARDS => json!({ "formula": formula }),
            next => json!({ "formula": formula, "size": 4, "then": format!("link{next}") }),
        };
        client.put(&format!("/v1/boards/link{n}"), &board)?;
    }
    newest_first(bench, &CHAIN, server, "link0", 0, 1000)
}

/// Measures `row` during one page of a board whose order must be the newest first.
fn newest_first(
    bench: &Bench,
    row: &'static Row,
    server: &Server,
    board: &str,
    offset: usize,
    limit: usize,
) -> Result<()> {
    let (mut client, workload) = (server.client()?, &server.workload);
    let postings = workload.postings().into_iter().rev().skip(offset).take(limit);
    let expected: Vec<_> = postings.map(|posting| workload.item_id(posting.item)).collect();
    let path = format!("/v1/boards/{board}/items?offset={offset}&limit={limit}");
    let page: Page = longest(bench, row, server, || client.get(&path))?;
    let found: Vec<_> = page.items.into_iter().map(|item| item.id).collect();
    ensure!(found == expected, "{path}: expected {expected:?}, found {found:?}");
    Ok(())
}

/// One state must give one digest, and the writes of the probes must change it.
fn digest(bench: &Bench, server: &Server) -> Result<()> {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Digest {
        seq: u64,
        digest: String,
    }

    let read = || server.client()?.get::<Digest>("/v1/status?digest=true");
    let (first, second) = (read()?, read()?);
    ensure!(first == second || first.seq < second.seq, "an idle server gave {first:?} and then {second:?}");
    let later = longest(bench, &DIGEST, server, read)?;
    ensure!(later.seq > second.seq && later.digest != second.digest, "writes took {second:?} to {later:?}");
    Ok(())
}
