//! Turns the queues into their [stored] form, and back.
//!
//! Equal states are stored as equal bytes. The columns that can change are repacked on the way out,
//! because their widths depend on their history.

use std::sync::Arc;

use hotlist_model::{BlobId, ReceiptLog};
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::dedupe::{Contents, Record, Seen};
use crate::keyset::KeySet;
use crate::lease::{Answer, Leases, Lost, Open};
use crate::messages::{AttemptLimits, Unopened};
use crate::rate::Bucket;
use crate::rows::ROWS_MAX;
use crate::segment::{Header, Segment};
use crate::stored::{self, DedupeRecord, Sequence};
use crate::{Bounds, Queue, Queues, Totals};

/// The queues at one moment. It shares their memory, and can be written on any thread.
pub struct Snapshot(Vec<(String, Arc<Queue>, ReceiptLog)>);

impl Queues {
    pub fn snapshot(&self) -> Snapshot {
        let queues = self.queues.iter();
        Snapshot(queues.map(|(name, it)| (name.clone(), it.queue.clone(), it.receipts.log.clone())).collect())
    }
}

impl Snapshot {
    /// The blobs that hold the bodies of its messages, in order and each once.
    pub fn blobs(&self) -> Vec<BlobId> {
        let mut blobs: Vec<_> = self.0.iter().flat_map(|(_, queue, _)| queue.messages.blobs()).collect();
        blobs.sort_unstable();
        blobs.dedup();
        blobs
    }

    /// A number that equal states share. It reads the whole state.
    pub fn digest(&self) -> u64 {
        postcard::serialize_with_flavor(self, Digest::default()).expect("the state is plain data")
    }
}

/// Hashes bytes as they are written, a block at a time.
#[derive(Default)]
struct Digest {
    hash: u64,
    block: Vec<u8>,
}

impl Digest {
    fn hash_block(&mut self) {
        self.block.extend_from_slice(&self.hash.to_le_bytes());
        self.hash = rapidhash::v3::rapidhash_v3(&self.block);
        self.block.clear();
    }
}

impl Flavor for Digest {
    type Output = u64;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.block.extend_from_slice(bytes);
        if self.block.len() >= 1 << 16 {
            self.hash_block();
        }
        Ok(())
    }

    fn finalize(mut self) -> postcard::Result<u64> {
        self.hash_block();
        Ok(self.hash)
    }
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(name, queue, receipts)| store(name, queue, receipts)))
    }
}

impl<'de> Deserialize<'de> for Queues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut queues = Self::default();
        for mut stored in Vec::<stored::Queue>::deserialize(deserializer)? {
            let (name, receipts) = (std::mem::take(&mut stored.name), std::mem::take(&mut stored.receipts));
            let queue = load(stored).ok_or_else(|| de::Error::custom("a queue is damaged"))?;
            queues.insert(name, queue, receipts.into());
        }
        Ok(queues)
    }
}

fn store<'a>(name: &str, queue: &'a Queue, receipts: &ReceiptLog) -> stored::Queue<'a> {
    let Queue { messages, leases, seen, .. } = queue;
    debug_assert!(messages.is_consistent());
    let Totals { accepted, acked, failed, expired, blocked, duplicates, recalled } = messages.totals;
    let open_leases = leases.open.iter().map(|(&number, lease)| stored::OpenLease {
        number,
        nonce: lease.nonce,
        duration: lease.duration,
        deadline: lease.deadline,
        ids: lease.ids.clone(),
        answers: lease.answers.repacked(),
        untils: lease.untils.repacked(),
    });
    let lost_leases = leases.lost.iter().map(|(&number, lost)| stored::LostLease {
        number,
        ids: lost.ids.clone(),
        any_acked: lost.any_acked,
        lapsed: lost.lapsed,
    });
    stored::Queue {
        name: name.to_owned(),
        settings: queue.settings().clone(),
        salt: queue.salt,
        totals: [accepted, acked, failed, expired, blocked, duplicates, recalled],
        bucket: (queue.bucket.level, queue.bucket.at),
        earlier_attempt_limits: messages.attempt_limits.earlier.clone(),
        segments: Sequence::new(
            messages.segments.len(),
            messages.segments.values().map(|it| store_segment(it)),
        ),
        fan_outs: Sequence::new(
            messages.unopened.len(),
            messages.unopened.values().map(|it| store_fan_out(it)),
        ),
        leases_issued: leases.issued,
        leases_forgotten: leases.forgotten,
        open_leases: Sequence::new(leases.open.len(), open_leases),
        lost_leases: Sequence::new(leases.lost.len(), lost_leases),
        first_dedupe_record: seen.first,
        dedupe_records: Sequence::new(seen.records.len(), seen.records.iter().map(|it| store_record(it))),
        receipt_expiries: queue.receipt_expiries.clone(),
        receipts: receipts.clone(),
    }
}

