//! Jobs: work on a timer, and sources that consume without end. What they do is up to the caller.
//!
//! All that must outlive a process is in the sequencer's ledger. Every node that has a job watches its
//! record there, and the one whose `Begin` is logged first has the run.

mod context;
mod export;
mod intake;
mod load;
mod run;
mod schedule;
mod status;
mod timer;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use hotlist_engine::Stamp;
pub use hotlist_engine::jobs::{
    Changed, Changes, Export, Place, Proof, RunRecord, RunStatus, Scores, SetAside, Tally, Trigger,
};
use hotlist_engine::jobs::{Record, Step};
use hotlist_engine::{Command, Outcome};
use hotlist_model::{Code, Duration, Result, Timestamp};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use serde::Serialize;

pub use self::context::JobContext;
pub use self::intake::{Haul, Intake, Unreadable};
pub use self::run::Run;
pub use self::schedule::Schedule;
pub use self::status::{JobState, JobStatus};
pub use self::timer::Timer;
use crate::metrics::Metrics;

/// Errors and set-aside messages are logged, and can come from anywhere, so they are cut to this.
const TEXT_BYTES_MAX: usize = 2048;

/// What a job is, in words for an operator. None of it may be secret.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Job {
    pub name: String,
    /// `source` or `sink`.
    pub role: &'static str,
    pub r#type: &'static str,
    /// The scheme, host and port of its server.
    pub target: String,
}

/// The jobs that this node has. Clones share them.
#[derive(Clone)]
pub struct JobService(Arc<Shared>);

struct Shared {
    context: JobContext,
    /// Tells this process from the others in the history.
    process: String,
    all: Mutex<BTreeMap<String, Arc<LocalJob>>>,
    runs: Family<Labels<2>, Counter>,
    rows: Family<Labels<2>, Counter>,
    failing: Family<Labels<1>, Gauge>,
    last_success: Family<Labels<1>, Gauge>,
}

/// Prometheus gives the label `job` a meaning of its own, so a job's is `name`.
type Labels<const N: usize> = [(&'static str, String); N];

impl JobService {
    pub(crate) fn new(context: JobContext, metrics: &Metrics) -> Self {
        Self(Arc::new(Shared {
            context,
            process: format!("{:08x}", fastrand::u32(..)),
            all: Mutex::default(),
            runs: metrics.add("job_runs", "Runs and connections of jobs that have ended on this node"),
            rows: metrics.add("job_rows", "Rows, pages and messages that jobs have handled on this node"),
            failing: metrics
                .add("job_failing", "1 while a job's last run failed, or its source is unreachable"),
            last_success: metrics
                .add("job_last_success_seconds", "When a job last succeeded, as a Unix time"),
        }))
    }
}

/// One job on one node.
struct LocalJob {
    job: Job,
    timer: Option<Timer>,
    /// How this node's connection is doing, if the job has no timer.
    link: Mutex<intake::Link>,
}

/// One job, with the service that it belongs to.
#[derive(Clone)]
struct Handle {
    jobs: JobService,
    local: Arc<LocalJob>,
}

impl JobService {
    fn add_job(&self, job: Job, timer: Option<Timer>) -> Handle {
        let local = Arc::new(LocalJob { job, timer, link: Mutex::default() });
        self.0.all.lock().insert(local.job.name.clone(), local.clone());
        let handle = Handle { jobs: self.clone(), local };
        // A series that exists from the start shows its first increase.
        handle.count_rows(Tally::default());
        handle.show_health(false, None);
        for status in ["ok", "failed"] {
            handle.count(&self.0.runs, ("status", status), 0);
        }
        handle
    }

    fn job_handle(&self, name: &str) -> Result<Handle> {
        let local = self.0.all.lock().get(name).cloned();
        let local = local.ok_or_else(|| Code::NotFound.error(format_args!("there is no job {name:?}")))?;
        Ok(Handle { jobs: self.clone(), local })
    }
}

impl Handle {
    fn context(&self) -> &JobContext {
        &self.jobs.0.context
    }

    fn name(&self) -> &str {
        &self.local.job.name
    }

    fn command(&self, step: Step) -> Command {
        Command::Job(self.name().to_owned(), step.into())
    }

    async fn log(&self, step: Step) -> Result<Outcome> {
        self.context().writer.write([self.command(step)], None).await
    }

    /// Reads the job's record, which is blank until the job is defined.
    fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        self.context()
            .replica
            .sequencer(|sequencer| read(sequencer.job(self.name()).unwrap_or(&Record::default())))
    }

    fn label(&self) -> (&'static str, String) {
        ("name", self.name().to_owned())
    }

    fn count(&self, family: &Family<Labels<2>, Counter>, (key, value): (&'static str, &str), by: u64) {
        family.get_or_create(&[self.label(), (key, value.to_owned())]).inc_by(by);
    }

    fn count_rows(&self, Tally { written, missing, set_aside }: Tally) {
        for (outcome, rows) in [("written", written), ("missing", missing), ("set_aside", set_aside)] {
            self.count(&self.jobs.0.rows, ("outcome", outcome), rows);
        }
    }

    fn count_end(&self, end: &Result<(), String>) {
        self.count(&self.jobs.0.runs, ("status", if end.is_ok() { "ok" } else { "failed" }), 1);
        if let Err(error) = end {
            tracing::warn!(job = self.name(), target = self.local.job.target, error, "a job failed");
        }
    }

    fn show_health(&self, failing: bool, last_success: Option<Timestamp>) {
        let (jobs, labels) = (&self.jobs.0, [self.label()]);
        jobs.failing.get_or_create(&labels).set(failing.into());
        last_success.map(|at| jobs.last_success.get_or_create(&labels).set(at.0 / 1000));
    }

    fn set_aside(&self, content: &str, reason: &str) -> SetAside {
        SetAside { at: self.context().now(), content: shorten(content), reason: shorten(reason) }
    }
}

fn shorten(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_BYTES_MAX)].to_owned()
}

/// The wait after so many `failures` in a row: it doubles from the least to the most.
fn backoff([least, most]: [Duration; 2], failures: u32) -> Duration {
    Duration(least.0 << failures.saturating_sub(1).min(16)).min(most)
}
