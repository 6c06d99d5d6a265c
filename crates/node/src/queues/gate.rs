//! Where long polls wait.
//!
//! After each entry, whichever node it came from, the engine thread posts what the queues that it
//! touched could give. Pollers stand in line, and only the first watches that. It is let through
//! when there is more to give than those ahead of it have asked for, so one message wakes one poller,
//! while a backlog lets many share a commit.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hotlist_engine::{Command, Entry, State};
use hotlist_model::Timestamp;
use parking_lot::RwLock;
use tokio::sync::{Mutex, watch};

use crate::time::Time;

/// A gate for each queue.
#[derive(Default)]
pub struct Gates(RwLock<HashMap<String, Arc<Gate>>>);

#[derive(Default)]
pub struct Gate {
    line: Mutex<()>,
    view: watch::Sender<View>,
}

#[derive(Default)]
struct View {
    ready_at: Option<Timestamp>,
    /// The most that leases could take now.
    supply: u64,
    /// What the leases that are on their way through the log have asked for.
    claimed: u64,
    due_at: Option<Timestamp>,
    blocklist: Option<String>,
}

/// A lease on its way through the log.
pub struct Claim(Arc<Gate>, u64);

impl Gates {
    pub fn get(&self, name: &str) -> Option<Arc<Gate>> {
        self.0.read().get(name).cloned()
    }

    pub fn count(&self, named: impl Fn(&str) -> bool) -> usize {
        self.0.read().keys().filter(|name| named(name)).count()
    }

    /// The queues in which something fell due by `time`.
    pub fn due_by(&self, time: Timestamp) -> Vec<String> {
        let is_due = |gate: &Gate| gate.view.borrow().due_at.is_some_and(|due| due <= time);
        self.0.read().iter().filter(|(_, gate)| is_due(gate)).map(|(name, _)| name.clone()).collect()
    }

    /// Posts the queues that `entries` have touched.
    pub fn post(&self, state: &State, entries: &[Entry]) {
        let mut touched = BTreeSet::new();
        for command in entries.iter().flat_map(|entry| &entry.writes).flat_map(|write| &write.commands) {
            match command {
                Command::Queue(command) => touched.extend([&command.queue]),
                Command::Configure(settings) => touched.extend(settings.queues.keys()),
                _ => {}
            }
        }
        touched.into_iter().for_each(|name| self.post_one(state, name));
    }

    /// Posts every queue of a state that was just loaded.
    pub fn post_all(&self, state: &State) {
        let mut names: BTreeSet<_> = self.0.read().keys().cloned().collect();
        names.extend(state.queues().iter().map(|(name, _)| name.to_owned()));
        names.iter().for_each(|name| self.post_one(state, name));
    }

    fn post_one(&self, state: &State, name: &str) {
        let Ok(queue) = state.queues().get(name) else {
            // Its pollers are let through, to learn that it is gone.
            if let Some(gate) = self.0.write().remove(name) {
                gate.view.send_modify(|view| (view.ready_at, view.supply) = (Some(Timestamp::MIN), u64::MAX));
            }
            return;
        };
        let time = state.stamp().time();
        let post = |view: &mut View| {
            // The log's time may be ahead of this node's clock.
            view.ready_at = queue.ready_at().map(|at| if at <= time { Timestamp::MIN } else { at });
            (view.supply, view.due_at) = (queue.supply(time), queue.due_at());
            view.blocklist.clone_from(&queue.settings().blocklist);
        };
        match self.get(name) {
            Some(gate) => gate.view.send_modify(post),
            None => {
                let gate = Gate::default();
                gate.view.send_modify(post);
                self.0.write().insert(name.to_owned(), Arc::new(gate));
            }
        }
    }
}

impl Gate {
    pub fn blocklist(&self) -> Option<String> {
        self.view.borrow().blocklist.clone()
    }

    /// Whether a lease at `now` might get a message.
    pub fn is_ready(&self, now: Timestamp) -> bool {
        self.view.borrow().ready_at.is_some_and(|at| at <= now)
    }

    pub fn claim(self: &Arc<Self>, max: u64) -> Claim {
        self.view.send_modify(|view| view.claimed += max);
        Claim(self.clone(), max)
    }

    /// Waits in line until a lease of `max` might get a message.
    pub async fn pass(self: &Arc<Self>, max: u64, time: &Time) -> Claim {
        let _first = self.line.lock().await;
        let mut changes = self.view.subscribe();
        loop {
            let ready_at = {
                let view = changes.borrow_and_update();
                view.ready_at.filter(|_| view.claimed < view.supply.max(1))
            };
            let now = time.now();
            match ready_at {
                Some(at) if at <= now => return self.claim(max),
                Some(at) => drop(tokio::time::timeout((at - now).into(), changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.view.send_modify(|view| view.claimed -= self.1);
    }
}
