//! Small requests of events, which go into the log together as one write.
//!
//! Preparing, encoding and applying a batch of one event costs nearly as much as one of a hundred. So
//! the first request opens a gathering and puts it in line for the commit task, and others join it
//! until that task takes it.

use std::sync::{Arc, Weak};

use hotlist_engine::{Outcome, prepare_together};
use hotlist_model::{Events, Result, Timestamp};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Encoded, Writer};
use crate::log::{self, Pending, Reply};

/// A request of up to this size is gathered. Larger ones are better prepared side by side.
pub const GATHERED_BYTES_MAX: usize = 16 << 10;
/// A gathering is closed at this size, so that it fits one transaction.
const GATHERING_BYTES_MAX: usize = 256 << 10;

/// It is empty once the commit task has taken it.
type Gathering = Mutex<Option<Gathered>>;

/// The gathering that was opened last.
pub type LatestGathering = Mutex<Weak<Gathering>>;

#[derive(Default)]
pub struct Gathered {
    events: Events,
    /// Where the rows of each request end.
    ends: Vec<usize>,
    writers: Vec<oneshot::Sender<Result<Outcome>>>,
    bytes: usize,
}

impl Writer {
    /// Logs the `events` of a request of `bytes` together with those of others. The caller has
    /// [checked](Self::check_can_add) that the state is not full.
    pub(crate) async fn gather(&self, events: Events, bytes: usize, now: Timestamp) -> Result<Outcome> {
        self.0.replica.backpressure(bytes).await;
        let (reply, answer) = oneshot::channel();
        if let Some(opened) = self.join(events, bytes, reply) {
            let writer = self.clone();
            self.0.log.submit(move || writer.close(&opened, now));
        }
        log::outcome(answer).await
    }

    /// Gives the gathering, if these events have opened one.
    fn join(
        &self,
        events: Events,
        bytes: usize,
        reply: oneshot::Sender<Result<Outcome>>,
    ) -> Option<Arc<Gathering>> {
        let mut latest = self.0.gathering.lock();
        if let Some(gathering) = latest.upgrade()
            && let Some(gathered) =
                gathering.lock().as_mut().filter(|gathered| gathered.bytes < GATHERING_BYTES_MAX)
        {
            events.iter().for_each(|event| gathered.events.push(event));
            gathered.ends.push(gathered.events.len());
            gathered.writers.push(reply);
            gathered.bytes += bytes;
            return None;
        }
        let gathered = Gathered { ends: vec![events.len()], writers: vec![reply], events, bytes };
        let gathering = Arc::new(Mutex::new(Some(gathered)));
        *latest = Arc::downgrade(&gathering);
        Some(gathering)
    }

    fn close(&self, gathering: &Gathering, now: Timestamp) -> Pending {
        let Gathered { events, ends, writers, .. } = gathering.lock().take().unwrap_or_default();
        let definitions = self.0.replica.definitions();
        let (command, shares) =
            prepare_together(events, &ends, definitions.catalog.kinds(), &definitions.blocklists, now);
        let mut draft = self.draft();
        draft.push_unchecked(Encoded::new(command));
        draft.finish(None, Reply::Shared(writers.into_iter().zip(shares).collect()))
    }
}
