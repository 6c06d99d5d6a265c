//! The engine thread. It owns the state, and takes turns: apply entries, or answer a query.
//!
//! Work that nobody waits for comes in short steps: counting events, and chores such as encoding a
//! shard. One step is taken between two rounds of the other turns, so a reader never finds more
//! than one in its way, and counting stops early for it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use hotlist_engine::{Blocklists, Catalog, Entry, State};
use hotlist_model::{Code, Error, Result};
use hotlist_store::Position;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::log::Reply;
use crate::queues::Gates;

/// With more than this weight of entries ahead of it, a write waits for the engine. It is what a
/// reader may find in its way: about ten milliseconds.
const BACKLOG_WEIGHT_MAX: u64 = 1 << 20;

struct Unapplied {
    position: Position,
    entry: Entry,
    /// For each write, where its outcome is still to go.
    replies: Vec<Option<Reply>>,
    weight: u64,
}

type Work = Box<dyn FnOnce(&mut State) + Send>;

enum Turn {
    Apply(Unapplied),
    Query(Work),
    Chore(Work),
    Replace(Box<State>, Position),
}

/// What other threads may see of the state without taking a turn. It is brought up to date before
/// any write that changes it is acknowledged.
pub struct Published {
    pub catalog: ArcSwap<Catalog>,
    pub blocklists: ArcSwap<Blocklists>,
    pub position: Mutex<Position>,
    pub queues: Gates,
    /// Goes up whenever all cached lists are outdated.
    epoch: AtomicU64,
    /// Goes up whenever the state is replaced by one loaded afresh.
    generation: AtomicU64,
    /// The weight of the entries that wait for the thread.
    backlog: AtomicU64,
    /// How many queries do.
    queries: AtomicU64,
}

impl Published {
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }
}

/// The thread ends when this is dropped.
pub struct Engine {
    /// Senders wait for their turn once there is a backlog, which bounds the channel.
    turns: mpsc::UnboundedSender<Turn>,
    pub published: Arc<Published>,
}

impl Engine {
    pub fn start(state: State, position: Position) -> Self {
        let published = Arc::new(Published {
            catalog: state.catalog().clone().into(),
            blocklists: ArcSwap::from_pointee(state.blocklists().clone()),
            position: Mutex::new(position),
            queues: Gates::default(),
            epoch: AtomicU64::new(0),
            generation: AtomicU64::new(0),
            backlog: AtomicU64::new(0),
            queries: AtomicU64::new(0),
        });
        published.queues.post_all(&state);
        let (turns, inbox) = mpsc::unbounded_channel();
        let thread =
            Thread { state, published: published.clone(), uncounted_weight: 0, chores: VecDeque::new() };
        std::thread::Builder::new()
            .name("engine".into())
            .spawn(|| thread.run(inbox))
            .expect("a thread starts");
        Self { turns, published }
    }

    /// Hands over a logged entry, with a reply for each of its writes if they came from this node.
    ///
    /// A write whose outcome is known already is answered here. Every later query still finds it
    /// applied, since turns are taken in order.
    pub fn apply(&self, position: Position, entry: Entry, replies: Vec<Reply>, weight: u64) {
        let keeps_up = self.published.backlog.fetch_add(weight, Ordering::Relaxed) < BACKLOG_WEIGHT_MAX;
        let mut answers = Vec::with_capacity(replies.len());
        let replies = replies.into_iter().zip(&entry.writes).map(|(reply, write)| {
            let Some(outcome) = write.foregone_outcome().filter(|_| keeps_up) else { return Some(reply) };
            answers.push((reply, outcome));
            None
        });
        let replies = replies.collect();
        self.turns.send(Turn::Apply(Unapplied { position, entry, replies, weight })).ok();
        answers.into_iter().for_each(|(reply, outcome)| reply.send(Ok(outcome)));
    }

    pub fn replace(&self, state: State, position: Position) {
        self.turns.send(Turn::Replace(Box::new(state), position)).ok();
    }

