//! Sending: messages are packed on any thread before the log, so that applying them is quick.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{Delivery, Duration, Error, Id, IdSet, Ids, Message, OwnedId, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::keyset::{Chunk, KeySet, Sifted};
use crate::message::{Lane, MessageId};
use crate::run::{Content, Rows, Run};
use crate::token::Token;
use crate::{Action, Key, Queue, Sent};

/// A fan-out of up to this many keys is logged as it came, and goes out in that order.
pub const LISTED_KEYS_MAX: usize = 10_000;
/// A run's memory is freed when its last message is done, so a large request makes several.
const GROUP_ROWS_MAX: usize = 1024;

/// What the messages of a run share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Terms {
    lane: Lane,
    delay: Option<Duration>,
    ttl: Option<Duration>,
}

impl Terms {
    fn of(delivery: &Delivery) -> Self {
        let delay = delivery.delay.filter(|&delay| delay > Duration::ZERO);
        Self { lane: Lane::of(delivery), delay, ttl: delivery.ttl }
    }
}

/// Refuses terms on which a message could never go out.
fn check(delivery: &Delivery) -> Result<()> {
    if delivery.boost > Delivery::BOOST_MAX {
        let (max, found) = (Delivery::BOOST_MAX, delivery.boost);
        return Err(Error::invalid(format!("boost: expected 0 to {max}, found {found}")));
    }
    let delay = delivery.delay.unwrap_or_default();
    match delivery.ttl {
        Some(ttl) if ttl <= delay => Err(Error::invalid(format!(
            "ttl: it runs from sending, so expected more than the delay of {delay}, found {ttl}"
        ))),
        _ => Ok(()),
    }
}

/// Messages of one request that will make one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    terms: Terms,
    rows: Arc<Rows>,
    dedupe_ids: Ids,
}

impl Group {
    fn new(messages: &[&Message]) -> Self {
        let column = |field: fn(&Message) -> &Option<OwnedId>| {
            let mut ids = Ids::default();
            for (row, message) in messages.iter().enumerate() {
                if let Some(id) = field(message) {
                    ids.pad(row);
                    ids.push(id.id());
                }
            }
            ids
        };
        let rows =
            Rows::new(column(|message| &message.key), messages.iter().map(|message| message.body.as_bytes()));
        let dedupe_ids = column(|message| &message.delivery.dedupe_id);
        Self { terms: Terms::of(&messages[0].delivery), rows: Arc::new(rows), dedupe_ids }
    }
}

/// One body for many keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FanOut {
    body: Bytes,
    terms: Terms,
    dedupe_id: Option<Key>,
    keys: Keys,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Keys {
    Listed(Ids),
    /// The staged chunks are what is left of `rows` keys. They hold none that was seen in a batch
    /// before `checked` of the queue with this `salt`.
    Staged {
        rows: u64,
        blocked: u64,
        salt: u64,
        checked: MessageId,
    },
}

/// The keys of a fan-out, as they are handed to [`Queue::fan_out`].
pub enum Audience {
    /// Up to [`LISTED_KEYS_MAX`] keys.
    Listed(Ids),
    Sifted(Vec<Sifted>),
}

impl Action {
    pub fn send(messages: &[Message]) -> Result<Self> {
        for (row, message) in (1..).zip(messages) {
            check(&message.delivery).map_err(|error| error.at(format_args!("row {row}")))?;
        }
        // Of two rows with one `dedupe_id` and key, the first stands, whatever their lanes.
        let by_lane = messages.iter().all(|message| message.delivery.dedupe_id.is_none());
        let mut messages: Vec<_> = messages.iter().collect();
        if by_lane {
            messages.sort_by_key(|message| Lane::of(&message.delivery));
        }
        let alike = messages.chunk_by(|a, b| Terms::of(&a.delivery) == Terms::of(&b.delivery));
        Ok(Self::Send(alike.flat_map(|alike| alike.chunks(GROUP_ROWS_MAX)).map(Group::new).collect()))
    }
}

impl Queue {
    /// Hands to `each` the actions of one write that sends `body` to `audience`. This does the heavy
    /// work, on all cores. It is meant for a recent clone of the queue: what that misses is caught
    /// when the write is applied.
    pub fn fan_out(
        &self,
        audience: Audience,
        body: Bytes,
        delivery: &Delivery,
        now: Timestamp,
        mut each: impl FnMut(Action),
    ) -> Result<()> {
        check(delivery)?;
        let dedupe_id = delivery.dedupe_id.as_ref().map(|id| Key::from(id.id()));

        let keys = match audience {
            Audience::Listed(ids) => Keys::Listed(ids),
            Audience::Sifted(pieces) => {
                let blocked = pieces.iter().map(|piece| piece.blocked).sum();
                let rows = blocked + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
                let seen = self.seen.keys(dedupe_id.as_ref(), MessageId(0), now);
                let (mut stage, mut bytes) = (Vec::new(), 0);
                for chunk in Sifted::merge(&pieces).flat_map(|chunks| KeySet::subtract(chunks, &seen)) {
                    if bytes + chunk.bytes() > TRANSACTION_BYTES {
                        each(Action::Stage(std::mem::take(&mut stage)));
                        bytes = 0;
                    }
                    bytes += chunk.bytes();
                    stage.push(chunk);
                }
                each(Action::Stage(stage));
                Keys::Staged { rows, blocked, salt: self.salt, checked: self.next_id() }
            }
        };
        each(Action::FanOut(FanOut { body, terms: Terms::of(delivery), dedupe_id, keys }));
        Ok(())
    }

