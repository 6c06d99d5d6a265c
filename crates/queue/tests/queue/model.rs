//! Holds the queue to a naive model through random histories, with restarts at any point.
//!
//! Most histories run with tiny bounds. Then work that is due stays pending over many commands,
//! leases end early, and the packed tables are used from the first message on.

use std::collections::HashSet;

use fastrand::Rng;
use hotlist_model::{Delivery, Duration, Ids, Message, OwnedId, Priority, Timestamp};
use hotlist_queue::{Action, Audience, Bounds, Lease, Leased, Sent, Settings, Stats, Totals, Verdict};

use crate::rig::{Rig, integers, message};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Leased { lease: usize, until: Timestamp },
    Dead,
}

struct Entry {
    message: Message,
    batch: usize,
    fan_out: bool,
    wakes: Timestamp,
    expires: Timestamp,
    attempts: u32,
    state: State,
}

/// Every message in one list, oldest first.
#[derive(Default)]
struct Model {
    entries: Vec<Entry>,
    seen: Vec<(OwnedId, Option<OwnedId>, Timestamp)>,
    settings: Settings,
}

impl Entry {
    fn is(&self, leased: &Leased) -> bool {
        leased.body == self.message.body && leased.key.as_ref().map(|key| key.id().into()) == self.message.key
    }

    fn level(&self) -> (Priority, u8) {
        (self.message.delivery.priority, self.message.delivery.boost)
    }

    fn fail(&mut self, settings: &Settings, dead: bool, wakes: Timestamp) {
        self.state =
            if dead || self.attempts >= settings.max_attempts { State::Dead } else { State::Waiting };
        self.wakes = wakes;
    }
}

impl Model {
    fn advance(&mut self, now: Timestamp) {
        for entry in &mut self.entries {
            if matches!(entry.state, State::Leased { until, .. } if until <= now) {
                entry.fail(&self.settings, false, now);
            }
        }
        self.entries.retain(|entry| entry.state != State::Waiting || entry.expires > now);
        self.seen.retain(|&(.., at)| now - at < Duration::days(1));
    }

    fn send(&mut self, messages: &[Message], batch: usize, fan_out: bool, rig: &Rig) -> [u64; 3] {
        let [mut accepted, mut blocked, mut duplicates] = [0; 3];
        for (row, message) in messages.iter().enumerate() {
            let Delivery { delay, ttl, dedupe_id, .. } = message.delivery.clone();
            let seen =
                self.seen.iter().any(|(id, key, _)| Some(id) == dedupe_id.as_ref() && *key == message.key);
            if message.key.as_ref().is_some_and(|key| rig.blocked.contains(key)) {
                blocked += 1;
            } else if seen || fan_out && messages[..row].contains(message) {
                duplicates += 1;
            } else {
                accepted += 1;
                self.seen.extend(dedupe_id.map(|id| (id, message.key.clone(), rig.now)));
                let (wakes, expires) =
                    (rig.now + delay.unwrap_or_default(), ttl.map_or(Timestamp::MAX, |ttl| rig.now + ttl));
                let (message, state) = (message.clone(), State::Waiting);
                self.entries.push(Entry { message, batch, fan_out, wakes, expires, attempts: 0, state });
            }
        }
        [accepted, blocked, duplicates]
    }

    fn may_go(&self, place: usize, now: Timestamp) -> bool {
        let entry = &self.entries[place];
        let holds_it_up = |(other_place, other): (usize, &Entry)| match other.state {
            _ if entry.message.key.is_none() || other.message.key != entry.message.key => false,
            State::Leased { .. } => true,
            State::Dead => false,
            State::Waiting if other.fan_out && other.attempts == 0 && other.wakes > now => false,
            State::Waiting if other.level() == entry.level() => other_place < place,
            State::Waiting => {
                other.level() > entry.level() && other.attempts > 0 && self.heads_lane(other_place, now)
            }
        };
        entry.state == State::Waiting
            && entry.wakes <= now
            && !self.entries.iter().enumerate().any(holds_it_up)
    }

