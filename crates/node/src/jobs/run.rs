//! One run of a job, as its work sees it.

use std::sync::Arc;

use hotlist_engine::Command;
use hotlist_engine::jobs::{Begin, LEASE, Report, RunStatus, SET_ASIDE_MAX, SetAside, Step, Tally};
use hotlist_model::{Code, Duration, Error, Result};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Handle, JobContext, shorten};
use crate::writer::{Draft, Encoded};

/// Clones share the run.
#[derive(Clone)]
pub struct Run {
    pub(super) handle: Handle,
    number: u64,
    began: Instant,
    follows_success: bool,
    notes: Arc<Mutex<Notes>>,
}

struct Notes {
    rows: Tally,
    /// These two as they are now, and as the log has them.
    memory: [Vec<u8>; 2],
    set_aside: [Vec<SetAside>; 2],
}

impl Run {
    pub(super) async fn begin(handle: Handle, begin: Begin) -> Result<Self> {
        let (number, began) = (begin.number, Instant::now());
        handle.log(Step::Begin(begin)).await?;
        let (notes, follows_success) = handle.read(|record| {
            let notes = Notes {
                rows: Tally::default(),
                memory: [(); 2].map(|()| record.memory.clone()),
                set_aside: [(); 2].map(|()| record.set_aside.clone()),
            };
            (notes, record.runs.get(1).is_none_or(|run| run.status == RunStatus::Ok))
        });
        Ok(Self { handle, number, began, follows_success, notes: Arc::new(notes.into()) })
    }

    /// Sees `work` to its end, and logs how it went. If that fails, the run counts as cut off.
    pub(super) async fn finish(&self, work: impl Future<Output = Result<(), String>>, timeout: Duration) {
        let end = tokio::select! {
            // A process that was frozen must find that its lease is gone before it does more work.
            biased;
            lost = self.hold_lease() => Err(lost.message),
            end = work => end.map_err(|error| shorten(&error)),
            () = sleep(timeout.into()) => Err(format!("timed out after {timeout}")),
        };
        let rows = self.notes.lock().rows;
        self.handle.count_rows(rows);
        self.handle.count_end(&end);
        if rows.set_aside > 0 {
            tracing::warn!(
                job = self.handle.name(),
                rows = rows.set_aside,
                "rows were set aside; see /v1/jobs"
            );
        }
        if let Err(error) = self.log(Some(end), None).await {
            tracing::warn!(job = self.handle.name(), %error, "the end of a run was not logged");
        }
    }

    /// Ends when another run has taken over, or a little before one could.
    async fn hold_lease(&self) -> Error {
        let mut renewed = self.began;
        loop {
            match timeout_at(renewed + Duration(LEASE.0 / 10 * 9).into(), self.renew_lease()).await {
                Ok(Ok(asked)) => renewed = asked,
                Ok(Err(error)) => return error,
                Err(_) => return Code::Unavailable.error("stopped, since its lease could not be renewed"),
            }
        }
    }

    /// Gives the time from which the lease now runs, at the earliest.
    async fn renew_lease(&self) -> Result<Instant> {
        sleep(Duration(LEASE.0 / 3).into()).await;
        loop {
            let asked = Instant::now();
            match async { self.fenced().await?.commit(None).await }.await {
                Err(error) if error.code != Code::Conflict => sleep(Duration(LEASE.0 / 30).into()).await,
                outcome => return outcome.map(|_| asked),
            }
        }
    }

    pub fn context(&self) -> &JobContext {
        self.handle.context()
    }

    /// Counts from 1, over all nodes.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the run before this one is known to have no write still under way.
    pub fn follows_success(&self) -> bool {
        self.follows_success
    }

    /// What was last [remembered](Self::remember), by this run or an earlier one.
    pub fn recall<T: DeserializeOwned + Default>(&self) -> T {
        postcard::from_bytes(&self.notes.lock().memory[0]).unwrap_or_default()
    }

    /// Keeps `memory` for later runs. It is logged when this one is next confirmed, or ends.
    pub fn remember(&self, memory: &impl Serialize) {
        self.notes.lock().memory[0] = postcard::to_stdvec(memory).expect("a job's memory encodes");
    }

    /// Fails if a newer run has begun. Once it succeeds, what is remembered is on disk.
    pub async fn confirm(&self) -> Result<()> {
        self.log(None, None).await
    }

    pub fn count(&self, written: usize, missing: usize) {
        let rows = &mut self.notes.lock().rows;
        (rows.written, rows.missing) = (rows.written + written as u64, rows.missing + missing as u64);
    }

    /// Shows an operator something that was passed over, until it is retracted or pushed out.
    pub fn set_aside(&self, content: &str, reason: &str) {
        let (entry, mut notes) = (self.handle.set_aside(content, reason), self.notes.lock());
        notes.rows.set_aside += 1;
        let list = &mut notes.set_aside[0];
        list.retain(|other| other.content != entry.content);
        list.push(entry);
        list.drain(..list.len().saturating_sub(SET_ASIDE_MAX));
    }

    /// The content of all that is set aside.
    pub fn reported(&self) -> Vec<String> {
        self.notes.lock().set_aside[0].iter().map(|entry| entry.content.clone()).collect()
    }

    pub fn retract(&self, content: &str) {
        self.notes.lock().set_aside[0].retain(|entry| entry.content != content);
    }

    /// A write that takes effect only if no newer run has begun.
    pub(super) async fn fenced(&self) -> Result<Draft<'_>> {
        let rows = self.notes.lock().rows;
        let report = Report { number: self.number, rows, memory: None, set_aside: None, end: None };
        let mut draft = self.context().writer.draft();
        draft.push(Encoded::new(self.handle.command(Step::Report(report)))).await?;
        Ok(draft)
    }

    /// Logs the notes that have changed, and with them `command`.
    pub(super) async fn log(&self, end: Option<Result<(), String>>, command: Option<Command>) -> Result<()> {
        fn changed<T: Clone + PartialEq>([now, logged]: &[T; 2]) -> Option<T> {
            (now != logged).then(|| now.clone())
        }
        let (rows, memory, set_aside) = {
            let notes = self.notes.lock();
            (notes.rows, changed(&notes.memory), changed(&notes.set_aside))
        };
        let report =
            Report { number: self.number, rows, memory: memory.clone(), set_aside: set_aside.clone(), end };
        self.context()
            .writer
            .write([self.handle.command(Step::Report(report))].into_iter().chain(command), None)
            .await?;
        let mut notes = self.notes.lock();
        if let Some(memory) = memory {
            notes.memory[1] = memory;
        }
        if let Some(set_aside) = set_aside {
            notes.set_aside[1] = set_aside;
        }
        Ok(())
    }
}
