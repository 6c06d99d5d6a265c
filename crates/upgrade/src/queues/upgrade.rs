//! Describes each frozen queue to a builder of the current crate.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::{BlobId, Idempotency, Timestamp};
use hotlist_queue::import::{self, Envelope, Head, QueueBuilder, Recipients, Standing};
use hotlist_queue::{self as current, Body};

use super::dead::Cause;
use super::dedupe::{Entry, Seen};
use super::keyset::Chunk;
use super::lease::{Leases, Slot};
use super::message::{Lane, Message, MessageId};
use super::queue::{Queue, Totals};
use super::run::{Content, Run};
use super::token::Token;
use super::{Key, Lease, Outcome, Queues, Sent, Settings};

type Blobs = Vec<(BlobId, Bytes)>;
type Receipt = (Idempotency, Timestamp);

impl Queues {
    /// `leases` are the receipts of leases. This gives the current queues, the blobs of their bodies,
    /// and those receipts that the queues did not keep because their lease is no longer open.
    pub fn upgrade(
        self,
        leases: Vec<(Idempotency, Timestamp, Lease)>,
    ) -> (current::Queues, Blobs, Vec<Receipt>) {
        let mut owners = HashMap::new();
        for (name, queue) in &self.queues {
            let token = |number, nonce| Token::Lease.write(queue.salt, [number, nonce]);
            owners
                .extend(queue.leases.open.iter().map(|(&number, lease)| (token(number, lease.nonce), name)));
        }
        let (mut kept, mut ended) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (write, at, lease) in leases {
            match lease.token.and_then(|token| Some((*owners.get(&token)?, token))) {
                Some((name, token)) => kept.entry(name.clone()).or_default().push((write, at, token)),
                None => ended.push((write, at)),
            }
        }
        let (mut queues, mut blobs) = Default::default();
        for (name, queue) in self.queues {
            let mut builder = Arc::unwrap_or_clone(queue).upgrade(&mut blobs);
            let mut receipts = kept.remove(&name).unwrap_or_default();
            receipts.sort_by_key(|&(_, at, _)| at);
            receipts.into_iter().for_each(|(write, at, token)| builder.add_lease_receipt(write, at, token));
            blobs.extend(builder.finish(name, &mut queues));
        }
        (queues, blobs, ended)
    }
}

impl Settings {
    pub fn upgrade(self) -> current::Settings {
        let Self { blocklist, max_attempts, backoff, rate, paused } = self;
        current::Settings { blocklist, max_attempts, backoff, rate, paused }
    }
}

impl Outcome {
    /// A lease keeps its token and loses its messages. This is for one that is no longer open.
    pub fn upgrade(self) -> current::Outcome {
        match self {
            Self::Done => current::Outcome::Done,
            Self::Sent(Sent { batch, accepted, blocked, duplicates }) => {
                current::Outcome::Sent(current::Sent { batch, accepted, blocked, duplicates })
            }
            Self::Leased(Lease { token, .. }) => {
                current::Outcome::Leased(current::Lease { token, messages: Vec::new() })
            }
            Self::Count(count) => current::Outcome::Count(count),
        }
    }
}

impl Totals {
    pub fn upgrade(self) -> current::Totals {
        let Self { accepted, acked, failed, expired, blocked, duplicates, recalled } = self;
        current::Totals { accepted, acked, failed, expired, blocked, duplicates, recalled }
    }
}

impl Queue {
    fn upgrade(self, blobs: &mut Blobs) -> QueueBuilder {
        let Self { settings, salt, waiting, leases, dead, seen, bucket, totals } = self;
        let mut builder = QueueBuilder::new(Head {
            settings: settings.upgrade(),
            salt,
            totals: totals.upgrade(),
            bucket: (bucket.level, bucket.at),
            leases_issued: leases.issued,
            leases_forgotten: leases.forgotten,
        });
        add_dedupe_ids(&mut builder, seen);

        // The messages that have left their runs.
        let mut loose = add_leases(&mut builder, leases);
        loose.extend(waiting.parked.into_iter().map(|(_, parked)| {
            (parked.message, parked.wakes.map_or(Standing::Waiting, Standing::BackingOff))
        }));
        loose.extend(dead.messages.into_iter().map(|(_, (message, cause))| match cause {
            Cause::Nacked => (message, Standing::Dead(current::Cause::Nacked)),
            Cause::LeaseExpired => (message, Standing::Dead(current::Cause::LeaseExpired)),
        }));
        loose.sort_unstable_by_key(|(message, _)| message.id);

        let shared = waiting.shared.into_iter().map(|(last, shared)| {
            let (body, blob) = Body::pack_one(shared.body);
            blobs.extend(blob);
            (last, body)
        });
        let shared: BTreeMap<_, _> = shared.collect();
        let mut loose = loose.into_iter().peekable();
        for (last, run) in waiting.runs {
            while let Some((message, standing)) = loose.next_if(|(message, _)| message.id < run.next) {
                builder.add_message(describe(message, standing, &shared));
            }
            if let Some(body) = shared.get(&last) {
                let first = envelope(run.next, run.lane, run.sent, run.expires);
                builder.add_fan_out(first, run.wakes, body.clone(), recipients(run));
            } else {
                let standing = run.wakes.map_or(Standing::Waiting, Standing::Delayed);
                run.drain().for_each(|message| builder.add_message(describe(message, standing, &shared)));
            }
        }
        loose.for_each(|(message, standing)| builder.add_message(describe(message, standing, &shared)));
        builder
    }
}

