//! The follower: the one task that applies entries, so that it alone keeps their order.
//!
//! An entry of this node's own is applied from memory if it is the next. Otherwise, and in a cluster
//! also every few milliseconds, the follower reads the log from the store.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hotlist_engine::{Entry, Sequenced, State};
use hotlist_model::{Code, Result, Timestamp};
use hotlist_store::Position;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::item_thread::Unfinished;
use super::{Definitions, Replica};
use crate::log::{Notice, OwnEntry, Reader, Reply, decode_entry};
use crate::memory::{Reservation, StatePart};

/// How often a node looks for the entries of others, when it has none of its own to append.
const POLL_PERIOD: Duration = Duration::from_millis(25);
/// A node that only appends would otherwise never read the database's clock.
const CLOCK_PERIOD: Duration = Duration::from_secs(1);
/// While the database is unavailable, the period doubles up to this many times.
const DOUBLINGS_MAX: u32 = 3;

struct Follower {
    replica: Replica,
    reader: Reader,
    /// When the log was last seen to end, or failed to be.
    polled_at: Instant,
    clock_read_at: Instant,
    /// The reads that have failed in a row.
    failures: u32,
}

pub async fn run(replica: Replica, reader: Reader, mut inbox: mpsc::UnboundedReceiver<Notice>) {
    let now = Instant::now();
    let mut follower = Follower { replica, reader, polled_at: now, clock_read_at: now, failures: 0 };
    let (mut notices, mut syncs) = (Vec::new(), Vec::new());
    loop {
        let receive = inbox.recv_many(&mut notices, usize::MAX);
        match follower.poll_due_at() {
            Some(deadline) => drop(timeout_at(deadline, receive).await),
            None => drop(receive.await),
        }
        for notice in notices.drain(..) {
            match notice {
                Notice::Appended { entry, weight, began } => follower.follow_own(&entry, weight, began).await,
                Notice::Barrier(reply) => drop(reply.send(Ok(()))),
                Notice::Sync(reply) => syncs.push(reply),
                Notice::Closed => return,
            }
        }
        if !syncs.is_empty() || follower.poll_due_at().is_some_and(|due| due <= Instant::now()) {
            let followed = follower.follow().await;
            syncs.drain(..).for_each(|reply| drop(reply.send(followed.clone())));
        }
    }
}

impl Follower {
    /// When to read the log, if there can be anything in it that this node has not been told of.
    fn poll_due_at(&self) -> Option<Instant> {
        let store = &self.reader.store;
        let due = self.polled_at + POLL_PERIOD * (1 << self.failures.min(DOUBLINGS_MAX));
        let wants_clock = store.has_clock() && self.failures == 0;
        (self.failures > 0 || store.is_shared())
            .then(|| if wants_clock { due.min(self.clock_read_at + CLOCK_PERIOD) } else { due })
    }

    async fn follow_own(&mut self, entry: &hotlist_store::Entry, weight: u64, began: Timestamp) {
        let (replica, position) = (self.replica.clone(), entry.position);
        if self.reader.is_next(entry)
            && let Some(OwnEntry { writes, replies, growth }) = replica.0.log.take_own_entry(position.id)
        {
            replica.apply(
                position,
                Entry { time: entry.time, seed: position.id, writes },
                replies,
                growth,
                weight,
            );
            replica.0.progress.reach(began);
            (self.reader.position, self.polled_at, self.failures) = (position, Instant::now(), 0);
        } else if replica.0.log.has_own_entry(position.id) {
            self.follow().await.ok();
            // If it was not found, dropping it tells its writers that the outcome is unknown.
            replica.0.log.take_own_entry(position.id);
        }
        replica.0.log.followed();
    }

    /// Applies all that is in the log.
    async fn follow(&mut self) -> Result<()> {
        let began = self.replica.0.time.now();
        let followed = self.read_to_head().await;
        match &followed {
            Ok(()) => self.replica.0.progress.reach(began),
            Err(error) => self.replica.0.progress.fail(error.clone()),
        }
        self.failures = if followed.is_ok() { 0 } else { self.failures.saturating_add(1) };
        self.polled_at = Instant::now();
        followed
    }

    async fn read_to_head(&mut self) -> Result<()> {
        let replica = self.replica.clone();
        let shared = &replica.0;
        loop {
            let asked = shared.time.ask();
            let Some(segment) = self.reader.next(decode_entry).await? else {
                Box::pin(self.reload()).await?;
                continue;
            };
            if let Some(reading) = segment.database_time {
                shared.time.follow_database(reading, asked);
                self.clock_read_at = Instant::now();
            }
            let weight = segment.weight / segment.entries.len().max(1) as u64;
            for (position, entry) in segment.entries {
                let (replies, growth) = match shared.log.take_own_entry(position.id) {
                    Some(own) => (own.replies, own.growth),
                    None => (Vec::new(), vec![replica.charge(&entry)]),
                };
                shared.time.reach(entry.time);
                replica.apply(position, entry, replies, growth, weight);
            }
            if segment.reaches_head {
                return Ok(());
            }
            // Read no further ahead of the threads than one segment.
            shared.backlog.wait_for_room(usize::MAX).await;
            shared.queues.ask(|_| ()).await?;
        }
    }