    fn next_id(&self) -> MessageId {
        MessageId(self.totals.accepted + 1)
    }

    pub(crate) fn apply_send(
        &mut self,
        groups: &[Group],
        now: Timestamp,
        blocked: impl Fn(Id) -> bool,
    ) -> Sent {
        let (first, mut sent) = (self.next_id(), Sent::default());
        for Group { terms, rows, dedupe_ids } in groups {
            let rows = admit(rows.clone(), &mut sent, &blocked, |row, key| {
                dedupe_ids.get(row).is_none_or(|id| self.seen.insert(id, key, (now, first)))
            });
            if let Some(run) = self.number(Content::Rows(rows), *terms, now) {
                self.waiting.add_messages(run);
            }
        }
        self.close_batch(first, sent)
    }

    pub(crate) fn apply_fan_out(
        &mut self,
        fan_out: &FanOut,
        chunks: Vec<Chunk>,
        now: Timestamp,
        blocked: impl Fn(Id) -> bool,
    ) -> Sent {
        let FanOut { body, terms, dedupe_id, keys } = fan_out.clone();
        let (first, mut sent) = (self.next_id(), Sent::default());
        let content = match keys {
            Keys::Listed(ids) => {
                let mut met = IdSet::default();
                let rows = Arc::new(Rows::new(ids, std::iter::empty()));
                Content::Rows(admit(rows, &mut sent, &blocked, |_, key| match &dedupe_id {
                    Some(id) => self.seen.insert(id.id(), key, (now, first)),
                    None => key.is_some_and(|key| met.len() == met.intern(key) as usize),
                }))
            }
            Keys::Staged { rows, blocked, salt, checked } => {
                let since = if salt == self.salt { checked } else { MessageId(0) };
                let set =
                    KeySet(KeySet::subtract(chunks, &self.seen.keys(dedupe_id.as_ref(), since, now)).into());
                if let Some(id) = dedupe_id.filter(|_| !set.0.is_empty()) {
                    self.seen.insert_set(id, set.clone(), (now, first));
                }
                let content = Content::chunks(set.0);
                (sent.blocked, sent.duplicates) = (blocked, rows - blocked - content.len());
                content
            }
        };
        if let Some(run) = self.number(content, terms, now) {
            self.waiting.add_fan_out(run, body);
        }
        self.close_batch(first, sent)
    }

    /// Gives ids to the messages of `content`, if it has any.
    fn number(&mut self, content: Content, terms: Terms, now: Timestamp) -> Option<Run> {
        let next = self.next_id();
        self.totals.accepted += content.len();
        let last = Some(MessageId(self.totals.accepted)).filter(|&last| last >= next)?;
        let (wakes, expires) = (terms.delay.map(|delay| now + delay), terms.ttl.map(|ttl| now + ttl));
        Some(Run { next, last, lane: terms.lane, sent: now, wakes, expires, lined: false, content })
    }

    /// A batch is a range of ids, which its token spells out.
    fn close_batch(&mut self, first: MessageId, sent: Sent) -> Sent {
        let accepted = self.next_id().0 - first.0;
        self.totals.blocked += sent.blocked;
        self.totals.duplicates += sent.duplicates;
        Sent { batch: Token::Batch.write(self.salt, [first.0, accepted]), accepted, ..sent }
    }
}

/// `rows` without those that are blocked or not new, which are counted in `sent`.
fn admit(
    rows: Arc<Rows>,
    sent: &mut Sent,
    blocked: impl Fn(Id) -> bool,
    mut is_new: impl FnMut(usize, Option<Id>) -> bool,
) -> Arc<Rows> {
    let mut kept = Vec::with_capacity(rows.len());
    for row in 0..rows.len() {
        match rows.keys.get(row) {
            Some(key) if blocked(key) => sent.blocked += 1,
            key if is_new(row, key) => kept.push(row),
            _ => sent.duplicates += 1,
        }
    }
    if kept.len() == rows.len() { rows } else { Arc::new(rows.take(&kept)) }
}
