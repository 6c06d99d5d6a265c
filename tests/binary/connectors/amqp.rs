//! The application's side of a RabbitMQ queue.

use futures_util::future::try_join_all;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection};

/// A durable queue. Each call has a connection of its own, since tests restart the broker.
pub struct Queue {
    url: String,
    name: String,
}

impl Queue {
    pub fn declare(url: String, name: &str) -> Self {
        let queue = Self { url, name: name.into() };
        queue.waiting();
        queue
    }

    fn with<T>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> T {
        let session = async {
            let connection = Connection::connect(&self.url, Default::default()).await?;
            let result = work(&connection.create_channel().await?).await?;
            connection.close(200, "done".into()).await.map(|()| result)
        };
        tokio::runtime::Runtime::new().unwrap().block_on(session).unwrap()
    }

    /// The messages that no consumer has in hand.
    pub fn waiting(&self) -> u32 {
        let (name, options) = (self.name.as_str().into(), QueueDeclareOptions::durable());
        self.with(async |channel| channel.queue_declare(name, options, Default::default()).await)
            .message_count()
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

    pub fn take(&self) -> Option<Vec<u8>> {
        let (name, options) = (self.name.as_str().into(), BasicGetOptions { no_ack: true });
        self.with(async |channel| channel.basic_get(name, options).await).map(|message| message.delivery.data)
    }
}
