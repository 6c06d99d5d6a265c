//! The ledger of jobs: which run is under way, how the last ones went, and how far each has come.
//!
//! Runs are numbered, and a step of any run but the latest fails. A step comes first in its write,
//! so whatever follows it there is fenced too: a run that stalled cannot undo a newer one's work.

mod export;
mod intake;

use std::collections::VecDeque;

use hotlist_model::{Code, Duration, Result, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::export::{Changed, Changes, Claim, Export, Import, PreparedTotals, Scores, Total};
pub use self::intake::{Place, Proof, Taken};
use crate::stored;

/// A run that has not reported for this long may be taken over.
pub const LEASE: Duration = Duration::seconds(15);
pub const SET_ASIDE_MAX: usize = 100;
const RUNS_MAX: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// When the job first appeared.
    pub origin: Timestamp,
    /// Every firing up to this time has had its run.
    pub covered: Timestamp,
    /// A hash of the settings under which `memory` was made.
    pub subject: Option<u64>,
    /// What the job left for its next run, such as a watermark.
    pub memory: Vec<u8>,
    /// A run has been asked for, and if true it is to start with no memory.
    pub requested: Option<bool>,
    pub leased_until: Timestamp,
    /// The runs that have failed since the last one that did not.
    pub failures: u32,
    pub last_success: Option<Timestamp>,
    /// Newest first.
    pub runs: VecDeque<RunRecord>,
    /// Oldest first.
    pub set_aside: Vec<SetAside>,
    pub taken: Taken,
}

/// One run of a job.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RunRecord {
    /// Counts from 1.
    pub number: u64,
    pub trigger: Trigger,
    /// The process that ran it.
    pub node: String,
    pub status: RunStatus,
    pub started_at: Timestamp,
    #[schema(required)]
    pub ended_at: Option<Timestamp>,
    #[schema(required)]
    pub error: Option<String>,
    pub rows: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Schedule,
    Request,
    /// The run before it failed, or was cut off.
    Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Ok,
    Failed,
    /// Its node stopped or stalled.
    Interrupted,
}

/// What became of the rows, pages or messages that a job handled.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Tally {
    pub written: u64,
    /// Items that the target has no row for.
    pub missing: u64,
    pub set_aside: u64,
}

/// A message or a row that a job passed over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SetAside {
    pub at: Timestamp,
    /// The id of an item, or the start of a message or a row.
    pub content: String,
    pub reason: String,
}

/// Variants are stored by position, so new ones go at the end.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Define,
    Request {
        afresh: bool,
    },
    Begin(Begin),
    Report(Report),
    /// A source takes messages, whose events follow in the same write.
    Take(Proof, Vec<SetAside>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Begin {
    pub number: u64,
    pub trigger: Trigger,
    pub node: String,
    pub subject: u64,
    /// The firing that this run is for, in case its node's clock is ahead of the log's.
    pub due: Timestamp,
    /// The run before is known to be dead, so its lease need not run out first.
    pub seize: bool,
}

/// Renews a run's lease, and replaces what it names.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub number: u64,
    pub rows: Tally,
    pub memory: Option<Vec<u8>>,
    pub set_aside: Option<Vec<SetAside>>,
    pub end: Option<Result<(), String>>,
}

impl Step {
    /// About what it adds to its record.
    pub(crate) fn heap_bytes(&self) -> usize {
        let set_aside = |list: &[SetAside]| {
            list.iter().map(|one| size_of::<SetAside>() + one.content.len() + one.reason.len()).sum::<usize>()
        };
        match self {
            Self::Define | Self::Request { .. } => 0,
            Self::Begin(begin) => size_of::<RunRecord>() + begin.node.len(),
            Self::Report(report) => {
                report.memory.as_ref().map_or(0, Vec::len) + report.set_aside.as_deref().map_or(0, set_aside)
            }
            Self::Take(Proof::Unseen(ids), list) => ids.len() * intake::ID_BYTES + set_aside(list),
            Self::Take(Proof::Follows { .. }, list) => set_aside(list),
        }
    }
}

