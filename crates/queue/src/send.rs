//! Sending: messages are packed on any thread before the log, so that applying them is quick.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{
    BlobId, Code, Delivery, Duration, Error, Id, IdSet, Ids, Message, OwnedId, Result, Timestamp,
};
use imbl::Vector;
use serde::{Deserialize, Serialize};

use crate::body::{BlobWriter, INLINE_BYTES_MAX};
use crate::column::Column;
use crate::command::CHANGED_MESSAGE_BYTES;
use crate::dedupe::{PAIR_BYTES_MAX, RECORD_BYTES};
use crate::keyset::{Chunk, KeySet, Sifted};
use crate::message::{Lane, MessageId};
use crate::messages::{SPARE_PIECES_BYTES, UNOPENED_BYTES, Unopened};
use crate::rows::{Keys, ROWS_MAX, Rows, has_room};
use crate::segment::{Header, SEGMENT_BYTES, Segment};
use crate::token::Token;
use crate::{Action, Body, Key, Queue, Sent};

/// A fan-out of up to this many keys is logged as it came, and goes out in that order.
pub const LISTED_KEYS_MAX: usize = 10_000;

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

/// Messages of one request that will make one segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    lane: Lane,
    rows: Arc<Rows>,
    /// In milliseconds.
    delays: Column,
    dedupe_ids: Keys,
    /// The place of each row in the request, if any has a `dedupe_id`. Of two rows with one
    /// `dedupe_id` and key, the first stands, whatever their lanes.
    places: Column,
}

impl Group {
    /// Each message comes with its place in the request. With no `blobs`, the bodies stay inline.
    fn new(messages: &[(usize, &Message)], blobs: Option<&mut BlobWriter>) -> Self {
        let bodies = messages.iter().map(|(_, message)| message.body.as_bytes());
        let bodies = match blobs {
            Some(blobs) => blobs.write(bodies),
            None => BlobWriter::inline(bodies),
        };
        let keys = Keys::new(messages.iter().map(|(_, message)| message.key.as_ref().map(OwnedId::id)));
        let deliveries = messages.iter().map(|(_, message)| &message.delivery);
        let ttls = Column::new(deliveries.clone().map(|delivery| Rows::ttl_word(delivery.ttl)));
        let delays =
            deliveries.clone().map(|delivery| delivery.delay.map_or(0, |delay| delay.0.max(0) as u64));
        let dedupe_ids = Keys::new(deliveries.map(|delivery| delivery.dedupe_id.as_ref().map(OwnedId::id)));
        let places = messages.iter().map(|&(place, _)| place as u64).take(dedupe_ids.len());
        Self {
            lane: Lane::of(&messages[0].1.delivery),
            rows: Arc::new(Rows::new(keys, bodies, ttls)),
            delays: Column::new(delays),
            places: Column::new(places),
            dedupe_ids,
        }
    }

    fn is_sound(&self) -> bool {
        (1..=ROWS_MAX).contains(&self.rows.len())
            && self.delays.len() == self.rows.len()
            && self.dedupe_ids.len() <= self.rows.len()
            && self.rows.sorted_keys().is_none()
    }

    pub(crate) fn growth(&self) -> usize {
        let delayed = if self.delays.as_constant() == Some(0) { 0 } else { self.rows.len() };
        let dedupe = RECORD_BYTES + self.dedupe_ids.len() * PAIR_BYTES_MAX;
        // Dropping some rows can make the offsets of the other bodies uneven.
        let rows = self.rows.memory_bytes() + self.rows.len() * size_of::<u32>();
        SEGMENT_BYTES + rows + delayed * CHANGED_MESSAGE_BYTES + dedupe
    }
}

/// One body for many keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FanOut {
    body: Body,
    lane: Lane,
    delay: Option<Duration>,
    ttl: Option<Duration>,
    dedupe_id: Option<Key>,
    keys: FanOutKeys,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum FanOutKeys {
    Listed(Ids),
    /// The staged chunks are what is left of `rows` keys. They hold none that is in a dedupe record
    /// before `checked` of the queue with this `salt`.
    Staged {
        rows: u64,
        blocked: u64,
        salt: u64,
        checked: u64,
    },
}

impl FanOut {
    pub(crate) fn growth(&self) -> usize {
        let listed = match &self.keys {
            FanOutKeys::Listed(ids) => ids.text_bytes() + ids.len() * (2 * size_of::<u64>() + PAIR_BYTES_MAX),
            FanOutKeys::Staged { .. } => 0,
        };
        UNOPENED_BYTES + SPARE_PIECES_BYTES + RECORD_BYTES + self.body.heap_bytes() + listed
    }
}

