//! Queues: declaring them, looking at them, and their dead messages.

mod gate;
mod lease;
mod metrics;
mod send;

use std::sync::Arc;

use hotlist_engine::{Command, Idempotency, Outcome};
use hotlist_model::{Code, Duration, Error, Result, limits};
use hotlist_queue::{self as queue, Action, DeadPage, MessageId, Queue, Settings, Stats};
use serde::Serialize;

pub use self::gate::Gates;
pub use self::lease::LeaseOptions;
pub use self::metrics::QueueMetrics;
pub use self::send::Recipients;
use crate::Node;

/// How long what has fallen due may wait for a command to come by, before one is logged for it.
const SWEEP_PERIOD: Duration = Duration::seconds(1);
/// The dead messages that one write takes on, so that the engine is not held for long.
const DEAD_PER_WRITE: usize = 5000;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct QueueStatus {
    pub name: String,
    #[serde(flatten)]
    pub settings: Settings,
    #[serde(flatten)]
    pub stats: Stats,
}

fn command(queue: &str, action: Action) -> Command {
    Command::Queue(Box::new(queue::Command { queue: queue.to_owned(), action }))
}

/// Only a receipt can hold an outcome of the wrong sort.
fn another_kind() -> Error {
    Code::IdempotencyKeyReused.error("this Idempotency-Key came with another kind of write before")
}

/// Lets idle queues drop what has expired, and busy ones wake their messages a little at a time.
pub async fn sweep(node: Node) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD.into()).await;
        let overdue = node.0.engine.published.queues.due_by(node.now() - SWEEP_PERIOD);
        if !overdue.is_empty() {
            // A failure shows in the health of the log.
            let ticks: Vec<_> = overdue.iter().map(|name| command(name, Action::Tick)).collect();
            node.write(ticks, None).await.ok();
        }
    }
}

impl Node {
    /// Makes a queue, or replaces its settings.
    pub async fn put_queue(
        &self,
        name: &str,
        settings: Settings,
        idempotency: Option<Idempotency>,
    ) -> Result<()> {
        settings.check()?;
        limits::check_name(name)?;
        let others = self.0.engine.published.queues.count(|other| other != name);
        limits::check("queues", others + 1, self.limits().queues)?;
        self.write([command(name, Action::Define(settings))], idempotency).await.map(drop)
    }

    /// Deletes a queue and all its messages.
    pub async fn delete_queue(&self, name: &str, idempotency: Option<Idempotency>) -> Result<()> {
        self.write([command(name, Action::Delete)], idempotency).await.map(drop)
    }

    pub async fn queue(&self, name: &str) -> Result<QueueStatus> {
        let queue = self.queue_now(name).await?;
        Ok(self.queue_status(name, &queue))
    }

    pub async fn queues(&self) -> Result<Vec<QueueStatus>> {
        self.sync().await?;
        self.queues_here().await
    }

    /// As far as this node has followed the log.
    async fn queues_here(&self) -> Result<Vec<QueueStatus>> {
        let queues = self.query(|state| state.queues().clone()).await?;
        let mut statuses = Vec::new();
        for (name, queue) in queues.iter() {
            statuses.push(self.queue_status(name, &*self.advanced(queue.clone()).await));
        }
        Ok(statuses)
    }

    fn queue_status(&self, name: &str, queue: &Queue) -> QueueStatus {
        QueueStatus {
            name: name.to_owned(),
            settings: queue.settings().clone(),
            stats: queue.stats(self.now()),
        }
    }

    /// A copy of the queue, as its last command left it.
    async fn queue_copy(&self, name: &str) -> Result<Arc<Queue>> {
        let name = name.to_owned();
        self.query(move |state| state.queues().get(&name).cloned()).await?
    }

    /// A copy of the queue with every acknowledged write, and with all done that has fallen due.
    async fn queue_now(&self, name: &str) -> Result<Arc<Queue>> {
        self.sync().await?;
        Ok(self.advanced(self.queue_copy(name).await?).await)
    }

    async fn advanced(&self, queue: Arc<Queue>) -> Arc<Queue> {
        let now = self.now();
        match queue.due_at().is_some_and(|due| due <= now) {
            true => Self::offload(queue.memory_bytes(), move || Arc::new(queue.at(now))).await,
            false => queue,
        }
    }

    /// Deletes what is still waiting of one send, and counts it.
    pub async fn recall(&self, queue: &str, batch: String, idempotency: Option<Idempotency>) -> Result<u64> {
        self.count(queue, Action::Recall { batch }, idempotency).await
    }

    /// Up to `limit` dead messages, oldest first.
    pub async fn dead(&self, queue: &str, after: Option<MessageId>, limit: usize) -> Result<DeadPage> {
        limits::check("messages in a page", limit, self.limits().page_items)?;
        Ok(self.queue_now(queue).await?.dead_page(after, limit))
    }

    /// Queues dead messages again: `ids`, or all.
    pub async fn redrive(
        &self,
        queue: &str,
        ids: Option<Vec<MessageId>>,
        idempotency: Option<Idempotency>,
    ) -> Result<u64> {
        self.change_dead(queue, ids, Action::Redrive, idempotency).await
    }

    /// Deletes dead messages: `ids`, or all.
    pub async fn delete_dead(
        &self,
        queue: &str,
        ids: Option<Vec<MessageId>>,
        idempotency: Option<Idempotency>,
    ) -> Result<u64> {
        self.change_dead(queue, ids, Action::Discard, idempotency).await
    }

    /// Many dead messages take several writes. The last carries the count of all, for the receipt.
    async fn change_dead(
        &self,
        queue: &str,
        ids: Option<Vec<MessageId>>,
        action: fn(Vec<MessageId>, u64) -> Action,
        idempotency: Option<Idempotency>,
    ) -> Result<u64> {
        if let Some(outcome) = self.receipt(idempotency).await? {
            return counted(outcome);
        }
        let mut ids = match ids {
            Some(ids) => limits::check("ids", ids.len(), self.limits().request_rows).map(|()| ids)?,
            None => {
                let queue = self.queue_now(queue).await?;
                Self::offload(queue.memory_bytes(), move || queue.dead_ids().collect()).await
            }
        };
        let last = ids.split_off(ids.len().saturating_sub(DEAD_PER_WRITE));
        let mut count = 0;
        for ids in ids.chunks(DEAD_PER_WRITE) {
            count = self.count(queue, action(ids.to_vec(), count), None).await?;
        }
        self.count(queue, action(last, count), idempotency).await
    }

    /// The outcome that a write had, if it is a repeat.
    async fn receipt(&self, idempotency: Option<Idempotency>) -> Result<Option<Outcome>> {
        let Some(idempotency) = idempotency else { return Ok(None) };
        self.sync().await?;
        self.query(move |state| state.receipt(idempotency)).await?.transpose()
    }

    async fn count(&self, queue: &str, action: Action, idempotency: Option<Idempotency>) -> Result<u64> {
        counted(self.write([command(queue, action)], idempotency).await?)
    }
}

fn counted(outcome: Outcome) -> Result<u64> {
    match outcome {
        Outcome::Queue(queue::Outcome::Count(count)) => Ok(count),
        _ => Err(another_kind()),
    }
}