    pub async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        self.published.queries.fetch_add(1, Ordering::Relaxed);
        self.ask(Turn::Query, read).await
    }

    /// A query that lets all others go first.
    pub async fn chore<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        self.ask(Turn::Chore, work).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        sort: fn(Work) -> Turn,
        read: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let turn = move |state: &mut State| {
            if !reply.is_closed() {
                reply.send(read(state)).ok();
            }
        };
        self.turns.send(sort(Box::new(turn))).ok();
        answer.await.map_err(|_| stopped())
    }
}

pub fn stopped() -> Error {
    Code::Unavailable.error("the node has stopped")
}

struct Thread {
    state: State,
    published: Arc<Published>,
    /// Of the entries since the shards last had their turn to count.
    uncounted_weight: u64,
    chores: VecDeque<Work>,
}

impl Thread {
    fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Turn>) {
        let (mut turns, mut counted_last) = (Vec::new(), false);
        loop {
            let is_idle = self.chores.is_empty() && !self.state.is_due_to_count();
            if (is_idle || !inbox.is_empty()) && inbox.blocking_recv_many(&mut turns, usize::MAX) == 0 {
                return;
            }
            self.take(&mut turns);
            // When both are waiting, counting and chores take turns.
            let counts = self.state.is_due_to_count() && (self.chores.is_empty() || !counted_last);
            match self.chores.pop_front_if(|_| !counts) {
                Some(chore) => chore(&mut self.state),
                None => self.count(),
            }
            counted_last = counts;
        }
    }

    fn count(&mut self) {
        let Published { queries, backlog, .. } = &*self.published;
        if self.state.count_in_turn(1, || queries.load(Ordering::Relaxed) > 0) {
            backlog.fetch_sub(std::mem::take(&mut self.uncounted_weight), Ordering::Relaxed);
        }
    }

    fn take(&mut self, turns: &mut Vec<Turn>) {
        // Entries that are waiting side by side are applied together, a shard at a time.
        let mut waiting = Vec::new();
        for turn in turns.drain(..) {
            match turn {
                Turn::Apply(unapplied) => waiting.push(unapplied),
                Turn::Query(read) => {
                    self.published.queries.fetch_sub(1, Ordering::Relaxed);
                    self.apply(&mut waiting);
                    read(&mut self.state);
                }
                Turn::Chore(work) => self.chores.push_back(work),
                Turn::Replace(state, position) => {
                    self.apply(&mut waiting);
                    self.state = *state;
                    self.published.blocklists.store(Arc::new(self.state.blocklists().clone()));
                    self.published.queues.post_all(&self.state);
                    self.published.generation.fetch_add(1, Ordering::Release);
                    self.publish(position, true);
                }
            }
        }
        self.apply(&mut waiting);
    }

    fn apply(&mut self, waiting: &mut Vec<Unapplied>) {
        let Some(position) = waiting.last().map(|last| last.position) else { return };
        self.uncounted_weight += waiting.iter().map(|unapplied| unapplied.weight).sum::<u64>();
        let (entries, replies): (Vec<_>, Vec<_>) =
            waiting.drain(..).map(|unapplied| (unapplied.entry, unapplied.replies)).unzip();
        let epoch = self.state.epoch();
        let mut outcomes = self.state.take_in(&entries).into_iter();
        self.published.queues.post(&self.state, &entries);
        self.publish(position, self.state.epoch() != epoch);
        for (entry, replies) in entries.iter().zip(replies) {
            let mut replies = replies.into_iter();
            for outcome in outcomes.by_ref().take(entry.writes.len()) {
                if let Some(reply) = replies.next().flatten() {
                    reply.send(outcome);
                }
            }
        }
    }

    fn publish(&self, position: Position, outdates_lists: bool) {
        if outdates_lists {
            self.published.catalog.store(self.state.catalog().clone());
            self.published.epoch.fetch_add(1, Ordering::Release);
        }
        *self.published.position.lock() = position;
    }
}
