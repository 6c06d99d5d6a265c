//! A thread that owns a state machine, and runs closures on it in the order in which they were sent.
//!
//! Work that nobody waits for comes in short steps: the machine's own pending work, and background
//! reads such as encoding a shard. One step is taken between two rounds of messages, so a reader never
//! finds more than one in its way, and a step may end early when it sees that a reader has come.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use hotlist_model::{Result, Timestamp};
use tokio::sync::{mpsc, oneshot};

use crate::tasks::stopped;
use crate::time::Time;

pub trait Machine: Send + 'static {
    /// Called after each round of messages and after each step. If work is pending, it says since when.
    fn settle(&mut self) -> Option<Timestamp>;

    /// Does a little of the pending work. `is_wanted` says whether a reader is waiting.
    fn step(&mut self, _is_wanted: &(dyn Fn() -> bool + Sync)) {}
}

type Work<M> = Box<dyn FnOnce(&mut M) + Send>;

enum Urgency {
    Write,
    Read,
    Background,
}

struct Message<M> {
    work: Work<M>,
    urgency: Urgency,
    sent_at: Timestamp,
}

/// The thread ends when this is dropped.
pub struct Worker<M> {
    /// Readers wait for their answers and writers for the backlog, and that bounds the channel.
    messages: mpsc::UnboundedSender<Message<M>>,
    load: Arc<Load>,
    time: Arc<Time>,
}

struct Load {
    waiting_readers: AtomicUsize,
    /// The time of the oldest message or pending work that is not finished.
    behind_since: AtomicI64,
}

impl<M: Machine> Worker<M> {
    pub fn start(name: &str, machine: M, time: &Arc<Time>) -> Self {
        let (messages, inbox) = mpsc::unbounded_channel();
        let load = Arc::new(Load { waiting_readers: 0.into(), behind_since: Timestamp::MAX.0.into() });
        let worker = Self { messages, load: load.clone(), time: time.clone() };
        let thread = std::thread::Builder::new().name(name.into());
        thread.spawn(move || run(machine, inbox, &load)).expect("a thread starts");
        worker
    }

    pub fn behind_since(&self) -> Timestamp {
        Timestamp(self.load.behind_since.load(Relaxed))
    }

    pub fn send(&self, work: impl FnOnce(&mut M) + Send + 'static) {
        self.post(Box::new(work), Urgency::Write);
    }

    /// Puts `read` in line at once, not when the future is first polled. If the future is dropped
    /// before its turn, it does not run.
    pub fn ask<T: Send + 'static, F: FnOnce(&mut M) -> T + Send + 'static>(
        &self,
        read: F,
    ) -> impl Future<Output = Result<T>> + use<M, T, F> {
        self.load.waiting_readers.fetch_add(1, Relaxed);
        self.ask_with(Urgency::Read, read)
    }

    /// The same for a read that lets all others go first.
    pub async fn ask_later<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut M) -> T + Send + 'static,
    ) -> Result<T> {
        self.ask_with(Urgency::Background, read).await
    }

    fn ask_with<T: Send + 'static, F: FnOnce(&mut M) -> T + Send + 'static>(
        &self,
        urgency: Urgency,
        read: F,
    ) -> impl Future<Output = Result<T>> + use<M, T, F> {
        let (reply, answer) = oneshot::channel();
        let work = move |machine: &mut M| {
            if !reply.is_closed() {
                reply.send(read(machine)).ok();
            }
        };
        self.post(Box::new(work), urgency);
        async { answer.await.map_err(|_| stopped()) }
    }

    fn post(&self, work: Work<M>, urgency: Urgency) {
        let sent_at = self.time.now();
        self.load.behind_since.fetch_min(sent_at.0, Relaxed);
        self.messages.send(Message { work, urgency, sent_at }).ok();
    }
}

fn run<M: Machine>(mut machine: M, mut inbox: mpsc::UnboundedReceiver<Message<M>>, load: &Load) {
    let (mut messages, mut background) = (Vec::new(), VecDeque::<Work<M>>::new());
    let (mut pending_since, mut stepped_last) = (None, false);
    loop {
        let is_idle = background.is_empty() && pending_since.is_none();
        if (is_idle || !inbox.is_empty()) && inbox.blocking_recv_many(&mut messages, usize::MAX) == 0 {
            return;
        }
        for Message { work, urgency, sent_at } in messages.drain(..) {
            load.behind_since.store(pending_since.unwrap_or(sent_at).0, Relaxed);
            match urgency {
                Urgency::Write => work(&mut machine),
                Urgency::Read => {
                    load.waiting_readers.fetch_sub(1, Relaxed);
                    work(&mut machine);
                }
                Urgency::Background => background.push_back(work),
            }
        }
        // When both are waiting, pending work and background reads take turns.
        let steps = machine.settle().is_some() && (background.is_empty() || !stepped_last);
        if steps {
            machine.step(&|| load.waiting_readers.load(Relaxed) > 0);
        } else if let Some(read) = background.pop_front() {
            read(&mut machine);
        }
        (pending_since, stepped_last) = (machine.settle(), steps);
        load.behind_since.store(pending_since.unwrap_or(Timestamp::MAX).0, Relaxed);
    }
}
