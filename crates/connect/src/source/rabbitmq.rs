//! The `rabbitmq` source: events from a queue.
//!
//! Messages are acknowledged once they are on disk, so a crash has the last ones delivered again.
//! Those with a message id are then known for what they are. The others count twice.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use hotlist_formats::Mapping;
use hotlist_model::{Error, limits};
use hotlist_node::jobs::{Intake, Proof, Unreadable};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use rapidhash::v3::{RapidSecrets, rapidhash_v3, rapidhash_v3_seeded};

use super::messages::{self, SET_ASIDE};
use crate::patience::{CONNECT, REPLY, within};
use crate::{Connector, Consumer, Mistake, Names, Settings};

/// Enough that the broker goes on sending while a batch is written.
const PREFETCH: u16 = 4000;
/// A batch that is not full takes at least this long, so that one sync and one acknowledgement
/// cover many messages.
const GATHERING: std::time::Duration = std::time::Duration::from_millis(10);
/// With the broker's own 60, a dead connection would go unnoticed for minutes.
const HEARTBEAT_SECONDS: u16 = 15;
/// The protocol's limit on a name, less what is added to it for set-aside messages.
const QUEUE_BYTES_MAX: usize = 255 - 1 - SET_ASIDE.len();

struct QueueSource {
    uri: AMQPUri,
    queue: String,
    mapping: Option<Arc<Mapping>>,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["queue", "mapping"]])?;
    let (address, mut uri) = settings.url(&["amqp", "amqps"], |address| {
        address.expose().as_str().parse::<AMQPUri>().map_err(Error::invalid)
    })?;
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    // `amqp://host/` strictly names the virtual host "", but nobody means that.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    let queue = settings.name("queue")?;
    limits::check("bytes", queue.len(), QUEUE_BYTES_MAX as u64)
        .map_err(|error| settings.blame("queue", error))?;
    let mapping = settings.optional("mapping", |name| names.mapping(name))?;
    Ok(Connector::Consumer(address, Arc::new(QueueSource { uri, queue, mapping })))
}

impl Consumer for QueueSource {
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        async {
            let (connection, _) = within(CONNECT, self.connect()).await?;
            within(CONNECT, connection.close(200, "checked".into())).await
        }
        .boxed()
    }

    fn consume<'a>(&'a self, intake: &'a Intake) -> BoxFuture<'a, Result<()>> {
        async {
            intake.node().check_room()?;
            let (connection, channel) = within(CONNECT, self.connect()).await?;
            within(REPLY, channel.basic_qos(PREFETCH, Default::default())).await?;
            let subscribe = channel.basic_consume(
                self.queue.as_str().into(),
                "".into(),
                Default::default(),
                Default::default(),
            );
            let batches = within(REPLY, subscribe).await?.ready_chunks(PREFETCH as usize / 2);
            let mut batches = std::pin::pin!(batches.take_until(intake.closing()));
            intake.working();
            while let Some(batch) = batches.next().await {
                let batch: Vec<_> = batch.into_iter().collect::<Result<_, _>>()?;
                let last = batch.last().map_or(0, |delivery| delivery.delivery_tag);
                let (is_full, gathered) =
                    (batch.len() == PREFETCH as usize / 2, tokio::time::sleep(GATHERING));
                let bad = self.take(intake, batch).await?;
                if !bad.is_empty() {
                    within(REPLY, self.set_aside(&connection, &bad)).await?;
                }
                within(REPLY, channel.basic_ack(last, BasicAckOptions { multiple: true })).await?;
                if !is_full {
                    gathered.await;
                }
            }
            ensure!(intake.is_closing(), "the broker ended the subscription to {:?}", self.queue);
            // Its answer shows that the broker has every acknowledgement, so a clean stop doubles nothing.
            within(REPLY, channel.close(200, "stopping".into())).await
        }
        .boxed()
    }
}

