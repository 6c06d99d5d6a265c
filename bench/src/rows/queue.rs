//! Messages through a queue: all are sent, then all are leased and acknowledged.

use std::time::Instant;

use anyhow::{Result, ensure};
use memchr::{memchr, memmem};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::Target::Times;
use super::{Family, MESSAGES, Row};
use crate::bench::Bench;
use crate::peers::rabbitmq;
use crate::peers::redis::Redis;
use crate::server::Server;
use crate::wire::{Flood, Socket, http, resp};
use crate::workload::{Deliveries, MESSAGES_A_REQUEST, Shape, message_body};

pub const FAMILY: Family = Family { rows: &[&QUEUE, &BESIDE_RABBITMQ], run };

static QUEUE: Row =
    Row::new("queue", "Send, lease and acknowledge, 1,000 at a time, 100-byte bodies", MESSAGES)
        .beside("Redis Streams")
        .must(Times(4.0))
        .goal(Times(10.0));
static BESIDE_RABBITMQ: Row =
    Row::new("queue-rabbitmq", "The same, beside a peer with priorities", MESSAGES).beside("RabbitMQ");

/// Senders, and then consumers.
const CONNECTIONS: usize = 4;

fn run(bench: &Bench) -> Result<()> {
    let requests = bench.scaled(match bench.workload.shape {
        // Each lease gets one message, so each message costs two commits.
        Shape::OneKey => 5,
        Shape::ManyKeys => 5000,
        _ => 2000,
    });
    let server = Server::start(bench)?;
    server.client()?.put("/v1/queues/bench", &json!({}))?;
    let sends = sends(&server, requests);
    let rate = server.timed(QUEUE.name, || round_trip(&server, &sends))?;
    let queue: Value = server.client()?.get("/v1/queues/bench")?;
    ensure!(
        ["waiting", "leased", "dead"].iter().all(|field| queue[field] == 0),
        "the queue is not empty: {queue}"
    );
    drop(server);

    bench.ours(&QUEUE, rate);
    bench.ours(&BESIDE_RABBITMQ, rate);
    bench.peer(&QUEUE, || streams(bench, bench.scaled(400)))?;
    bench.peer(&BESIDE_RABBITMQ, || {
        let messages = bench.scaled(60) * MESSAGES_A_REQUEST;
        Ok(messages as f64 / rabbitmq::round_trip(messages, CONNECTIONS)?.as_secs_f64())
    })
}

pub fn sends(server: &Server, requests: usize) -> Vec<Vec<u8>> {
    let send = |request| http::post_json("/v1/queues/bench/messages", &server.workload.messages(request));
    (0..requests).into_par_iter().map(send).collect()
}

/// The text that follows each `start` in a lease. Like the peer's replies, it is not parsed whole,
/// which would cost about as much as the server spends on leasing it.
fn strings<'a>(lease: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    memmem::find_iter(lease.as_bytes(), start).map(move |at| {
        let text = &lease[at + start.len()..];
        &text[..memchr(b'"', text.as_bytes()).unwrap_or(0)]
    })
}

/// The messages in a second through the queue `bench`, which must be empty.
pub fn round_trip(server: &Server, sends: &[Vec<u8>]) -> Result<f64> {
    let messages = sends.len() * MESSAGES_A_REQUEST;
    let lease = json!({ "max": MESSAGES_A_REQUEST, "wait": "100ms", "duration": "10m" });
    let (start, deliveries) = (Instant::now(), Deliveries::expect(messages));
    Flood::new(server.address, CONNECTIONS).send(sends, http::is_whole)?;
    let end = deliveries.consume(CONNECTIONS, || {
        // Two connections, so that the bodies stay in the buffer of one.
        let (mut leases, mut acks) = (server.client()?, server.client()?);
        while deliveries.are_due()? {
            let reply = str::from_utf8(leases.post("/v1/queues/bench/lease", &lease)?)?;
            if let Some(lease) = strings(reply, r#""lease":""#).next() {
                acks.post("/v1/queues/bench/ack", &json!({ "lease": lease }))?;
                deliveries.record(strings(reply, r#""body":""#))?;
            }
        }
        Ok(())
    })?;
    Ok(messages as f64 / (end - start).as_secs_f64())
}

/// Pipelined `XADD`, then `XREADGROUP` and one `XACK` for each thousand. Entries are never deleted.
fn streams(bench: &Bench, requests: usize) -> Result<f64> {
    /// In a reply to `XREADGROUP`: the lines before the first entry, and those of each entry.
    const HEAD: usize = 5;
    const ENTRY: usize = 8;

    let (redis, messages) = (Redis::start()?, requests * MESSAGES_A_REQUEST);
    redis.ask(&["XGROUP", "CREATE", "bench", "workers", "0", "MKSTREAM"])?;
    let mut sends = vec![Vec::new(); requests];
    for serial in 0..messages {
        resp::push(
            &mut sends[serial / MESSAGES_A_REQUEST],
            &["XADD", "bench", "*", "b", &message_body(serial)],
        );
    }
    let count = MESSAGES_A_REQUEST.to_string();
    let read =
        resp::command(&["XREADGROUP", "GROUP", "workers", "w", "COUNT", &count, "STREAMS", "bench", ">"]);
    let is_read =
        |reply: &[u8]| Ok(reply == b"*-1\r\n" || resp::lines(HEAD + ENTRY * MESSAGES_A_REQUEST)(reply)?);

    let (start, deliveries) = (Instant::now(), Deliveries::expect(messages));
    Flood::new(redis.address(), CONNECTIONS).send(&sends, resp::lines(2 * MESSAGES_A_REQUEST))?;
    let end = deliveries.consume(CONNECTIONS, || {
        let (mut reads, mut acks) = (Socket::connect(redis.address())?, Socket::connect(redis.address())?);
        while deliveries.are_due()? {
            let lines: Vec<_> = str::from_utf8(reads.exchange(&read, is_read)?)?.lines().skip(HEAD).collect();
            if !lines.is_empty() {
                let ids = lines.chunks(ENTRY).map(|entry| entry[2]);
                let ack: Vec<_> = ["XACK", "bench", "workers"].into_iter().chain(ids).collect();
                acks.exchange(&resp::command(&ack), resp::lines(1))?;
                deliveries.record(lines.chunks(ENTRY).map(|entry| entry[7]))?;
            }
        }
        Ok(())
    })?;
    bench.remark(&QUEUE, redis.version()?);
    Ok(messages as f64 / (end - start).as_secs_f64())
}
