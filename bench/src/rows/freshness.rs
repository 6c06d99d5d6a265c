//! How long an acknowledged event takes to show in a list.
//!
//! One item is put far ahead of the rest. A writer adds to its comments every few milliseconds, and a
//! reader polls the first page, where the item's score tells how many of those events it includes.

use std::sync::OnceLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Target::AtMost;
use super::half_load::HalfLoad;
use super::{Family, Row, Unit};
use crate::bench::Bench;
use crate::server::{Flag, Page, Server, alongside};
use crate::wire::http::Client;
use crate::wire::{Latencies, PATIENCE};

pub const FAMILY: Family = Family { rows: &[&TO_LIST, &TO_QUICK_LIST], run };

static TO_LIST: Row = Row::new(
    "to-list",
    "From an event's acknowledgement to the list, p99, under half the top load",
    Unit::Seconds,
)
.must(AtMost(0.35));
static TO_QUICK_LIST: Row =
    Row::new("to-list-50ms", "The same, with `refresh = \"50ms\"`", Unit::Seconds).goal(AtMost(0.1));

const PROBE: &str = "probe";
/// The probe's comments before the first event, in units of what each event adds.
const HEAD_START: u64 = 1000;
const DELTA: u64 = 1_000_000;
const WRITE_PAUSE: Duration = Duration::from_millis(7);
const READ_PAUSE: Duration = Duration::from_millis(3);

fn run(bench: &Bench) -> Result<()> {
    let server = Server::start(bench)?;
    server
        .client()?
        .put("/v1/boards/quick", &json!({ "preset": "community", "pins": true, "refresh": "50ms" }))?;
    let load = HalfLoad::new(bench, &server)?;
    for (row, board) in [(&TO_LIST, "hot"), (&TO_QUICK_LIST, "quick")] {
        if bench.wants(row) {
            measure(bench, row, &load, Probe::place(&server, &server, board)?)?;
        }
    }
    server.check_totals()
}

pub fn measure(bench: &Bench, row: &'static Row, load: &HalfLoad, probe: Probe) -> Result<()> {
    let (delays, remark) = load.run(row, bench.seconds(6), |loaded| probe.delays(loaded))?;
    bench.ours(row, delays.p99());
    bench.remark(row, format!("{remark}; {delays}"));
    Ok(())
}

pub struct Probe {
    writer: Client,
    reader: Client,
    path: String,
    first_score: f64,
}

impl Probe {
    /// Sends the item. The board must rank by the preset `community`.
    pub fn place(written: &Server, read: &Server, board: &str) -> Result<Self> {
        let (mut writer, mut reader) = (written.client()?, read.client()?);
        writer.post("/v1/items", &json!({ "id": PROBE, "counts": { "comment": HEAD_START * DELTA } }))?;
        let path = format!("/v1/boards/{board}/items");
        let first_score = score(&mut reader, &format!("{path}?fresh=true"))?;
        Ok(Self { writer, reader, path, first_score })
    }

    fn delays(self, loaded: &Flag) -> Result<Latencies> {
        let Self { mut writer, mut reader, path, first_score } = self;
        let written = OnceLock::new();
        let write = || {
            let mut acknowledged = Vec::new();
            while loaded.is_up() {
                writer.post("/v1/events", &json!({ "item": PROBE, "kind": "comment", "delta": DELTA }))?;
                acknowledged.push(Instant::now());
                sleep(WRITE_PAUSE);
            }
            written.get_or_init(|| acknowledged.len());
            Ok(acknowledged)
        };
        let read = |writing: &Flag| {
            let (mut shown, start) = (Vec::new(), Instant::now());
            while writing.is_up() || written.get().is_some_and(|&written| shown.len() < written) {
                let growth = 10_f64.powf(score(&mut reader, &path)? - first_score) - 1.0;
                let events = (growth * HEAD_START as f64).round() as usize;
                shown.resize(events.max(shown.len()), Instant::now());
                ensure!(start.elapsed() < PATIENCE, "event {} never reached the list", events + 1);
                sleep(READ_PAUSE);
            }
            Ok(shown)
        };
        let (acknowledged, shown) = alongside(write, read)?;
        ensure!(
            shown.len() == acknowledged.len(),
            "sent {} events, but the list shows {}",
            acknowledged.len(),
            shown.len()
        );
        let mut delays = Latencies::default();
        shown
            .iter()
            .zip(acknowledged)
            .for_each(|(shown, at)| delays.push(shown.saturating_duration_since(at)));
        Ok(delays)
    }
}

fn score(reader: &mut Client, path: &str) -> Result<f64> {
    let page: Page = reader.get(path)?;
    Ok(page.items.iter().find(|item| item.id == PROBE).context("the probe is not on the first page")?.score)
}
