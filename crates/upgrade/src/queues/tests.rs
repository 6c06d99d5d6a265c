//! Drives a frozen queue through a random history, upgrades it, and then drives both side by side.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use hotlist_model::{BlobId, Code, Delivery, Duration, Id, Idempotency, Ids, Message, OwnedId, Timestamp};
use hotlist_queue as current;

use super::keyset::{Chunk, order};
use super::message::{Lane, MessageId};
use super::run::Rows;
use super::send::{FanOut, Group, Keys, Terms};
use super::{Action, Command, Lease, Outcome, Queues, Settings, Verdict};

/// An outcome of either queue, as a client would see it.
type Reply = Result<String, Code>;

struct Pair {
    random: Rng,
    now: Timestamp,
    old: Queues,
    new: Option<current::Queues>,
    blobs: HashMap<BlobId, Bytes>,
    leases: Vec<(Idempotency, Timestamp, Lease)>,
    batches: Vec<String>,
}

fn no_list(_: &str) -> Option<fn(Id) -> bool> {
    None
}

fn show_lease(token: &Option<String>, messages: impl Iterator<Item = impl std::fmt::Debug>) -> String {
    format!("{token:?} {:?}", messages.collect::<Vec<_>>())
}

fn show_old(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Leased(lease) => show_lease(&lease.token, lease.messages.iter()),
        other => format!("{other:?}"),
    }
}

impl Pair {
    fn show_new(&self, outcome: current::Outcome) -> String {
        let current::Outcome::Leased(lease) = outcome else { return format!("{outcome:?}") };
        let blob = |body: &current::Body| body.blob().map_or(Bytes::new(), |blob| self.blobs[&blob].clone());
        let lease = lease.map_body(|body| body.read(&blob(&body)).unwrap());
        show_lease(&lease.token, lease.messages.iter())
    }

    /// Applies a write to the frozen queue, and the same write to the upgraded one if there is one.
    fn apply(&mut self, old: Vec<Action>, new: Vec<current::Action>) -> Option<Outcome> {
        let (now, seed) = (self.now, self.random.u64(..));
        let apply = |action| self.old.apply(&Command { queue: "q".into(), action }, now, seed, no_list);
        let outcome = old.into_iter().map(apply).reduce(|_, last| last).unwrap();
        if let Some(queues) = &mut self.new {
            let commands: Vec<_> =
                new.into_iter().map(|action| current::Command { queue: "q".into(), action }).collect();
            let reply = queues.apply(&commands, None, now, seed, no_list);
            let reply: Reply = reply.map(|outcome| self.show_new(outcome)).map_err(|error| error.code);
            assert_eq!(reply, outcome.as_ref().map(show_old).map_err(|error| error.code));
        }
        outcome.ok()
    }

    fn seconds(&mut self, least: i64) -> Option<Duration> {
        (self.random.u8(..4) == 0).then(|| Duration::seconds(least + self.random.i64(0..40)))
    }

    /// The integers all lie in one part of a sorted fan-out, so they share a chunk.
    fn key(&mut self) -> OwnedId {
        match self.random.u64(..12) {
            high @ ..8 => (high << 8 | high.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56).into(),
            n => format!("user-{n}").parse().unwrap(),
        }
    }

    fn send(&mut self) {
        let lane = Lane([9, 20, 29, 29, 39][self.random.usize(..5)]);
        let (delay, ttl) = (self.seconds(1), self.seconds(50));
        let dedupe_id: Option<OwnedId> = (self.random.u8(..4) == 0).then(|| self.random.u64(..2).into());
        let delivery = Delivery { priority: lane.priority(), boost: lane.boost(), delay, ttl, dedupe_id };
        let (terms, dedupe_id) = (Terms { lane, delay, ttl }, delivery.dedupe_id.as_ref().map(OwnedId::id));
        let keys: Vec<_> = (0..self.random.usize(1..9)).map(|_| self.key()).collect();
        let ids: Ids = keys.iter().map(OwnedId::id).collect();
        let body = format!("{}{}", self.batches.len(), " ".repeat(self.random.usize(..2) * 300));
        let fan_out = |keys| {
            Action::FanOut(FanOut {
                body: body.clone().into(),
                terms,
                dedupe_id: dedupe_id.map(Into::into),
                keys,
            })
        };
        let (old, audience) = match self.random.u8(..4) {
            0 => (vec![fan_out(Keys::Listed(ids.clone()))], current::Audience::Listed(ids)),
            1 => {
                let mut sorted: Vec<_> = ids.iter().collect();
                sorted.sort_unstable_by_key(|&id| order(id));
                sorted.dedup();
                let chunks =
                    sorted.chunk_by(|&a, &b| order(a).0 >> 55 == order(b).0 >> 55).filter_map(Chunk::pack);
                let keys =
                    Keys::Staged { rows: ids.len() as u64, blocked: 0, salt: 0, checked: MessageId(0) };
                let old = vec![Action::Stage(chunks.collect()), fan_out(keys)];
                (old, current::Audience::Sifted(vec![current::Sifted::new(&ids, &[])]))
            }
            _ => return self.send_rows(keys, &body, terms, &delivery),
        };
        let (mut new, (body, blob)) = (Vec::new(), current::Body::pack_one(body.into()));
        self.blobs.extend(blob);
        if let Some(queue) = self.new.as_ref().map(|queues| queues.get("q").unwrap()) {
            queue.fan_out(audience, body, &delivery, self.now, |action| new.push(action)).unwrap();
        }
        self.apply_send(old, new);
    }

