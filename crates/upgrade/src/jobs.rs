//! The records and steps of jobs in format 1.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotlist_engine::{jobs, stored};
use hotlist_model::Timestamp;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Record {
    origin: Timestamp,
    covered: Timestamp,
    subject: Option<u64>,
    memory: Vec<u8>,
    requested: Option<bool>,
    leased_until: Timestamp,
    failures: u32,
    last_success: Option<Timestamp>,
    runs: Vec<RunRecord>,
    set_aside: Vec<SetAside>,
    place: Place,
    taken_ids: [BTreeSet<u64>; 2],
}

impl Record {
    pub fn upgrade(self) -> stored::Job {
        stored::Job {
            origin: self.origin,
            covered: self.covered,
            subject: self.subject,
            memory: self.memory,
            requested: self.requested,
            leased_until: self.leased_until,
            failures: self.failures,
            last_success: self.last_success,
            runs: self.runs.into_iter().map(RunRecord::upgrade).collect(),
            set_aside: self.set_aside,
            place: place(self.place),
            taken_ids: self.taken_ids.map(Arc::new),
        }
    }
}

#[derive(Deserialize)]
struct RunRecord {
    number: u64,
    trigger: Trigger,
    node: String,
    status: Status,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    error: Option<String>,
    rows: Rows,
}

impl RunRecord {
    fn upgrade(self) -> stored::JobRun {
        let Self { number, trigger, node, status, started_at, ended_at, error, rows } = self;
        let status = match status {
            Status::Running => jobs::RunStatus::Running,
            Status::Ok => jobs::RunStatus::Ok,
            Status::Failed => jobs::RunStatus::Failed,
            Status::Interrupted => jobs::RunStatus::Interrupted,
        };
        stored::JobRun { number, trigger: trigger.upgrade(), node, status, started_at, ended_at, error, rows }
    }
}

#[derive(Deserialize)]
enum Status {
    Running,
    Ok,
    Failed,
    Interrupted,
}

#[derive(Deserialize)]
pub enum Trigger {
    Schedule,
    Request,
    Retry,
}

impl Trigger {
    fn upgrade(self) -> jobs::Trigger {
        match self {
            Self::Schedule => jobs::Trigger::Schedule,
            Self::Request => jobs::Trigger::Request,
            Self::Retry => jobs::Trigger::Retry,
        }
    }
}

/// Those that were written, missing and set aside.
type Rows = [u64; 3];
/// A time, the content and the reason.
type SetAside = (Timestamp, String, String);
type Place = [u64; 4];

fn place([epoch, from, to, digest]: Place) -> jobs::Place {
    jobs::Place { epoch, from, to, digest }
}

fn set_aside(list: Vec<SetAside>) -> Vec<jobs::SetAside> {
    list.into_iter().map(|(at, content, reason)| jobs::SetAside { at, content, reason }).collect()
}

#[derive(Deserialize)]
pub enum Step {
    Define,
    Request {
        afresh: bool,
    },
    Begin {
        number: u64,
        trigger: Trigger,
        node: String,
        subject: u64,
        due: Timestamp,
        seize: bool,
    },
    Report {
        number: u64,
        rows: Rows,
        memory: Option<Vec<u8>>,
        list: Option<Vec<SetAside>>,
        end: Option<Result<(), String>>,
    },
    Take(Proof, Vec<SetAside>),
}

#[derive(Deserialize)]
pub enum Proof {
    Follows { last: Place, next: Place },
    Unseen(Vec<u64>),
}

impl Step {
    pub fn upgrade(self) -> jobs::Step {
        match self {
            Self::Define => jobs::Step::Define,
            Self::Request { afresh } => jobs::Step::Request { afresh },
            Self::Begin { number, trigger, node, subject, due, seize } => jobs::Step::Begin(jobs::Begin {
                number,
                trigger: trigger.upgrade(),
                node,
                subject,
                due,
                seize,
            }),
            Self::Report { number, rows, memory, list, end } => {
                let rows = jobs::Tally { written: rows[0], missing: rows[1], set_aside: rows[2] };
                jobs::Step::Report(jobs::Report { number, rows, memory, set_aside: list.map(set_aside), end })
            }
            Self::Take(Proof::Follows { last, next }, list) => jobs::Step::Take(
                jobs::Proof::Follows { last: place(last), next: place(next) },
                set_aside(list),
            ),
            Self::Take(Proof::Unseen(ids), list) => {
                jobs::Step::Take(jobs::Proof::Unseen(ids), set_aside(list))
            }
        }
    }
}
