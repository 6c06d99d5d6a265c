//! Queues: declaring them, and looking at them.

mod bodies;
mod dead;
mod lease;
mod metrics;
mod send;

use std::sync::Arc;

use futures_util::future::try_join_all;
use hotlist_engine::{Command, Idempotency, Outcome};
use hotlist_model::{Duration, Limits, Result, limits};
use hotlist_queue::{self as queue, Action, Queue, Settings, Stats};
use serde::Serialize;

pub(crate) use self::bodies::MessageBodies;
pub use self::lease::LeaseOptions;
pub(crate) use self::metrics::QueueMetrics;
pub use self::send::Recipients;
use crate::memory::Memory;
use crate::offload::offload;
use crate::replica::{LongPoll, Replica};
use crate::tasks::Tasks;
use crate::time::Time;
use crate::writer::{Writer, another_kind_of_write};

/// How long what has fallen due may wait for a command to come by, before one is logged for it.
const TICK_DELAY: Duration = Duration::seconds(1);

#[derive(Clone)]
pub struct QueueService {
    pub(crate) writer: Writer,
    pub(crate) replica: Replica,
    pub(crate) bodies: MessageBodies,
    pub(crate) memory: Memory,
    pub(crate) limits: Arc<Limits>,
    pub(crate) time: Arc<Time>,
    pub(crate) tasks: Tasks,
}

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

impl QueueService {
    /// Makes a queue, or replaces its settings.
    pub async fn put(&self, name: &str, settings: Settings, idempotency: Option<Idempotency>) -> Result<()> {
        settings.check()?;
        limits::check_name(name)?;
        let others = self.replica.long_polls().count(|other| other != name);
        limits::check("queues", others + 1, self.limits.queues)?;
        self.writer.write([command(name, Action::Define(settings))], idempotency).await.map(drop)
    }

    /// Deletes a queue and all its messages.
    pub async fn delete(&self, name: &str, idempotency: Option<Idempotency>) -> Result<()> {
        self.writer.write([command(name, Action::Delete)], idempotency).await.map(drop)
    }

    pub async fn status(&self, name: &str) -> Result<QueueStatus> {
        Ok(self.describe(name.to_owned(), &*self.current(name).await?))
    }

    pub async fn statuses(&self) -> Result<Vec<QueueStatus>> {
        self.replica.sync().await?;
        self.local_statuses().await
    }

    /// As far as this node has followed the log.
    async fn local_statuses(&self) -> Result<Vec<QueueStatus>> {
        let copy = |(name, queue): (&str, &Arc<Queue>)| (name.to_owned(), queue.clone());
        let queues: Vec<_> = self.replica.queues(move |queues| queues.iter().map(copy).collect()).await?;
        let mut statuses = Vec::new();
        for (name, queue) in queues {
            statuses.push(self.describe(name, &*self.advanced(queue).await));
        }
        Ok(statuses)
    }

    fn describe(&self, name: String, queue: &Queue) -> QueueStatus {
        QueueStatus { name, settings: queue.settings().clone(), stats: queue.stats(self.time.now()) }
    }

    /// A copy of the queue, as its last command left it.
    async fn copy(&self, name: &str) -> Result<Arc<Queue>> {
        let name = name.to_owned();
        self.replica.queues(move |queues| queues.get(&name).cloned()).await?
    }

    /// A copy of the queue with every acknowledged write, and with all done that has fallen due.
    async fn current(&self, name: &str) -> Result<Arc<Queue>> {
        self.replica.sync().await?;
        Ok(self.advanced(self.copy(name).await?).await)
    }

    async fn advanced(&self, queue: Arc<Queue>) -> Arc<Queue> {
        let now = self.time.now();
        match queue.due_at().is_some_and(|due| due <= now) {
            true => offload(queue.memory_bytes(), move || Arc::new(queue.at(now))).await,
            false => queue,
        }
    }

    /// Fails if there is no such queue. Another node may have declared it a moment ago.
    async fn long_poll(&self, queue: &str) -> Result<Arc<LongPoll>> {
        loop {
            if let Some(poll) = self.replica.long_polls().get(queue) {
                return Ok(poll);
            }
            self.replica.sync().await?;
            self.copy(queue).await?;
        }
    }

    /// Deletes what is still waiting of one send, and counts it.
    pub async fn recall(&self, queue: &str, batch: String, idempotency: Option<Idempotency>) -> Result<u64> {
        self.count(queue, Action::Recall { batch }, idempotency).await
    }

    /// The outcome that a write had, if it is a repeat.
    async fn receipt(&self, queue: &str, idempotency: Option<Idempotency>) -> Result<Option<Outcome>> {
        match idempotency {
            Some(write) => self.replica.receipt(write, Some(queue)).await,
            None => Ok(None),
        }
    }

    async fn count(&self, queue: &str, action: Action, idempotency: Option<Idempotency>) -> Result<u64> {
        counted(self.writer.write([command(queue, action)], idempotency).await?)
    }

    /// Lets idle queues drop what has expired. One command does only a little of what has fallen due, so
    /// this logs one after another until nothing is overdue.
    pub(crate) async fn tick_when_overdue(self) {
        loop {
            let overdue = self.replica.long_polls().due_by(self.time.now() - TICK_DELAY);
            let ticks = overdue.iter().map(|name| self.writer.write([command(name, Action::Tick)], None));
            // A failure shows in the node's readiness.
            if overdue.is_empty() || try_join_all(ticks).await.is_err() {
                tokio::time::sleep(TICK_DELAY.into()).await;
            }
        }
    }
}

fn counted(outcome: Outcome) -> Result<u64> {
    match outcome {
        Outcome::Queue(queue::Outcome::Count(count)) => Ok(count),
        _ => Err(another_kind_of_write()),
    }
}
