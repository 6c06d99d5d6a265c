//! Dead messages: those that have used their attempts, or that a consumer gave up on.

use bytes::Bytes;
use hotlist_model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::message::MessageId;
use crate::segment::Segment;
use crate::status::{State, Status};
use crate::{Body, Key, Leased, Queue};

/// How a message's last attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Nacked,
    LeaseExpired,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadMessage<B = Bytes> {
    /// As it was last leased.
    pub message: Leased<B>,
    pub cause: Cause,
    pub sent_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadPage<B = Bytes> {
    pub messages: Vec<DeadMessage<B>>,
    pub total: u64,
    /// The `after` of the next page, if there is one.
    pub next: Option<MessageId>,
}

impl<B> DeadMessage<B> {
    pub fn map_body<C>(self, map: impl FnOnce(B) -> C) -> DeadMessage<C> {
        DeadMessage { message: self.message.map_body(map), cause: self.cause, sent_at: self.sent_at }
    }
}

impl<B> DeadPage<B> {
    pub fn map_body<C>(self, mut map: impl FnMut(B) -> C) -> DeadPage<C> {
        let messages = self.messages.into_iter().map(|dead| dead.map_body(&mut map)).collect();
        DeadPage { messages, total: self.total, next: self.next }
    }
}

impl Queue {
    fn dead_rows(&self, after: MessageId) -> impl Iterator<Item = (&Segment, usize)> {
        let segments = self.messages.segments.range(after..).map(|(_, segment)| &**segment);
        let rows = segments.filter(|segment| segment.dead() > 0).flat_map(move |segment| {
            let is_listed = move |&row: &usize| segment.state(row).is_dead() && segment.id(row) > after;
            (0..segment.len()).filter(is_listed).map(move |row| (segment, row))
        });
        rows.take(self.messages.counts().dead as usize)
    }

    /// The ids of the dead messages, oldest first.
    pub fn dead_ids(&self) -> impl Iterator<Item = MessageId> {
        self.dead_rows(MessageId(0)).map(|(segment, row)| segment.id(row))
    }

    /// Up to `limit` dead messages, oldest first. The page ends once its bodies have `body_bytes`.
    pub fn dead_page(&self, after: Option<MessageId>, limit: usize, body_bytes: usize) -> DeadPage<Body> {
        let mut page =
            DeadPage::<Body> { messages: Vec::new(), total: self.messages.counts().dead, next: None };
        let mut bytes = 0;
        for (segment, row) in self.dead_rows(after.unwrap_or_default()) {
            if page.messages.len() == limit || bytes >= body_bytes.max(1) {
                page.next = page.messages.last().map(|dead| dead.message.id);
                break;
            }
            let (status, key) = (segment.status(row), segment.rows.keys().get(row).map(Key::from));
            let message = segment.message(row, key, status.attempts);
            let cause = if status.state == State::Rejected { Cause::Nacked } else { Cause::LeaseExpired };
            bytes += message.body.json_bytes();
            page.messages.push(DeadMessage { message, cause, sent_at: segment.header.sent });
        }
        page
    }

    /// Queues the dead among `ids` again, and counts them. They keep their ids, and so their places,
    /// and start their attempts anew. One that is past its `ttl` expires at once, and is not counted.
    pub(crate) fn redrive(&mut self, ids: &[MessageId], now: Timestamp) -> u64 {
        let mut redriven = 0;
        self.messages.change_each(&in_order(ids), Some(now), |segment, row, totals| {
            let status = segment.status(row);
            if status.state.is_dead() {
                let has_expired = segment.expires(row) <= now;
                *(if has_expired { &mut totals.expired } else { &mut redriven }) += 1;
                let state = if has_expired { State::Gone } else { State::Ready };
                segment.set(row, Status { state, attempts: 0, ..status }, None);
            }
        });
        redriven
    }

    /// Deletes the dead among `ids`, and counts them.
    pub(crate) fn discard(&mut self, ids: &[MessageId], now: Timestamp) -> u64 {
        let mut discarded = 0;
        self.messages.change_each(&in_order(ids), Some(now), |segment, row, _| {
            if segment.state(row).is_dead() {
                segment.set_state(row, State::Gone);
                discarded += 1;
            }
        });
        discarded
    }
}

fn in_order(ids: &[MessageId]) -> Vec<MessageId> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}