    /// The last row has no key.
    fn send_rows(&mut self, keys: Vec<OwnedId>, body: &str, terms: Terms, delivery: &Delivery) {
        let ids = keys.iter().map(OwnedId::id).collect();
        let rows = keys.iter().cloned().map(Some).chain([None]).enumerate();
        let message = |(row, key)| Message { key, body: format!("{row}{body}"), delivery: delivery.clone() };
        let messages: Vec<_> = rows.map(message).collect();
        let rows = Arc::new(Rows::new(ids, messages.iter().map(|message| message.body.as_bytes())));
        let dedupe_ids =
            messages.iter().filter_map(|_| delivery.dedupe_id.as_ref().map(OwnedId::id)).collect();
        let (new, blobs) = current::Action::send(&messages).unwrap();
        self.blobs.extend(blobs);
        self.apply_send(vec![Action::Send(vec![Group { terms, rows, dedupe_ids }])], vec![new]);
    }

    fn apply_send(&mut self, old: Vec<Action>, new: Vec<current::Action>) {
        let Some(Outcome::Sent(sent)) = self.apply(old, new) else { panic!("a send failed") };
        self.batches.push(sent.batch);
    }

    fn lease(&mut self) {
        let (max, duration) = (self.random.u32(1..7), Duration::seconds(30));
        let new = current::Action::Lease { max, duration, body_bytes: u32::MAX };
        if let Some(Outcome::Leased(lease @ Lease { token: Some(_), .. })) =
            self.apply(vec![Action::Lease { max, duration }], vec![new])
        {
            self.leases.push((Idempotency::new(&self.leases.len().to_le_bytes(), &[]), self.now, lease));
        }
    }

    fn settle(&mut self) {
        let (delay, dead) = (self.seconds(0), self.random.u8(..4) == 0);
        let (old, new) = match self.random.u8(..7) {
            0..3 => (Verdict::Ack, current::Verdict::Ack),
            3..6 => (Verdict::Nack { delay, dead }, current::Verdict::Nack { delay, dead }),
            _ => (Verdict::Extend(None), current::Verdict::Extend(None)),
        };
        let Some(place) = self.leases.len().checked_sub(self.random.usize(1..6)) else { return };
        let Lease { token, messages } = &self.leases[place].2;
        let ids = self.random.bool().then(|| vec![messages[self.random.usize(..messages.len())].id]);
        let lease = token.clone().unwrap();
        let new = current::Action::Settle { lease: lease.clone(), ids: ids.clone(), verdict: new };
        self.apply(vec![Action::Settle { lease, ids, verdict: old }], vec![new]);
    }

    fn step(&mut self) {
        match self.random.u8(..20) {
            0..3 => self.send(),
            3..9 => self.lease(),
            9..15 => self.settle(),
            15..18 => {
                self.now.0 += if self.random.u8(..50) == 0 { 86_300_000 } else { self.random.i64(0..12_000) }
            }
            18 if !self.batches.is_empty() => {
                let batch = self.batches[self.random.usize(..self.batches.len())].clone();
                self.apply(
                    vec![Action::Recall { batch: batch.clone() }],
                    vec![current::Action::Recall { batch }],
                );
            }
            _ => {
                let ids: Vec<_> = self.old.queues["q"].dead.messages.keys().copied().step_by(2).collect();
                self.apply(vec![Action::Redrive(ids.clone(), 0)], vec![current::Action::Redrive(ids, 0)]);
            }
        }
    }

    /// Gives how many receipts the upgraded queue has kept.
    fn upgrade(&mut self) -> usize {
        self.apply(vec![Action::Tick], Vec::new());
        let (new, blobs, ended) = self.old.clone().upgrade(self.leases.clone());
        self.blobs = blobs.into_iter().collect();
        let snapshot = new.snapshot();
        assert!(snapshot.blobs().len() == self.blobs.len());
        let new: current::Queues = postcard::from_bytes(&postcard::to_stdvec(&snapshot).unwrap()).unwrap();

        let (old, queue) = (&self.old.queues["q"], new.get("q").unwrap());
        assert!(queue.dead_ids().eq(old.dead.messages.keys().copied()));
        assert_eq!(queue.stats(self.now).totals, old.totals.upgrade());
        let mut held = 0;
        for (write, at, lease) in &self.leases {
            let Some(repeat) = new.receipt("q", *write, self.now) else {
                assert!(ended.contains(&(*write, *at)));
                continue;
            };
            let Ok(current::Outcome::Leased(repeat)) = repeat else { panic!("{repeat:?}") };
            assert_eq!(repeat.token, lease.token);
            assert!(repeat.messages.iter().all(|it| lease.messages.iter().any(|was| was.id == it.id)));
            held += repeat.messages.len() as u64;
        }
        assert_eq!(held, queue.stats(self.now).leased);
        self.new = Some(new);
        self.leases.len() - ended.len()
    }
}

#[test]
fn an_upgraded_queue_goes_on_as_the_old_one_would() {
    let mut kept_receipts = 0;
    for seed in 0..100 {
        println!("seed {seed}");
        let (old, new, blobs, leases, batches) = Default::default();
        let mut pair =
            Pair { random: Rng::with_seed(seed), now: Timestamp(1 << 40), old, new, blobs, leases, batches };
        let settings =
            Settings { max_attempts: 3, rate: (seed % 3 == 0).then_some(4.0), ..Settings::default() };
        pair.apply(vec![Action::Define(settings)], Vec::new());
        (0..2 * seed).for_each(|_| pair.step());
        kept_receipts += pair.upgrade();
        (0..200).for_each(|_| pair.step());
    }
    assert!(kept_receipts > 50);
}
