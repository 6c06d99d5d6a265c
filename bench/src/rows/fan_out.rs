//! One body to many keys.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Target::{AtMost, Times};
use super::state::Footprint;
use super::{Family, MESSAGES, Row, Unit, stall};
use crate::bench::Bench;
use crate::peers::redis::Redis;
use crate::server::{Queue, Receipt, Server};
use crate::wire::{Flood, http, resp};
use crate::workload::{Format, MESSAGES_A_REQUEST, message_body, scramble};

pub const FAMILY: Family = Family { rows: &[&FAN_OUT, &STALL, &KEY_MEMORY], run };
pub const JSON_FAMILY: Family = Family { rows: &[&JSON], run: run_json };

static FAN_OUT: Row = Row::new("fan-out", "One body to 40 M keys in Arrow, 1 M of them blocked", MESSAGES)
    .beside("Redis XADD")
    .must(Times(25.0))
    .goal(Times(190.0));
static STALL: Row = stall::row("stall-fan-out", "p99 of a one-event write during that fan-out");
static KEY_MEMORY: Row = Row::new("memory-key", "Memory per key waiting in a fan-out", Unit::Bytes)
    .must(AtMost(16.0))
    .goal(AtMost(6.0));
static JSON: Row = Row::new("fan-out-json", "One body to 10 M keys in one JSON object", MESSAGES)
    .beside("The same keys in Arrow");

const BLOCKED_ONE_IN: usize = 40;

fn run(bench: &Bench) -> Result<()> {
    let (server, keys) = (Server::start(bench)?, bench.scaled(1_000_000) * BLOCKED_ONE_IN);
    let expected = Receipt { accepted: keys - keys / BLOCKED_ONE_IN, blocked: keys / BLOCKED_ONE_IN };
    server.block("opted-out", (0..keys as u32).step_by(BLOCKED_ONE_IN).map(scramble))?;
    let stream = server.workload.id_stream("key", keys)?;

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
        bench.ours(&KEY_MEMORY, after.status.bytes(&["queues"]) / waiting);
        bench.remark(&KEY_MEMORY, after.by_rss(&before, &["queues"], waiting));
    }
    if bench.wants(&STALL) {
        let request = prepare("second")?;
        stall::measure(bench, &STALL, &server, || send(&request).map(drop))?;
    }
    drop(server);
    bench.peer(&FAN_OUT, || xadd(bench))
}

/// The gap between the two figures is what it costs to read the keys from JSON.
fn run_json(bench: &Bench) -> Result<()> {
    let (server, keys) = (Server::empty(bench, &[])?, bench.scaled(10_000_000));
    let mut object = format!(r#"{{"body":"{}","keys":["#, message_body(0));
    for n in 0..keys {
        server.workload.naming.write_json(scramble(n as u32), &mut object);
        object.push(if n + 1 < keys { ',' } else { ']' });
    }
    object.push('}');

    let rate = |name: &str, request: &dyn Fn(&Queue) -> Result<Vec<u8>>| -> Result<f64> {
        let mut queue = Queue::create(&server, name)?;
        let request = request(&queue)?;
        server.wait_until(|status| !status.checkpointing)?;
        let seconds = server.timed(name, || {
            let start = Instant::now();
            queue.send(&request, keys).map(|()| start.elapsed().as_secs_f64())
        })?;
        queue.expect(keys, 0)?;
        Ok(keys as f64 / seconds)
    };
    // The first fan-out also pays for memory that the process has not used before.
    let in_arrow = |queue: &Queue| queue.fan_out_request(&server.workload, keys);
    rate("warm-up", &in_arrow)?;
    bench.ours(&JSON, rate(JSON.name, &|queue| Ok(queue.send_request(Format::Json, object.as_bytes())))?);
    bench.baseline(&JSON, rate("arrow", &in_arrow)?);
    Ok(())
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
