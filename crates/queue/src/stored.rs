//! What a checkpoint holds of the queues. Fields and variants are stored by position.
//!
//! Only facts are stored. The tables that find messages by rank, time and key are rebuilt from them.

use std::sync::Arc;

use hotlist_model::{Duration, ReceiptLog, Timestamp};
use imbl::Vector;
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Body;
use crate::column::Column;
use crate::keyset::Chunk;
use crate::message::{Lane, MessageId};
use crate::rows::{Keys, Rows};

#[derive(Serialize, Deserialize)]
pub struct Queue<'a> {
    pub name: String,
    /// The log holds settings in this form too.
    pub settings: crate::Settings,
    pub salt: u64,
    /// Accepted, acked, failed, expired, blocked, duplicates and recalled.
    pub totals: [u64; 7],
    /// The level of the rate's bucket, and when it was measured.
    pub bucket: (f64, Timestamp),
    pub earlier_attempt_limits: Vec<(Timestamp, u32)>,
    pub segments: Sequence<'a, Segment>,
    pub fan_outs: Sequence<'a, FanOut>,
    pub leases_issued: u64,
    pub leases_forgotten: u64,
    pub open_leases: Sequence<'a, OpenLease>,
    pub lost_leases: Sequence<'a, LostLease>,
    pub first_dedupe_record: u64,
    pub dedupe_records: Sequence<'a, DedupeRecord>,
    pub receipt_expiries: Vector<Timestamp>,
    pub receipts: ReceiptLog,
}

#[derive(Serialize, Deserialize)]
pub struct Segment {
    pub first: MessageId,
    pub last: MessageId,
    pub lane: Lane,
    pub sent: Timestamp,
    pub fan_out: Option<MessageId>,
    pub rows: Arc<Rows>,
    pub ids: Column,
    pub statuses: Column,
    pub times: Column,
    pub is_searched: bool,
    pub is_recalled: bool,
}

/// The part of a fan-out that no lease has reached.
#[derive(Serialize, Deserialize)]
pub struct FanOut {
    pub first: MessageId,
    pub lane: Lane,
    pub sent: Timestamp,
    pub fan_out: Option<MessageId>,
    pub wakes: Option<Timestamp>,
    pub ttl: Option<Duration>,
    pub body: Body,
    pub pieces: Vector<Keys>,
}

#[derive(Serialize, Deserialize)]
pub struct OpenLease {
    pub number: u64,
    pub nonce: u64,
    pub duration: Duration,
    pub deadline: Timestamp,
    pub ids: Column,
    pub answers: Column,
    pub untils: Column,
}

#[derive(Serialize, Deserialize)]
pub struct LostLease {
    pub number: u64,
    pub ids: Column,
    pub any_acked: bool,
    pub lapsed: bool,
}

#[derive(Serialize, Deserialize)]
pub enum DedupeRecord {
    Pairs { at: Timestamp, dedupe_ids: Column, keys: Column },
    Set { at: Timestamp, dedupe_id: u64, keys: Vector<Chunk> },
}

#[derive(Serialize, Deserialize)]
pub enum Receipt {
    Done,
    Sent(Sent),
    /// The numbers of its token.
    Lease([u64; 2]),
    Count(u64),
}

#[derive(Serialize, Deserialize)]
pub struct Sent {
    batch: String,
    accepted: u64,
    blocked: u64,
    duplicates: u64,
}

impl From<&crate::Sent> for Sent {
    fn from(sent: &crate::Sent) -> Self {
        let crate::Sent { batch, accepted, blocked, duplicates } = sent.clone();
        Self { batch, accepted, blocked, duplicates }
    }
}

impl From<Sent> for crate::Sent {
    fn from(Sent { batch, accepted, blocked, duplicates }: Sent) -> Self {
        Self { batch, accepted, blocked, duplicates }
    }
}

type Items<'a, T> = Box<dyn Iterator<Item = T> + 'a>;

/// A long sequence, which is never in memory in both its forms. Each item is made just before it is
/// written. Each item that was read has its own box, which is freed when the item is taken.
pub struct Sequence<'a, T> {
    len: usize,
    items: std::cell::RefCell<Items<'a, T>>,
}

impl<'a, T> Sequence<'a, T> {
    /// It can be written once.
    pub fn new(len: usize, items: impl Iterator<Item = T> + 'a) -> Self {
        Self { len, items: (Box::new(items) as Items<T>).into() }
    }

    pub fn into_items(self) -> Items<'a, T> {
        self.items.into_inner()
    }
}

impl<T: Serialize> Serialize for Sequence<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sequence = serializer.serialize_seq(Some(self.len))?;
        self.items.borrow_mut().try_for_each(|item| sequence.serialize_element(&item))?;
        sequence.end()
    }
}

impl<'a, 'de, T: Deserialize<'de> + 'a> Deserialize<'de> for Sequence<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Vec::<Box<T>>::deserialize(deserializer)?;
        Ok(Self::new(items.len(), items.into_iter().map(|item| *item)))
    }
}
