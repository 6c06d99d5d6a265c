//! One queue with a clock, a blocklist and a store of blobs, driven as the engine would drive it.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use hotlist_model::{BlobId, Delivery, Duration, Id, Idempotency, Ids, Message, OwnedId, Result, Timestamp};
use hotlist_queue::{
    Action, Audience, Body, Bounds, Command, Lease, Outcome, Queue, Queues, Sent, Settings, Sifted, Stats,
    Verdict,
};

pub const NACK: Verdict = Verdict::Nack { delay: None, dead: false };

pub struct Rig {
    pub queues: Queues,
    pub now: Timestamp,
    pub blocked: HashSet<OwnedId>,
    pub blobs: HashMap<BlobId, Bytes>,
    pub bounds: Bounds,
    /// The most work that one command has done.
    pub most_work: usize,
}

pub fn message(key: &str, body: &str, delivery: Delivery) -> Message {
    Message { key: key.parse().ok(), body: body.into(), delivery }
}

pub fn bodies(lease: &Lease) -> Vec<&str> {
    lease.messages.iter().map(|message| str::from_utf8(&message.body).unwrap()).collect()
}

pub fn integers(keys: impl IntoIterator<Item = u64>) -> Ids {
    keys.into_iter().map(Id::Int).collect()
}

/// It is for 30 seconds and 64 MiB.
pub fn lease_action(max: u32) -> Action {
    Action::Lease { max, duration: Duration::seconds(30), body_bytes: 64 << 20 }
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        Self::with_bounds(settings, Bounds::default())
    }

    pub fn with_bounds(settings: Settings, bounds: Bounds) -> Self {
        let (queues, blocked, blobs, most_work) = Default::default();
        let mut rig = Self { queues, now: Timestamp(1 << 40), blocked, blobs, bounds, most_work };
        rig.queues.set_bounds(bounds);
        rig.apply(Action::Define(Settings { blocklist: Some("list".into()), ..settings })).unwrap();
        rig
    }

    /// Commands pass through their stored form, as they do on any other node.
    pub fn apply_write(&mut self, actions: Vec<Action>, idempotency: Option<Idempotency>) -> Result<Outcome> {
        let allowed = self.queues.memory_bytes() + actions.iter().map(Action::growth).sum::<usize>();
        let was_due = self.queues.get("q").is_ok_and(|queue| queue.due_at().is_some_and(|at| at <= self.now));
        let commands: Vec<_> =
            actions.into_iter().map(|action| Command { queue: "q".into(), action }).collect();
        let commands: Vec<Command> = postcard::from_bytes(&postcard::to_stdvec(&commands).unwrap()).unwrap();
        let blocked = |key: Id| !self.blocked.is_empty() && self.blocked.contains(&key.into());
        let blocklist = |name: &str| (name == "list").then_some(blocked);
        let outcome = self.queues.apply(&commands, idempotency, self.now, self.now.0 as u64, blocklist);
        assert!(was_due || self.queues.memory_bytes() <= allowed, "it grew by more than it said");
        self.most_work = self.most_work.max(self.queues.get("q").map_or(0, |queue| queue.last_work()));
        outcome
    }

    pub fn apply(&mut self, action: Action) -> Result<Outcome> {
        self.apply_write(vec![action], None)
    }

    /// Replaces the state with what a checkpoint of it would load, and drops the blobs that it does not name.
    pub fn restart(&mut self) {
        let snapshot = self.queues.snapshot();
        self.queues = postcard::from_bytes(&postcard::to_stdvec(&snapshot).unwrap()).unwrap();
        self.queues.set_bounds(self.bounds);
        assert_eq!(self.queues.snapshot().digest(), snapshot.digest());
        let named = snapshot.blobs();
        self.blobs.retain(|blob, _| named.contains(blob));
    }

    /// Ticks while something is due, as the node does, and counts the ticks.
    pub fn catch_up(&mut self) -> usize {
        let mut ticks = 0;
        while self.queue().due_at().is_some_and(|at| at <= self.now) {
            self.apply(Action::Tick).unwrap();
            ticks += 1;
        }
        ticks
    }

    pub fn is_ready(&self) -> bool {
        self.queue().ready_at().is_some_and(|at| at <= self.now)
    }

    pub fn read(&self, body: Body) -> Bytes {
        body.read(&body.blob().map_or(Bytes::new(), |blob| self.blobs[&blob].clone())).unwrap()
    }

    pub fn pass(&mut self, milliseconds: i64) {
        self.now = self.now + Duration(milliseconds);
    }

    pub fn queue(&self) -> &Queue {
        self.queues.get("q").unwrap()
    }

    pub fn stats(&self) -> Stats {
        self.queue().at(self.now).stats(self.now)
    }

    pub fn write(&mut self, actions: Vec<Action>) -> Sent {
        match self.apply_write(actions, None) {
            Ok(Outcome::Sent(sent)) => sent,
            other => panic!("{other:?}"),
        }
    }

    pub fn send(&mut self, messages: &[Message]) -> Sent {
        let (action, blobs) = Action::send(messages).unwrap();
        self.blobs.extend(blobs);
        self.write(vec![action])
    }

    /// Sends each body to its key, with the default terms.
    pub fn send_plain(&mut self, messages: &[(&str, &str)]) -> Sent {
        self.send(
            &messages.iter().map(|(key, body)| message(key, body, Delivery::default())).collect::<Vec<_>>(),
        )
    }

    pub fn sift(&self, pieces: &[Ids]) -> Audience {
        let blocked = |ids: &Ids| {
            let rows = (0..)
                .zip(ids.iter())
                .filter(|&(_, key)| !self.blocked.is_empty() && self.blocked.contains(&key.into()));
            rows.map(|(row, _)| row).collect::<Vec<_>>()
        };
        Audience::Sifted(pieces.iter().map(|ids| Sifted::new(ids, &blocked(ids))).collect())
    }

    pub fn prepare(&mut self, audience: Audience, body: &str, delivery: &Delivery) -> Vec<Action> {
        let (mut actions, (body, blob)) = (Vec::new(), Body::pack_one(body.to_owned().into()));
        self.blobs.extend(blob);
        self.queue().fan_out(audience, body, delivery, self.now, |action| actions.push(action)).unwrap();
        actions
    }

    pub fn fan_out(&mut self, pieces: &[Ids], body: &str, delivery: &Delivery) -> Sent {
        let actions = self.prepare(self.sift(pieces), body, delivery);
        self.write(actions)
    }

    /// Repeats an empty lease while the queue is ready, as the node does.
    pub fn poll(&mut self, max: u32) -> Option<Lease> {
        while self.is_ready() {
            if let lease @ Lease { token: Some(_), .. } = self.lease(max) {
                return Some(lease);
            }
        }
        None
    }

    pub fn lease(&mut self, max: u32) -> Lease {
        match self.apply(lease_action(max)) {
            Ok(Outcome::Leased(lease)) => lease.map_body(|body| self.read(body)),
            other => panic!("{other:?}"),
        }
    }

    pub fn count(&mut self, action: Action) -> Result<u64> {
        self.apply(action).map(|outcome| match outcome {
            Outcome::Count(count) => count,
            other => panic!("{other:?}"),
        })
    }

    pub fn settle(&mut self, lease: &Lease, verdict: Verdict) -> Result<u64> {
        self.count(Action::Settle { lease: lease.token.clone().unwrap(), ids: None, verdict })
    }

    /// Settles the messages at `places` in the lease.
    pub fn settle_some(&mut self, lease: &Lease, places: &[usize], verdict: Verdict) -> Result<u64> {
        let ids = Some(places.iter().map(|&place| lease.messages[place].id).collect());
        self.count(Action::Settle { lease: lease.token.clone().unwrap(), ids, verdict })
    }
}
