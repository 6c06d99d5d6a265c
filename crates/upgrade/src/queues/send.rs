//! Sends and fan-outs, as they were logged and applied.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::{Duration, Id, IdSet, Ids, Timestamp};
use serde::{Deserialize, Serialize};

use super::keyset::{Chunk, KeySet};
use super::message::{Lane, MessageId};
use super::run::{Content, Rows, Run};
use super::token::Token;
use super::{Key, Queue, Sent};

/// What the messages of a run share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub lane: Lane,
    pub delay: Option<Duration>,
    pub ttl: Option<Duration>,
}

/// Messages of one request that will make one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub terms: Terms,
    pub rows: Arc<Rows>,
    pub dedupe_ids: Ids,
}

/// One body for many keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FanOut {
    pub body: Bytes,
    pub terms: Terms,
    pub dedupe_id: Option<Key>,
    pub keys: Keys,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Keys {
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

impl Queue {
    fn next_id(&self) -> MessageId {
        MessageId(self.totals.accepted + 1)
    }

    pub fn apply_send(&mut self, groups: &[Group], now: Timestamp, blocked: impl Fn(Id) -> bool) -> Sent {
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

    pub fn apply_fan_out(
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
