//! Starting a job's runs when they are due.

use hotlist_engine::jobs::{Begin, Record, RunStatus, Step, Trigger};
use hotlist_model::{Code, Duration, Result, Timestamp, Zone};

use super::{Handle, Job, JobService, Run, Schedule};

/// How soon a node sees a request that another took, or a step of its clock.
pub(super) const POLL: Duration = Duration(100);
const BACKOFF: [Duration; 2] = [Duration::seconds(1), Duration::minutes(1)];

/// When a job runs, and for how long it may.
#[derive(Clone, Debug)]
pub struct Timer {
    pub schedule: Schedule,
    pub timeout: Duration,
    /// Whether it also runs at once when it is new, or its `subject` is.
    pub eager: bool,
    /// A hash of its settings. A run under other settings than the last recalls nothing.
    pub subject: u64,
}

impl Timer {
    /// When the next run is to start, and why. However many firings were missed, they come to one.
    pub(super) fn due(&self, record: &Record, zone: &Zone) -> Option<(Timestamp, Trigger)> {
        let firing =
            self.schedule.next(record.covered, record.origin, zone).map(|at| (at, Trigger::Schedule));
        let sooner = match record.runs.front().map(|run| (run.status, run.ended_at)) {
            _ if record.requested.is_some() => return Some((Timestamp::MIN, Trigger::Request)),
            Some((RunStatus::Running, _)) => Some((Timestamp::MIN, Trigger::Retry)),
            Some((RunStatus::Failed, Some(ended))) => {
                Some((ended + super::backoff(BACKOFF, record.failures), Trigger::Retry))
            }
            _ => None,
        };
        firing.into_iter().chain(sooner).min_by_key(|&(at, _)| at)
    }
}

impl JobService {
    /// Has `work` run whenever `timer` says, until the node closes. Of all the nodes that have a job
    /// of this name, one runs it at a time. A run that fails or is cut off is repeated.
    pub async fn schedule<F>(
        &self,
        job: Job,
        timer: Timer,
        work: impl Fn(Run) -> F + Send + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<(), String>> + Send,
    {
        let handle = self.add_job(job, Some(timer.clone()));
        let is_new = handle.read(|record| record.subject) != Some(timer.subject);
        handle
            .log(if is_new && timer.eager { Step::Request { afresh: false } } else { Step::Define })
            .await?;
        self.0.context.tasks.spawn(async move {
            loop {
                match handle.begin_when_due(&timer).await {
                    Ok(run) => run.finish(work(run.clone()), timer.timeout).await,
                    Err(error) => {
                        if error.code != Code::Conflict {
                            tracing::warn!(job = handle.name(), %error, "a job could not start");
                        }
                        tokio::time::sleep(BACKOFF[0].into()).await;
                    }
                }
            }
        });
        Ok(())
    }
}

impl Handle {
    async fn begin_when_due(&self, timer: &Timer) -> Result<Run> {
        loop {
            let next = self.read(|record| self.next_run(timer, record));
            match next.map(|begin| (begin.due - self.context().now(), begin)) {
                Some((wait, begin)) if wait <= Duration::ZERO => {
                    return Run::begin(self.clone(), begin).await;
                }
                next => tokio::time::sleep(next.map_or(POLL, |(wait, _)| wait.min(POLL)).into()).await,
            }
        }
    }

    fn next_run(&self, timer: &Timer, record: &Record) -> Option<Begin> {
        self.show_health(record.failures > 0, record.last_success);
        let (process, zone) =
            (&self.jobs.0.process, self.context().catalog().timezone().cloned().unwrap_or_default());
        // This task does not look while its own run lasts, and an unshared store has no other node.
        let seize = record
            .running()
            .is_some_and(|run| run.node == *process || !self.context().replica.store().is_shared());
        let free = if record.running().is_some() && !seize { record.leased_until } else { Timestamp::MIN };
        let (due, trigger) = timer.due(record, &zone)?;
        let (number, node) = (record.latest() + 1, process.clone());
        Some(Begin { number, trigger, node, subject: timer.subject, due: due.max(free), seize })
    }
}
