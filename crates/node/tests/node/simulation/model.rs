//! The requests of a simulation, and what they should add up to.
//!
//! Those of one round run at once, so a round holds only requests whose order does not matter.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{Change, Delivery, Duration, Event, Id, ItemPatch, Kind, Message, Result, Timestamp};
use hotlist_node::{Idempotency, Lease, LeaseOptions, ListQuery, Node, Verdict};

use super::machine::{Machine, insist, tolerate};

pub const QUEUE: &str = "q";
/// Items below this take events; the next few are deleted and posted again.
const COUNTED: u64 = 4;
/// Items from here on come in pairs, sent once with no idempotency key.
const FIRST_PAIR: u64 = 1000;

#[derive(Default)]
pub struct Model {
    titles: BTreeMap<u64, String>,
    views: BTreeMap<u64, i64>,
    /// Each actor's latest word on an item.
    likes: BTreeMap<(u64, u64), (Timestamp, bool)>,
    /// The first of each pair whose write has failed, and so may have landed, with its title.
    in_doubt: Vec<(u64, String)>,
    /// For each key, the bodies that are yet to be leased.
    waiting: BTreeMap<u64, VecDeque<String>>,
    /// The leases that are yet to be acknowledged.
    leases: Vec<Lease>,
    serial: u64,
}

pub struct Request {
    serial: u64,
    action: Action,
}

enum Action {
    Events(Vec<Event<'static>>),
    Put(u64, String),
    Delete(u64),
    Pair(u64, String),
    Send(u64, String),
    Lease,
    Ack(String),
}

pub enum Answer {
    Done,
    Failed,
    Leased(Lease),
}

impl Request {
    pub async fn send(&self, machines: &[Machine], mut rng: Rng) -> Answer {
        if let Action::Pair(..) = self.action {
            let node = machines[rng.usize(..machines.len())].node();
            return tolerate(self.call(node, None).await).unwrap_or(Answer::Failed);
        }
        let key = Some(Idempotency::new(&self.serial.to_le_bytes(), &[]));
        insist(machines, &mut rng, |node| self.call(node, key)).await
    }

    async fn call(&self, node: Node, key: Option<Idempotency>) -> Result<Answer> {
        let titled = |id: u64, title: &String| ItemPatch {
            title: Change::Set(title.clone()),
            published_at: Change::Set(Timestamp(1_700_000_000_000)),
            ..ItemPatch::new(id.into())
        };
        match &self.action {
            Action::Events(events) => _ = node.events(events.iter().copied().collect(), key).await?,
            Action::Put(id, title) => _ = node.items(vec![titled(*id, title)], key).await?,
            Action::Delete(id) => _ = node.items.delete(&(*id).into(), key).await?,
            Action::Pair(id, title) => {
                _ = node.items(vec![titled(*id, title), titled(id + 1, title)], key).await?
            }
            Action::Send(to, body) => {
                let message =
                    Message { key: Some((*to).into()), body: body.clone(), delivery: Delivery::default() };
                node.queues.send(QUEUE, vec![message], key).await?;
            }
            Action::Lease => {
                let options = LeaseOptions { max: 2, wait: Duration::ZERO, duration: Duration::hours(12) };
                return node.queues.lease(QUEUE, options, key).await.map(|lease| Answer::Leased(lease.value));
            }
            Action::Ack(lease) => {
                _ = node.queues.settle(QUEUE, lease.clone(), None, Verdict::Ack, key).await?
            }
        }
        Ok(Answer::Done)
    }
}

impl Model {
    fn request(&mut self, action: Action) -> Request {
        self.serial += 1;
        Request { serial: self.serial, action }
    }

    /// Now and then a text is too large for one transaction, and so is staged.
    fn text(&mut self, rng: &mut Rng) -> String {
        self.serial += 1;
        format!("\"{}{}\"", self.serial, " ".repeat(if rng.u8(..40) == 0 { TRANSACTION_BYTES } else { 0 }))
    }

