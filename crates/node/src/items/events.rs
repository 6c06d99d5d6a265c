//! Taking in events.

use hotlist_engine::{Accepted, Idempotency, Outcome, prepare};
use hotlist_model::{Events, Limits, Result};

use super::ItemService;
use crate::memory::{RowSize, is_past_lowered_limit};
use crate::offload::offload;
use crate::writer::{Encoded, GATHERED_BYTES_MAX, another_kind_of_write};

/// About what an event takes up in a request.
pub const EVENT_BYTES: usize = 24;

impl ItemService {
    pub async fn count(&self, events: Events, idempotency: Option<Idempotency>) -> Result<Accepted> {
        let bytes = events.len() * EVENT_BYTES;
        if self.can_gather(bytes, idempotency) {
            return accepted(self.writer.gather(events, bytes, self.time.now()).await?);
        }
        let service = self.clone();
        self.commit(offload(bytes, move || service.prepare(events)).await, idempotency).await
    }

    /// Counts the events that `decode` makes of `bytes` of input, under the limits that it is given. It
    /// runs on the thread that goes on to prepare them for the log, while they are still in its cache.
    pub async fn decode_and_count(
        &self,
        bytes: usize,
        decode: impl Fn(&Limits) -> Result<Events> + Send + Sync + 'static,
        idempotency: Option<Idempotency>,
    ) -> Result<Accepted> {
        if self.can_gather(bytes, idempotency) {
            // Under these limits it is small however it was compressed, and needs no reservation.
            let request_rows = self.limits.request_rows.min((GATHERED_BYTES_MAX / 4) as u64);
            let request_bytes = self.limits.request_bytes.min(4 * GATHERED_BYTES_MAX as u64);
            let small = Limits { request_rows, request_bytes, ..*self.limits };
            match decode(&small) {
                Err(error) if is_past_lowered_limit(&error, &small, &self.limits) => {}
                events => {
                    let events = events?;
                    let bytes = bytes.max(events.len() * EVENT_BYTES);
                    return accepted(self.writer.gather(events, bytes, self.time.now()).await?);
                }
            }
        }
        // Its future is large, and would make that of every small request as large.
        Box::pin(async {
            let service = self.clone();
            let prepare = move |limits: &Limits| {
                let events = decode(limits)?;
                let rows = events.len();
                Ok((service.prepare(events), [rows, 0]))
            };
            let prepared = self.memory.decode(bytes, RowSize::EVENT, &self.limits, prepare).await?;
            self.commit(prepared.value, idempotency).await
        })
        .await
    }

    /// A full state judges each request by itself.
    fn can_gather(&self, bytes: usize, idempotency: Option<Idempotency>) -> bool {
        bytes <= GATHERED_BYTES_MAX && idempotency.is_none() && self.writer.check_can_add().is_ok()
    }

    pub(crate) fn prepare(&self, events: Events) -> Encoded {
        let definitions = self.replica.definitions();
        Encoded::new(prepare(events, definitions.catalog.kinds(), &definitions.blocklists, self.time.now()))
    }

    async fn commit(&self, events: Encoded, idempotency: Option<Idempotency>) -> Result<Accepted> {
        let mut draft = self.writer.draft();
        draft.push(events).await?;
        accepted(draft.commit(idempotency).await?)
    }
}

pub fn accepted(outcome: Outcome) -> Result<Accepted> {
    match outcome {
        Outcome::Accepted(accepted) => Ok(accepted),
        _ => Err(another_kind_of_write()),
    }
}
