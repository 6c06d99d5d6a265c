//! What recent writes answered, by idempotency key, so that a repeat gets the same answer.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashTable;
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::limits::{RECEIPT_LIFE, RECEIPTS_MAX};
use crate::{Code, IdHasher, Result, Timestamp};

/// Hashes of an idempotency key and of the request that came with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idempotency {
    key: [u64; 2],
    request: u64,
}

impl Idempotency {
    /// `request` is whatever must be equal in a repeat, such as the route and the body.
    pub fn new(key: &[u8], request: &[&[u8]]) -> Self {
        let key = [1, 2].map(|seed| rapidhash_v3_seeded(key, &RapidSecrets::seed(seed)));
        request.iter().fold(Self { key, request: 0 }, |so_far, part| so_far.and(part))
    }

    /// Takes in one more part of the request.
    pub fn and(self, part: &[u8]) -> Self {
        Self { request: rapidhash_v3_seeded(part, &RapidSecrets::seed(self.request)), ..self }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Receipt {
    write: Idempotency,
    at: Timestamp,
    /// Encoded, since most outcomes are far smaller than the largest.
    outcome: Box<[u8]>,
}

const CHUNK_RECEIPTS: usize = 1024;

/// Receipts, oldest first, in shared chunks, so that a checkpoint copies almost nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReceiptLog {
    chunks: VecDeque<Arc<Vec<Receipt>>>,
    /// Receipts are numbered as they come, wrapping around. This is the number of the oldest.
    first: u32,
    outcome_bytes: usize,
}

impl ReceiptLog {
    /// Each receipt's write, time and encoded outcome.
    pub fn iter(&self) -> impl Iterator<Item = (Idempotency, Timestamp, &[u8])> {
        let receipts = self.chunks.iter().flat_map(|chunk| chunk.iter());
        receipts.map(|receipt| (receipt.write, receipt.at, &*receipt.outcome))
    }

    fn len(&self) -> usize {
        self.chunks.back().map_or(0, |last| (self.chunks.len() - 1) * CHUNK_RECEIPTS + last.len())
    }

    fn get(&self, number: u32) -> &Receipt {
        let place = number.wrapping_sub(self.first) as usize;
        &self.chunks[place / CHUNK_RECEIPTS][place % CHUNK_RECEIPTS]
    }
}

#[derive(Debug, Default)]
pub struct Receipts {
    pub log: ReceiptLog,
    numbers: HashTable<u32>,
    hasher: IdHasher,
}

impl From<ReceiptLog> for Receipts {
    fn from(log: ReceiptLog) -> Self {
        let mut receipts = Self { log, ..Self::default() };
        (0..receipts.log.len()).for_each(|place| receipts.index(place));
        receipts
    }
}

impl Receipts {
    /// The answer that `write` got before, if it is a repeat.
    pub fn find<T: DeserializeOwned>(&self, write: Idempotency, now: Timestamp) -> Option<Result<T>> {
        let same_key =
            self.numbers.iter_hash(self.hasher.word(write.key[0])).map(|&number| self.log.get(number));
        let receipt =
            same_key.into_iter().find(|old| old.write.key == write.key && now - old.at < RECEIPT_LIFE)?;
        if receipt.write != write {
            return Some(Err(
                Code::IdempotencyKeyReused.error("this Idempotency-Key came with another request before")
            ));
        }
        Some(postcard::from_bytes(&receipt.outcome).map_err(|error| Code::Damaged.error(error)))
    }

    pub fn record(&mut self, write: Idempotency, outcome: &impl Serialize, now: Timestamp) {
        let outcome: Box<[u8]> = postcard::to_stdvec(outcome).expect("outcomes encode").into();
        let place = self.log.len();
        if place.is_multiple_of(CHUNK_RECEIPTS) {
            self.log.chunks.push_back(Arc::default());
        }
        self.log.outcome_bytes += outcome.len();
        Arc::make_mut(&mut self.log.chunks[place / CHUNK_RECEIPTS]).push(Receipt { write, at: now, outcome });
        self.index(place);
        if self.log.len() >= RECEIPTS_MAX + CHUNK_RECEIPTS {
            self.drop_oldest_chunk();
        }
    }

    pub fn tidy(&mut self, now: Timestamp) {
        while self
            .log
            .chunks
            .front()
            .and_then(|chunk| chunk.last())
            .is_some_and(|last| now - last.at >= RECEIPT_LIFE)
        {
            self.drop_oldest_chunk();
        }
    }

    fn index(&mut self, place: usize) {
        let hash = |&number: &u32| self.hasher.word(self.log.get(number).write.key[0]);
        let number = self.log.first.wrapping_add(place as u32);
        self.numbers.insert_unique(hash(&number), number, hash);
    }

    fn drop_oldest_chunk(&mut self) {
        for receipt in self.log.chunks.pop_front().unwrap_or_default().iter() {
            if let Ok(entry) =
                self.numbers.find_entry(self.hasher.word(receipt.write.key[0]), |&n| n == self.log.first)
            {
                entry.remove();
            }
            self.log.first = self.log.first.wrapping_add(1);
            self.log.outcome_bytes -= receipt.outcome.len();
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.log.len() * size_of::<Receipt>() + self.log.outcome_bytes + self.numbers.allocation_size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_remembered_for_a_day_and_then_freed() {
        let write = |n: i64, body: &str| Idempotency::new(&n.to_le_bytes(), &[body.as_bytes()]);
        let mut receipts = Receipts::default();
        (0..3000).for_each(|n| receipts.record(write(n, "a"), &n, Timestamp(n)));
        let later = Timestamp(2500) + RECEIPT_LIFE;
        receipts.tidy(later);
        let receipts = Receipts::from(receipts.log);
        assert_eq!(receipts.numbers.len(), 3000 - 2 * CHUNK_RECEIPTS);
        assert_eq!(receipts.find::<i64>(write(2500, "a"), later), None);
        assert_eq!(receipts.find(write(2501, "a"), later), Some(Ok(2501_i64)));
        assert_eq!(
            receipts.find::<i64>(write(2501, "b"), later).unwrap().unwrap_err().code,
            Code::IdempotencyKeyReused
        );
    }
}
