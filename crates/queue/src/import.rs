//! Builds queues from a plain description of what they hold, for the upgrade from an older format.
//!
//! Ids, salts and lease numbers are taken as they are, so the tokens that were given out stay valid.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::{BlobId, Delivery, Duration, Id, Idempotency, Priority, Receipts, Timestamp};

use crate::body::{BlobWriter, Bodies};
use crate::column::Column;
use crate::keyset::KeySet;
use crate::lease::{Answer, Leases, Lost, Open};
use crate::message::Lane;
use crate::messages::Unopened;
use crate::rate::Bucket;
use crate::rows::{Keys, ROWS_MAX, Rows, has_room};
use crate::segment::{Header, Segment};
use crate::status::{State, Status};
use crate::{Body, Bounds, Cause, Chunk, Key, Lease, MessageId, Outcome, Queue, Queues, Settings, Totals};

/// What a queue has beside its messages, leases and dedupe ids.
pub struct Head {
    pub settings: Settings,
    pub salt: u64,
    pub totals: Totals,
    /// The level of the rate's bucket, and when it was measured.
    pub bucket: (f64, Timestamp),
    pub leases_issued: u64,
    /// Leases up to this one count as run out, unless they are on record.
    pub leases_forgotten: u64,
}

/// The place of a message in the order, and its times.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub id: MessageId,
    pub priority: Priority,
    pub boost: u8,
    pub sent: Timestamp,
    pub expires: Option<Timestamp>,
}

impl Envelope {
    fn lane(&self) -> Lane {
        Lane::of(&Delivery { priority: self.priority, boost: self.boost, ..Delivery::default() })
    }

    fn ttl(&self) -> Option<Duration> {
        self.expires.map(|expires| expires - self.sent)
    }
}

pub struct Message {
    pub envelope: Envelope,
    pub key: Option<Key>,
    pub content: Content,
    pub attempts: u32,
    pub standing: Standing,
}

pub enum Content {
    Json(Bytes),
    /// The body of a fan-out, from [`Body::pack_one`].
    Shared(Body),
}

impl Content {
    fn json(&self) -> &[u8] {
        if let Self::Json(json) = self { json } else { &[] }
    }

    fn shared(&self) -> Option<&Body> {
        if let Self::Shared(body) = self { Some(body) } else { None }
    }
}

/// The state of a message, with the time at which that ends.
#[derive(Clone, Copy)]
pub enum Standing {
    Waiting,
    Delayed(Timestamp),
    BackingOff(Timestamp),
    Leased(Timestamp),
    Dead(Cause),
}

impl Standing {
    fn state_and_time(self) -> (State, Option<Timestamp>) {
        match self {
            Self::Waiting => (State::Ready, None),
            Self::Delayed(time) => (State::Delayed, Some(time)),
            Self::BackingOff(time) => (State::BackingOff, Some(time)),
            Self::Leased(time) => (State::Leased, Some(time)),
            Self::Dead(Cause::Nacked) => (State::Rejected, None),
            Self::Dead(Cause::LeaseExpired) => (State::Abandoned, None),
        }
    }
}

/// What has become of one message of an open lease.
#[derive(Clone, Copy)]
pub enum Slot {
    /// It has had no answer. The time may have passed.
    HeldUntil(Timestamp),
    Acked,
    Returned,
}

/// The keys of a fan-out that no lease has reached.
pub enum Recipients {
    Listed(Vec<Key>),
    /// Chunks from [`Chunk::pack`], in order.
    Sorted(Vec<Chunk>),
}

/// One queue as it is built. Messages and fan-outs must come in the order of their ids, and dedupe
/// ids and receipts in the order of their times.
pub struct QueueBuilder {
    queue: Queue,
    receipts: Receipts,
    blobs: BlobWriter,
    /// The messages of the next segment, and the bytes of their bodies.
    pending: Vec<Message>,
    pending_bytes: usize,
}

impl QueueBuilder {
    pub fn new(head: Head) -> Self {
        let mut queue = Queue::new(head.salt, Bounds::default());
        queue.define(head.settings, Timestamp::MIN);
        queue.messages.totals = head.totals;
        queue.bucket = Bucket { level: head.bucket.0, at: head.bucket.1 };
        queue.leases = Leases::new(head.leases_issued, head.leases_forgotten);
        let (receipts, blobs, pending, pending_bytes) = Default::default();
        Self { queue, receipts, blobs, pending, pending_bytes }
    }

    pub fn add_message(&mut self, message: Message) {
        let is_alike = self.pending.last().is_none_or(|last| {
            (last.envelope.lane(), last.envelope.sent, last.content.shared())
                == (message.envelope.lane(), message.envelope.sent, message.content.shared())
        });
        if !is_alike || !has_room(self.pending.len(), self.pending_bytes, message.content.json().len()) {
            self.close_segment();
        }
        self.pending_bytes += message.content.json().len();
        self.pending.push(message);
    }

