//! Draining a Redis list and a RabbitMQ queue, beside consumers that throw the messages away.

use std::num::NonZero;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use hotlist_testkit::{RabbitMq, Redis};
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection};
use redis::Commands;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::Target::Times;
use super::{Family, MESSAGES, Row};
use crate::bench::Bench;
use crate::server::Server;
use crate::wire::PATIENCE;
use crate::workload::Format;

pub const REDIS_FAMILY: Family = Family { rows: &[&REDIS], run: redis_list };
pub const RABBITMQ_FAMILY: Family = Family { rows: &[&RABBITMQ], run: rabbitmq };

static REDIS: Row = Row::new("source-redis", "Drain a Redis list, one event a message", MESSAGES)
    .beside("LPOP, thrown away")
    .must(Times(0.8));
static RABBITMQ: Row = Row::new("source-rabbitmq", "Drain a RabbitMQ queue, one event a message", MESSAGES)
    .beside("Acknowledged, thrown away")
    .must(Times(0.8));

const NAME: &str = "events";
/// How many messages the peers take, or acknowledge, at a time.
const BATCH: usize = 1000;
/// The same as the source's.
const PREFETCH: u16 = 4000;

/// Thousands of events, one a line, which are now in the server's tally.
fn events(server: &Server, thousands: usize) -> Result<Vec<String>> {
    let build = |serial| {
        let batch = server.workload.batch(serial, BATCH);
        server.tally.lock().add(&batch);
        Ok(String::from_utf8(server.workload.encode(&batch, Format::Ndjson))?)
    };
    (0..thousands).map(build).collect()
}

/// Starts the server again with a source, and times it from when it first answers until it has
/// `messages` on disk.
fn drain(bench: &Bench, row: &'static Row, server: &mut Server, source: &str, messages: usize) -> Result<()> {
    server.process.set_config(&format!("[sources.{NAME}]\n{source}"));
    server.process.stop();
    server.restart()?;
    let mut client = server.client()?;
    let mut taken = || {
        let job: Value = client.get(&format!("/v1/jobs/{NAME}"))?;
        ensure!(job["error"].is_null(), "the source failed: {}", job["error"]);
        Ok(job["messages"]["written"].as_u64().context("the job has no messages")? as usize)
    };
    let rate = server.timed(row.name, || {
        let (start, before) = (Instant::now(), taken()?);
        while taken()? < messages {
            ensure!(start.elapsed() < PATIENCE, "the source did not drain in {PATIENCE:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok((messages - before) as f64 / start.elapsed().as_secs_f64())
    })?;
    server.check_totals()?;
    bench.ours(row, rate);
    Ok(())
}

fn redis_list(bench: &Bench) -> Result<()> {
    let (mut server, redis) = (Server::start(bench)?, Redis::start());
    let (events, mut connection) =
        (events(&server, bench.scaled(10_000))?, redis::Client::open(redis.url())?.get_connection()?);
    let mut fill =
        || events.iter().try_for_each(|lines| connection.rpush(NAME, lines.lines().collect::<Vec<_>>()));
    fill()?;
    let source = format!("type = 'redis-list'\nurl = '{}'\nkey = '{NAME}'", redis.url());
    drain(bench, &REDIS, &mut server, &source, events.len() * BATCH)?;
    server.process.stop();

    bench.peer(&REDIS, || {
        fill()?;
        let (mut connection, start) = (redis::Client::open(redis.url())?.get_connection()?, Instant::now());
        for _ in &events {
            let messages: Vec<Vec<u8>> = connection.lpop(NAME, NonZero::new(BATCH))?;
            ensure!(messages.len() == BATCH, "the list ran out");
        }
        Ok((events.len() * BATCH) as f64 / start.elapsed().as_secs_f64())
    })
}

fn rabbitmq(bench: &Bench) -> Result<()> {
    let (mut server, broker, runtime) = (Server::start(bench)?, RabbitMq::start(), Runtime::new()?);
    let events = events(&server, bench.scaled(150))?;
    let connection = runtime.block_on(Connection::connect(&broker.url(), Default::default()))?;
    let channel = runtime.block_on(connection.create_channel())?;
    runtime.block_on(publish(&channel, &events))?;
    let source = format!("type = 'rabbitmq'\nurl = '{}'\nqueue = '{NAME}'", broker.url());
    drain(bench, &RABBITMQ, &mut server, &source, events.len() * BATCH)?;
    server.process.stop();

    bench.peer(&RABBITMQ, || {
        runtime.block_on(publish(&channel, &events))?;
        runtime.block_on(discard(&channel, events.len() * BATCH))
    })
}

/// Persistent messages, each with an id.
async fn publish(channel: &Channel, events: &[String]) -> Result<()> {
    channel.queue_declare(NAME.into(), QueueDeclareOptions::durable(), Default::default()).await?;
    channel.confirm_select(Default::default()).await?;
    for (thousand, lines) in events.chunks(5).enumerate() {
        let publishing = lines.iter().flat_map(|lines| lines.lines()).enumerate().map(|(n, line)| {
            let properties = BasicProperties::default()
                .with_delivery_mode(2)
                .with_message_id(format!("{thousand}-{n}").into());
            channel.basic_publish("".into(), NAME.into(), Default::default(), line.as_bytes(), properties)
        });
        try_join_all(try_join_all(publishing).await?).await?;
    }
    Ok(())
}

async fn discard(channel: &Channel, messages: usize) -> Result<f64> {
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let mut consumer =
        channel.basic_consume(NAME.into(), "".into(), Default::default(), Default::default()).await?;
    let start = Instant::now();
    for n in 1..=messages {
        let delivery = tokio::time::timeout(PATIENCE, consumer.next())
            .await?
            .context("the consumer was cancelled")??;
        if n % BATCH == 0 {
            delivery.ack(BasicAckOptions { multiple: true }).await?;
        }
    }
    Ok(messages as f64 / start.elapsed().as_secs_f64())
}
