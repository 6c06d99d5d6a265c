//! A source that consumes messages for as long as the node runs.

use futures_util::FutureExt;
use hotlist_engine::jobs::{Place, Proof, SET_ASIDE_MAX, Step, Tally};
use hotlist_model::{Code, Duration, Events, Result};

use super::{Handle, Job, shorten};
use crate::events::EVENT_BYTES;
use crate::{Encoded, Node};

const BACKOFF: [Duration; 2] = [Duration(100), Duration::seconds(5)];
/// How long a closing node waits for a source to acknowledge what it has counted.
const GRACE: Duration = Duration::seconds(3);

/// A source's way into the log.
#[derive(Clone)]
pub struct Intake(Handle);

/// Messages that are ready to be taken.
#[derive(Default)]
pub struct Haul {
    events: Vec<Encoded>,
    good: usize,
    pub bad: Vec<Unreadable>,
}

impl Haul {
    pub fn append(&mut self, later: Self) {
        self.events.extend(later.events);
        self.good += later.good;
        self.bad.extend(later.bad);
    }
}

pub struct Unreadable {
    pub body: Vec<u8>,
    pub reason: String,
}

#[derive(Clone, Default)]
pub(super) struct Link {
    pub connected: bool,
    pub error: Option<String>,
    /// The attempts that have failed since one last worked.
    pub failures: u32,
    pub rows: Tally,
}

impl Node {
    /// Runs `consume` again whenever it fails. It is to return once the node is [closing](Intake::closing).
    pub fn consume<F>(&self, job: Job, consume: impl Fn(Intake) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), String>> + Send,
    {
        let (intake, closing) = (Intake(self.add_job(job, None)), self.0.closing.clone());
        let attempts = async move {
            while let Err(error) = consume(intake.clone()).await {
                let backoff = intake.failed(shorten(&error));
                tokio::select! {
                    () = intake.closing() => break,
                    () = tokio::time::sleep(backoff.into()) => {}
                }
            }
        };
        self.0.tasks.spawn(async move {
            tokio::select! {
                () = attempts => {}
                () = closing.cancelled().then(|()| tokio::time::sleep(GRACE.into())) => {}
            }
        });
    }
}

impl Intake {
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// Waits until the node is closing. A source may still finish the batch that it has in hand.
    pub async fn closing(&self) {
        self.node().0.closing.cancelled().await;
    }

    pub fn is_closing(&self) -> bool {
        self.node().0.closing.is_cancelled()
    }

    /// Says how long to wait before the next attempt.
    fn failed(&self, error: String) -> Duration {
        self.0.count_end(&Err(error.clone()));
        self.0.show_health(true, None);
        let link = &mut *self.0.entry.link.lock();
        (link.connected, link.error, link.failures) = (false, Some(error), link.failures.saturating_add(1));
        super::backoff(BACKOFF, link.failures)
    }

    /// Says that all is well: messages were taken, or there are none.
    pub fn working(&self) {
        let link = &mut *self.0.entry.link.lock();
        (link.connected, link.error, link.failures) = (true, None, 0);
        self.0.show_health(false, Some(self.node().now()));
    }

    /// The last stretch of a list that was counted.
    pub async fn place(&self) -> Result<Place> {
        self.0.read(|record| record.taken.place).await
    }

    /// For each hash of a message id, whether that message was counted.
    pub async fn has_seen(&self, ids: Vec<u64>) -> Result<Vec<bool>> {
        self.0.read(move |record| ids.into_iter().map(|id| record.taken.has_seen(id)).collect()).await
    }

    /// Makes the `events` of `good` messages ready for the log. Any number of tasks may at once.
    pub async fn prepare(&self, events: Events, good: usize, bad: Vec<Unreadable>) -> Result<Haul> {
        let events = self.node().prepare_events(events.len() * EVENT_BYTES, move |_| Ok(events)).await?;
        Ok(Haul { events: vec![events], good, bad })
    }

    /// Counts the events of `haul`, and gives back its unreadable messages, which it has recorded.
    /// Gives `None`, having done nothing, if `proof` does not hold.
    pub async fn take(&self, proof: Proof, haul: Haul) -> Result<Option<Vec<Unreadable>>> {
        let Haul { events, good, bad } = haul;
        let shown = bad[bad.len().saturating_sub(SET_ASIDE_MAX)..].iter();
        let shown = shown.map(|bad| self.0.set_aside(&String::from_utf8_lossy(&bad.body), &bad.reason));
        let mut draft = self.node().draft();
        draft.push(Encoded::new(self.0.command(Step::Take(proof, shown.collect())))).await?;
        for events in events {
            draft.push(events).await?;
        }
        match draft.commit(None).await {
            Err(error) if error.code == Code::Conflict => return Ok(None),
            outcome => outcome?,
        };
        if let Some(Unreadable { reason, .. }) = bad.last() {
            tracing::warn!(job = self.0.name(), messages = bad.len(), reason, "messages were set aside");
        }
        let rows = Tally { written: good as u64, missing: 0, set_aside: bad.len() as u64 };
        self.0.count_rows(rows);
        self.working();
        let total = &mut self.0.entry.link.lock().rows;
        (total.written, total.set_aside) = (total.written + rows.written, total.set_aside + rows.set_aside);
        Ok(Some(bad))
    }
}
