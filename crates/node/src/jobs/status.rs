//! Jobs as an operator sees and prods them.

use hotlist_engine::jobs::{Record, RunRecord, RunStatus, SetAside, Step, Tally};
use hotlist_model::{Code, Duration, Idempotency, Result, Timestamp};
use serde::Serialize;

use super::timer::POLL;
use super::{Handle, Job, JobService};

const FIRINGS_SHOWN: usize = 5;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct JobStatus {
    #[serde(flatten)]
    pub job: Job,
    pub state: JobState,
    /// Why it is failing.
    #[schema(required)]
    pub error: Option<String>,
    /// The runs, or attempts to connect, that have failed in a row.
    pub failures: u32,
    /// When a run last succeeded, or messages were last taken.
    #[schema(required)]
    pub last_success_at: Option<Timestamp>,
    /// A period or a cron expression. Null for a source that consumes all the time.
    #[schema(required)]
    pub schedule: Option<String>,
    pub next_firings: Vec<Timestamp>,
    /// The next firing, unless a retry or a request comes sooner.
    #[schema(required)]
    pub next_run_at: Option<Timestamp>,
    /// The latest 50, newest first.
    pub runs: Vec<RunRecord>,
    /// For a source with no schedule, the messages that this node has taken since it started.
    #[schema(required)]
    pub messages: Option<Tally>,
    /// The latest 100, newest first.
    pub set_aside: Vec<SetAside>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// Until its next run, or its first connection.
    Waiting,
    Running,
    /// It stays so, retries included, until something succeeds.
    Failing,
}

impl JobService {
    pub async fn statuses(&self) -> Result<Vec<JobStatus>> {
        self.0.context.replica.sync().await.ok();
        let names: Vec<_> = self.0.all.lock().keys().cloned().collect();
        names.iter().map(|name| Ok(self.job_handle(name)?.status())).collect()
    }

    pub async fn status(&self, name: &str) -> Result<JobStatus> {
        self.0.context.replica.sync().await.ok();
        Ok(self.job_handle(name)?.status())
    }

    /// Asks for a run, after the one under way if there is one. With `afresh` it recalls nothing,
    /// so a sink writes everything again. Gives a future that waits for the run to end.
    pub async fn request_run(
        &self,
        name: &str,
        afresh: bool,
        idempotency: Option<Idempotency>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let handle = self.job_handle(name)?;
        if handle.local.timer.is_none() {
            return Err(Code::Conflict.error(format_args!("{name:?} has no runs: it consumes all the time")));
        }
        self.0.context.writer.write([handle.command(Step::Request { afresh })], idempotency).await?;
        // The request is still waiting for the next run, or the latest has taken it up.
        let number = handle.read(|record| record.latest() + u64::from(record.requested.is_some()));
        let ended = move |record: &Record| {
            let ended = |run: &RunRecord| matches!(run.status, RunStatus::Ok | RunStatus::Failed);
            record.runs.iter().any(|run| run.number >= number && ended(run))
        };
        Ok(async move {
            while !handle.read(ended) {
                tokio::time::sleep(Duration(POLL.0 / 10).into()).await;
            }
        })
    }
}

impl Handle {
    fn status(&self) -> JobStatus {
        let record = &self.read(Record::clone);
        let (now, zone) =
            (self.context().now(), self.context().catalog().timezone().cloned().unwrap_or_default());
        let (timer, link) = (self.local.timer.as_ref(), self.local.link.lock().clone());
        let (running, failures, error) = match timer {
            None => (link.connected, link.failures, link.error),
            Some(_) => {
                let error =
                    record.runs.iter().find_map(|run| run.error.clone()).filter(|_| record.failures > 0);
                (record.running().is_some(), record.failures, error)
            }
        };
        let next = |after: &Timestamp| timer?.schedule.next(*after, record.origin, &zone);
        JobStatus {
            job: self.local.job.clone(),
            state: match (failures, running) {
                (0, false) => JobState::Waiting,
                (0, true) => JobState::Running,
                _ => JobState::Failing,
            },
            error,
            failures,
            last_success_at: record.last_success,
            schedule: timer.map(|timer| timer.schedule.to_string()),
            next_firings: std::iter::successors(next(&now), next).take(FIRINGS_SHOWN).collect(),
            next_run_at: match running && record.requested.is_none() {
                true => next(&now),
                false => timer.and_then(|timer| timer.due(record, &zone)).map(|(at, _)| at.max(now)),
            },
            runs: record.runs.iter().cloned().collect(),
            messages: timer.is_none().then_some(link.rows),
            set_aside: record.set_aside.iter().rev().cloned().collect(),
        }
    }
}