    pub fn requests(&mut self, rng: &mut Rng, now: Timestamp) -> Vec<Request> {
        let mut actions = Vec::new();
        for _ in 0..rng.usize(1..4) {
            let events = (0..rng.usize(1..20)).map(|_| {
                self.serial += 1;
                let view = Event::new(Id::Int(rng.u64(..COUNTED)), Kind::VIEW);
                // No two are at one time, and all lie before any that the clock can step back to.
                let at = now - Duration::hours(rng.i64(8..99)) + Duration(self.serial as i64);
                let (actor, delta) = (Some(Id::Int(rng.u64(..5))), if rng.bool() { 1 } else { -1 });
                if rng.bool() { view } else { Event { kind: Kind::LIKE, actor, at, delta, ..view } }
            });
            actions.push(Action::Events(events.collect()));
        }
        let id = rng.u64(..2 * COUNTED);
        let deletes = id >= COUNTED && self.titles.contains_key(&id);
        actions.push(if deletes { Action::Delete(id) } else { Action::Put(id, self.text(rng)) });
        actions.push(Action::Pair(FIRST_PAIR + 2 * self.serial, self.text(rng)));
        actions.push(Action::Send(rng.u64(..3), self.text(rng)));
        match rng.bool() {
            true => actions.extend([Action::Lease, Action::Lease]),
            false => actions.extend(self.acks()),
        }
        // The send stays ahead of the leases, which may already find its message.
        actions.into_iter().map(|action| self.request(action)).collect()
    }

    fn acks(&mut self) -> Vec<Action> {
        self.leases.drain(..).filter_map(|lease| lease.token).map(Action::Ack).collect()
    }

    pub fn apply(&mut self, request: Request, answer: Answer) {
        match (request.action, answer) {
            (Action::Events(events), _) => events.iter().for_each(|event| self.count(event)),
            (Action::Put(id, title), _) => _ = self.titles.insert(id, title),
            (Action::Delete(id), _) => _ = self.titles.remove(&id),
            (Action::Pair(id, title), Answer::Failed) => self.in_doubt.push((id, title)),
            (Action::Pair(id, title), _) => self.titles.extend([(id, title.clone()), (id + 1, title)]),
            (Action::Send(key, body), _) => self.waiting.entry(key).or_default().push_back(body),
            (_, Answer::Leased(lease)) => {
                for message in &lease.messages {
                    let held = self
                        .leases
                        .iter()
                        .flat_map(|lease| &lease.messages)
                        .any(|held| held.key == message.key);
                    assert!(!held, "{:?} is leased twice", message.key);
                    let next = self
                        .waiting
                        .get_mut(&number(message.key.as_ref().unwrap().id()))
                        .and_then(VecDeque::pop_front);
                    assert!(
                        next.is_some_and(|next| next == message.body),
                        "{:?} is out of order",
                        message.key
                    );
                }
                self.leases.push(lease);
            }
            _ => {}
        }
    }

    fn count(&mut self, event: &Event) {
        match event.actor {
            None => *self.views.entry(number(event.item)).or_default() += 1,
            Some(actor) => {
                let word = self.likes.entry((number(event.item), number(actor))).or_default();
                *word = (*word).max((event.at, event.delta > 0));
            }
        }
    }

    /// Holds a fresh list, from any node, to the model.
    pub async fn check(&mut self, machines: &[Machine], rng: &mut Rng) {
        let unsure = !self.in_doubt.is_empty();
        let read = |node: Node| async move {
            // Once a later write is through, no write that is in doubt is yet to show.
            if unsure {
                node.writer.write([], None).await?;
            }
            node.list("new", ListQuery { fresh: true, limit: 1000, ..ListQuery::default() }).await
        };
        let head = insist(machines, rng, read).await;
        let items: BTreeMap<_, _> =
            head.page.items.iter().map(|row| (number(row.item.id.id()), &row.item)).collect();
        for (id, title) in self.in_doubt.drain(..).filter(|(id, _)| items.contains_key(id)) {
            self.titles.extend([(id, title.clone()), (id + 1, title)]);
        }
        assert_eq!(items.keys().collect::<Vec<_>>(), self.titles.keys().collect::<Vec<_>>());
        for (&id, item) in &items {
            assert!(item.title.as_ref() == self.titles.get(&id), "the title of {id}");
            let likes = self.likes.iter().filter(|((item, _), (_, likes))| *item == id && *likes).count();
            let views = self.views.get(&id).copied().unwrap_or_default();
            assert_eq!((item.counts["view"], item.counts["like"]), (views, likes as i64), "item {id}");
        }
    }

    /// Takes every message that is left, and shows that there are no others.
    pub async fn drain(&mut self, machines: &[Machine], rng: &mut Rng) {
        loop {
            for action in self.acks().into_iter().chain([Action::Lease]) {
                let request = self.request(action);
                let answer = request.send(machines, rng.fork()).await;
                self.apply(request, answer);
            }
            if self.leases.iter().all(|lease| lease.messages.is_empty()) {
                return assert!(self.waiting.values().all(VecDeque::is_empty), "messages were lost");
            }
        }
    }
}

fn number(id: Id) -> u64 {
    id.with_text(|text| text.parse().unwrap())
}
