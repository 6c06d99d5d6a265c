//! A batch of deliveries, which can be logged any number of times and counts once.
//!
//! The log remembers the ids that it was given, and refuses a write that repeats one. A message with
//! an id of its own is thereby recognised however it comes again. The others share one random id for
//! their batch, which covers the retry of a write that failed but may have been applied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use hotlist_formats::Mapping;
use hotlist_model::Result;
use hotlist_node::jobs::{Intake, Proof, Unreadable};
use lapin::message::Delivery;
use rapidhash::v3::{RapidSecrets, rapidhash_v3, rapidhash_v3_seeded};

use super::set_aside::BadMessage;
use crate::source::messages;

pub struct Batch {
    /// In the order of delivery.
    all: Vec<(Delivery, Bytes)>,
    /// The id and body of each message that is not known to be counted or unreadable.
    uncounted: Vec<(u64, Bytes)>,
    /// What is wrong with each unreadable body.
    reasons: HashMap<Vec<u8>, String>,
    /// The unreadable messages, which the write that succeeds records for `/v1/jobs`.
    unreported: Vec<Unreadable>,
}

impl Batch {
    pub fn new(deliveries: Vec<Delivery>) -> Self {
        let (shared_id, mut distinct) = (fastrand::u64(..), HashSet::new());
        let mut batch =
            Self { all: Vec::new(), uncounted: Vec::new(), reasons: HashMap::new(), unreported: Vec::new() };
        for mut delivery in deliveries {
            let (id, body) = (identity(&delivery), Bytes::from(std::mem::take(&mut delivery.data)));
            if id.is_none_or(|id| distinct.insert(id)) {
                batch.uncounted.push((id.unwrap_or(shared_id), body.clone()));
            }
            batch.all.push((delivery, body));
        }
        batch
    }

    /// Counts the messages that have not been counted.
    pub async fn log(&mut self, intake: &Intake, mapping: &Option<Arc<Mapping>>) -> Result<()> {
        loop {
            let bodies = self.uncounted.iter().map(|(_, body)| body.clone()).collect();
            let mut haul = messages::read(intake.clone(), mapping.clone(), bodies).await?;
            // A message stays unreadable for all attempts, even if its kind is declared between two.
            // It is not marked as seen, so it can be sent again once the mapping is mended.
            self.reasons.extend(haul.bad.iter().map(|bad| (bad.body.clone(), bad.reason.clone())));
            self.uncounted.retain(|(_, body)| !self.reasons.contains_key(&body[..]));
            self.unreported.append(&mut haul.bad);
            haul.bad.clone_from(&self.unreported);
            let mut ids: Vec<_> = self.uncounted.iter().map(|&(id, _)| id).collect();
            ids.dedup();
            if intake.take(Proof::Unseen(ids.clone()), haul).await?.is_some() {
                return Ok(());
            }
            let seen = ids.iter().zip(intake.has_seen(&ids));
            let seen: HashSet<_> = seen.filter_map(|(&id, seen)| seen.then_some(id)).collect();
            self.uncounted.retain(|(id, _)| !seen.contains(id));
        }
    }

    /// Divides a batch that is logged into the counted messages and the unreadable ones.
    pub fn split(self) -> (Vec<Delivery>, Vec<BadMessage>) {
        let (mut counted, mut unreadable) = (Vec::with_capacity(self.all.len()), Vec::new());
        for (delivery, body) in self.all {
            match self.reasons.get(&body[..]) {
                Some(reason) => unreadable.push(BadMessage { delivery, body, reason: reason.clone() }),
                None => counted.push(delivery),
            }
        }
        (counted, unreadable)
    }
}

/// A hash of a message's id and body. A producer that gives all its messages one id thus loses only
/// those that are the same in every way.
fn identity(delivery: &Delivery) -> Option<u64> {
    let id = delivery.properties.message_id().as_ref().filter(|id| !id.as_str().is_empty())?;
    Some(rapidhash_v3_seeded(&delivery.data, &RapidSecrets::seed(rapidhash_v3(id.as_str().as_bytes()))))
}
