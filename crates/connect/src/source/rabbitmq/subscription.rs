//! A subscription to a queue, which hands out its deliveries in batches.
//!
//! When a subscription ends, the broker takes back every delivery that was not acknowledged. Those
//! that have already arrived here must then not be counted, since they will come again.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail};
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError::PRECONDITIONFAILED;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, Consumer};

use super::broker::{Broker, is_refusal};

pub const BATCH_MESSAGES: usize = 2000;
/// Enough that the broker goes on sending while a batch is written.
const PREFETCH: u16 = 2 * BATCH_MESSAGES as u16;

pub struct Subscription {
    consumer: Consumer,
    arrived: VecDeque<Delivery>,
    channel: Channel,
    _connection: Connection,
}

impl Subscription {
    pub async fn start(broker: &Broker, queue: &str) -> Result<Self> {
        let connection = broker.connect().await?;
        let channel = connection.create_channel().await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        let consumer = subscribe(&channel, queue, FieldTable::default()).await?;
        Ok(Self { consumer, arrived: VecDeque::new(), channel, _connection: connection })
    }

    /// Waits for at least one delivery.
    pub async fn next_batch(&mut self) -> Result<Vec<Delivery>> {
        if self.arrived.is_empty() {
            let next = self.consumer.next().await;
            self.receive(next)?;
        }
        self.check()?;
        Ok(self.arrived.drain(..BATCH_MESSAGES.min(self.arrived.len())).collect())
    }

    /// Fails if the subscription has ended. The news of that comes behind the deliveries.
    pub fn check(&mut self) -> Result<()> {
        while let Some(next) = self.consumer.next().now_or_never() {
            self.receive(next)?;
        }
        Ok(())
    }

    fn receive(&mut self, next: Option<lapin::Result<Delivery>>) -> Result<()> {
        self.arrived.push_back(next.context("the broker ended the subscription")??);
        Ok(())
    }

    /// The broker's answer shows that it has every acknowledgement, so a clean stop doubles nothing.
    pub async fn close(self) -> lapin::Result<()> {
        self.channel.close(200, "stopping".into()).await
    }
}

async fn subscribe(channel: &Channel, queue: &str, arguments: FieldTable) -> lapin::Result<Consumer> {
    channel.basic_consume(queue.into(), "".into(), Default::default(), arguments).await
}

/// Makes sure that `queue` exists, that this user may read it, and that it is not a stream.
/// It takes no message, since that would count as one of the message's deliveries.
pub async fn check_queue(connection: &Connection, queue: &str) -> Result<()> {
    // The queue is the application's. Making it here would hide a misspelt name.
    let channel = connection.create_channel().await?;
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    channel.queue_declare(queue.into(), passive, Default::default()).await?;

    // AMQP has no way to ask for the type of a queue. But every queue refuses a priority that is not
    // a number, and the refusal of a stream names its type.
    let mut invalid = FieldTable::default();
    invalid.insert("x-priority".into(), AMQPValue::LongString("only checking".into()));
    match subscribe(&channel, queue, invalid).await {
        Err(error) if !is_refusal(&error, PRECONDITIONFAILED) => Err(error.into()),
        Err(error) if error.to_string().contains("queue type rabbit_stream_queue") => bail!(
            "{queue:?} is a stream, which keeps no place for its readers, so what comes while hotlist is \
             stopped would be skipped: bind a quorum queue to the same exchange, and name that"
        ),
        _ => Ok(()),
    }
}