    fn heads_lane(&self, place: usize, now: Timestamp) -> bool {
        let entry = &self.entries[place];
        !self.entries[..place].iter().any(|other| {
            let absent =
                other.state != State::Waiting || other.fan_out && other.attempts == 0 && other.wakes > now;
            !absent && other.message.key == entry.message.key && other.level() == entry.level()
        })
    }

    fn lease(&mut self, max: usize, lease: usize, rig: &Rig) -> Vec<(Option<OwnedId>, String, u32)> {
        let mut leased = Vec::new();
        while leased.len() < max && !self.settings.paused {
            let free = (0..self.entries.len()).filter(|&place| self.may_go(place, rig.now));
            let Some(best) = free.rev().max_by_key(|&place| self.entries[place].level()) else { break };
            let entry = &mut self.entries[best];
            if entry.message.key.as_ref().is_some_and(|key| rig.blocked.contains(key)) {
                self.entries.remove(best);
                continue;
            }
            entry.attempts += 1;
            entry.state = State::Leased { lease, until: rig.now + Duration::seconds(30) };
            leased.push((entry.message.key.clone(), entry.message.body.clone(), entry.attempts));
        }
        leased
    }

    fn settle(&mut self, named: impl Fn(&Entry) -> bool, verdict: Verdict, now: Timestamp) -> u64 {
        let count = self.entries.iter().filter(|entry| named(entry)).count();
        self.entries.retain(|entry| verdict != Verdict::Ack || !named(entry));
        for entry in self.entries.iter_mut().filter(|entry| named(entry)) {
            match (verdict, &mut entry.state) {
                (Verdict::Nack { delay, dead }, _) => {
                    let backoff = Duration(self.settings.backoff.0 << (entry.attempts - 1));
                    entry.fail(&self.settings, dead, now + delay.unwrap_or(backoff));
                }
                (Verdict::Extend(by), State::Leased { until, .. }) => {
                    *until = now + by.unwrap_or(Duration::seconds(30))
                }
                _ => (entry.state, entry.attempts) = (State::Waiting, entry.attempts - 1),
            }
        }
        count as u64
    }

    fn count(&self, test: impl Fn(&Entry) -> bool) -> u64 {
        self.entries.iter().filter(|entry| test(entry)).count() as u64
    }
}

struct History {
    random: Rng,
    rig: Rig,
    model: Model,
    batches: Vec<Sent>,
    leases: Vec<Lease>,
    /// In the order of a sorted fan-out. The first four share a chunk.
    keys: Vec<String>,
}

impl History {
    fn seconds(&mut self, one_in: u8, least: i64) -> Option<Duration> {
        (self.random.u8(..one_in) == 0).then(|| Duration::seconds(least + self.random.i64(0..20)))
    }

    fn key(&mut self) -> String {
        self.keys[self.random.usize(..self.keys.len())].clone()
    }

    fn delivery(&mut self) -> Delivery {
        Delivery {
            priority: [Priority::Low, Priority::Normal, Priority::Normal, Priority::Critical]
                [self.random.usize(..4)],
            boost: [0, 0, 0, 9][self.random.usize(..4)],
            delay: self.seconds(4, 0),
            ttl: self.seconds(4, 20),
            dedupe_id: (self.random.u8(..5) == 0).then(|| self.random.u64(..3).into()),
        }
    }

    fn send(&mut self) {
        let (batch, shared, style) = (self.batches.len(), self.delivery(), self.random.u8(..4));
        let fan_out = style >= 2;
        // Half of the requests are too large to stay inline.
        let body = |row: usize| format!("{batch}.{row}{}", " ".repeat(batch % 2 * 300));
        let mut messages = Vec::new();
        for row in 0..self.random.usize(..7) {
            let key = if fan_out || self.random.u8(..5) > 0 { self.key() } else { String::new() };
            let delivery = if style == 0 { self.delivery() } else { shared.clone() };
            messages.push(message(&key, &body(if fan_out { 0 } else { row }), delivery));
        }
        if style == 3 {
            let place = |message: &Message| self.keys.iter().position(|key| key.parse().ok() == message.key);
            messages.sort_by_key(place);
        }
        let keys: Ids = messages.iter().filter_map(|message| message.key.as_ref().map(OwnedId::id)).collect();
        let body = body(0);
        let sent = match style {
            2 => {
                let actions = self.rig.prepare(Audience::Listed(keys), &body, &shared);
                self.rig.write(actions)
            }
            3 => self.rig.fan_out(&[keys], &body, &shared),
            _ => self.rig.send(&messages),
        };
        let expected = self.model.send(&messages, batch, fan_out, &self.rig);
        assert_eq!([sent.accepted, sent.blocked, sent.duplicates], expected);
        self.batches.push(sent);
    }