impl QueueSource {
    /// The queue is the application's, and must exist: making it would hide a misspelt name.
    async fn connect(&self) -> Result<(Connection, Channel)> {
        let properties = ConnectionProperties::default().with_connection_name("hotlist".into());
        let connection = Connection::connect_uri(self.uri.clone(), properties).await?;
        let channel = connection.create_channel().await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        channel.queue_declare(self.queue.as_str().into(), passive, Default::default()).await?;
        Ok((connection, channel))
    }

    /// Counts the messages that have not been, and gives the unreadable ones.
    async fn take(&self, intake: &Intake, batch: Vec<Delivery>) -> Result<Vec<Unreadable>> {
        let mut messages: Vec<_> =
            batch.into_iter().map(|delivery| (identity(&delivery), Bytes::from(delivery.data))).collect();
        let mut distinct = HashSet::new();
        messages.retain(|(id, _)| id.is_none_or(|id| distinct.insert(id)));
        loop {
            let bodies = messages.iter().map(|(_, body)| body.clone()).collect();
            let haul = messages::read(intake.clone(), self.mapping.clone(), bodies).await?;
            // A bad message is not marked as seen, so it can be sent again once the mapping is mended.
            let unreadable: HashSet<_> = haul.bad.iter().map(|bad| &bad.body[..]).collect();
            let ids: Vec<_> = messages
                .iter()
                .filter(|(_, body)| !unreadable.contains(&body[..]))
                .filter_map(|(id, _)| *id)
                .collect();
            if let Some(bad) = intake.take(Proof::Unseen(ids.clone()), haul).await? {
                return Ok(bad);
            }
            let seen = ids.iter().zip(intake.has_seen(ids.clone()).await?);
            let seen: HashSet<_> = seen.filter_map(|(&id, seen)| seen.then_some(id)).collect();
            messages.retain(|(id, _)| id.is_none_or(|id| !seen.contains(&id)));
        }
    }

    /// Copies the bad messages to a queue of their own, unless this user may not.
    async fn set_aside(&self, connection: &Connection, bad: &[Unreadable]) -> Result<()> {
        // A refusal closes the channel, so this is not the one that consumes.
        let (channel, queue) = (connection.create_channel().await?, format!("{}.{SET_ASIDE}", self.queue));
        let copy = async {
            channel
                .queue_declare(queue.as_str().into(), QueueDeclareOptions::durable(), Default::default())
                .await?;
            channel.confirm_select(Default::default()).await?;
            let mut confirmations = Vec::new();
            for Unreadable { body, reason } in bad {
                let mut headers = FieldTable::default();
                headers.insert("x-hotlist-reason".into(), AMQPValue::LongString(reason.as_str().into()));
                let properties = BasicProperties::default().with_delivery_mode(2).with_headers(headers);
                let (to, options) = (queue.as_str().into(), BasicPublishOptions::default());
                confirmations.push(channel.basic_publish("".into(), to, options, body, properties).await?);
            }
            let confirmations = futures_util::future::try_join_all(confirmations).await?;
            channel.close(200, "done".into()).await?;
            lapin::Result::Ok(confirmations.iter().all(|confirmation| confirmation.is_ack()))
        };
        match copy.await {
            Ok(true) => {}
            Ok(false) => tracing::warn!(queue, "the broker did not take every set-aside message"),
            Err(error) if error.is_amqp_soft_error() => {
                tracing::warn!(queue, %error, "set-aside messages are only in /v1/jobs")
            }
            Err(error) => return Err(error).context(queue),
        }
        Ok(())
    }
}

/// A hash of a message's id and body. A producer that gives all its messages one id thus loses only
/// those that are the same in every way.
fn identity(delivery: &Delivery) -> Option<u64> {
    let id = delivery.properties.message_id().as_ref().filter(|id| !id.as_str().is_empty())?;
    Some(rapidhash_v3_seeded(&delivery.data, &RapidSecrets::seed(rapidhash_v3(id.as_str().as_bytes()))))
}
