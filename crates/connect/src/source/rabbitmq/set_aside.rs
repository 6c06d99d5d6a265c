//! Copying unreadable messages to the queue `QUEUE.set-aside`.
//!
//! This runs beside the counting, on a connection of its own. During an alarm the broker stops
//! reading from a connection that publishes, and it would then miss the acknowledgements that let it
//! free its memory. An original is acknowledged only after the broker has confirmed its copy. Until
//! then it is retried, and the job shows as failing.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use hotlist_node::jobs::Intake;
use lapin::message::Delivery;
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError::{NOTFOUND, PRECONDITIONFAILED};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, PublisherConfirm};
use tokio::sync::mpsc;

use super::broker::{self, Broker, is_refusal};
use crate::timeout::{REPLY, within};

const RETRY_DELAY: Duration = Duration::from_secs(2);
const PERSISTENT: u8 = 2;

pub struct BadMessage {
    pub delivery: Delivery,
    pub body: Bytes,
    pub reason: String,
}

/// Takes the messages that are to be copied. The subscription's prefetch bounds their number.
pub struct SetAside {
    messages: mpsc::UnboundedSender<BadMessage>,
    unacknowledged: Arc<AtomicUsize>,
}

impl SetAside {
    /// The future does the copying. It ends when the handle is dropped and every message has its copy.
    pub fn start<'a>(
        broker: &'a Broker,
        queue: &'a str,
        intake: &'a Intake,
    ) -> (Self, impl Future<Output = ()>) {
        let ((messages, mut inbox), unacknowledged) = (mpsc::unbounded_channel(), Arc::default());
        let handle = Self { messages, unacknowledged: Arc::clone(&unacknowledged) };
        let mut copier = Copier { broker, queue, intake, unacknowledged, open: None };
        let copying = async move {
            let mut waiting = Vec::new();
            while inbox.recv_many(&mut waiting, usize::MAX).await > 0 {
                while let Err(error) = copier.copy(&mut waiting).await {
                    copier.report(&crate::describe(&error));
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                intake.set_problem(None);
            }
        };
        (handle, copying)
    }

    pub fn add(&self, messages: Vec<BadMessage>) {
        self.unacknowledged.fetch_add(messages.len(), SeqCst);
        messages.into_iter().for_each(|message| _ = self.messages.send(message));
    }

    /// Whether every message that was added has been copied and acknowledged.
    pub fn is_empty(&self) -> bool {
        self.unacknowledged.load(SeqCst) == 0
    }
}

struct Copier<'a> {
    broker: &'a Broker,
    queue: &'a str,
    intake: &'a Intake,
    unacknowledged: Arc<AtomicUsize>,
    open: Option<(Connection, Channel)>,
}

impl Copier<'_> {
    fn report(&self, cause: &str) {
        let problem = format!("unreadable messages are waiting to be copied to {:?}: {cause}", self.queue);
        self.intake.set_problem(Some(problem));
    }

    /// Connects, and makes the queue unless it exists. One that exists may be of any type.
    async fn connect(&self) -> Result<(Connection, Channel)> {
        let connection = self.broker.connect().await?;
        let is_new = !exists(&connection, self.queue).await?;
        let channel = connection.create_channel().await?;
        if is_new {
            channel
                .queue_declare(self.queue.into(), QueueDeclareOptions::durable(), Default::default())
                .await?;
        }
        channel.confirm_select(Default::default()).await?;
        Ok((connection, channel))
    }

    /// Copies and acknowledges `messages`. If it fails, it leaves those that may have no copy.
    async fn copy(&mut self, messages: &mut Vec<BadMessage>) -> Result<()> {
        let (connection, channel) = match self.open.take().filter(|(_, channel)| channel.status().connected())
        {
            Some(open) => open,
            None => within(REPLY, self.connect()).await?,
        };
        let publishing = async {
            let mut confirmations = Vec::new();
            for message in &*messages {
                confirmations.push(publish(&channel, self.queue, &message.body, message.properties()).await?);
            }
            try_join_all(confirmations).await
        };
        let reporting = async {
            broker::blocked(&connection).await;
            self.report("the broker has a memory or disk alarm");
            std::future::pending().await
        };
        // There is no timeout: what a blocked connection has sent arrives when the alarm ends, so each
        // retry would make one more copy. Heartbeats end a connection that is dead.
        let confirmations = tokio::select! {
            confirmations = publishing => confirmations?,
            never = reporting => never,
        };
        let mut is_kept = confirmations.iter().map(|answer| matches!(answer, Confirmation::Ack(None)));
        let kept: Vec<_> = messages.extract_if(.., |_| is_kept.next() == Some(true)).collect();
        // If this fails, the subscription has ended. The message comes again, and gets a second copy.
        join_all(kept.iter().map(|message| message.delivery.acker.ack(Default::default()))).await;
        self.unacknowledged.fetch_sub(kept.len(), SeqCst);
        ensure!(messages.is_empty(), "the queue is full, or was deleted");
        self.open = Some((connection, channel));
        Ok(())
    }
}

impl BadMessage {
    /// The copy keeps its id, so that it counts once however often it is sent back. Other properties,
    /// such as an expiry or a `CC` header, could make the broker drop it or send it elsewhere.
    fn properties(&self) -> BasicProperties {
        let mut headers = FieldTable::default();
        headers.insert("x-hotlist-reason".into(), AMQPValue::LongString(self.reason.as_str().into()));
        let copy = BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers);
        self.delivery.properties.message_id().iter().fold(copy, |copy, id| copy.with_message_id(id.clone()))
    }
}

/// Without `mandatory`, the broker would confirm a message that reached no queue.
async fn publish(
    channel: &Channel,
    queue: &str,
    body: &[u8],
    properties: BasicProperties,
) -> lapin::Result<PublisherConfirm> {
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    channel.basic_publish("".into(), queue.into(), options, body, properties).await
}

async fn exists(connection: &Connection, queue: &str) -> lapin::Result<bool> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    match connection.create_channel().await?.queue_declare(queue.into(), passive, Default::default()).await {
        Err(error) if is_refusal(&error, NOTFOUND) => Ok(false),
        declared => declared.map(|_| true),
    }
}

/// Makes sure that this user could set a message aside in `queue`, but changes nothing.
pub async fn check_permissions(connection: &Connection, queue: &str) -> Result<()> {
    let check = async {
        if !exists(connection, queue).await? {
            // The broker checks the permission before it refuses the argument.
            let (channel, mut invalid) = (connection.create_channel().await?, FieldTable::default());
            invalid.insert("x-max-length".into(), AMQPValue::LongInt(-1));
            match channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), invalid).await {
                Err(error) if !is_refusal(&error, PRECONDITIONFAILED) => return Err(error),
                _ => {}
            }
        }
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        // No queue has the empty name, so this message comes back.
        let confirmation = publish(&channel, "", b"", Default::default()).await?;
        tokio::select! {
            confirmation = confirmation => confirmation.map(drop),
            // An alarm must not keep the source from emptying the queue.
            () = broker::blocked(connection) => Ok(()),
        }
    };
    check.await.with_context(|| {
        format!(
            "unreadable messages could not be kept in {queue:?}; the user needs to write to `amq.default`, \
             and to configure that queue unless it exists"
        )
    })
}
