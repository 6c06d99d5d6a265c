//! The application's side of a RabbitMQ queue.

use futures_util::future::try_join_all;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};

/// A durable queue. Each call has a connection of its own, since tests restart the broker.
pub struct Queue {
    url: String,
    name: String,
}

impl Queue {
    /// A quorum queue, which by default drops a message after 20 deliveries.
    pub fn declare(url: String, name: &str) -> Self {
        Self::declare_with(url, name, "quorum", &[])
    }

    pub fn declare_with(url: String, name: &str, r#type: &str, more: &[(&str, AMQPValue)]) -> Self {
        let (queue, mut arguments) = (Self::existing(url, name), FieldTable::default());
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(r#type.into()));
        more.iter().for_each(|(name, value)| _ = arguments.insert((*name).into(), value.clone()));
        let options = QueueDeclareOptions::durable();
        queue.with(async |channel| channel.queue_declare(name.into(), options, arguments).await);
        queue
    }

    pub fn existing(url: String, name: &str) -> Self {
        Self { url, name: name.into() }
    }

    fn with<T>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> T {
        let session = async {
            let connection = Connection::connect(&self.url, Default::default()).await?;
            let result = work(&connection.create_channel().await?).await?;
            connection.close(200, "done".into()).await.map(|()| result)
        };
        tokio::runtime::Runtime::new().unwrap().block_on(session).unwrap()
    }

    fn describe(&self) -> lapin::Queue {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.with(async |channel| {
            channel.queue_declare(self.name.as_str().into(), passive, Default::default()).await
        })
    }

    /// The messages that no consumer has in hand.
    pub fn waiting(&self) -> u32 {
        self.describe().message_count()
    }

    pub fn consumers(&self) -> u32 {
        self.describe().consumer_count()
    }

    /// Publishes messages, each an optional id and a body, and waits until they are on disk.
    pub fn publish(&self, messages: impl IntoIterator<Item = (Option<String>, impl AsRef<[u8]>)>) {
        self.with(async |channel| {
            channel.confirm_select(Default::default()).await?;
            let mut confirmations = Vec::new();
            for (id, body) in messages {
                let properties = BasicProperties::default().with_delivery_mode(2);
                let properties = id.into_iter().fold(properties, |all, id| all.with_message_id(id.into()));
                let (to, options) = (self.name.as_str().into(), Default::default());
                confirmations
                    .push(channel.basic_publish("".into(), to, options, body.as_ref(), properties).await?);
            }
            assert!(try_join_all(confirmations).await?.iter().all(|confirmation| confirmation.is_ack()));
            Ok(())
        });
    }

    /// Takes the first message, and gives its id and body.
    pub fn take(&self) -> Option<(Option<String>, Vec<u8>)> {
        let (name, options) = (self.name.as_str().into(), BasicGetOptions { no_ack: true });
        let delivery = self.with(async |channel| channel.basic_get(name, options).await)?.delivery;
        Some((delivery.properties.message_id().as_ref().map(ToString::to_string), delivery.data))
    }
}

/// The configuration of a source `in` that reads `queue`.
pub fn source(url: &str, queue: &str) -> String {
    format!("auto_create = true\n[sources.in]\ntype = 'rabbitmq'\nurl = '{url}'\nqueue = '{queue}'\n")
}