    /// Leases that end early are repeated. Together they must take what one lease of the model takes.
    fn lease(&mut self) {
        let mut wanted = self.random.usize(1..6);
        let expected = self.model.lease(wanted, self.leases.len(), &self.rig);
        let mut leased = Vec::new();
        for round in 0.. {
            assert!(round < 1000, "a long poll would spin");
            let was_ready = self.rig.is_ready();
            let lease = self.rig.lease(wanted as u32);
            wanted -= lease.messages.len();
            leased.extend(lease.messages.iter().map(|message| {
                let key = message.key.as_ref().map(|key| key.id().into());
                (key, String::from_utf8(message.body.to_vec()).unwrap(), message.attempt)
            }));
            if lease.token.is_some() {
                assert!(was_ready, "a long poll would have slept through this");
                for entry in
                    self.model.entries.iter_mut().filter(|entry| lease.messages.iter().any(|it| entry.is(it)))
                {
                    entry.state = State::Leased {
                        lease: self.leases.len(),
                        until: self.rig.now + Duration::seconds(30),
                    };
                }
                self.leases.push(lease);
            }
            if wanted == 0 || !self.rig.is_ready() {
                break;
            }
            assert!(self.rig.bounds.work < Bounds::default().work, "it had no reason to end early");
        }
        assert_eq!(leased, expected);
    }

    fn settle(&mut self) {
        let Some(number) = self.leases.len().checked_sub(self.random.usize(1..4)) else { return };
        let verdict = match self.random.u8(..8) {
            0..3 => Verdict::Ack,
            3..6 => Verdict::Nack { delay: self.seconds(3, 0), dead: self.random.u8(..6) == 0 },
            6 => Verdict::Extend(self.seconds(2, 1)),
            _ => Verdict::Release,
        };
        let lease = &self.leases[number];
        let one = self.random.bool().then(|| self.random.usize(..lease.messages.len()));
        let named = |entry: &Entry| {
            let is_it = one.is_none_or(|one| entry.is(&lease.messages[one]));
            is_it && matches!(entry.state, State::Leased { lease, .. } if lease == number)
        };
        let result = match one {
            Some(one) => self.rig.settle_some(lease, &[one], verdict),
            None => self.rig.settle(lease, verdict),
        };
        match result {
            Ok(count) => assert_eq!(count, self.model.settle(named, verdict, self.rig.now)),
            Err(_) => assert!(self.model.count(named) < one.map_or(lease.messages.len() as u64, |_| 1)),
        }
    }

