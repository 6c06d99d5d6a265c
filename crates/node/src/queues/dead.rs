//! Dead messages: listing them, queueing them again, and deleting them.

use bytes::Bytes;
use hotlist_engine::Idempotency;
use hotlist_model::{Result, limits};
use hotlist_queue::{Action, DeadPage, MessageId};

use super::{QueueService, counted};
use crate::memory::Reserved;

/// The dead messages that one write takes on, so that the queue thread is not held for long.
const DEAD_PER_WRITE: usize = 5000;

impl QueueService {
    /// Up to `limit` dead messages, oldest first. A body that is damaged shows as null.
    pub async fn dead(
        &self,
        queue: &str,
        after: Option<MessageId>,
        limit: usize,
    ) -> Result<Reserved<DeadPage>> {
        limits::check("messages in a page", limit, self.limits.page_items)?;
        let page = self.current(queue).await?.dead_page(after, limit, self.bodies.reply_bytes());
        let bodies = self.bodies.load(page.messages.iter().map(|dead| &dead.message.body).collect()).await?;
        Ok(bodies.map(|bodies| {
            let mut bodies = bodies.into_iter();
            page.map_body(|_| bodies.next().flatten().unwrap_or(Bytes::from_static(b"null")))
        }))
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
        if let Some(outcome) = self.receipt(queue, idempotency).await? {
            return counted(outcome);
        }
        // There may be too many dead messages to list at once, so they are taken from a copy as they are needed.
        let copy;
        let mut ids: Box<dyn Iterator<Item = MessageId> + Send> = match ids {
            Some(ids) => {
                limits::check("ids", ids.len(), self.limits.request_rows)?;
                Box::new(ids.into_iter())
            }
            None => {
                copy = self.current(queue).await?;
                Box::new(copy.dead_ids())
            }
        };
        let mut count = 0;
        loop {
            let batch: Vec<_> = ids.by_ref().take(DEAD_PER_WRITE).collect();
            if batch.len() < DEAD_PER_WRITE {
                return self.count(queue, action(batch, count), idempotency).await;
            }
            count = self.count(queue, action(batch, count), None).await?;
        }
    }
}
