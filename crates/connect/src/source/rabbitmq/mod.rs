//! The `rabbitmq` source: events from a classic or quorum queue.
//!
//! Messages are taken in batches. A batch is logged, and then its readable messages are acknowledged.
//! The unreadable ones are acknowledged later, once the broker has a copy of them in another queue.
//!
//! Two things must stay true:
//!
//! - No message is acknowledged unless it was counted or copied.
//! - Messages are not handed back to the broker again and again, because a quorum queue drops one
//!   after 20 deliveries. So while the log refuses writes, the source keeps its batch and retries it,
//!   and if it has no subscription it starts none.

mod batch;
mod broker;
mod set_aside;
mod subscription;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use hotlist_formats::Mapping;
use hotlist_model::limits;
use hotlist_node::jobs::Intake;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;

use self::batch::Batch;
use self::broker::Broker;
use self::set_aside::SetAside;
use self::subscription::{BATCH_MESSAGES, Subscription};
use super::messages::SET_ASIDE;
use crate::timeout::{REPLY, within};
use crate::{Connector, Consumer, Mistake, Names, Settings};

/// A batch that is not full takes at least this long, so that one sync and one acknowledgement
/// cover many messages.
const GATHERING: Duration = Duration::from_millis(10);
/// How long a node that is stopping waits for the last unreadable messages to be copied.
const LAST_COPY_TIMEOUT: Duration = Duration::from_secs(1);
/// The protocol's limit on a name, less what is added to it for set-aside messages.
const QUEUE_BYTES_MAX: usize = 255 - 1 - SET_ASIDE.len();
const MALFORMED_MESSAGE: &str = "a message has a property that is not valid AMQP, such as a `message_id` or \
    `correlation_id` that is not UTF-8. The source has stopped so that nothing is lost: remove the message \
    from the queue, and restart hotlist";

struct QueueSource {
    broker: Broker,
    queue: String,
    set_aside: String,
    mapping: Option<Arc<Mapping>>,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["queue", "mapping"]])?;
    let (address, broker) = settings.url(&["amqp", "amqps"], Broker::new)?;
    let queue = settings.name("queue")?;
    limits::check("bytes", queue.len(), QUEUE_BYTES_MAX as u64)
        .map_err(|error| settings.blame("queue", error))?;
    let mapping = settings.optional("mapping", |name| names.mapping(name))?;
    let set_aside = format!("{queue}.{SET_ASIDE}");
    Ok(Connector::Consumer(address, Arc::new(QueueSource { broker, queue, set_aside, mapping })))
}

impl Consumer for QueueSource {
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        let check = async {
            let connection = self.broker.connect().await?;
            subscription::check_queue(&connection, &self.queue).await?;
            set_aside::check_permissions(&connection, &self.set_aside).await?;
            broker::close(connection).await
        };
        within(REPLY, check).boxed()
    }

    fn consume<'a>(&'a self, intake: &'a Intake) -> BoxFuture<'a, Result<()>> {
        async {
            intake.check_writable().await?;
            self.check().await?;
            match self.subscribe(intake).await {
                // Trying again would make the broker drop that message and all that are sent with it.
                Err(error) if broker::is_malformed_frame(&error) => {
                    intake.set_problem(Some(MALFORMED_MESSAGE.into()));
                    intake.closing().await;
                    Ok(())
                }
                end => end,
            }
        }
        .boxed()
    }
}

impl QueueSource {
    /// Counts and sets aside the messages of one subscription.
    async fn subscribe(&self, intake: &Intake) -> Result<()> {
        let mut subscription = within(REPLY, Subscription::start(&self.broker, &self.queue)).await?;
        intake.working();
        let (set_aside, copying) = SetAside::start(&self.broker, &self.set_aside, intake);
        let mut copying = std::pin::pin!(copying);
        let end = tokio::select! {
            end = self.take_all(intake, &mut subscription, set_aside) => end,
            // The copying cannot end first, since it lasts as long as `set_aside` does.
            () = &mut copying => return Ok(()),
        };
        if end.is_ok() {
            tokio::time::timeout(LAST_COPY_TIMEOUT, copying).await.ok();
            return within(REPLY, subscription.close()).await;
        }
        // Each new subscription would use up one more delivery of the messages that have no copy yet.
        drop(subscription);
        copying.await;
        end
    }

    /// Takes messages until the node is closing, or the subscription fails.
    async fn take_all(
        &self,
        intake: &Intake,
        subscription: &mut Subscription,
        set_aside: SetAside,
    ) -> Result<()> {
        loop {
            let deliveries = tokio::select! {
                biased;
                () = intake.closing() => return Ok(()),
                deliveries = subscription.next_batch() => deliveries?,
            };
            let (is_full, gathered) = (deliveries.len() == BATCH_MESSAGES, tokio::time::sleep(GATHERING));
            let mut batch = Batch::new(deliveries);
            while let Err(error) = batch.log(intake, &self.mapping).await {
                if !intake.back_off(&error.message).await {
                    return Ok(());
                }
                // After its consumer timeout the broker takes the messages back, to deliver them again.
                subscription.check()?;
            }
            let (counted, unreadable) = batch.split();
            set_aside.add(unreadable);
            within(REPLY, acknowledge(&counted, set_aside.is_empty())).await?;
            if !is_full {
                gathered.await;
            }
        }
    }
}

/// One acknowledgement can stand for every earlier delivery, but only if none of those is still
/// waiting to be set aside.
async fn acknowledge(deliveries: &[Delivery], none_waiting: bool) -> lapin::Result<()> {
    let skipped = if none_waiting { deliveries.len().saturating_sub(1) } else { 0 };
    let options = BasicAckOptions { multiple: none_waiting };
    try_join_all(deliveries[skipped..].iter().map(|delivery| delivery.acker.ack(options))).await.map(drop)
}
