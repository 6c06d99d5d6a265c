//! A shard in a checkpoint. It holds its own names, so it can be loaded beside any other shards.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use hotlist_model::{Duration, Id, Ids, Kind, Pinned, Timestamp};
use serde::{Deserialize, Serialize};

use super::Packed;
use crate::Stamp;

#[derive(Serialize, Deserialize)]
pub struct Shard {
    /// It holds the entries up to this one, and sits out that much of the replay.
    pub through: Stamp,
    pub fields: Fields,
    /// By kind.
    pub counts: Vec<KindCounts>,
    /// By kind, and then oldest first.
    pub history: Vec<Vec<Bucket>>,
    /// The second to which the history has been aged.
    pub aged_to: Timestamp,
    pub votes: Vec<Ballot>,
    pub undos: Vec<Ballot>,
    /// By kind, one more than the highest total that was given.
    pub given: Vec<Packed<i64>>,
    /// By table and kind, the highest total that a sink has written.
    pub written: BTreeMap<String, Vec<Packed<i64>>>,
}

/// Each column has a row for each slot.
#[derive(Serialize, Deserialize)]
pub struct Fields {
    pub ids: Ids,
    /// From the lowest bit: sent, hidden, featured, deleted, retired.
    pub flags: Packed<u8>,
    pub published: Packed<Timestamp>,
    pub changed: Packed<Stamp>,
    pub author_names: Ids,
    /// Each is a row of `author_names`, counted from 1, or 0 for none.
    pub authors: Packed<u32>,
    pub channel_names: Ids,
    /// The same for `channel_names`.
    pub first_channels: Packed<u32>,
    pub more_channels: Vec<(u32, Vec<u32>)>,
    pub pins: Vec<(u32, Pinned)>,
    /// The bits of each number, inverted, or 0 for none.
    pub attributes: Vec<Packed<u64>>,
    /// The keys of the titles and of the `data`, or 0 for none.
    pub bodies: [Packed<u64>; 2],
}

#[derive(Serialize, Deserialize)]
pub struct KindCounts {
    pub totals: Packed<i64>,
    pub latest: Packed<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Bucket {
    pub start: Timestamp,
    pub width: Duration,
    pub slots: Packed<u32>,
    pub counts: Packed<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Ballot {
    pub period: Timestamp,
    pub kind: Kind,
    pub written_at: Timestamp,
    /// One for every 4,096 slots.
    pub pages: Vec<Marks>,
}

#[derive(Serialize, Deserialize)]
pub struct Marks {
    pub actors: Packed<u64>,
    /// From the top: the time, "present", "withdrawn", "dislike", and 12 bits of the slot.
    pub bits: Packed<u64>,
}

impl Fields {
    /// Fills in the lists of names. Before this, the columns hold numbers that `author` and `channel`
    /// know the names of. It gives `None` if one of them does not.
    pub fn with_names<'a>(
        mut self,
        author: impl Fn(u32) -> Option<Id<'a>>,
        channel: impl Fn(u32) -> Option<Id<'a>>,
    ) -> Option<Self> {
        let more = self.more_channels.iter_mut().flat_map(|(_, channels)| channels);
        self.channel_names = renumber(self.first_channels.0.iter_mut().chain(more), channel)?;
        self.author_names = renumber(self.authors.0.iter_mut(), author)?;
        Some(self)
    }
}

/// Numbers the names in the order in which they are first used.
fn renumber<'a, 'b>(
    numbers: impl Iterator<Item = &'b mut u32>,
    name: impl Fn(u32) -> Option<Id<'a>>,
) -> Option<Ids> {
    let (mut old_numbers, mut new_numbers) = (Vec::new(), HashMap::new());
    for number in numbers.filter(|number| **number != 0) {
        *number = *new_numbers.entry(*number).or_insert_with(|| {
            old_numbers.push(*number);
            old_numbers.len() as u32
        });
    }
    old_numbers.into_iter().map(name).collect()
}

impl Shard {
    /// Whether every column, slot and name that it refers to is there. Marks are checked as they are loaded.
    pub(crate) fn is_consistent(&self) -> bool {
        let Self { fields, counts, history, .. } = self;
        let slots = fields.ids.len();
        let words = fields.attributes.iter().chain(&fields.bodies).map(|column| column.0.len());
        let totals = self.written.values().flatten().chain(&self.given).map(|column| column.0.len());
        let mut lengths = [
            fields.flags.0.len(),
            fields.changed.0.len(),
            fields.authors.0.len(),
            fields.first_channels.0.len(),
        ]
        .into_iter()
        .chain(words.chain(totals))
        .chain(counts.iter().flat_map(|kind| [kind.totals.0.len(), kind.latest.0.len()]));
        let is_slot = |&slot: &u32| (slot as usize) < slots;
        let is_channel = |&number: &u32| number as usize <= fields.channel_names.len();
        let is_sound = |bucket: &Bucket| {
            bucket.slots.0.len() == bucket.counts.0.len() && bucket.slots.0.iter().all(is_slot)
        };
        fields.published.0.len() == slots
            && lengths.all(|length| length <= slots)
            && [&fields.ids, &fields.author_names, &fields.channel_names].into_iter().all(Ids::is_complete)
            && fields.authors.0.iter().all(|&number| number as usize <= fields.author_names.len())
            && fields.first_channels.0.iter().all(is_channel)
            && fields.more_channels.iter().all(|(slot, more)| is_slot(slot) && more.iter().all(is_channel))
            && fields.pins.iter().all(|(slot, _)| is_slot(slot))
            && history.iter().flatten().all(is_sound)
    }
}
