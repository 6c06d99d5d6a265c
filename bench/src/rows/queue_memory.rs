//! The memory of a queue whose consumers cannot keep up.

use std::fmt::Write;
use std::thread::sleep;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::json;

use super::Target::AtMost;
use super::state::Footprint;
use super::{Family, Row, Unit};
use crate::bench::Bench;
use crate::server::{CAP_BYTES, Queue, Server, peak_resident_bytes, resident_bytes};
use crate::workload::{Format, scramble};

pub const BACKOFF_FAMILY: Family = Family { rows: &[&BACKOFF], run: backoff };
pub const BACKLOG_FAMILY: Family = Family { rows: &[&BACKLOG], run: backlog };
pub const BODIES_FAMILY: Family = Family { rows: &[&BODIES], run: bodies };

static BACKOFF: Row =
    Row::new("memory-backoff", "Memory per key that backs off, beside the key itself", Unit::Bytes)
        .must(AtMost(16.0))
        .goal(AtMost(4.0));
static BACKLOG: Row = Row::new(
    "memory-backlog",
    "Peak resident memory with 20 fan-outs behind 200,000 keys that back off",
    Unit::Bytes,
)
.must(AtMost(CAP_BYTES as f64));
static BODIES: Row = Row::new("memory-bodies", "Resident memory with 2 GB of waiting bodies", Unit::Bytes)
    .must(AtMost(300e6))
    .goal(AtMost(100e6));

const QUEUE: &str = "push";
const WAITING_FAN_OUTS: usize = 20;
const BODY_BYTES: usize = 10_000;
const BODIES_A_REQUEST: usize = 100;
/// Each body is cut from this much random text, at a place that follows from its key.
const TEXT_BYTES: usize = 16 << 20;

fn backoff(bench: &Bench) -> Result<()> {
    let (mut server, keys) = (Server::capped(bench, "")?, bench.scaled(10_000_000));
    let mut queue = Queue::create(&server, QUEUE)?;
    queue.send(&queue.fan_out_request(&server.workload, keys)?, keys)?;
    let before = Footprint::of(&server)?;
    server.metered(BACKOFF.name, || nack_all(&mut queue, keys))?;
    let after = Footprint::of(&server)?;
    let restart = check_across_restart(&mut server, keys)?;

    let growth = after.status.bytes(&["queues"]) - before.status.bytes(&["queues"]);
    bench.ours(&BACKOFF, growth / keys as f64);
    let by_rss = after.by_rss(&before, &["queues"], keys as f64);
    bench.remark(&BACKOFF, format!("{by_rss}; restart {}", Unit::Seconds.show(restart.seconds)));
    Ok(())
}

fn backlog(bench: &Bench) -> Result<()> {
    let (mut server, keys) = (Server::capped(bench, "")?, bench.scaled(200_000));
    let mut queue = Queue::create(&server, QUEUE)?;
    let fan_out = queue.fan_out_request(&server.workload, keys)?;
    queue.send(&fan_out, keys)?;
    nack_all(&mut queue, keys)?;
    (0..WAITING_FAN_OUTS).try_for_each(|_| queue.send(&fan_out, keys))?;
    let restart = check_across_restart(&mut server, (1 + WAITING_FAN_OUTS) * keys)?;

    bench.ours(&BACKLOG, restart.peak_bytes);
    let state = Unit::Bytes.show(server.status()?.all_bytes());
    bench.remark(&BACKLOG, format!("state {state}; restart {}", Unit::Seconds.show(restart.seconds)));
    Ok(())
}

/// Does what a worker does while its provider is down. The delay outlasts the row.
fn nack_all(queue: &mut Queue, keys: usize) -> Result<()> {
    queue.lease_all(keys, |queue, lease| {
        lease.expect_attempt(1)?;
        queue.post("nack", &json!({ "lease": lease.token, "delay": "10m" })).map(drop)
    })
}

struct Restart {
    seconds: f64,
    /// The largest resident set of either process.
    peak_bytes: f64,
}

/// Checks that `waiting` messages are there and that none can be leased, before and after `kill -9`.
fn check_across_restart(server: &mut Server, waiting: usize) -> Result<Restart> {
    let check = |server: &Server| {
        let mut queue = Queue::open(server, QUEUE)?;
        queue.send_to_free_key()?;
        server.metered("lease", || queue.lease_free_key())?;
        queue.expect(waiting, 0)?;
        peak_resident_bytes(server.process.pid())
    };
    let first_peak = check(server)?;
    server.process.kill();
    let start = Instant::now();
    server.restart()?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Restart { seconds, peak_bytes: check(server)?.max(first_peak) })
}

fn bodies(bench: &Bench) -> Result<()> {
    let (server, mut rng) = (Server::empty(bench, &[])?, Rng::with_seed(0));
    let text: String = (0..TEXT_BYTES + BODY_BYTES).map(|_| rng.alphanumeric()).collect();
    let body = |key: usize| &text[scramble(key as u32) as usize % TEXT_BYTES..][..BODY_BYTES];
    let (mut queue, pid) = (Queue::create(&server, QUEUE)?, server.process.pid());
    let messages = bench.scaled(2000) * BODIES_A_REQUEST;
    for first in (0..messages).step_by(BODIES_A_REQUEST) {
        let mut rows = String::new();
        for key in first..first + BODIES_A_REQUEST {
            writeln!(rows, r#"{{"key":{key},"body":"{}"}}"#, body(key))?;
        }
        queue.send(&queue.send_request(Format::Ndjson, rows.as_bytes()), BODIES_A_REQUEST)?;
    }
    queue.expect(messages, 0)?;
    server.wait_until(|status| !status.checkpointing)?;
    sleep(bench.seconds(3));
    let (resident, state) = (resident_bytes(pid)?, server.status()?.all_bytes());
    let sending_peak = peak_resident_bytes(pid)?;

    let mut seen = vec![false; messages];
    queue.lease_all(messages, |queue, lease| {
        for message in &lease.messages {
            let key: usize = message.key.parse()?;
            let seen = seen.get_mut(key).with_context(|| format!("the key {key} was never sent"))?;
            ensure!(!std::mem::replace(seen, true), "the key {key} was delivered twice");
            ensure!(message.body == body(key), "the key {key} came with another body");
        }
        queue.post("ack", &json!({ "lease": lease.token })).map(drop)
    })?;
    queue.expect(0, 0)?;

    bench.ours(&BODIES, resident);
    let [state, sending, leasing] =
        [state, sending_peak, peak_resident_bytes(pid)?].map(|bytes| Unit::Bytes.show(bytes));
    bench.remark(
        &BODIES,
        format!("state {state}; peak RSS {sending} while sending, and {leasing} once all are leased"),
    );
    Ok(())
}
