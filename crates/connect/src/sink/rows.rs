//! Writing totals and scores into rows that exist already: all that SQL and search sinks share.
//!
//! A batch goes in three steps. The target's rows are read, and thereby held. The run then logs the
//! totals that it is about to write, which fails if a newer run has begun. Only then does it write.
//! So a run that stalls before the second step writes nothing, and one that stalls after it either
//! still holds its rows, ahead of the newer run, or has lost them and is refused by the target.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use hotlist_model::limits::SHARDS;
use hotlist_model::{Duration, OwnedId, Timestamp};
use hotlist_node::jobs::{Changed, Export, Run, Scores, Stamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::columns::Columns;

/// Enough rows to share a commit, and few enough that the application does not wait on their locks.
const BATCH_ROWS: usize = 2000;
/// Each refused row is found by halving its batch. After this many, the fault is not in the rows.
const REFUSALS_MAX: usize = 100;
/// An item can reach us before its row is inserted or indexed. The newest such are looked for again.
const AWAITED_MAX: usize = 1000;
const AWAITED_FOR: Duration = Duration::hours(1);

/// A connection to a table or an index.
pub trait Table {
    /// Whether `read` makes other writers wait. If not, it must make `write` fail when one came between.
    const LOCKS: bool;

    /// What each item's row holds in the sink's columns, or `None` if it has no row.
    async fn read(&mut self, items: &[&Changed]) -> Result<Vec<Option<Held>>, Fault>;

    /// Updates these of the rows just read, if any, and lets go of them all.
    async fn write(&mut self, items: &[&Changed]) -> Result<(), Fault>;
}

/// The numbers in a row, in the order of [`Columns::names`]. What is not a number reads as infinity.
pub type Held = Vec<Option<f64>>;

pub enum Fault {
    /// Some row is to blame, and the others may pass without it.
    Row(anyhow::Error),
    Target(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Target(error.into())
    }
}

/// What one run leaves in the log for the next.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The formula that the scores came from.
    basis: u64,
    /// For each shard, the time up to which its changes are written.
    marks: Vec<Stamp>,
    awaited: Vec<(OwnedId, Timestamp)>,
}

pub struct Rows {
    pub columns: Columns,
    /// The table's name in the record of what hotlist has written where.
    identity: String,
    /// This node's last run, and the scores that it wrote. Those of a formula that reads the clock
    /// change without a stamp, so without them every row has to be compared.
    scores: Mutex<(u64, Vec<Scores>)>,
}

impl Rows {
    pub fn new(columns: Columns, identity: String) -> Self {
        Self { columns, identity, scores: Mutex::default() }
    }

    /// Writes what has changed since the last run. Each of `tables` is a connection to the same
    /// target, and is not used unless there are enough changes to need it.
    pub async fn write(&self, run: &Run, tables: &mut [impl Table]) -> Result<()> {
        let Columns { kinds, board, overwrite, .. } = &self.columns;
        let export = Export::new(&run.context().catalog(), &self.identity, kinds, board.as_deref())?;
        let mut progress: Progress = run.recall();
        let (last_run, mut scores) = std::mem::take(&mut *self.scores.lock());
        if progress.basis != export.basis || progress.marks.is_empty() {
            progress = Progress { basis: export.basis, marks: vec![Stamp::default(); SHARDS], ..progress };
        }
        if last_run + 1 != run.number() {
            scores.clear();
        }
        scores.resize_with(SHARDS, Scores::default);

        let reported = run.reported().iter().filter_map(|subject| subject.parse().ok()).collect();
        let shared = Shared { run, export, overwrite: *overwrite, reported, claiming: Default::default() };
        // Two transactions can deadlock through a table's triggers, so after a failure there is one.
        let lanes = if run.follows_success() { tables.len() } else { 1 };
        let mut writers: Vec<_> =
            tables[..lanes].iter_mut().map(|table| Writer::new(&shared, table)).collect();
        let (mut changed, mut marks) = (Vec::new(), Vec::new());
        for (shard, written) in scores.iter_mut().enumerate() {
            let awaited = progress.awaited.iter().map(|(id, _)| id).filter(|id| id.id().shard() == shard);
            let since = (progress.marks[shard], std::mem::take(written));
            let changes = run.changes(&shared.export, shard, since, awaited.cloned().collect()).await?;
            *written = changes.scores;
            changed.extend(changes.items);
            marks.push((shard, changes.stamp));
            if changed.len() < BATCH_ROWS * lanes && shard + 1 < SHARDS {
                continue;
            }
            let shares = changed.chunks(changed.len().div_ceil(lanes).max(BATCH_ROWS));
            try_join_all(writers.iter_mut().zip(shares).map(|(writer, share)| writer.write_all(share)))
                .await?;
            // A shard with a refused row keeps its mark, so the row is tried until it is taken.
            let refused = || writers.iter().flat_map(|writer| &writer.refused);
            marks.retain(|&(shard, _)| refused().all(|(id, _)| id.id().shard() != shard));
            let missing = writers.iter_mut().flat_map(|writer| writer.missing.drain(..)).collect();
            progress.advance(&marks, missing, run.context().now());
            run.remember(&progress);
            marks.clear();
            changed.clear();
        }
        writers.iter().try_for_each(|writer| writer.check(1))?;
        *self.scores.lock() = (run.number(), scores);
        Ok(())
    }
}

