//! The heaviest work of a queue.

use std::fmt::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;

use super::{MARGIN, longest, longest_from_now, longest_row, settle};
use crate::bench::Bench;
use crate::rows::{Family, Row};
use crate::server::{Queue, Server};
use crate::wire::PATIENCE;
use crate::workload::Format;

pub const FAMILY: Family = Family { rows: &[&LEASE, &DELAYS, &EXPIRY], run };

static LEASE: Row = longest_row("stall-lease", "The same, during one lease over 5 M busy keys");
static DELAYS: Row =
    longest_row("stall-delays", "The same, during a send of 1 M messages with distinct delays");
static EXPIRY: Row = longest_row("stall-expiry", "The same, while 2 M leased messages expire together");

type Case = fn(&Bench, &Server, &mut Queue) -> Result<()>;

fn run(bench: &Bench) -> Result<()> {
    let server = Server::start(bench)?;
    let cases: [(&Row, Case); 3] = [(&LEASE, lease), (&DELAYS, delays), (&EXPIRY, expiry)];
    for (row, case) in cases.into_iter().filter(|(row, _)| bench.wants(row)) {
        case(bench, &server, &mut Queue::create(&server, row.name)?)?;
    }
    Ok(())
}

/// Each key has one message out, and a second that waits for it.
fn lease(bench: &Bench, server: &Server, queue: &mut Queue) -> Result<()> {
    let keys = bench.scaled(5_000_000);
    let fan_out = queue.fan_out_request(&server.workload, keys)?;
    queue.send(&fan_out, keys)?;
    queue.lease_all(keys, |_, _| Ok(()))?;
    queue.send(&fan_out, keys)?;
    queue.send_to_free_key()?;
    longest(bench, &LEASE, server, || queue.lease_free_key())?;
    queue.expect(keys, keys)
}

fn delays(bench: &Bench, server: &Server, queue: &mut Queue) -> Result<()> {
    const HOUR_MILLIS: usize = 3_600_000;

    let messages = bench.scaled(1_000_000);
    let mut delays: Vec<_> = (HOUR_MILLIS..HOUR_MILLIS + messages).collect();
    Rng::with_seed(0).shuffle(&mut delays);
    let mut rows = String::new();
    for (key, delay) in delays.iter().enumerate() {
        writeln!(rows, r#"{{"key":{key},"body":{key},"delay":"{delay}ms"}}"#)?;
    }
    let request = queue.send_request(Format::Ndjson, rows.as_bytes());
    longest(bench, &DELAYS, server, || queue.send(&request, messages))?;
    queue.send_to_free_key()?;
    queue.lease_free_key()?;
    queue.expect(messages, 0)
}

/// The leases are taken one after another, and then all extended to one deadline.
fn expiry(bench: &Bench, server: &Server, queue: &mut Queue) -> Result<()> {
    let (keys, mut leases) = (bench.scaled(2_000_000), Vec::new());
    queue.send(&queue.fan_out_request(&server.workload, keys)?, keys)?;
    let start = Instant::now();
    queue.lease_all(keys, |_, lease| {
        leases.push(lease.token.clone());
        Ok(())
    })?;
    // Extending a lease is less work than taking it.
    let lead = start.elapsed() + Duration::from_secs(2);
    settle(bench, server)?;

    let deadline = Instant::now() + lead;
    let left = || deadline.saturating_duration_since(Instant::now());
    for lease in &leases {
        queue.post("extend", &json!({ "lease": lease, "duration": format!("{}ms", left().as_millis()) }))?;
    }
    ensure!(left() > MARGIN, "extending the leases took over {lead:?}");
    queue.expect(0, keys)?;
    sleep(left().saturating_sub(MARGIN));
    longest_from_now(bench, &EXPIRY, server, || {
        while queue.counts()?.leased > 0 {
            ensure!(deadline.elapsed() < PATIENCE, "the leases did not expire in {PATIENCE:?}");
            sleep(Duration::from_millis(20));
        }
        Ok(())
    })?;
    queue.expect(keys, 0)?;
    queue.lease_all(keys, |_, lease| lease.expect_attempt(2))
}
