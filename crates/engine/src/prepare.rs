//! The part of counting that needs no state, and so runs on any thread before the log: drop
//! blocked actors, sum equal events, and sort what is left by shard.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use hotlist_model::limits::{KINDS_MAX, SHARDS};
use hotlist_model::{Counting, Events, Id, Ids, Kind, Kinds, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Accepted, Blocklists, Command};

/// A batch of events as the log holds it.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedEvents {
    /// Events that simply add up. They have no actors.
    pub(crate) sums: Sharded,
    /// Events that count once per actor, in the order in which they came.
    #[serde(deserialize_with = "with_actors")]
    pub(crate) votes: Sharded,
    pub(crate) accepted: Accepted,
    /// The version of the `actors` blocklist that it went through.
    pub(crate) blocklist_version: u64,
}

impl PreparedEvents {
    /// A batch that an earlier release prepared. Its sums and votes are each in order of shard, with
    /// the number of rows of each shard.
    pub fn from_columns(
        [sums, votes]: [(Events, Vec<(u8, u32)>); 2],
        accepted: Accepted,
        blocklist_version: u64,
    ) -> Result<Self, &'static str> {
        Ok(Self {
            sums: sums.try_into()?,
            votes: Sharded::try_from(votes)?.of_votes()?,
            accepted,
            blocklist_version,
        })
    }

    /// The highest kind in it.
    pub(crate) fn last_kind(&self) -> Kind {
        let last = |sharded: &Sharded| sharded.events.kinds.iter().fold(0, |last, kind| last.max(kind.0));
        Kind(last(&self.sums).max(last(&self.votes)))
    }
}

/// Events in order of shard, and how many each shard has, for those that have any. Its columns are
/// all of one length, but `ats` and `actors` may be empty.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "(Events, Vec<(u8, u32)>)")]
pub(crate) struct Sharded {
    pub events: Events,
    counts: Vec<(u8, u32)>,
}

impl TryFrom<(Events, Vec<(u8, u32)>)> for Sharded {
    type Error = &'static str;

    fn try_from((events, counts): (Events, Vec<(u8, u32)>)) -> Result<Self, Self::Error> {
        let (Events { items, kinds, actors, ats, deltas }, rows) = (&events, events.len());
        let counted = counts.iter().map(|&(_, count)| count as usize).sum();
        let is_consistent = [kinds.len(), deltas.len(), counted] == [rows; 3]
            && [ats.len(), actors.len()].iter().all(|&len| len == 0 || len == rows)
            && items.is_complete()
            && counts.iter().all(|&(shard, _)| usize::from(shard) < SHARDS);
        is_consistent
            .then_some(Self { events, counts })
            .ok_or("the columns of a batch of events do not match")
    }
}

fn with_actors<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Sharded, D::Error> {
    Sharded::deserialize(deserializer)?.of_votes().map_err(de::Error::custom)
}

pub fn prepare(events: Events, kinds: &Kinds, blocklists: &Blocklists, now: Timestamp) -> Command {
    prepare_together(events, &[], kinds, blocklists, now).0
}

/// The same for the events of several requests, whose rows stop at `ends`. It also gives the
/// outcome of each.
pub fn prepare_together(
    mut events: Events,
    ends: &[usize],
    kinds: &Kinds,
    blocklists: &Blocklists,
    now: Timestamp,
) -> (Command, Vec<Accepted>) {
    let (blocked, blocklist_version) =
        (blocklists.actors().find(&events.actors, now), blocklists.actors().version);
    let outcome = |rows: Range<usize>| {
        let before = |end| blocked.partition_point(|&row| (row as usize) < end);
        let blocked = before(rows.end) - before(rows.start);
        Accepted { accepted: (rows.len() - blocked) as u64, blocked: blocked as u64 }
    };
    let shares = [0].iter().chain(ends).zip(ends).map(|(&start, &end)| outcome(start..end)).collect();
    let accepted = outcome(0..events.len());
    events.deltas.resize(events.len(), 1);
    for row in blocked {
        events.deltas[row as usize] = 0;
    }
    let votes = take_votes(&mut events, kinds);
    let rows = sum(&mut events);
    let sums = Sharded::new(&events, &rows);
    (Command::Events(Arc::new(PreparedEvents { sums, votes, accepted, blocklist_version })), shares)
}

