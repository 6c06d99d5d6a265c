//! Taking in events.

use hotlist_engine::{Accepted, Idempotency, Outcome, prepare};
use hotlist_model::{Code, Events, Result};

use crate::log::GATHERED_BYTES_MAX;
use crate::{Encoded, Node};

/// About what an event takes up in a request.
pub const EVENT_BYTES: usize = 24;

impl Node {
    pub async fn events(&self, events: Events, idempotency: Option<Idempotency>) -> Result<Accepted> {
        self.events_from(events.len() * EVENT_BYTES, move |_| Ok(events), idempotency).await
    }

    /// Counts the events that `decode` makes of `bytes` of input. It runs on the thread that goes on
    /// to prepare them for the log, while they are still in its cache.
    pub async fn events_from(
        &self,
        bytes: usize,
        decode: impl FnOnce(&Node) -> Result<Events> + Send + 'static,
        idempotency: Option<Idempotency>,
    ) -> Result<Accepted> {
        if bytes <= GATHERED_BYTES_MAX && idempotency.is_none() {
            self.check_room().and(self.check_log())?;
            return accepted(self.0.log.gather(decode(self)?, bytes).await?);
        }
        // Its future is large, and would make that of every small request as large.
        let alone = Box::pin(async {
            let mut draft = self.draft();
            draft.push(self.prepare_events(bytes, decode).await?).await?;
            draft.commit(idempotency).await
        });
        accepted(alone.await?)
    }

    pub(crate) async fn prepare_events(
        &self,
        bytes: usize,
        decode: impl FnOnce(&Node) -> Result<Events> + Send + 'static,
    ) -> Result<Encoded> {
        self.check_room()?;
        let node = self.clone();
        Self::offload(bytes, move || {
            let (events, published) = (decode(&node)?, &node.0.engine.published);
            let command =
                prepare(events, published.catalog.load().kinds(), &published.blocklists.load(), node.now());
            Ok(Encoded::new(command))
        })
        .await
    }
}

pub fn accepted(outcome: Outcome) -> Result<Accepted> {
    match outcome {
        Outcome::Accepted(accepted) => Ok(accepted),
        _ => {
            Err(Code::IdempotencyKeyReused
                .error("this Idempotency-Key came with another kind of write before"))
        }
    }
}