    /// Lists are served from the old state meanwhile, if there is the memory for both.
    async fn reload(&mut self) -> Result<()> {
        let (replica, cause) = (&self.replica, "the log no longer goes on from this node's state");
        let shared = &replica.0;
        shared.progress.fail(Code::Unavailable.error(format_args!("{cause}, so it is loading that afresh")));
        let mut second_state = shared.memory.reservation();
        if second_state.grow(shared.memory.state_bytes() * 2).is_err() {
            shared.progress.set_unloaded(true);
            let State { items, queues, .. } = State::default();
            shared.items.ask(|thread| thread.items = items).await?;
            shared.queues.ask(|thread| thread.queues = queues).await?;
        }
        let mut recovered = super::recover(&self.reader.store).await?;
        recovered.withdraw_damaged_checkpoints().await;
        shared.log_size.replace(&recovered.log_size);
        self.reader = recovered.reader;
        replica.replace(*recovered.state, self.reader.position).await
    }
}

impl Replica {
    /// Applies one entry to the sequencer, and hands the threads their work.
    fn apply(
        &self,
        position: Position,
        entry: Entry,
        replies: Vec<Option<Reply>>,
        growth: Vec<Reservation>,
        weight: u64,
    ) {
        let shared = &self.0;
        let growth = Arc::new(shared.memory.join(growth));
        let sequenced = &mut *shared.sequenced.lock();
        debug_assert_eq!(position.seq, sequenced.position.seq + 1, "entries are applied in order");
        let (sequencer, since) = (&mut sequenced.sequencer, shared.time.now());
        let epoch = sequencer.epoch();
        let Sequenced { mut outcomes, queue_writes, item_work } = sequencer.apply(entry);
        sequenced.position = position;
        shared.log_size.add(weight);

        // Even work with no changes tells the shards how far the log has come.
        let unfinished = (!item_work.is_empty()).then(|| Unfinished {
            since,
            backlog: shared.backlog.add(weight),
            growth: growth.clone(),
        });
        shared.items.send(move |thread| thread.take(item_work, unfinished));
        if sequencer.epoch() != epoch {
            shared.definitions.store(Definitions::of(sequencer));
            shared.epoch.fetch_add(1, Ordering::Release);
        }
        if growth.bytes() > shared.memory.report_interval() {
            shared.memory.report(StatePart::Sequencer, sequencer.memory().total());
        }

        // A write that defines a queue has its outcome already, but must not be answered before the queue exists.
        let defines_queue = queue_writes.iter().any(|write| write.answers.is_none());
        let mut replies = replies;
        if !defines_queue {
            answer(&mut replies, &mut outcomes);
        }
        if !queue_writes.is_empty() {
            shared.queues.send(move |thread| {
                for write in queue_writes {
                    let (index, outcome) = (write.answers, thread.apply(write));
                    index.inspect(|&index| outcomes[index] = Some(outcome));
                }
                drop(growth);
                answer(&mut replies, &mut outcomes);
            });
        }
    }

    /// Another node has checked that this entry fits. It is charged here until it is applied.
    fn charge(&self, entry: &Entry) -> Reservation {
        let mut growth = self.0.memory.reservation();
        let commands = entry.writes.iter().flat_map(|write| &write.commands);
        growth.grow_regardless(commands.map(|command| command.growth().bytes).sum());
        growth
    }

    async fn replace(&self, State { sequencer, items, queues }: State, position: Position) -> Result<()> {
        let (shared, time) = (&self.0, sequencer.stamp().time());
        shared.time.reach(time);
        let replaced = {
            let sequenced = &mut *shared.sequenced.lock();
            shared.definitions.store(Definitions::of(&sequencer));
            (sequenced.sequencer, sequenced.position) = (sequencer, position);
            sequenced.generation += 1;
            shared.items.send(move |thread| {
                thread.items = items;
                thread.report_size();
            });
            shared.epoch.fetch_add(1, Ordering::Release);
            shared.queues.ask(move |thread| thread.replace(queues, time))
        };
        replaced.await?;
        shared.progress.set_unloaded(false);
        Ok(())
    }
}

/// Sends each outcome that is known to the writer who is waiting for it, if there is one.
fn answer(replies: &mut [Option<Reply>], outcomes: &mut [Option<Result<hotlist_engine::Outcome>>]) {
    for (reply, outcome) in replies.iter_mut().zip(outcomes) {
        if let Some(outcome) = outcome.take()
            && let Some(reply) = reply.take()
        {
            reply.send(outcome);
        }
    }
}
