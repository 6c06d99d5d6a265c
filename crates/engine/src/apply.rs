//! Applying the log to the state.

use std::sync::Arc;

use hotlist_model::limits::SHARDS;
use hotlist_model::{BodyId, Change, Duration, ItemPatch, Result};
use rayon::prelude::*;

use crate::shard::{EventRun, Task, shards_per_thread};
use crate::{
    ACTORS, AUTHORS, Accepted, BlocklistChange, Catalog, Command, Entry, Outcome, Stamp, State, Write,
};

/// How many items have their memory asked for at a time.
const PREFETCHED_ROWS: usize = 64;

/// The tasks of one call to [`State::apply`], by shard, so that the shards can work side by side.
struct Backlog<'a> {
    tasks: [Vec<(Stamp, Task<'a>)>; SHARDS],
    rows: usize,
}

impl<'a> Backlog<'a> {
    fn push(&mut self, shard: usize, stamp: Stamp, task: Task<'a>) {
        self.rows += task.rows();
        self.tasks[shard].push((stamp, task));
    }
}

impl State {
    /// Applies entries in log order, and gives the outcome of each of their writes.
    pub fn apply(&mut self, entries: &[Entry]) -> Vec<Result<Outcome>> {
        let outcomes = self.take_in(entries);
        self.count_in_turn(usize::MAX, || false);
        outcomes
    }

    /// The same, but it is left to the caller to [count](Self::count_in_turn) soon. Reads that
    /// come before that are right all the same.
    pub fn take_in(&mut self, entries: &[Entry]) -> Vec<Result<Outcome>> {
        let mut backlog = Backlog { tasks: [const { Vec::new() }; SHARDS], rows: 0 };
        let mut outcomes = Vec::new();
        for entry in entries {
            self.advance(entry, &mut backlog);
            outcomes.extend(entry.writes.iter().map(|write| self.write(write, entry.seed, &mut backlog)));
        }
        self.settle(&mut backlog);
        outcomes
    }

    /// Moves to the time of `entry`, and drops what has run out by then.
    fn advance(&mut self, entry: &Entry, backlog: &mut Backlog) {
        self.salt.get_or_insert(entry.seed);
        let before = self.stamp.time();
        self.stamp = self.stamp.next(entry.time);
        let (now, period) = (self.stamp.time(), self.catalog.tidy_period());
        if now.floor(period) > before.floor(period) {
            // Freeing memory is slow, so the shards and the parts of a blocklist take turns.
            let turn = (now.0 / Duration::minutes(1).0) as usize;
            (0..SHARDS).for_each(|shard| {
                backlog.push(shard, self.stamp, Task::Tidy { sweep: shard == turn % SHARDS })
            });
            self.blocklists.tidy(turn, now);
            self.receipts.tidy(now);
            self.clocks.clear();
            self.settle(backlog);
        }
    }

    fn write<'a>(&mut self, write: &'a Write, seed: u64, backlog: &mut Backlog<'a>) -> Result<Outcome> {
        if let Some(answer) = write.idempotency.and_then(|key| self.receipt(key)) {
            return answer;
        }
        let outcome = write
            .commands
            .iter()
            .try_fold(Outcome::Done, |_, command| self.command(command, seed, backlog))?;
        if let Some(key) = write.idempotency.filter(|_| !outcome.is_empty_lease()) {
            self.receipts.record(key, &outcome, self.stamp.time());
        }
        Ok(outcome)
    }

    fn command<'a>(&mut self, command: &'a Command, seed: u64, backlog: &mut Backlog<'a>) -> Result<Outcome> {
        let stamp = self.stamp;
        match command {
            Command::Events(batch) => {
                let batch = self.blocklists.read(ACTORS, |blocked| batch.rechecked(blocked, stamp.time()))?;
                for (shard, run) in EventRun::all_of(&batch) {
                    self.rotation.rows += run.rows();
                    backlog.push(shard, stamp, Task::Events(run));
                }
                self.events += batch.accepted.accepted;
                return Ok(Outcome::Accepted(batch.accepted));
            }
            Command::Items(patches) => {
                self.learn_names(patches)?;
                patches.iter().for_each(|patch| backlog.push(patch.id.id().shard(), stamp, Task::Put(patch)));
                return Ok(Outcome::Accepted(Accepted { accepted: patches.len() as u64, blocked: 0 }));
            }
            Command::Patch(patch) => {
                self.learn_names(std::slice::from_ref(patch))?;
                backlog.push(patch.id.id().shard(), stamp, Task::Patch(patch));
            }
            Command::Delete(id) => backlog.push(id.id().shard(), stamp, Task::Delete(id.id())),
            Command::Configure(settings) => {
                self.redefine(self.catalog.configured(settings)?, backlog);
                self.define_configured_queues(seed)?;
            }
            Command::Board(name, spec) => {
                self.redefine(self.catalog.with_board(name, spec.as_deref())?, backlog)
            }
            Command::Blocklist(change) => self.block(change, backlog)?,
            Command::Queue(command) => return self.queue_command(command, seed).map(Outcome::Queue),
            Command::Job(name, step) => return self.job_step(name, step).map(|()| Outcome::Done),
            Command::Import(import) => {
                for total in &import.totals {
                    backlog.push(total.0.id().shard(), stamp, Task::Import(&import.database, total));
                }
                return Ok(Outcome::Done);
            }
            Command::Claim(claim) => {
                for total in &claim.totals {
                    backlog.push(total.0.id().shard(), stamp, Task::Claim(&claim.table, total));
                }
                return Ok(Outcome::Done);
            }
        }
        self.epoch += 1;
        Ok(Outcome::Done)
    }

    fn learn_names(&mut self, patches: &[ItemPatch<BodyId>]) -> Result<()> {
        self.blocklists.read(AUTHORS, |blocked| {
            for patches in patches.chunks(PREFETCHED_ROWS) {
                self.names.prefetch(patches);
                for patch in patches {
                    let by_blocked_author = self.names.learn(patch, blocked, self.stamp.time());
                    self.epoch += u64::from(by_blocked_author || patch.hidden == Change::Set(true));
                }
            }
        })
    }

    fn redefine(&mut self, catalog: Catalog, backlog: &mut Backlog) {
        self.settle(backlog);
        self.all_shards();
        self.catalog = Arc::new(catalog);
        self.forget_scores();
    }

    fn block<'a>(&mut self, change: &'a BlocklistChange, backlog: &mut Backlog<'a>) -> Result<()> {
        let now = self.stamp.time();
        self.blocklists.change(change, now);
        if change.list == AUTHORS {
            let changed = change.add.iter().chain(change.remove.iter());
            self.blocklists.read(AUTHORS, |blocked| self.names.recheck(changed, blocked, now))?;
            self.forget_scores();
        }
        if change.list == ACTORS && change.purge {
            let (_, shared) = self.split();
            let actors: Arc<hashbrown::HashSet<_>> =
                Arc::new(change.add.iter().map(|id| id.fingerprint(&shared.salt)).collect());
            (0..SHARDS).for_each(|shard| backlog.push(shard, self.stamp, Task::Purge(actors.clone())));
        }
        Ok(())
    }

    fn forget_scores(&mut self) {
        self.shards.iter_mut().for_each(|shard| shard.cache.forget_scores());
    }

    /// Has every shard work off its backlog.
    fn settle(&mut self, backlog: &mut Backlog) {
        let rows = std::mem::take(&mut backlog.rows);
        let (shards, shared) = self.split();
        let work = shards.par_iter_mut().zip(&mut backlog.tasks).with_min_len(shards_per_thread(rows));
        work.for_each(|(shard, tasks)| {
            let puts = tasks
                .iter()
                .filter_map(|(_, task)| if let Task::Put(patch) = task { Some(patch.id.id()) } else { None });
            shard.items.prefetch(puts.take(PREFETCHED_ROWS));
            tasks.drain(..).for_each(|(stamp, task)| shard.apply(task, stamp, &shared))
        });
    }
}
