//! A source that consumes messages for as long as the node runs.

use futures_util::FutureExt;
use hotlist_engine::jobs::{Place, Proof, SET_ASIDE_MAX, Step, Tally};
use hotlist_model::{Code, Duration, Events, Result};

use super::{Handle, Job, JobContext, JobService, shorten};
use crate::items::EVENT_BYTES;
use crate::offload::offload;
use crate::writer::Encoded;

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

#[derive(Clone)]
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
    /// A fault that lasts although messages are being taken.
    problem: Option<String>,
}

impl JobService {
    /// Runs `consume` again whenever it fails. It is to return once the node is [closing](Intake::closing).
    pub fn consume<F>(&self, job: Job, consume: impl Fn(Intake) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), String>> + Send,
    {
        let (intake, closing) = (Intake(self.add_job(job, None)), self.0.context.tasks.closing.clone());
        let attempts = async move {
            while let Err(error) = consume(intake.clone()).await {
                if !intake.back_off(&error).await {
                    break;
                }
            }
        };
        self.0.context.tasks.spawn_graceful(async move {
            tokio::select! {
                () = attempts => {}
                () = closing.cancelled().then(|()| tokio::time::sleep(GRACE.into())) => {}
            }
        });
    }
}

impl Intake {
    pub fn context(&self) -> &JobContext {
        self.0.context()
    }

    /// Waits until the node is closing. A source may still finish the batch that it has in hand.
    pub async fn closing(&self) {
        self.context().tasks.closing.cancelled().await;
    }

    pub fn is_closing(&self) -> bool {
        self.context().tasks.closing.is_cancelled()
    }

    /// Reports a failure, and waits the longer the more there have been in a row. Says whether to try
    /// again, which is false if the node is closing.
    pub async fn back_off(&self, error: &str) -> bool {
        let failures = self.failed(shorten(error));
        tokio::select! {
            () = self.closing() => false,
            () = tokio::time::sleep(super::backoff(BACKOFF, failures).into()) => true,
        }
    }

    /// Gives the number of failures in a row.
    fn failed(&self, error: String) -> u32 {
        self.0.count_end(&Err(error.clone()));
        self.0.show_health(true, None);
        let link = &mut *self.0.local.link.lock();
        (link.connected, link.error, link.failures) = (false, Some(error), link.failures.saturating_add(1));
        link.failures
    }

    /// Says that messages were taken, or that there are none.
    pub fn working(&self) {
        let link = &mut *self.0.local.link.lock();
        (link.connected, link.error, link.failures) =
            (true, link.problem.clone(), link.problem.is_some().into());
        self.0.show_health(link.problem.is_some(), Some(self.context().now()));
    }

    /// Shows the job as failing even while it is [working](Self::working), until this is given `None`.
    pub fn set_problem(&self, problem: Option<String>) {
        let problem = problem.as_deref().map(shorten);
        let old = std::mem::replace(&mut self.0.local.link.lock().problem, problem.clone());
        match problem {
            _ if problem == old => {}
            Some(problem) => _ = self.failed(problem),
            None => self.working(),
        }
    }

    /// Fails unless the log would take events now. Only a write can show that.
    pub async fn check_writable(&self) -> Result<()> {
        self.context().writer.check_can_add()?;
        self.0.log(Step::Define).await.map(drop)
    }

    /// The last stretch of a list that was counted.
    pub fn place(&self) -> Place {
        self.0.read(|record| record.taken.place)
    }

    /// For each hash of a message id, whether that message was counted.
    pub fn has_seen(&self, ids: &[u64]) -> Vec<bool> {
        self.0.read(|record| ids.iter().map(|&id| record.taken.has_seen(id)).collect())
    }

    /// Makes the `events` of `good` messages ready for the log. Any number of tasks may at once.
    pub async fn prepare(&self, events: Events, good: usize, bad: Vec<Unreadable>) -> Haul {
        let items = self.context().items.clone();
        let events = offload(events.len() * EVENT_BYTES, move || items.prepare(events)).await;
        Haul { events: vec![events], good, bad }
    }

    /// Counts the events of `haul`, and gives back its unreadable messages, which it has recorded.
    /// Gives `None`, having done nothing, if `proof` does not hold. After an error the events may
    /// have been counted all the same, and `proof` then no longer holds.
    pub async fn take(&self, proof: Proof, haul: Haul) -> Result<Option<Vec<Unreadable>>> {
        let Haul { events, good, bad } = haul;
        let shown = bad[bad.len().saturating_sub(SET_ASIDE_MAX)..].iter();
        let shown = shown.map(|bad| self.0.set_aside(&String::from_utf8_lossy(&bad.body), &bad.reason));
        let mut draft = self.context().writer.draft();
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
        let total = &mut self.0.local.link.lock().rows;
        (total.written, total.set_aside) = (total.written + rows.written, total.set_aside + rows.set_aside);
        Ok(Some(bad))
    }
}
