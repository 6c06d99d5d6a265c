//! Reads that no cached page answers, under half the top load.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::Target::AtMost;
use super::half_load::HalfLoad;
use super::{Family, Row, Unit};
use crate::bench::Bench;
use crate::server::{Flag, Page, Server};
use crate::wire::Latencies;
use crate::wire::http::{self, Client};
use crate::workload::Workload;

pub const FAMILY: Family = Family {
    rows: &[&CURSOR, &FEED, &AUTHOR, &EXPLAIN, &PREVIEW, &FRESH, &MINE, &CAPPED, &OFFSET, &BATCH, &HIDE],
    run,
};

static CURSOR: Row = row("cursor", "Pages 2 to 20 by cursor, p99, under half the top load", 0.02);
static FEED: Row = row("feed", "A feed of 50 channels, likewise", 0.02);
static AUTHOR: Row = row("author", "An author's list, likewise", 0.02);
static EXPLAIN: Row = row("explain", "Explain, likewise", 0.02);
static PREVIEW: Row = row("preview", "A preview of a formula that reads the clock, likewise", 0.2);
static FRESH: Row = Row::new("fresh", "The first page with `fresh`, likewise", Unit::Seconds);
static MINE: Row = Row::new("mine", "The first page with `actor`, likewise", Unit::Seconds);
static CAPPED: Row = Row::new("capped", "A feed with caps on authors and channels, likewise", Unit::Seconds);
static OFFSET: Row = Row::new("offset", "A page at an `offset` of up to 10,000, likewise", Unit::Seconds);
static BATCH: Row = Row::new("batch", "Reading 100 items by id, likewise", Unit::Seconds);
static HIDE: Row = Row::new("hide", "Hiding the first item and reading the page, likewise", Unit::Seconds);

const fn row(name: &'static str, work: &'static str, seconds: f64) -> Row {
    Row::new(name, work, Unit::Seconds).must(AtMost(seconds))
}

const PAUSE: Duration = Duration::from_millis(5);
const HOT: &str = "/v1/boards/hot/items";

type Read = fn(&mut Reader) -> Result<()>;

fn run(bench: &Bench) -> Result<()> {
    let mut server = Server::empty(bench, &[])?;
    // The standard 32 are too few to pick 50 from.
    server.workload.channels = server.workload.channels.max(100);
    server.fill()?;
    server.client()?.put(
        "/v1/boards/capped",
        &json!({ "preset": "community", "max_per_author": 1, "max_per_channel": 2 }),
    )?;
    let load = HalfLoad::new(bench, &server)?;
    let reads: [(&Row, Read); _] = [
        (&CURSOR, cursor),
        (&FEED, feed),
        (&AUTHOR, author),
        (&EXPLAIN, explain),
        (&PREVIEW, preview),
        (&FRESH, fresh),
        (&MINE, mine),
        (&CAPPED, capped),
        (&OFFSET, offset),
        (&BATCH, batch),
        (&HIDE, hide),
    ];
    for (row, read) in reads.into_iter().filter(|(row, _)| bench.wants(row)) {
        let (client, workload) = (server.client()?, &server.workload);
        let mut reader = Reader { client, workload, rng: Rng::with_seed(0), latencies: Latencies::default() };
        let repeat = |loaded: &Flag| loop {
            read(&mut reader)?;
            if !loaded.is_up() {
                return Ok(());
            }
        };
        let ((), remark) = load.run(row, bench.seconds(3), repeat)?;
        bench.ours(row, reader.latencies.p99());
        bench.remark(row, format!("{remark}; {}", reader.latencies));
    }
    server.check_totals()
}

struct Reader<'a> {
    client: Client,
    workload: &'a Workload,
    rng: Rng,
    latencies: Latencies,
}

impl Reader<'_> {
    fn time(&mut self, request: &[u8]) -> Result<&[u8]> {
        sleep(PAUSE);
        let start = Instant::now();
        let body = self.client.send(request)?;
        self.latencies.push(start.elapsed());
        Ok(body)
    }

    fn get(&mut self, path: &str) -> Result<&[u8]> {
        self.time(&http::request("GET", path, "", &[]))
    }

    /// A page of `board` over 50 channels, and those channels.
    fn feed(&mut self, board: &str) -> Result<(Value, Vec<String>)> {
        let channels = self.rng.choose_multiple(0..self.workload.channels, 50);
        let channels: Vec<_> = channels.iter().map(|channel| format!("c{channel}")).collect();
        let path = format!("/v1/boards/{board}/items?channel={}", channels.join("&channel="));
        Ok((http::parse(self.get(&path)?)?, channels))
    }

    fn any_id(&mut self) -> String {
        http::escape(&self.workload.item_id(self.rng.u32(..self.workload.site.items)))
    }
}

