//! What a queue keeps in order to answer a write that is repeated.
//!
//! The receipt of a lease is its number. The messages are looked up again when the write is
//! repeated, so a receipt never holds a body or a key.

use hotlist_model::limits::RECEIPT_LIFE;
use hotlist_model::{Duration, Idempotency, Receipts, Result, Timestamp};

use crate::stored::Receipt;
use crate::token::Token;
use crate::{Lease, Outcome, Queue};

/// A tick drops the receipts of one such period, which bounds its work.
const EXPIRY_PERIOD: Duration = Duration::minutes(1);

impl Queue {
    /// An empty lease gets no receipt: its poll goes on, and tries again with the same key.
    pub(crate) fn record(
        &mut self,
        receipts: &mut Receipts,
        write: Idempotency,
        outcome: &Outcome,
        now: Timestamp,
    ) {
        let receipt = match outcome {
            Outcome::Done => Receipt::Done,
            Outcome::Sent(sent) => Receipt::Sent(sent.into()),
            Outcome::Count(count) => Receipt::Count(*count),
            Outcome::Leased(Lease { token, .. }) => {
                let Some(Ok(numbers)) = token.as_ref().map(|token| Token::Lease.read(self.salt, token))
                else {
                    return;
                };
                Receipt::Lease(numbers)
            }
        };
        receipts.record(write, &receipt, now);
        let expiry = now.floor(EXPIRY_PERIOD) + EXPIRY_PERIOD + RECEIPT_LIFE;
        if self.receipt_expiries.back().is_none_or(|&last| last < expiry) {
            self.receipt_expiries.push_back(expiry);
        }
    }

    pub(crate) fn expire_receipts(&mut self, receipts: &mut Receipts, now: Timestamp) {
        if let Some(&expiry) = self.receipt_expiries.front().filter(|&&expiry| expiry <= now) {
            self.receipt_expiries.pop_front();
            receipts.tidy(expiry);
            if self.receipt_expiries.is_empty() {
                *receipts = Receipts::default();
            }
        }
    }

    pub(crate) fn repeat(
        &self,
        receipts: &Receipts,
        write: Idempotency,
        now: Timestamp,
    ) -> Option<Result<Outcome>> {
        Some(receipts.find(write, now)?.map(|receipt| match receipt {
            Receipt::Done => Outcome::Done,
            Receipt::Sent(sent) => Outcome::Sent(sent.into()),
            Receipt::Count(count) => Outcome::Count(count),
            Receipt::Lease(numbers @ [number, _]) => {
                let mut held: Vec<_> =
                    self.leases.held(number, now).filter_map(|id| self.messages.get(id)).collect();
                held.sort_unstable_by_key(|&(rank, _)| rank);
                let messages = held.into_iter().map(|(_, message)| message).collect();
                Outcome::Leased(Lease { token: Some(Token::Lease.write(self.salt, numbers)), messages })
            }
        }))
    }
}
