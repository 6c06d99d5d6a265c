//! One body to 40 M keys.

use std::time::Instant;

use anyhow::{Result, ensure};
use arrow_array::RecordBatch;
use serde_json::{Value, json};

use super::Target::{AtMost, Times};
use super::state::Footprint;
use super::{Family, MESSAGES, Row, Unit, stall};
use crate::bench::Bench;
use crate::peers::redis::Redis;
use crate::server::{Receipt, Server};
use crate::wire::{Flood, http, resp};
use crate::workload::{Format, MESSAGES_A_REQUEST, arrow_stream, message_body, scramble};

pub const FAMILY: Family = Family { rows: &[&FAN_OUT, &STALL, &KEY_MEMORY], run };

static FAN_OUT: Row = Row::new("fan-out", "One body to 40 M keys in Arrow, 1 M of them blocked", MESSAGES)
    .beside("Redis XADD")
    .must(Times(25.0))
    .goal(Times(190.0));
static STALL: Row = stall::row("stall-fan-out", "p99 of a one-event write during that fan-out");
static KEY_MEMORY: Row = Row::new("memory-key", "Memory per key waiting in a fan-out", Unit::Bytes)
    .must(AtMost(16.0))
    .goal(AtMost(6.0));

/// The keys in each record batch of the one request.
const BATCH_KEYS: u32 = 40_000;
const BLOCKED_ONE_IN: usize = 40;

fn run(bench: &Bench) -> Result<()> {
    let (server, batches) = (Server::start(bench)?, bench.scaled(1000) as u32);
    let keys = (batches * BATCH_KEYS) as usize;
    let expected = Receipt { accepted: keys - keys / BLOCKED_ONE_IN, blocked: keys / BLOCKED_ONE_IN };
    server.block("opted-out", (0..keys as u32).step_by(BLOCKED_ONE_IN).map(scramble))?;
    let column =
        |batch| server.workload.naming.column((batch * BATCH_KEYS..(batch + 1) * BATCH_KEYS).map(scramble));
    let mut stream = Vec::new();
    arrow_stream(
        (0..batches).flat_map(|batch| RecordBatch::try_from_iter([("key", column(batch))])),
        &mut stream,
    )?;

    let prepare = |queue: &str| -> Result<_> {
        server.client()?.put(&format!("/v1/queues/{queue}"), &json!({ "blocklist": "opted-out" }))?;
        server.wait_until(|status| !status.checkpointing)?;
        let path = format!("/v1/queues/{queue}/messages?body={}", http::escape(&message_body(0)));
        Ok(http::request("POST", &path, Format::Arrow.content_type(), &stream))
    };
    let send = |request: &[u8]| -> Result<_> {
        let start = Instant::now();
        let receipt: Receipt = http::parse(server.client()?.send(request)?)?;
        ensure!(receipt == expected, "expected {expected:?}, found {receipt:?}");
        Ok(start.elapsed().as_secs_f64())
    };

    if bench.wants(&FAN_OUT) || bench.wants(&KEY_MEMORY) {
        let (request, before) = (prepare("first")?, Footprint::of(&server)?);
        let seconds = server.timed(FAN_OUT.name, || send(&request))?;
        let queue: Value = server.client()?.get("/v1/queues/first")?;
        ensure!(
            queue["waiting"] == expected.accepted,
            "expected {} waiting, found {queue}",
            expected.accepted
        );
        bench.ours(&FAN_OUT, keys as f64 / seconds);
        bench.remark(&FAN_OUT, format!("{} in all", Unit::Seconds.show(seconds)));
        let (after, waiting) = (Footprint::of(&server)?, expected.accepted as f64);
        bench.ours(&KEY_MEMORY, after.status.bytes("queues") / waiting);
        bench.remark(&KEY_MEMORY, after.by_rss(&before, "queues", waiting));
    }
    if bench.wants(&STALL) {
        let request = prepare("second")?;
        stall::measure(bench, &STALL, &server, || send(&request).map(drop))?;
    }
    drop(server);
    bench.peer(&FAN_OUT, || xadd(bench))
}

/// One entry a key, with no body and no blocklist.
fn xadd(bench: &Bench) -> Result<f64> {
    let (redis, mut pipelines) = (Redis::start()?, vec![Vec::new(); bench.scaled(1000)]);
    let keys = pipelines.len() * MESSAGES_A_REQUEST;
    for n in 0..keys {
        let key = bench.workload.naming.text(scramble(n as u32));
        resp::push(&mut pipelines[n / MESSAGES_A_REQUEST], &["XADD", "push", "*", "k", &key]);
    }
    let sent = Flood::new(redis.address(), 16).send(&pipelines, resp::lines(2 * MESSAGES_A_REQUEST))?;
    let length = redis.ask(&["XLEN", "push"])?;
    ensure!(length == keys.to_string(), "the stream has {length} entries, not {keys}");
    Ok(keys as f64 / sent.elapsed.as_secs_f64())
}
