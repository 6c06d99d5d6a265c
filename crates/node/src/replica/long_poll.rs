//! Long polls: leases that wait for a message.
//!
//! After each write, whichever node it came from, the queue thread publishes what that queue could give.
//! Pollers stand in line, and only the first watches that. It goes on to lease when there is more to give
//! than those ahead of it have asked for. So one message wakes one poller, while a backlog lets many
//! share a commit.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hotlist_model::Timestamp;
use hotlist_queue::Queues;
use parking_lot::RwLock;
use tokio::sync::{Mutex, watch};

use crate::time::Time;

/// The long polls of each queue, by its name.
#[derive(Default)]
pub struct LongPolls(RwLock<HashMap<String, Arc<LongPoll>>>);

/// The pollers of one queue, and what it has for them.
#[derive(Default)]
pub struct LongPoll {
    line: Mutex<()>,
    offer: watch::Sender<Offer>,
}

#[derive(Default)]
struct Offer {
    ready_at: Option<Timestamp>,
    /// The most that leases could take now.
    supply: u64,
    /// What the leases that are on their way through the log have asked for.
    demand: u64,
    due_at: Option<Timestamp>,
    blocklist: Option<String>,
}

/// A lease on its way through the log.
pub struct Demand(Arc<LongPoll>, u64);

impl LongPolls {
    pub fn get(&self, name: &str) -> Option<Arc<LongPoll>> {
        self.0.read().get(name).cloned()
    }

    pub fn count(&self, named: impl Fn(&str) -> bool) -> usize {
        self.0.read().keys().filter(|name| named(name)).count()
    }

    /// The queues in which something fell due by `time`.
    pub fn due_by(&self, time: Timestamp) -> Vec<String> {
        let is_due = |poll: &LongPoll| poll.offer.borrow().due_at.is_some_and(|due| due <= time);
        self.0.read().iter().filter(|(_, poll)| is_due(poll)).map(|(name, _)| name.clone()).collect()
    }

    /// Publishes every queue of a state that was just loaded, whose last entry was logged at `time`.
    pub fn publish_all(&self, queues: &Queues, time: Timestamp) {
        let mut names: BTreeSet<_> = self.0.read().keys().cloned().collect();
        names.extend(queues.iter().map(|(name, _)| name.to_owned()));
        names.iter().for_each(|name| self.publish(queues, name, time));
    }

    pub fn publish(&self, queues: &Queues, name: &str, time: Timestamp) {
        let Ok(queue) = queues.get(name) else {
            // Its pollers are let through, to learn that it is gone.
            if let Some(poll) = self.0.write().remove(name) {
                poll.offer
                    .send_modify(|offer| (offer.ready_at, offer.supply) = (Some(Timestamp::MIN), u64::MAX));
            }
            return;
        };
        let update = |offer: &mut Offer| {
            // The log's time may be ahead of this node's clock.
            offer.ready_at = queue.ready_at().map(|at| if at <= time { Timestamp::MIN } else { at });
            (offer.supply, offer.due_at) = (queue.supply(time), queue.due_at());
            offer.blocklist.clone_from(&queue.settings().blocklist);
        };
        match self.get(name) {
            Some(poll) => poll.offer.send_modify(update),
            None => {
                let poll = LongPoll::default();
                poll.offer.send_modify(update);
                self.0.write().insert(name.to_owned(), Arc::new(poll));
            }
        }
    }
}

impl LongPoll {
    pub fn blocklist(&self) -> Option<String> {
        self.offer.borrow().blocklist.clone()
    }

    /// Whether a lease at `now` might get a message.
    pub fn is_ready(&self, now: Timestamp) -> bool {
        self.offer.borrow().ready_at.is_some_and(|at| at <= now)
    }

    pub fn demand(self: &Arc<Self>, max: u64) -> Demand {
        self.offer.send_modify(|offer| offer.demand += max);
        Demand(self.clone(), max)
    }

    /// Waits in line until a lease of `max` might get a message.
    pub async fn wait(self: &Arc<Self>, max: u64, time: &Time) -> Demand {
        let _first = self.line.lock().await;
        let mut changes = self.offer.subscribe();
        loop {
            let ready_at = {
                let offer = changes.borrow_and_update();
                offer.ready_at.filter(|_| offer.demand < offer.supply.max(1))
            };
            let now = time.now();
            match ready_at {
                Some(at) if at <= now => return self.demand(max),
                Some(at) => drop(tokio::time::timeout((at - now).into(), changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        self.0.offer.send_modify(|offer| offer.demand -= self.1);
    }
}