impl Progress {
    fn advance(&mut self, marks: &[(usize, Stamp)], missing: Vec<OwnedId>, now: Timestamp) {
        let tried = |(id, _): &mut (OwnedId, _)| marks.iter().any(|&(shard, _)| shard == id.id().shard());
        let awaited: HashMap<_, _> = self.awaited.extract_if(.., tried).collect();
        let missing = missing.into_iter().map(|id| (awaited.get(&id).copied().unwrap_or(now), id));
        self.awaited
            .extend(missing.filter(|&(since, _)| now - since < AWAITED_FOR).map(|(since, id)| (id, since)));
        self.awaited.sort_unstable_by(|a, b| (b.1, &b.0).cmp(&(a.1, &a.0)));
        self.awaited.truncate(AWAITED_MAX);
        marks.iter().for_each(|&(shard, stamp)| self.marks[shard] = stamp);
    }
}

/// What the writers of one run have in common.
struct Shared<'a> {
    run: &'a Run,
    export: Export,
    overwrite: bool,
    /// The rows that earlier runs set aside.
    reported: HashSet<OwnedId>,
    /// A run's reports must reach the log in the order in which they were made.
    claiming: tokio::sync::Mutex<()>,
}

struct Writer<'a, T> {
    shared: &'a Shared<'a>,
    table: &'a mut T,
    /// The rows of this batch that an attempt may have written before it failed.
    tried: HashSet<OwnedId>,
    missing: Vec<OwnedId>,
    refused: Vec<(OwnedId, anyhow::Error)>,
}

impl<'a, T: Table> Writer<'a, T> {
    fn new(shared: &'a Shared, table: &'a mut T) -> Self {
        Self { shared, table, tried: HashSet::new(), missing: Vec::new(), refused: Vec::new() }
    }

    /// Writes `items` in batches of equal size.
    async fn write_all(&mut self, items: &[Changed]) -> Result<()> {
        for batch in items.chunks(items.len().div_ceil(items.len() / BATCH_ROWS + 1)) {
            self.write(batch.iter().collect()).await?;
        }
        Ok(())
    }

    async fn write(&mut self, batch: Vec<&Changed>) -> Result<()> {
        self.tried.clear();
        let mut parts = vec![&batch[..]];
        while let Some(part) = parts.pop() {
            match (self.attempt(part).await, part) {
                (Ok(()), _) => {}
                (Err(Fault::Target(error)), _) => return Err(error),
                (Err(Fault::Row(error)), [item]) => self.refused.push((item.id.clone(), error)),
                (Err(Fault::Row(_)), _) => parts.extend(part.chunks(part.len().div_ceil(2))),
            }
            self.check(REFUSALS_MAX)?;
        }
        Ok(())
    }

    /// Fails if as many as `limit` rows were refused.
    fn check(&self, limit: usize) -> Result<()> {
        match &self.refused[..] {
            all @ [(id, error), ..] if all.len() >= limit => {
                bail!("item {id} was refused ({} in all): {}", all.len(), crate::describe(error))
            }
            _ => Ok(()),
        }
    }

    async fn attempt(&mut self, items: &[&Changed]) -> Result<(), Fault> {
        let Shared { run, export, overwrite, reported, claiming } = self.shared;
        let rows = match self.table.read(items).await {
            // An id that the table cannot even look for is not in it.
            Err(Fault::Row(_)) if items.len() == 1 => vec![None],
            rows => rows?,
        };
        // Without locks, an unfinished run may have a write under way that only ours can cancel.
        let trust_equal = T::LOCKS || run.follows_success();
        let (mut stale, mut foreign, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (&item, held) in items.iter().zip(&rows) {
            match held {
                None => missing.push(item.id.clone()),
                Some(held) if self.is_foreign(held, item) => match overwrite {
                    true => stale.push(item),
                    false => foreign.push(item),
                },
                Some(held) if trust_equal && is_current(held, item) => {}
                Some(_) => stale.push(item),
            }
        }
        if !stale.is_empty() {
            let _turn = claiming.lock().await;
            run.claim(export, &stale).await?;
        }
        if let Err(fault) = self.table.write(&stale).await {
            self.tried.extend(stale.iter().map(|item| item.id.clone()));
            return Err(fault);
        }

        run.count(stale.len(), missing.len());
        self.missing.extend(missing);
        for item in items.iter().filter(|item| reported.contains(&item.id)) {
            run.retract(&item.id.to_string());
        }
        for item in foreign {
            let reason =
                "left alone: its row holds totals that hotlist neither wrote nor was given as `counts`";
            run.set_aside(&item.id.to_string(), reason);
        }
        Ok(())
    }

    /// Whether a row holds a total that hotlist cannot account for.
    fn is_foreign(&self, held: &Held, item: &Changed) -> bool {
        let tried = self.tried.contains(&item.id);
        let ours =
            item.totals.iter().map(|total| if tried { total.known.max(total.count) } else { total.known });
        held.iter().zip(ours).any(|(held, ours)| held.is_some_and(|held| held > ours as f64))
    }
}

fn is_current(held: &Held, item: &Changed) -> bool {
    held.iter().zip(values(item)).all(|(held, value)| value.is_none_or(|value| *held == value.as_f64()))
}

/// What goes in each of [`Columns::names`]. A column for which the item has no score is left as it is.
pub fn values(item: &Changed) -> impl Iterator<Item = Option<Number>> {
    item.totals.iter().map(|total| Some(total.count.into())).chain([item.score.and_then(Number::from_f64)])
}
