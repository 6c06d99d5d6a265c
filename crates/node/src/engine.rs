//! The engine thread. It owns the state, and takes turns: apply entries, or answer a query.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use arc_swap::ArcSwap;
use hotlist_engine::{Blocklists, Catalog, Entry, Outcome, State};
use hotlist_model::{Code, Error, Result};
use hotlist_store::Position;
use tokio::sync::{oneshot, watch};

use crate::queues::Gates;

/// Where the outcome of a write goes.
pub type Reply = oneshot::Sender<Result<Outcome>>;

/// A logged entry, with a reply for each of its writes if they came from this node.
pub struct Logged {
    pub position: Position,
    pub entry: Entry,
    pub replies: Vec<Reply>,
}

enum Turn {
    Apply(Logged),
    Query(Box<dyn FnOnce(&mut State) + Send>),
    Replace(Box<State>, Position),
}

/// What other threads may see of the state without taking a turn. It is brought up to date before
/// any write is acknowledged.
pub struct Published {
    pub catalog: ArcSwap<Catalog>,
    pub blocklists: ArcSwap<Blocklists>,
    pub position: watch::Sender<Position>,
    pub queues: Gates,
    /// Goes up whenever all cached lists are outdated.
    epoch: AtomicU64,
    /// Goes up whenever the state is replaced by one loaded afresh.
    generation: AtomicU64,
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
    /// Every sender waits for its turn before it sends much more, which bounds the channel.
    turns: mpsc::Sender<Turn>,
    pub published: Arc<Published>,
}

impl Engine {
    pub fn start(state: State, position: Position) -> Self {
        let published = Arc::new(Published {
            catalog: state.catalog().clone().into(),
            blocklists: ArcSwap::from_pointee(state.blocklists().clone()),
            position: watch::Sender::new(position),
            queues: Gates::default(),
            epoch: AtomicU64::new(0),
            generation: AtomicU64::new(0),
        });
        published.queues.post_all(&state);
        let (turns, inbox) = mpsc::channel();
        let thread = Thread { state, published: published.clone() };
        std::thread::Builder::new()
            .name("engine".into())
            .spawn(|| thread.run(inbox))
            .expect("a thread starts");
        Self { turns, published }
    }

    pub fn apply(&self, logged: Logged) {
        self.turns.send(Turn::Apply(logged)).ok();
    }

    pub fn replace(&self, state: State, position: Position) {
        self.turns.send(Turn::Replace(Box::new(state), position)).ok();
    }

    pub async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let turn = move |state: &mut State| {
            if !reply.is_closed() {
                reply.send(read(state)).ok();
            }
        };
        self.turns.send(Turn::Query(Box::new(turn))).ok();
        answer.await.map_err(|_| stopped())
    }
}

pub fn stopped() -> Error {
    Code::Unavailable.error("the node has stopped")
}

struct Thread {
    state: State,
    published: Arc<Published>,
}

impl Thread {
    fn run(mut self, inbox: mpsc::Receiver<Turn>) {
        while let Ok(first) = inbox.recv() {
            // Entries that are waiting side by side are applied together, a shard at a time.
            let mut waiting = Vec::new();
            for turn in std::iter::once(first).chain(inbox.try_iter()).collect::<Vec<_>>() {
                match turn {
                    Turn::Apply(logged) => waiting.push(logged),
                    Turn::Query(read) => {
                        self.apply(&mut waiting);
                        read(&mut self.state);
                    }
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
    }

    fn apply(&mut self, waiting: &mut Vec<Logged>) {
        let Some(position) = waiting.last().map(|logged| logged.position) else { return };
        let (entries, replies): (Vec<_>, Vec<_>) =
            waiting.drain(..).map(|logged| (logged.entry, logged.replies)).unzip();
        let epoch = self.state.epoch();
        let mut outcomes = self.state.apply(&entries).into_iter();
        self.published.queues.post(&self.state, &entries);
        self.publish(position, self.state.epoch() != epoch);
        for (entry, replies) in entries.iter().zip(replies) {
            let mut replies = replies.into_iter();
            for outcome in outcomes.by_ref().take(entry.writes.len()) {
                replies.next().map(|reply| reply.send(outcome));
            }
        }
    }

    fn publish(&self, position: Position, outdates_lists: bool) {
        if outdates_lists {
            self.published.catalog.store(self.state.catalog().clone());
            self.published.epoch.fetch_add(1, Ordering::Release);
        }
        self.published.position.send_replace(position);
    }
}