/// The keys of a fan-out, as they are handed to [`Queue::fan_out`].
pub enum Audience {
    /// Up to [`LISTED_KEYS_MAX`] keys.
    Listed(Ids),
    Sifted(Vec<Sifted>),
}

impl Action {
    /// The action that sends `messages`, and the blobs of their bodies, which must be stored with it.
    pub fn send(messages: &[Message]) -> Result<(Self, Vec<(BlobId, Bytes)>)> {
        let mut body_bytes = 0;
        for (row, message) in (1..).zip(messages) {
            check(&message.delivery).map_err(|error| error.at(format_args!("row {row}")))?;
            body_bytes += message.body.len();
        }
        let mut messages: Vec<_> = messages.iter().enumerate().collect();
        messages.sort_by_key(|(_, message)| Lane::of(&message.delivery));
        let mut blobs = (body_bytes > INLINE_BYTES_MAX).then(BlobWriter::default);
        let (mut groups, mut rest) = (Vec::new(), &messages[..]);
        while let Some((_, first)) = rest.first() {
            let (lane, mut bytes) = (Lane::of(&first.delivery), 0);
            let alike = rest.iter().enumerate().take_while(|&(rows, (_, message))| {
                let fits = Lane::of(&message.delivery) == lane && has_room(rows, bytes, message.body.len());
                bytes += message.body.len();
                fits
            });
            let group;
            (group, rest) = rest.split_at(alike.count());
            groups.push(Group::new(group, blobs.as_mut()));
        }
        Ok((Self::Send(groups), blobs.map(BlobWriter::finish).unwrap_or_default()))
    }
}

impl Queue {
    /// Hands to `each` the actions of one write that sends `body` to `audience`. This does the heavy
    /// work, on all cores. It is meant for a recent clone of the queue: what that misses is caught
    /// when the write is applied.
    pub fn fan_out(
        &self,
        audience: Audience,
        body: Body,
        delivery: &Delivery,
        now: Timestamp,
        mut each: impl FnMut(Action),
    ) -> Result<()> {
        check(delivery)?;
        let dedupe_id = delivery.dedupe_id.as_ref().map(|id| Key::from(id.id()));

        let keys = match audience {
            Audience::Listed(ids) => FanOutKeys::Listed(ids),
            Audience::Sifted(pieces) => {
                let blocked = pieces.iter().map(|piece| piece.blocked).sum();
                let rows = blocked + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
                let unseen = self.seen.filter(dedupe_id.as_ref().map(Key::id), 0, now);
                let (mut stage, mut bytes) = (Vec::new(), 0);
                for chunk in Sifted::merge(&pieces).flat_map(unseen) {
                    if bytes + chunk.memory_bytes() > TRANSACTION_BYTES {
                        each(Action::Stage(std::mem::take(&mut stage)));
                        bytes = 0;
                    }
                    bytes += chunk.memory_bytes();
                    stage.push(chunk);
                }
                each(Action::Stage(stage));
                FanOutKeys::Staged { rows, blocked, salt: self.salt, checked: self.seen.next_number() }
            }
        };
        let (lane, delay) = (Lane::of(delivery), delivery.delay.filter(|&delay| delay > Duration::ZERO));
        each(Action::FanOut(FanOut { body, lane, delay, ttl: delivery.ttl, dedupe_id, keys }));
        Ok(())
    }

    fn next_id(&self) -> MessageId {
        MessageId(self.messages.totals.accepted + 1)
    }

    pub(crate) fn apply_send(
        &mut self,
        groups: &[Group],
        now: Timestamp,
        blocked: Option<impl Fn(Id) -> bool>,
    ) -> Result<Sent> {
        if !groups.iter().all(Group::is_sound) {
            return Err(damaged());
        }
        let (first, mut sent) = (self.next_id(), Sent::default());
        // A row is named by the index of its group and its own.
        let (mut dropped, mut pairs) = (Vec::new(), Vec::new());
        for (index, group) in (0_u32..).zip(groups) {
            let mut keys = group.rows.keys();
            let to_check = if blocked.is_some() { group.rows.len() } else { group.dedupe_ids.len() };
            for row in 0..to_check {
                let key = keys.get(row);
                if blocked.as_ref().zip(key).is_some_and(|(blocked, key)| blocked(key)) {
                    dropped.push((index, row as u16));
                } else if let Some(dedupe_id) = group.dedupe_ids.get(row) {
                    pairs.push((
                        self.seen.pair(dedupe_id, key),
                        (group.places.get(row) as u32, index, row as u16),
                    ));
                }
            }
        }
        let key_of = |(_, index, row): (u32, u32, u16)| groups[index as usize].rows.keys().get(row.into());
        let duplicates = self.seen.admit(pairs, key_of, now);
        (sent.blocked, sent.duplicates) = (dropped.len() as u64, duplicates.len() as u64);
        dropped.extend(duplicates.into_iter().map(|(_, index, row)| (index, row)));
        dropped.sort_unstable();

        let mut dropped = dropped.into_iter().peekable();
        for (index, Group { lane, rows, delays, .. }) in (0..).zip(groups) {
            if dropped.peek().is_none_or(|&(next, _)| next != index) {
                self.add_rows(*lane, rows.clone(), delays.clone(), now);
                continue;
            }
            let kept: Vec<_> =
                (0..rows.len()).filter(|&row| dropped.next_if_eq(&(index, row as u16)).is_none()).collect();
            if !kept.is_empty() {
                self.add_rows(*lane, Arc::new(rows.take(&kept)), delays.take(&kept), now);
            }
        }
        Ok(self.close_batch(first, sent))
    }

