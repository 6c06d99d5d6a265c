//! One queue with a clock and a blocklist, driven as the engine would drive it.

use std::collections::HashSet;

use hotlist_model::{Delivery, Duration, Id, Ids, Message, OwnedId, Result, Timestamp};
use hotlist_queue::{
    Action, Audience, Command, Lease, Outcome, Queue, Queues, Sent, Settings, Sifted, Stats, Verdict,
};

pub const NACK: Verdict = Verdict::Nack { delay: None, dead: false };

pub struct Rig {
    pub queues: Queues,
    pub now: Timestamp,
    pub blocked: HashSet<OwnedId>,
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

impl Rig {
    pub fn new(settings: Settings) -> Self {
        let mut rig = Self { queues: Queues::default(), now: Timestamp(1 << 40), blocked: HashSet::new() };
        rig.apply(Action::Define(Settings { blocklist: Some("list".into()), ..settings })).unwrap();
        rig
    }

    /// Commands pass through their stored form, as they do on any other node.
    pub fn apply(&mut self, action: Action) -> Result<Outcome> {
        let command = postcard::to_stdvec(&Command { queue: "q".into(), action }).unwrap();
        let blocked = |key: Id| self.blocked.contains(&key.into());
        let blocklist = |name: &str| (name == "list").then_some(blocked);
        self.queues.apply(&postcard::from_bytes(&command).unwrap(), self.now, self.now.0 as u64, blocklist)
    }

    /// Replaces the state with what a checkpoint of it would load.
    pub fn restart(&mut self) {
        let loaded: Queues = postcard::from_bytes(&postcard::to_stdvec(&self.queues).unwrap()).unwrap();
        assert_eq!(loaded.digest(), self.queues.digest());
        self.queues = loaded;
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
        match actions.into_iter().map(|action| self.apply(action).unwrap()).reduce(|_, last| last) {
            Some(Outcome::Sent(sent)) => sent,
            other => panic!("{other:?}"),
        }
    }

    pub fn send(&mut self, messages: &[Message]) -> Sent {
        self.write(vec![Action::send(messages).unwrap()])
    }

    /// Sends each body to its key, with the default terms.
    pub fn send_plain(&mut self, messages: &[(&str, &str)]) -> Sent {
        self.send(
            &messages.iter().map(|(key, body)| message(key, body, Delivery::default())).collect::<Vec<_>>(),
        )
    }

    pub fn sift(&self, pieces: &[Ids]) -> Audience {
        let blocked = |ids: &Ids| {
            let rows = (0..).zip(ids.iter()).filter(|&(_, key)| self.blocked.contains(&key.into()));
            rows.map(|(row, _)| row).collect::<Vec<_>>()
        };
        Audience::Sifted(pieces.iter().map(|ids| Sifted::new(ids, &blocked(ids))).collect())
    }

    pub fn prepare(&self, audience: Audience, body: &str, delivery: &Delivery) -> Vec<Action> {
        let mut actions = Vec::new();
        self.queue()
            .fan_out(audience, body.to_owned().into(), delivery, self.now, |action| actions.push(action))
            .unwrap();
        actions
    }

    pub fn fan_out(&mut self, pieces: &[Ids], body: &str, delivery: &Delivery) -> Sent {
        self.write(self.prepare(self.sift(pieces), body, delivery))
    }

    /// Leases for 30 seconds.
    pub fn lease(&mut self, max: u32) -> Lease {
        match self.apply(Action::Lease { max, duration: Duration::seconds(30) }) {
            Ok(Outcome::Leased(lease)) => lease,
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
