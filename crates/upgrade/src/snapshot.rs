//! The first section of a checkpoint in format 1: all of the state but its shards.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotlist_engine::stored::{self, Packed};
use hotlist_engine::{Sequencer, Stamp};
use hotlist_model::{Counting, Duration, Id, IdSet, Ids, Kinds, ReceiptLog, Receipts, Result, Timestamp};
use serde::Deserialize;

use crate::command::{Change, Patch};
use crate::jobs::Record;
use crate::queues::Queues;
use crate::{damaged, from_json};

#[derive(Deserialize)]
pub struct Snapshot {
    stamp: Stamp,
    salt: Option<u64>,
    events: u64,
    /// As JSON.
    settings: String,
    kinds: Vec<(String, Counted)>,
    /// As JSON.
    boards: String,
    blocklists: BTreeMap<String, Blocklist>,
    names: Names,
    attributes: Vec<String>,
    receipts: ReceiptLog,
    queues: Queues,
    jobs: BTreeMap<String, Record>,
}

#[derive(Deserialize)]
enum Counted {
    Every,
    Once,
    OncePer(Duration),
}

#[derive(Deserialize)]
struct Blocklist {
    /// There are 64, cut by hash as in format 2. Each has ids, and the times at which their blocks end.
    parts: Vec<(Ids, Packed<Timestamp>)>,
    version: u64,
}

/// Every channel and author that was ever named, in that order. Shards hold their numbers, from 1.
#[derive(Default, Deserialize)]
pub struct Names {
    pub channels: IdSet,
    pub authors: IdSet,
}

impl Names {
    /// Numbers the names in a patch, as format 1 did when it applied one.
    pub fn learn(&mut self, patch: &Patch) {
        if let Change::Set(channels) = &patch.channels {
            channels.iter().for_each(|channel| _ = self.channels.intern(channel.id()));
        }
        if let Change::Set(author) = &patch.author {
            self.authors.intern(author.id());
        }
    }
}

pub fn name(names: &IdSet, number: u32) -> Option<Id<'_>> {
    names.ids().get(number.checked_sub(1)? as usize)
}

impl Snapshot {
    /// The sequencer has no receipts and knows no queues, since those stay in format 1 during the replay.
    pub fn upgrade(self) -> Result<(Sequencer, Names, Receipts, Queues)> {
        let mut kinds = Kinds::default();
        for (name, counted) in self.kinds {
            let counting = match counted {
                Counted::Every => Counting::Every,
                Counted::Once => Counting::Once,
                Counted::OncePer(period) => Counting::OncePer(period),
            };
            kinds.declare(&name, counting).map_err(damaged)?;
        }
        let (settings, boards) = (from_json(&self.settings)?, from_json(&self.boards)?);
        let sequencer = stored::Sequencer {
            stamp: self.stamp,
            salt: self.salt,
            events: self.events,
            catalog: stored::Catalog { settings, kinds, boards, queues: Arc::default() },
            blocklists: self.blocklists.into_iter().map(blocklist).collect::<Result<_>>()?,
            attributes: self.attributes,
            receipts: ReceiptLog::default(),
            jobs: self.jobs.into_iter().map(|(name, record)| (name, record.upgrade())).collect(),
        };
        Ok((sequencer.try_into()?, self.names, self.receipts.into(), self.queues))
    }
}

fn blocklist((name, Blocklist { parts, version }): (String, Blocklist)) -> Result<stored::Blocklist> {
    let mut layers = Vec::new();
    if parts.iter().any(|(ids, _)| !ids.is_empty()) {
        let parts: Vec<_> = parts.into_iter().map(|(ids, until)| stored::BlockedIds { ids, until }).collect();
        layers.push(stored::Layer { table: Arc::new(parts.try_into().map_err(damaged)?), until: None });
    }
    Ok(stored::Blocklist { name, version, layers })
}