fn envelope(id: MessageId, lane: Lane, sent: Timestamp, expires: Option<Timestamp>) -> Envelope {
    Envelope { id, priority: lane.priority(), boost: lane.boost(), sent, expires }
}

/// `shared` has the bodies of fan-outs, by their last ids.
fn describe(message: Message, standing: Standing, shared: &BTreeMap<MessageId, Body>) -> import::Message {
    let Message { id, lane, key, body, attempts, sent, expires } = message;
    let content = match (body, shared.range(id..).next()) {
        (None, Some((_, body))) => import::Content::Shared(body.clone()),
        (body, _) => import::Content::Json(body.unwrap_or_default()),
    };
    let key = key.map(|key| key.id().into());
    import::Message { envelope: envelope(id, lane, sent, expires), key, content, attempts, standing }
}

fn recipients(run: Run) -> Recipients {
    let Content::Chunks { chunks, mut cursor, .. } = run.content else {
        return Recipients::Listed(
            run.drain().filter_map(|message| Some(message.key?.id().into())).collect(),
        );
    };
    let unread = |chunk: Chunk| {
        // Only the first chunk has been read in part.
        let mut cursor = std::mem::take(&mut cursor);
        current::Chunk::pack(&std::iter::from_fn(|| chunk.read(&mut cursor)).collect::<Vec<_>>())
    };
    Recipients::Sorted(chunks.into_iter().filter_map(unread).collect())
}

/// Gives the messages that the leases hold.
fn add_leases(builder: &mut QueueBuilder, leases: Leases) -> Vec<(Message, Standing)> {
    let mut held = Vec::new();
    for (number, lease) in leases.open {
        let lease = Arc::unwrap_or_clone(lease);
        let slots = lease.slots.into_iter().map(|(id, slot)| match slot {
            Slot::Held { message, until } => {
                held.push((message, Standing::Leased(until)));
                (id, import::Slot::HeldUntil(until))
            }
            Slot::Lapsed => (id, import::Slot::HeldUntil(Timestamp(0))),
            Slot::Acked => (id, import::Slot::Acked),
            Slot::Returned => (id, import::Slot::Returned),
        });
        builder.add_open_lease(number, lease.nonce, lease.duration, &slots.collect::<Vec<_>>());
    }
    for (number, lost) in leases.lost {
        builder.add_lost_lease(number, &lost.ids, lost.any_acked, lost.lapsed);
    }
    held
}

fn add_dedupe_ids(builder: &mut QueueBuilder, seen: Seen) {
    let history: Vec<_> = seen.history.iter().collect();
    for entries in history.chunk_by(|a, b| a.0 == b.0) {
        let pairs = entries.iter().filter_map(|(_, dedupe_id, entry)| match entry {
            Entry::Pair(key) => Some((dedupe_id.id(), key.as_ref().map(Key::id))),
            Entry::Set(_) => None,
        });
        builder.add_dedupe_pairs(entries[0].0, pairs);
        for (at, dedupe_id, entry) in entries {
            if let Entry::Set(batch) = entry
                && let Some((_, set)) = seen.sets.get(&(dedupe_id.clone(), *batch))
            {
                let repack = |chunk: &Chunk| current::Chunk::pack(&chunk.iter().collect::<Vec<_>>());
                builder.add_dedupe_set(*at, dedupe_id.id(), set.0.iter().filter_map(repack).collect());
            }
        }
    }
}