    fn add_rows(&mut self, lane: Lane, rows: Arc<Rows>, delays: Column, now: Timestamp) {
        let first = self.next_id();
        self.messages.totals.accepted += rows.len() as u64;
        let header =
            Header { first, last: MessageId(self.messages.totals.accepted), lane, sent: now, fan_out: None };
        self.messages.add_segment(Segment::fresh(header, rows, delays));
    }

    pub(crate) fn apply_fan_out(
        &mut self,
        fan_out: &FanOut,
        chunks: Vec<Chunk>,
        now: Timestamp,
        blocked: impl Fn(Id) -> bool,
    ) -> Result<Sent> {
        let (first, dedupe_id) = (self.next_id(), fan_out.dedupe_id.as_ref().map(Key::id));
        let (rows, blocked, pieces) = match fan_out.keys {
            FanOutKeys::Listed(ref ids) => {
                let keys: Vec<_> =
                    (0..ids.len()).filter_map(|row| ids.get(row)).filter(|&key| !blocked(key)).collect();
                (ids.len() as u64, (ids.len() - keys.len()) as u64, self.admit_listed(&keys, dedupe_id, now))
            }
            FanOutKeys::Staged { .. } if !chunks.iter().all(Chunk::is_sound) => return Err(damaged()),
            FanOutKeys::Staged { rows, blocked, salt, checked } => {
                let chunks =
                    self.seen.filter(dedupe_id, if salt == self.salt { checked } else { 0 }, now)(chunks);
                if let Some(dedupe_id) = dedupe_id.filter(|_| !chunks.is_empty()) {
                    self.seen.add_set(dedupe_id, KeySet(chunks.iter().cloned().collect()), now);
                }
                (rows, blocked, chunks.into_iter().map(Keys::Sorted).collect())
            }
        };
        let (wakes, body) = (fan_out.delay.map(|delay| now + delay), fan_out.body.clone());
        let mut duplicates = rows.saturating_sub(blocked);
        if let Some(unopened) = Unopened::new((first, fan_out.lane, now), wakes, fan_out.ttl, body, pieces) {
            duplicates = duplicates.saturating_sub(unopened.len());
            self.messages.totals.accepted += unopened.len();
            self.messages.add_fan_out(unopened);
        }
        Ok(self.close_batch(first, Sent { blocked, duplicates, ..Sent::default() }))
    }

    /// Packs `keys` in their order, less those that are repeated or that `dedupe_id` was sent to.
    fn admit_listed(&mut self, keys: &[Id], dedupe_id: Option<Id>, now: Timestamp) -> Vector<Keys> {
        let mut kept: Vec<_> = keys.iter().copied().map(Some).collect();
        if let Some(dedupe_id) = dedupe_id {
            let pairs =
                kept.iter().enumerate().map(|(row, &key)| (self.seen.pair(dedupe_id, key), row)).collect();
            self.seen
                .admit(pairs, |row: usize| Some(keys[row]), now)
                .into_iter()
                .for_each(|row| kept[row] = None);
        }
        let mut met = IdSet::default();
        kept.retain(|key| key.is_some_and(|key| met.len() == met.intern(key) as usize));
        kept.chunks(ROWS_MAX).map(|keys| Keys::new(keys.iter().copied())).collect()
    }

    /// A batch is a range of ids, which its token spells out.
    fn close_batch(&mut self, first: MessageId, sent: Sent) -> Sent {
        let (accepted, totals) = (self.next_id().0 - first.0, &mut self.messages.totals);
        totals.blocked = totals.blocked.saturating_add(sent.blocked);
        totals.duplicates = totals.duplicates.saturating_add(sent.duplicates);
        Sent { batch: Token::Batch.write(self.salt, [first.0, accepted]), accepted, ..sent }
    }
}

fn damaged() -> Error {
    Code::Damaged.error("the messages of a write are damaged")
}
