//! Leasing messages, and settling them.

use hotlist_engine::{Idempotency, Outcome};
use hotlist_model::{Code, Duration, Error, Result, limits};
use hotlist_queue::{self as queue, Action, Body, Lease, MessageId, Verdict};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::{QueueService, command};
use crate::memory::Reserved;
use crate::replica::{Demand, LongPoll};
use crate::tasks::stopped;
use crate::writer::another_kind_of_write;

#[derive(Clone, Copy, Debug, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LeaseOptions {
    /// The most messages to take.
    pub max: u32,
    /// How long to wait for a first message.
    pub wait: Duration,
    /// How long the messages are held, unless they are settled or the lease is extended.
    pub duration: Duration,
}

impl Default for LeaseOptions {
    fn default() -> Self {
        Self { max: 1, wait: Duration::ZERO, duration: Duration::seconds(30) }
    }
}

/// A lease that its poller has yet to pick up. If that has gone away, the messages go back.
struct Uncollected {
    queues: QueueService,
    queue: String,
    token: Option<String>,
}

impl Drop for Uncollected {
    fn drop(&mut self) {
        if let Some(lease) = self.token.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let (queues, queue) = (self.queues.clone(), std::mem::take(&mut self.queue));
            // Should this fail, the lease runs out.
            let release =
                async move { drop(queues.settle(&queue, lease, None, Verdict::Release, None).await) };
            self.queues.tasks.spawn(release);
        }
    }
}

impl QueueService {
    /// Takes the messages that go next, waiting for one if told to. A poll that finds none logs
    /// nothing, and one that is dropped takes none.
    pub async fn lease(
        &self,
        queue: &str,
        options: LeaseOptions,
        idempotency: Option<Idempotency>,
    ) -> Result<Reserved<Lease>> {
        let LeaseOptions { max, wait, duration } = options;
        if max == 0 {
            return Err(Error::invalid("max: expected 1 or more, found 0"));
        }
        limits::check("messages in a lease", max as usize, self.limits.lease_messages)
            .map_err(|e| e.at("max"))?;
        self.check_lease_time("wait", wait, Duration::ZERO)?;
        self.check_lease_time("duration", duration, Duration(1))?;
        if let Some(outcome) = self.receipt(queue, idempotency).await? {
            return self.with_bodies(queue, leased(outcome)?).await;
        }
        let deadline = Instant::now() + wait.into();
        loop {
            let poll = self.long_poll(queue).await?;
            let mut demand = None;
            if Instant::now() < deadline {
                let waiting = timeout_at(deadline, poll.wait(max.into(), &self.time));
                demand = self.tasks.closing.run_until_cancelled(waiting).await.ok_or_else(stopped)?.ok();
            }
            let demand = match demand {
                Some(demand) => demand,
                None if self.is_ready(&poll).await? => poll.demand(max.into()),
                None => return Ok(self.memory.reservation().hold(Lease::default())),
            };
            let action = Action::Lease { max, duration, body_bytes: self.bodies.reply_bytes() as u32 };
            let (lease, mut uncollected) = self.take(queue, action, demand, idempotency).await?;
            if lease.token.is_some() {
                return self.with_bodies(queue, lease).await.inspect(|_| uncollected.token = None);
            }
        }
    }

    /// The write runs in a task of its own, to see it through if the caller goes away.
    async fn take(
        &self,
        queue: &str,
        action: Action,
        demand: Demand,
        idempotency: Option<Idempotency>,
    ) -> Result<(Lease<Body>, Uncollected)> {
        let (queues, queue) = (self.clone(), queue.to_owned());
        let taking = tokio::spawn(async move {
            let lease = leased(queues.writer.write([command(&queue, action)], idempotency).await?)?;
            drop(demand);
            // With an idempotency key, the poller can come back for the same lease.
            let token = lease.token.clone().filter(|_| idempotency.is_none());
            Ok((lease, Uncollected { queues, queue, token }))
        });
        taking.await.map_err(|_| stopped())?
    }

    /// A message whose body is damaged is given up as dead, or it would hold up its queue for ever.
    async fn with_bodies(&self, queue: &str, lease: Lease<Body>) -> Result<Reserved<Lease>> {
        let Lease { token, messages } = lease;
        let bodies = self.bodies.load(messages.iter().map(|message| &message.body).collect()).await?;
        let damaged = messages.iter().zip(&*bodies).filter(|(_, body)| body.is_none());
        let damaged: Vec<_> = damaged.map(|(message, _)| message.id).collect();
        if let Some(token) = token.clone().filter(|_| !damaged.is_empty()) {
            self.settle(queue, token, Some(damaged), Verdict::Nack { delay: None, dead: true }, None).await?;
        }
        Ok(bodies.map(|bodies| {
            let sound = messages.into_iter().zip(bodies);
            let messages = sound.filter_map(|(message, body)| body.map(|body| message.map_body(|_| body)));
            Lease { token, messages: messages.collect() }
        }))
    }

    /// Acknowledges, gives back or extends `ids`, or all that the lease holds, and counts them.
    pub async fn settle(
        &self,
        queue: &str,
        lease: String,
        ids: Option<Vec<MessageId>>,
        verdict: Verdict,
        idempotency: Option<Idempotency>,
    ) -> Result<u64> {
        limits::check("bytes", lease.len(), limits::ID_BYTES_MAX as u64)
            .map_err(|error| error.at("lease"))?;
        limits::check("ids", ids.as_ref().map_or(0, Vec::len), self.limits.lease_messages)?;
        if let Verdict::Extend(Some(duration)) = verdict {
            self.check_lease_time("duration", duration, Duration(1))?;
        }
        self.count(queue, Action::Settle { lease, ids, verdict }, idempotency).await
    }

    fn check_lease_time(&self, field: &str, time: Duration, least: Duration) -> Result<()> {
        let most = self.limits.lease_duration;
        let code = if time < least { Code::InvalidInput } else { Code::LimitExceeded };
        match (least..=most).contains(&time) {
            true => Ok(()),
            false => Err(code.error(format_args!("{field}: expected {least} to {most}, found {time}"))),
        }
    }

    /// Another node may have acknowledged a send a moment ago.
    async fn is_ready(&self, poll: &LongPoll) -> Result<bool> {
        if !poll.is_ready(self.time.now()) && self.replica.store().is_shared() {
            self.replica.sync().await?;
            self.replica.queues(|_| ()).await?;
        }
        Ok(poll.is_ready(self.time.now()))
    }
}

fn leased(outcome: Outcome) -> Result<Lease<Body>> {
    match outcome {
        Outcome::Queue(queue::Outcome::Leased(lease)) => Ok(lease),
        _ => Err(another_kind_of_write()),
    }
}