/// Takes out the votes and all actors. A row that is taken out stays, with a delta of zero.
fn take_votes(events: &mut Events, kinds: &Kinds) -> Sharded {
    let mut is_voted = [false; 256];
    kinds.iter().for_each(|kind| is_voted[kind.index()] = kinds.counting(kind) != Counting::Every);
    let (mut rows, mut count) = (vec![0; events.actors.len()], 0);
    for (row, kind) in (0..events.actors.len() as u32).zip(&events.kinds) {
        // Kinds come in no order that a processor could predict, so write each row and keep some.
        rows[count] = row;
        count += usize::from(is_voted[kind.index()]);
    }
    rows.truncate(count);
    rows.retain(|&row| events.deltas[row as usize] != 0 && events.actors.get(row as usize).is_some());
    let votes = Sharded::new(events, &rows);
    rows.iter().for_each(|&row| events.deltas[row as usize] = 0);
    events.actors = Ids::default();
    votes
}

/// Adds each row into an earlier one with the same item, kind, time and sign, and gives the rows
/// that are left, last first.
fn sum(events: &mut Events) -> Vec<u32> {
    let earlier = likely_twins(events);
    let Events { items, ats, deltas, .. } = events;
    let (mut rows, mut kept) = (vec![0; deltas.len()], 0);
    for (row, &twin) in earlier.iter().enumerate().rev() {
        let (twin, delta) = (twin as usize, deltas[row]);
        let same = (twin != row)
            & items.holds(twin, items.id(row))
            & (ats.is_empty() || ats.get(twin) == ats.get(row));
        deltas[twin] = deltas[twin].saturating_add(select_unpredictable(same, delta, 0));
        rows[kept] = row as u32;
        kept += usize::from(!same & (delta != 0));
    }
    rows.truncate(kept);
    rows
}

/// For each row, the one before it that had the same place in a hash table, or else itself.
///
/// The table never probes. A collision only leaves two rows where one would do, which is cheaper
/// than resolving it. Kind and sign are added to the hash, so two rows with one item, one time and
/// one place also agree in those.
fn likely_twins(events: &Events) -> Vec<u32> {
    let mut table = vec![u32::MAX; events.len().next_power_of_two().clamp(2 * KINDS_MAX, 1 << 16)];
    let mask = table.len() - 1;
    let rows = events.items.iter().zip(&events.kinds).zip(&events.deltas).zip(0..);
    let twin = |(((item, kind), &delta), row): (((Id, &Kind), &i64), u32)| {
        let hash =
            item.stable_hash().wrapping_add((events.at(row as usize).0 as u64).wrapping_mul(0x9e37_79b9));
        let place = (hash as usize).wrapping_add(kind.index() * 2 + usize::from(delta < 0));
        std::mem::replace(&mut table[place & mask], row).min(row)
    };
    rows.map(twin).collect()
}

impl Sharded {
    /// Takes `rows` of `events`, by a counting sort that keeps their order within each shard.
    fn new(events: &Events, rows: &[u32]) -> Self {
        if rows.is_empty() {
            return Self::default();
        }
        let shards: Vec<u8> = rows.iter().map(|&row| events.items.id(row as usize).shard() as u8).collect();
        let mut next = [0_u32; SHARDS];
        shards.iter().for_each(|&shard| next[usize::from(shard)] += 1);
        let counts = (0..).zip(next).filter(|&(_, count)| count > 0).collect();
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut sorted = vec![0; rows.len()];
        for (&row, &shard) in rows.iter().zip(&shards) {
            let next = &mut next[usize::from(shard)];
            sorted[*next as usize] = row;
            *next += 1;
        }

        let sorted = || sorted.iter().map(|&row| row as usize);
        let events = Events {
            items: events.items.take(sorted()),
            kinds: sorted().map(|row| events.kinds[row]).collect(),
            actors: if events.actors.is_empty() { Ids::default() } else { events.actors.take(sorted()) },
            ats: if events.ats.is_empty() {
                Vec::new()
            } else {
                sorted().map(|row| events.at(row)).collect()
            },
            deltas: sorted().map(|row| events.deltas[row]).collect(),
        };
        Self { events, counts }
    }

    fn of_votes(self) -> Result<Self, &'static str> {
        let has_actors = self.events.actors.len() == self.events.len() && self.events.actors.is_complete();
        has_actors.then_some(self).ok_or("a vote has no actor")
    }

    /// Each shard that has events, and their rows.
    pub fn by_shard(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.counts.iter().scan(0, |end, &(shard, count)| {
            let start = std::mem::replace(end, *end + count as usize);
            Some((shard.into(), start..*end))
        })
    }
}
