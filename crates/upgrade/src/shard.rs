//! A shard in a checkpoint of format 1.

use std::collections::BTreeMap;

use hotlist_engine::Stamp;
use hotlist_engine::stored::{self, Packed};
use hotlist_model::packed::Word;
use hotlist_model::{Duration, Ids, Kind, OwnedId, Result, Timestamp};
use serde::Deserialize;

use crate::command::Pinned;
use crate::damaged;
use crate::snapshot::{Names, name};

const DELETED: u8 = 8;
const RETIRED: u8 = 16;
/// A stamp is a time, shifted left by this much.
const STAMP_COUNTER_BITS: u32 = 12;

#[derive(Deserialize)]
pub struct Shard {
    /// It holds the entries up to this one, which may be later than its checkpoint's snapshot.
    pub through: Stamp,
    fields: Fields,
    /// By kind: the totals, and the times of the latest events.
    counts: Vec<(Packed<i64>, Packed<Timestamp>)>,
    history: Vec<Vec<Bucket>>,
    aged_to: Timestamp,
    votes: Ballots,
    undos: Ballots,
    given: Vec<Packed<i64>>,
    written: BTreeMap<String, Vec<Packed<i64>>>,
}

#[derive(Deserialize)]
struct Fields {
    ids: Ids,
    flags: Packed<u8>,
    published: Packed<Timestamp>,
    _published_max: Timestamp,
    changed: Packed<Stamp>,
    authors: Packed<u32>,
    first_channels: Packed<u32>,
    more_channels: BTreeMap<u32, Vec<u32>>,
    pins: Vec<(u32, Pinned)>,
    attributes: Vec<Packed<u64>>,
    bodies: [Packed<u64>; 2],
}

#[derive(Deserialize)]
struct Bucket {
    start: Timestamp,
    width: Duration,
    slots: Packed<u32>,
    counts: Packed<i32>,
    /// The counts that need more than 32 bits.
    large: Vec<(u32, i64)>,
    _summed: usize,
}

/// By period and kind.
type Ballots = Vec<(Timestamp, Kind, Ballot)>;

#[derive(Deserialize)]
struct Ballot {
    /// The actors and the bits of their marks, which format 2 lays out alike.
    pages: Vec<(Packed<u64>, Packed<u64>)>,
    written_at: Timestamp,
}

impl Shard {
    /// `names` must be those as of [`through`](Self::through), or later.
    pub fn upgrade(self, names: &Names) -> Result<stored::Shard> {
        let counts = |(totals, latest)| stored::KindCounts { totals, latest };
        let buckets = |buckets: Vec<Bucket>| buckets.into_iter().map(Bucket::upgrade).collect();
        Ok(stored::Shard {
            through: self.through,
            fields: self
                .fields
                .upgrade(names)
                .ok_or_else(|| damaged("the items of a shard are inconsistent"))?,
            counts: self.counts.into_iter().map(counts).collect(),
            history: self.history.into_iter().map(buckets).collect(),
            aged_to: self.aged_to,
            votes: ballots(self.votes),
            undos: ballots(self.undos),
            given: self.given,
            written: self.written,
        })
    }
}

impl Fields {
    fn upgrade(mut self, names: &Names) -> Option<stored::Fields> {
        let slots = self.ids.len();
        if self.flags.0.len() > slots || self.changed.0.len() > slots || self.published.0.len() != slots {
            return None;
        }
        self.flags.0.resize(slots, 0);
        self.changed.0.resize(slots, Stamp::default());
        for slot in 0..slots {
            if self.flags.0[slot] & DELETED != 0 {
                self.renew_tombstone(slot);
            }
            // Format 1 kept the names of a retired slot, and format 2 frees them.
            if self.flags.0[slot] & RETIRED != 0 {
                for column in [&mut self.authors, &mut self.first_channels] {
                    column.0.get_mut(slot).into_iter().for_each(|number| *number = 0);
                }
                self.more_channels.remove(&(slot as u32));
            }
        }
        let fields = stored::Fields {
            ids: self.ids,
            flags: self.flags,
            published: self.published,
            changed: self.changed,
            author_names: Ids::default(),
            authors: self.authors,
            channel_names: Ids::default(),
            first_channels: self.first_channels,
            more_channels: self.more_channels.into_iter().collect(),
            pins: self.pins.into_iter().map(|(slot, pinned)| (slot, pinned.upgrade())).collect(),
            attributes: self.attributes,
            bodies: self.bodies,
        };
        fields.with_names(|number| name(&names.authors, number), |number| name(&names.channels, number))
    }

    /// A tombstone of format 1 gathered votes and counts. So its slot is retired, for a sweep to free
    /// with all that, and the id gets an empty one. Its time of deletion was in `published`.
    fn renew_tombstone(&mut self, slot: usize) {
        let (id, deleted_at) = (OwnedId::from(self.ids.id(slot)), self.published.0[slot]);
        let deleted = Stamp::from_word((deleted_at.0 << STAMP_COUNTER_BITS).to_word());
        self.flags.0[slot] = RETIRED;
        self.ids.push(id.id());
        self.flags.0.push(DELETED);
        self.published.0.push(deleted_at);
        self.changed.0.push(self.changed.0[slot].max(deleted));
    }
}

impl Bucket {
    fn upgrade(self) -> stored::Bucket {
        let small = self.slots.0.into_iter().zip(self.counts.0.into_iter().map(i64::from));
        let (slots, counts) = small.chain(self.large).unzip();
        stored::Bucket { start: self.start, width: self.width, slots: Packed(slots), counts: Packed(counts) }
    }
}

fn ballots(ballots: Ballots) -> Vec<stored::Ballot> {
    let ballot = |(period, kind, Ballot { pages, written_at })| {
        let pages = pages.into_iter().map(|(actors, bits)| stored::Marks { actors, bits }).collect();
        stored::Ballot { period, kind, written_at, pages }
    };
    ballots.into_iter().map(ballot).collect()
}