fn cursor(reader: &mut Reader) -> Result<()> {
    let mut page: Page = reader.client.get(HOT)?;
    let mut seen = HashSet::new();
    for number in 1..=20 {
        ensure!(page.items.len() == 30, "page {number} has {} items", page.items.len());
        ensure!(page.items.drain(..).all(|item| seen.insert(item.id)), "page {number} repeats an item");
        if number < 20 {
            let cursor = http::escape(&page.next_cursor.unwrap_or_default());
            page = http::parse(reader.get(&format!("{HOT}?cursor={cursor}"))?)?;
        }
    }
    Ok(())
}

fn feed(reader: &mut Reader) -> Result<()> {
    let (page, channels) = reader.feed("hot")?;
    check(&page, |item| channels.iter().any(|channel| item["channels"][0] == **channel))
}

fn capped(reader: &mut Reader) -> Result<()> {
    let (page, _) = reader.feed("capped")?;
    ensure!(page["items"][0]["rank"] == 1, "a wrong page: {page}");
    Ok(())
}

fn fresh(reader: &mut Reader) -> Result<()> {
    check(&http::parse(reader.get(&format!("{HOT}?fresh=true"))?)?, |item| item["title"].is_string())
}

fn mine(reader: &mut Reader) -> Result<()> {
    let actor = reader.rng.u32(..reader.workload.site.actors);
    check(&http::parse(reader.get(&format!("{HOT}?actor={actor}"))?)?, |item| item["mine"].is_array())
}

fn offset(reader: &mut Reader) -> Result<()> {
    let offset = reader.rng.u32(..10_000.min(reader.workload.site.items / 2));
    let page = http::parse(reader.get(&format!("{HOT}?offset={offset}"))?)?;
    check(&page, |item| item["rank"].as_u64() > Some(offset.into()))
}

fn batch(reader: &mut Reader) -> Result<()> {
    let ids: HashSet<_> = (0..100).map(|_| format!("id={}", reader.any_id())).collect();
    let query = Vec::from_iter(ids.iter().cloned()).join("&");
    let page: Page = http::parse(reader.get(&format!("/v1/items?{query}"))?)?;
    ensure!(page.items.iter().flat_map(|item| &item.title).count() == ids.len(), "some items are missing");
    Ok(())
}

fn hide(reader: &mut Reader) -> Result<()> {
    let id = reader.client.get::<Page>(HOT)?.items.remove(0).id;
    let path = format!("/v1/items/{}", http::escape(&id));
    let patch = |hidden: bool| {
        http::request("PATCH", &path, "application/json", json!({ "hidden": hidden }).to_string().as_bytes())
    };
    sleep(PAUSE);
    let start = Instant::now();
    reader.client.send(&patch(true))?;
    let page = reader.client.get(HOT)?;
    reader.latencies.push(start.elapsed());
    reader.client.send(&patch(false))?;
    check(&page, |item| item["id"] != id)
}

fn author(reader: &mut Reader) -> Result<()> {
    let author = reader.rng.u32(..reader.workload.authors()).to_string();
    check(&http::parse(reader.get(&format!("{HOT}?author={author}"))?)?, |item| item["author"] == *author)
}

fn explain(reader: &mut Reader) -> Result<()> {
    let id = reader.any_id();
    let explanation: Value = http::parse(reader.get(&format!("{HOT}/{id}"))?)?;
    ensure!(
        explanation["listed"] == true && explanation["rank"].is_u64(),
        "item {id} has no rank: {explanation}"
    );
    Ok(())
}

fn preview(reader: &mut Reader) -> Result<()> {
    let formula = format!("(like + comment) / (age/1h + 2)^1.{}", reader.rng.u32(100..1000));
    let request = http::post_json("/v1/preview", &json!({ "formula": formula }).to_string());
    check(&http::parse(reader.time(&request)?)?, |item| item["title"].is_string())
}

/// Checks that a page is as full as its list allows, is in order, and has only items that belong.
fn check(page: &Value, belongs: impl Fn(&Value) -> bool) -> Result<()> {
    let items = page["items"].as_array().map_or(&[][..], Vec::as_slice);
    let is_full = page["total"].as_u64().map(|total| total.min(30)) == Some(items.len() as u64);
    let in_order = items.is_sorted_by(|a, b| a["score"].as_f64() >= b["score"].as_f64());
    ensure!(is_full && in_order && items.iter().all(belongs), "a wrong page: {page}");
    Ok(())
}