    fn step(&mut self) {
        match self.random.u8(..32) {
            0..6 => self.send(),
            6..14 => self.lease(),
            14..22 => self.settle(),
            22..26 => self.rig.pass(if self.random.u8(..40) == 0 {
                86_390_000
            } else {
                1000 * self.random.i64(0..12)
            }),
            26 => self.rig.restart(),
            27 => {
                self.rig.blocked = HashSet::from_iter(self.random.bool().then(|| self.key().parse().unwrap()))
            }
            28 if !self.batches.is_empty() => {
                let batch = self.random.usize(..self.batches.len());
                let recalled = |entry: &Entry| entry.batch == batch && entry.state == State::Waiting;
                let recall = Action::Recall { batch: self.batches[batch].batch.clone() };
                assert_eq!(self.rig.count(recall), Ok(self.model.count(recalled)));
                self.model.entries.retain(|entry| !recalled(entry));
            }
            29 => {
                let ids = self.rig.queue().at(self.rig.now).dead_ids().collect();
                let alive =
                    self.model.count(|entry| entry.state == State::Dead && entry.expires > self.rig.now);
                assert_eq!(self.rig.count(Action::Redrive(ids, 0)), Ok(alive));
                for entry in self.model.entries.iter_mut().filter(|entry| entry.state == State::Dead) {
                    (entry.state, entry.attempts, entry.wakes) = (State::Waiting, 0, self.rig.now);
                }
            }
            _ => {
                let (max_attempts, paused) = (self.random.u32(1..5), self.random.u8(..6) == 0);
                self.model.settings =
                    Settings { max_attempts, paused, ..self.rig.queue().settings().clone() };
                self.rig.apply(Action::Define(self.model.settings.clone())).unwrap();
            }
        }
        self.model.advance(self.rig.now);
        let stats = self.rig.stats();
        let waiting =
            |priority| self.model.count(|entry| entry.state == State::Waiting && entry.level().0 == priority);
        let depth = [stats.depth.low, stats.depth.normal, stats.depth.critical];
        assert_eq!(depth, [Priority::Low, Priority::Normal, Priority::Critical].map(waiting));
        let Totals { accepted, acked, expired, recalled, blocked, .. } = stats.totals;
        let blocked_later = blocked - self.batches.iter().map(|sent| sent.blocked).sum::<u64>();
        assert_eq!(accepted - acked - expired - recalled - blocked_later, self.model.entries.len() as u64);
        assert_eq!(stats.dead, self.model.count(|entry| entry.state == State::Dead));
        assert_eq!(stats.waiting + stats.leased + stats.dead, self.model.entries.len() as u64);
    }

    /// Once all is gone, nothing is left but the ids of leases that ended badly.
    fn empty(&mut self) {
        self.rig.pass(2 * 86_400_000);
        for sent in &self.batches {
            self.rig.count(Action::Recall { batch: sent.batch.clone() }).unwrap();
        }
        self.rig.count(Action::Discard(self.rig.queue().at(self.rig.now).dead_ids().collect(), 0)).unwrap();
        self.rig.catch_up();
        assert!(self.rig.queues.snapshot().blobs().is_empty());
        assert_eq!((self.rig.queue().due_at(), self.rig.queue().ready_at()), (None, None));
        assert!(self.rig.queues.memory_bytes() <= 2100 + 140 * self.leases.len());
    }
}

/// Four integers that are neighbours in a sorted fan-out, and two texts, all in its order.
fn keys() -> Vec<String> {
    let mut rig = Rig::new(Settings::default());
    let texts = ["ann", "-7"].into_iter().map(hotlist_model::Id::Text).collect();
    rig.fan_out(&[integers(0..1024), texts], "0", &Delivery::default());
    let mut keys: Vec<_> =
        rig.lease(2000).messages.into_iter().map(|it| it.key.unwrap().id().to_string()).collect();
    keys.drain(4..1024);
    keys
}

fn bounds(random: &mut Rng) -> Bounds {
    Bounds {
        work: [1, 1, 20, Bounds::default().work][random.usize(..4)],
        searched_fan_outs: [0, 2, 32][random.usize(..3)],
        searched_rows_min: random.usize(1..3),
        hashed_keys: random.usize(..4),
    }
}

fn run(seed: u64, keys: &[String], restarts: bool) -> Vec<(Stats, usize)> {
    let mut random = Rng::with_seed(seed);
    let (rig, model) = (Rig::with_bounds(Settings::default(), bounds(&mut random)), Model::default());
    let mut history = History { random, rig, model, batches: vec![], leases: vec![], keys: keys.to_vec() };
    let mut trace = Vec::new();
    for _ in 0..250 {
        history.step();
        if restarts {
            history.rig.restart();
        }
        trace.push((history.rig.queue().stats(history.rig.now), std::mem::take(&mut history.rig.most_work)));
    }
    history.empty();
    trace
}

#[test]
fn the_queue_agrees_with_the_model() {
    let keys = keys();
    for seed in 0..200 {
        println!("seed {seed}");
        run(seed, &keys, false);
    }
}

/// A node that has just loaded a checkpoint must do the very same share of work as one that has not.
#[test]
fn a_restart_changes_nothing_that_follows() {
    let keys = keys();
    for seed in 1000..1010 {
        assert_eq!(run(seed, &keys, true), run(seed, &keys, false), "seed {seed}");
    }
}
