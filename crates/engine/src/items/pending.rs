//! One shard's line of tasks that are logged and not yet done.
//!
//! A step has two phases. First, one shard after another, it [readies](Pending::ready) the tasks that
//! fit its budget, which is where they may change what shards share, such as the names. Then the
//! shards [run](Pending::run) them side by side. Work is measured in events: a task costs as many as
//! could be counted in its time, which is about 30 ns each.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use hotlist_model::{BodyId, ItemPatch, Kind, OwnedId};
use rapidhash::v3::RapidSecrets;

use super::purge::Purge;
use crate::names::{Label, Names, Released};
use crate::shard::{EventSlice, Shard, Shared};
use crate::{Catalog, Stamp};

/// The cost of creating or changing an item, and of the other rows that need one look-up.
const PUT_COST: usize = 12;
const LOOKUP_COST: usize = 3;

/// One shard's part of a command.
pub enum Task {
    Events(EventSlice),
    /// It has `labels` for the names in its patches once it is ready.
    Put {
        patches: Vec<ItemPatch<BodyId>>,
        creates: bool,
        labels: Option<Vec<Label>>,
    },
    Delete(OwnedId),
    /// Totals that were read from this database.
    Import(Arc<str>, Vec<(OwnedId, Kind, i64)>),
    /// Totals that are to be written to this table.
    Claim(Arc<str>, Vec<(OwnedId, Kind, i64)>),
    /// Withdraws votes. It goes through the shard's tables of votes, over several steps if need be.
    Purge {
        purge: Arc<Purge>,
        tables_done: usize,
    },
    /// Drops what has run out, and with `sweep` also frees the slots of dropped items.
    Tidy {
        sweep: bool,
    },
    /// The tasks after this one see another catalog.
    Redefine(Arc<Catalog>),
    /// Adds the shard's digest to a sum, unless its reader has gone.
    Digest(Weak<AtomicU64>),
}

pub struct Pending {
    /// Oldest first.
    tasks: VecDeque<(Stamp, Task)>,
    /// The rows of the events among them.
    pub event_rows: usize,
    /// The stamp of the latest task that is not events, until it is done. Only events may wait for their turn.
    pub urgent_through: Option<Stamp>,
    /// The catalog as of the first task.
    catalog: Arc<Catalog>,
    /// Changes up to this stamp are left out, since the shard's checkpoint already holds them.
    pub skips_through: Stamp,
}

impl Pending {
    pub fn new(catalog: &Arc<Catalog>, skips_through: Stamp) -> Self {
        Self {
            tasks: VecDeque::new(),
            event_rows: 0,
            urgent_through: None,
            catalog: catalog.clone(),
            skips_through,
        }
    }

    pub fn push(&mut self, stamp: Stamp, task: Task) {
        match &task {
            Task::Redefine(_) | Task::Digest(_) => self.urgent_through = Some(stamp),
            _ if stamp <= self.skips_through => return,
            Task::Events(slice) => self.event_rows += slice.rows(),
            _ => self.urgent_through = Some(stamp),
        }
        self.tasks.push_back((stamp, task));
    }

    /// The stamp of the oldest task.
    pub fn oldest(&self) -> Option<Stamp> {
        self.tasks.front().map(|&(stamp, _)| stamp)
    }

    /// Readies the tasks up to `goal` that fit `budget`, and gives their number and cost. Any events
    /// that follow them come along, since counting more at a time is quicker.
    pub fn ready(
        &mut self,
        goal: Stamp,
        budget: usize,
        shard: &Shard,
        names: &mut Names,
        salt: &RapidSecrets,
    ) -> (usize, usize) {
        let (mut count, mut cost) = (0, 0);
        for (stamp, task) in &mut self.tasks {
            if cost >= budget || (*stamp > goal && !matches!(task, Task::Events(_))) {
                break;
            }
            cost += match task {
                Task::Events(slice) => slice.rows(),
                Task::Put { patches, labels, .. } => {
                    labels.get_or_insert_with(|| names.acquire(patches));
                    patches.len() * PUT_COST
                }
                Task::Delete(_) | Task::Redefine(_) => PUT_COST,
                Task::Import(_, totals) | Task::Claim(_, totals) => totals.len() * LOOKUP_COST,
                Task::Purge { purge, .. } => {
                    cost += purge.prepare(budget, salt);
                    if purge.fingerprints().is_none() {
                        break;
                    }
                    shard.votes.len().min(budget)
                }
                // A sweep or a digest goes through the votes as well.
                Task::Tidy { sweep: false } if self.catalog.settings().retention.is_none() => {
                    shard.items.len() / 4
                }
                Task::Tidy { .. } | Task::Digest(_) => {
                    shard.items.len() * LOOKUP_COST + shard.votes.len() / 2
                }
            };
            count += 1;
        }
        (count, cost)
    }

    /// Does the first `count` tasks, which are ready. It stops early at a purge that needs more than `budget`.
    pub fn run(
        &mut self,
        count: usize,
        budget: usize,
        shard: &mut Shard,
        names: &Names,
        salt: &RapidSecrets,
    ) -> Released {
        let (mut released, mut events, left) = (Released::default(), Vec::new(), self.tasks.len() - count);
        while self.tasks.len() > left {
            let (stamp, task) = self.tasks.pop_front().expect("more than `left` are there");
            let shared = || Shared::new(&self.catalog, names, salt);
            match task {
                Task::Events(slice) => {
                    self.event_rows -= slice.rows();
                    events.push((stamp, slice));
                    if self.tasks.len() == left || !matches!(self.tasks.front(), Some((_, Task::Events(_)))) {
                        shard.count(&std::mem::take(&mut events), &shared());
                    }
                }
                Task::Put { patches, creates, labels } => {
                    let labels = labels.expect("the task is ready");
                    shard.put(&patches, &labels, creates, stamp, &shared(), &mut released);
                }
                Task::Delete(id) => shard.delete(id.id(), stamp, &mut released),
                Task::Import(database, totals) => {
                    totals
                        .iter()
                        .for_each(|(id, kind, total)| shard.import(&database, id.id(), *kind, *total, stamp));
                }
                Task::Claim(table, totals) => {
                    totals.iter().for_each(|(id, kind, total)| shard.claim(&table, id.id(), *kind, *total));
                }
                Task::Purge { purge, tables_done } => {
                    let actors = purge.fingerprints().expect("the task is ready");
                    if let Some(tables_done) = shard.purge(actors, tables_done, budget, stamp) {
                        self.tasks.push_front((stamp, Task::Purge { purge, tables_done }));
                        break;
                    }
                }
                Task::Tidy { sweep } => {
                    shard.tidy(stamp.time(), self.catalog.settings(), sweep, &mut released)
                }
                Task::Redefine(catalog) => {
                    self.catalog = catalog;
                    shard.cache.forget_scores();
                }
                Task::Digest(sum) => {
                    _ = sum.upgrade().map(|sum| sum.fetch_add(shard.digest(names), Ordering::Relaxed))
                }
            }
        }
        self.urgent_through =
            self.urgent_through.filter(|&urgent| self.oldest().is_some_and(|oldest| oldest <= urgent));
        released
    }
}
