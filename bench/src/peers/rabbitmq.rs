//! RabbitMQ's priority queue: durable, with persistent messages and publisher confirms.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use hotlist_testkit::RabbitMq;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Connection};
use tokio::time::timeout;

use crate::wire::PATIENCE;
use crate::workload::{Deliveries, MESSAGES_A_REQUEST, message_body};

const QUEUE: &str = "bench";
const PERSISTENT: u8 = 2;

/// How long it takes to publish whole thousands of messages, then to consume and acknowledge them.
/// Each step keeps `window` thousands in flight.
pub fn round_trip(messages: usize, window: usize) -> Result<Duration> {
    let (broker, in_flight) = (RabbitMq::start(), window * MESSAGES_A_REQUEST);
    let bodies: Vec<_> = (0..messages).map(message_body).collect();
    tokio::runtime::Runtime::new()?.block_on(async {
        let connection = Connection::connect(&broker.url(), Default::default()).await?;
        let channel = connection.create_channel().await?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-max-priority".into(), 3_i32.into());
        channel.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), arguments).await?;
        channel.confirm_select(Default::default()).await?;
        channel.basic_qos(in_flight.try_into()?, Default::default()).await?;

        let (start, deliveries) = (Instant::now(), Deliveries::expect(messages));
        for bodies in bodies.chunks(in_flight) {
            let publishing = bodies.iter().enumerate().map(|(n, body)| {
                let properties =
                    BasicProperties::default().with_delivery_mode(PERSISTENT).with_priority(n as u8 % 4);
                channel.basic_publish(
                    "".into(),
                    QUEUE.into(),
                    Default::default(),
                    body.as_bytes(),
                    properties,
                )
            });
            let confirms = futures_util::future::try_join_all(publishing).await?;
            futures_util::future::try_join_all(confirms).await?;
        }
        let mut consumer =
            channel.basic_consume(QUEUE.into(), "".into(), Default::default(), Default::default()).await?;
        for n in 1..=messages {
            let delivery =
                timeout(PATIENCE, consumer.next()).await?.context("the consumer was cancelled")??;
            deliveries.record([str::from_utf8(&delivery.data)?])?;
            if n % MESSAGES_A_REQUEST == 0 {
                delivery.ack(BasicAckOptions { multiple: true }).await?;
            }
        }
        Ok(start.elapsed())
    })
}
