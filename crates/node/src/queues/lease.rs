//! Leasing messages, and settling them.

use std::sync::Arc;

use hotlist_engine::{Idempotency, Outcome};
use hotlist_model::{Code, Duration, Error, Result, limits};
use hotlist_queue::{self as queue, Action, Lease, MessageId, Verdict};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::gate::{Claim, Gate};
use super::{another_kind, command};
use crate::Node;
use crate::engine::stopped;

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
    node: Node,
    queue: String,
    token: Option<String>,
}

impl Drop for Uncollected {
    fn drop(&mut self) {
        if let Some(lease) = self.token.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let (node, queue) = (self.node.clone(), std::mem::take(&mut self.queue));
            // Should this fail, the lease runs out.
            self.node
                .spawn(async move { drop(node.settle(&queue, lease, None, Verdict::Release, None).await) });
        }
    }
}

impl Node {
    /// Takes the messages that go next, waiting for one if told to. A poll that finds none logs
    /// nothing, and one that is dropped takes none.
    pub async fn lease(
        &self,
        queue: &str,
        options: LeaseOptions,
        idempotency: Option<Idempotency>,
    ) -> Result<Lease> {
        let LeaseOptions { max, wait, duration } = options;
        if max == 0 {
            return Err(Error::invalid("max: expected 1 or more, found 0"));
        }
        limits::check("messages in a lease", max as usize, self.limits().lease_messages)
            .map_err(|e| e.at("max"))?;
        self.check_lease_time("wait", wait, Duration::ZERO)?;
        self.check_lease_time("duration", duration, Duration(1))?;
        if let Some(outcome) = self.receipt(idempotency).await? {
            return leased(outcome);
        }
        let deadline = Instant::now() + wait.into();
        loop {
            let gate = self.gate(queue).await?;
            let passed = match Instant::now() < deadline {
                true => self
                    .0
                    .closing
                    .run_until_cancelled(timeout_at(deadline, gate.pass(max.into(), &self.0.time)))
                    .await
                    .ok_or_else(stopped)?
                    .ok(),
                false => None,
            };
            let claim = match passed {
                Some(claim) => claim,
                None if self.is_ready(&gate).await? => gate.claim(max.into()),
                None => return Ok(Lease::default()),
            };
            let lease = self.take(queue, Action::Lease { max, duration }, claim, idempotency).await?;
            if lease.token.is_some() {
                return Ok(lease);
            }
        }
    }

    /// The write runs in a task of its own, to see it through if the caller goes away.
    async fn take(
        &self,
        queue: &str,
        action: Action,
        claim: Claim,
        idempotency: Option<Idempotency>,
    ) -> Result<Lease> {
        let (node, queue) = (self.clone(), queue.to_owned());
        let taking = tokio::spawn(async move {
            let lease = leased(node.write([command(&queue, action)], idempotency).await?)?;
            drop(claim);
            // With an idempotency key, the poller can come back for the same lease.
            let token = lease.token.clone().filter(|_| idempotency.is_none());
            Result::<_>::Ok((lease, Uncollected { node, queue, token }))
        });
        let (lease, mut uncollected) = taking.await.map_err(|_| stopped())??;
        uncollected.token = None;
        Ok(lease)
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
        limits::check("ids", ids.as_ref().map_or(0, Vec::len), self.limits().lease_messages)?;
        if let Verdict::Extend(Some(duration)) = verdict {
            self.check_lease_time("duration", duration, Duration(1))?;
        }
        self.count(queue, Action::Settle { lease, ids, verdict }, idempotency).await
    }

    fn check_lease_time(&self, field: &str, time: Duration, least: Duration) -> Result<()> {
        let most = self.limits().lease_duration;
        let code = if time < least { Code::InvalidInput } else { Code::LimitExceeded };
        match (least..=most).contains(&time) {
            true => Ok(()),
            false => Err(code.error(format_args!("{field}: expected {least} to {most}, found {time}"))),
        }
    }

    /// Another node may have declared the queue a moment ago.
    pub(super) async fn gate(&self, queue: &str) -> Result<Arc<Gate>> {
        loop {
            if let Some(gate) = self.0.engine.published.queues.get(queue) {
                return Ok(gate);
            }
            self.sync().await?;
            self.queue_copy(queue).await?;
        }
    }

    /// Another node may have acknowledged a send a moment ago.
    async fn is_ready(&self, gate: &Gate) -> Result<bool> {
        if !gate.is_ready(self.now()) && self.0.store.is_shared() {
            self.sync().await?;
            self.query(|_| ()).await?;
        }
        Ok(gate.is_ready(self.now()))
    }
}

fn leased(outcome: Outcome) -> Result<Lease> {
    match outcome {
        Outcome::Queue(queue::Outcome::Leased(lease)) => Ok(lease),
        _ => Err(another_kind()),
    }
}