impl Record {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self { origin: now, covered: now, ..Self::default() }
    }

    /// The number of the latest run, or 0.
    pub fn latest(&self) -> u64 {
        self.runs.front().map_or(0, |run| run.number)
    }

    pub fn running(&self) -> Option<&RunRecord> {
        self.runs.front().filter(|run| run.status == RunStatus::Running)
    }

    fn begin(&mut self, begin: &Begin, now: Timestamp) -> Result<()> {
        let leased = self.running().is_some() && now < self.leased_until && !begin.seize;
        if leased || Some(begin.number) != self.latest().checked_add(1) {
            return Err(Code::Conflict.error("another node is running this job"));
        }
        if let Some(cut_off) = self.runs.front_mut().filter(|run| run.status == RunStatus::Running) {
            (cut_off.status, cut_off.ended_at) = (RunStatus::Interrupted, Some(now));
        }
        let (afresh, subject) = (self.requested.take(), self.subject.replace(begin.subject));
        if afresh == Some(true) || subject != self.subject {
            self.memory.clear();
            self.set_aside.clear();
        }
        (self.covered, self.leased_until) = (now.max(begin.due), now + LEASE);
        self.runs.truncate(RUNS_MAX - 1);
        self.runs.push_front(RunRecord {
            number: begin.number,
            trigger: begin.trigger,
            node: begin.node.clone(),
            status: RunStatus::Running,
            started_at: now,
            ended_at: None,
            error: None,
            rows: Tally::default(),
        });
        Ok(())
    }

    fn report(&mut self, report: &Report, now: Timestamp) -> Result<()> {
        let run = self
            .runs
            .front_mut()
            .filter(|run| (run.number, run.status) == (report.number, RunStatus::Running));
        let run = run.ok_or_else(|| Code::Conflict.error("a newer run has taken over"))?;
        (run.rows, self.leased_until) = (report.rows, now + LEASE);
        report.memory.iter().for_each(|memory| self.memory.clone_from(memory));
        report.set_aside.iter().for_each(|list| self.set_aside.clone_from(list));
        match &report.end {
            None => return Ok(()),
            Some(Ok(())) => (run.status, self.failures, self.last_success) = (RunStatus::Ok, 0, Some(now)),
            Some(Err(error)) => {
                (run.status, run.error) = (RunStatus::Failed, Some(error.clone()));
                self.failures = self.failures.saturating_add(1);
            }
        }
        run.ended_at = Some(now);
        Ok(())
    }

    pub(crate) fn step(&mut self, step: &Step, now: Timestamp) -> Result<()> {
        match step {
            Step::Define => {}
            Step::Request { afresh } => self.requested = self.requested.max(Some(*afresh)),
            Step::Begin(begin) => self.begin(begin, now)?,
            Step::Report(report) => self.report(report, now)?,
            Step::Take(proof, set_aside) => {
                self.taken.take(proof)?;
                self.last_success = Some(now);
                self.set_aside.extend_from_slice(set_aside);
                self.set_aside.drain(..self.set_aside.len().saturating_sub(SET_ASIDE_MAX));
            }
        }
        Ok(())
    }
}

impl From<&Record> for stored::Job {
    fn from(record: &Record) -> Self {
        let Record {
            origin,
            covered,
            subject,
            memory,
            requested,
            leased_until,
            failures,
            last_success,
            runs,
            set_aside,
            taken,
        } = record.clone();
        let run = |RunRecord { number, trigger, node, status, started_at, ended_at, error, rows }| {
            let rows = [rows.written, rows.missing, rows.set_aside];
            stored::JobRun { number, trigger, node, status, started_at, ended_at, error, rows }
        };
        Self {
            origin,
            covered,
            subject,
            memory,
            requested,
            leased_until,
            failures,
            last_success,
            runs: runs.into_iter().map(run).collect(),
            set_aside: set_aside.into_iter().map(|one| (one.at, one.content, one.reason)).collect(),
            place: taken.place,
            taken_ids: taken.ids,
        }
    }
}

impl From<stored::Job> for Record {
    fn from(job: stored::Job) -> Self {
        let run = |stored::JobRun { number, trigger, node, status, started_at, ended_at, error, rows }| {
            let rows = Tally { written: rows[0], missing: rows[1], set_aside: rows[2] };
            RunRecord { number, trigger, node, status, started_at, ended_at, error, rows }
        };
        Self {
            origin: job.origin,
            covered: job.covered,
            subject: job.subject,
            memory: job.memory,
            requested: job.requested,
            leased_until: job.leased_until,
            failures: job.failures,
            last_success: job.last_success,
            runs: job.runs.into_iter().map(run).collect(),
            set_aside: job
                .set_aside
                .into_iter()
                .map(|(at, content, reason)| SetAside { at, content, reason })
                .collect(),
            taken: Taken { place: job.place, ids: job.taken_ids },
        }
    }
}