fn store_segment(segment: &Segment) -> stored::Segment {
    stored::Segment {
        first: segment.header.first,
        last: segment.header.last,
        lane: segment.header.lane,
        sent: segment.header.sent,
        fan_out: segment.header.fan_out,
        rows: segment.rows.clone(),
        ids: segment.ids.clone(),
        statuses: segment.statuses.repacked(),
        times: segment.times.repacked(),
        is_searched: segment.is_searched,
        is_recalled: segment.is_recalled,
    }
}

fn store_fan_out(unopened: &Unopened) -> stored::FanOut {
    let Unopened { header: Header { first, lane, sent, fan_out, .. }, wakes, ttl, body, pieces, .. } =
        unopened.clone();
    stored::FanOut { first, lane, sent, fan_out, wakes, ttl, body, pieces }
}

fn store_record(&Record { at, ref contents }: &Record) -> DedupeRecord {
    match contents {
        Contents::Pairs { dedupe_ids, keys } => {
            DedupeRecord::Pairs { at, dedupe_ids: dedupe_ids.clone(), keys: keys.clone() }
        }
        Contents::Set { dedupe_id, keys } => {
            DedupeRecord::Set { at, dedupe_id: *dedupe_id, keys: keys.0.clone() }
        }
    }
}

fn load(stored: stored::Queue) -> Option<Queue> {
    let mut queue = Queue::new(stored.salt, Bounds::default());
    let [accepted, acked, failed, expired, blocked, duplicates, recalled] = stored.totals;
    queue.messages.totals = Totals { accepted, acked, failed, expired, blocked, duplicates, recalled };
    queue.messages.attempt_limits =
        AttemptLimits { current: stored.settings.max_attempts, earlier: stored.earlier_attempt_limits };
    queue.settings = stored.settings;
    queue.bucket = Bucket { level: stored.bucket.0, at: stored.bucket.1 };
    queue.receipt_expiries = stored.receipt_expiries;

    for segment in stored.segments.into_items() {
        queue.messages.restore_segment(load_segment(segment)?);
    }
    for stored::FanOut { first, lane, sent, fan_out, wakes, ttl, body, pieces } in
        stored.fan_outs.into_items()
    {
        pieces.iter().all(|piece| (1..=ROWS_MAX).contains(&piece.len())).then_some(())?;
        let mut unopened = Unopened::new((first, lane, sent), wakes, ttl, body, pieces)?;
        unopened.header.fan_out = fan_out;
        queue.messages.add_fan_out(unopened);
    }

    queue.leases = Leases::new(stored.leases_issued, stored.leases_forgotten);
    for lease in stored.open_leases.into_items() {
        let stored::OpenLease { number, nonce, duration, deadline, ids, answers, untils } = lease;
        (answers.len() == ids.len() && untils.len() == ids.len()).then_some(())?;
        let pending = answers.iter().filter(|&answer| answer == Answer::Pending as u64).count();
        queue.leases.add_open(number, Open { nonce, duration, deadline, ids, answers, untils, pending });
    }
    for stored::LostLease { number, ids, any_acked, lapsed } in stored.lost_leases.into_items() {
        queue.leases.add_lost(number, Lost { ids, any_acked, lapsed });
    }

    queue.seen = Seen::new(stored.salt, stored.first_dedupe_record);
    for record in stored.dedupe_records.into_items() {
        queue.seen.add(match record {
            DedupeRecord::Pairs { at, dedupe_ids, keys } => {
                Record { at, contents: Contents::Pairs { dedupe_ids, keys } }
            }
            DedupeRecord::Set { at, dedupe_id, keys } => {
                Record { at, contents: Contents::Set { dedupe_id, keys: KeySet(keys) } }
            }
        });
    }
    Some(queue)
}

fn load_segment(stored: stored::Segment) -> Option<Segment> {
    let stored::Segment { first, last, lane, sent, fan_out, rows, ids, statuses, times, .. } = stored;
    let is_whole = [&ids, &statuses, &times].iter().all(|column| column.len() == rows.len());
    (is_whole && first <= last && (1..=ROWS_MAX).contains(&rows.len())).then_some(())?;
    let mut segment = Segment::new(Header { first, last, lane, sent, fan_out }, rows, ids, statuses, times);
    (segment.is_searched, segment.is_recalled) = (stored.is_searched, stored.is_recalled);
    Some(segment)
}