    fn close_segment(&mut self) {
        let messages = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        let Some((first, last)) = messages.first().zip(messages.last()) else { return };
        let (lane, sent) = (first.envelope.lane(), first.envelope.sent);
        let header = Header { first: first.envelope.id, last: last.envelope.id, lane, sent, fan_out: None };
        let bodies = match first.content.shared() {
            Some(body) => Bodies::repeat(body, messages.len()),
            None => self.blobs.write(messages.iter().map(|message| message.content.json())),
        };
        let keys = Keys::new(messages.iter().map(|message| message.key.as_ref().map(Key::id)));
        let column = |word: &dyn Fn(&Message) -> u64| Column::new(messages.iter().map(word));
        let rows = Rows::new(keys, bodies, column(&|message| Rows::ttl_word(message.envelope.ttl())));
        let ids = Column::rising(&messages.iter().map(|message| message.envelope.id.0).collect::<Vec<_>>());
        let statuses = column(&|message| {
            let state = message.standing.state_and_time().0;
            Status { state, filing: state.filing(), attempts: message.attempts }.to_word()
        });
        let times =
            column(&|message| message.standing.state_and_time().1.map_or(0, |time| (time - sent).0 as u64));
        self.queue.messages.restore_segment(Segment::new(header, Arc::new(rows), ids, statuses, times));
    }

    /// `envelope` is that of the first recipient. The others have the ids that follow.
    pub fn add_fan_out(&mut self, envelope: Envelope, wakes: Option<Timestamp>, body: Body, to: Recipients) {
        self.close_segment();
        let pieces = match to {
            Recipients::Listed(keys) => {
                keys.chunks(ROWS_MAX).map(|keys| Keys::new(keys.iter().map(|key| Some(key.id())))).collect()
            }
            Recipients::Sorted(chunks) => chunks.into_iter().map(Keys::Sorted).collect(),
        };
        let start = (envelope.id, envelope.lane(), envelope.sent);
        if let Some(fan_out) = Unopened::new(start, wakes, envelope.ttl(), body, pieces) {
            self.queue.messages.add_fan_out(fan_out);
        }
    }

    /// `slots` are in the order of their ids.
    pub fn add_open_lease(
        &mut self,
        number: u64,
        nonce: u64,
        duration: Duration,
        slots: &[(MessageId, Slot)],
    ) {
        let until =
            |&(_, slot): &(_, Slot)| if let Slot::HeldUntil(until) = slot { Some(until) } else { None };
        let Some(deadline) = slots.iter().filter_map(until).max() else { return };
        let answers = slots.iter().map(|(_, slot)| match slot {
            Slot::HeldUntil(_) => Answer::Pending as u64,
            Slot::Acked => Answer::Acked as u64,
            Slot::Returned => Answer::Returned as u64,
        });
        let lease = Open {
            nonce,
            duration,
            deadline,
            ids: Column::rising(&slots.iter().map(|(id, _)| id.0).collect::<Vec<_>>()),
            answers: Column::new(answers),
            untils: Column::new(slots.iter().map(|slot| until(slot).unwrap_or(deadline).0 as u64)),
            pending: slots.iter().filter_map(until).count(),
        };
        self.queue.leases.add_open(number, lease);
    }

    /// A lease that is over, with the ids that it did not acknowledge, in order.
    pub fn add_lost_lease(&mut self, number: u64, ids: &[MessageId], any_acked: bool, lapsed: bool) {
        let ids = Column::rising(&ids.iter().map(|id| id.0).collect::<Vec<_>>());
        self.queue.leases.add_lost(number, Lost { ids, any_acked, lapsed });
    }

    /// Pairs of a `dedupe_id` and a key that were sent at one time.
    pub fn add_dedupe_pairs<'a>(
        &mut self,
        at: Timestamp,
        pairs: impl Iterator<Item = (Id<'a>, Option<Id<'a>>)>,
    ) {
        let pairs: Vec<_> = pairs.map(|(dedupe_id, key)| self.queue.seen.pair(dedupe_id, key)).collect();
        self.queue.seen.add_pairs(&pairs, at);
    }

    pub fn add_dedupe_set(&mut self, at: Timestamp, dedupe_id: Id, keys: Vec<Chunk>) {
        self.queue.seen.add_set(dedupe_id, KeySet(keys.into()), at);
    }

    /// The receipt of the open lease that has `token`.
    pub fn add_lease_receipt(&mut self, write: Idempotency, at: Timestamp, token: String) {
        let lease = Lease { token: Some(token), messages: Vec::new() };
        self.queue.record(&mut self.receipts, write, &Outcome::Leased(lease), at);
    }

    /// Adds the queue to `queues`, and gives the blobs to store for it.
    pub fn finish(mut self, name: String, queues: &mut Queues) -> Vec<(BlobId, Bytes)> {
        self.close_segment();
        queues.insert(name, self.queue, self.receipts);
        self.blobs.finish()
    }
}
