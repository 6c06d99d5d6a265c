//! The part of counting that needs no state, and so runs on any thread before the log: drop
//! blocked actors, sum equal events, and sort what is left by shard.

use std::ops::Range;

use hotlist_model::limits::SHARDS;
use hotlist_model::{Counting, Events, Ids, Kinds, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{ACTORS, Accepted, Blocklists, Command};

/// A batch of events as the log holds it.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedEvents {
    /// Events that simply add up. They have no actors.
    pub(crate) sums: Sharded,
    /// Events that count once per actor, in the order in which they came.
    pub(crate) votes: Sharded,
    pub(crate) accepted: Accepted,
}

/// Events in order of shard, and how many each shard has, for those that have any.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sharded {
    pub events: Events,
    runs: Vec<(u8, u32)>,
}

pub fn prepare(mut events: Events, kinds: &Kinds, blocklists: &Blocklists, now: Timestamp) -> Command {
    let blocked = blocklists.read(ACTORS, |list| list.find(&events.actors, now)).unwrap_or_default();
    let accepted =
        Accepted { accepted: (events.len() - blocked.len()) as u64, blocked: blocked.len() as u64 };
    events.deltas.resize(events.len(), 1);
    for row in blocked {
        events.deltas[row as usize] = 0;
    }
    let (mut plain_rows, vote_rows) = separate(&events, kinds);
    sum(&mut events, &mut plain_rows);
    let votes = Sharded::new(&events, &vote_rows);
    events.actors = Ids::default();
    Command::Events(Box::new(PreparedEvents { sums: Sharded::new(&events, &plain_rows), votes, accepted }))
}

/// The rows that add up, and those that are votes. Neither has the rows that count for nothing.
fn separate(events: &Events, kinds: &Kinds) -> (Vec<u32>, Vec<u32>) {
    let voted = kinds.iter().filter(|&kind| kinds.counting(kind) != Counting::Every);
    let voted = voted.fold(0_u64, |set, kind| set | 1 << kind.0);
    let (mut plain, mut votes) = (vec![0; events.len()], vec![0; events.len()]);
    let (mut plain_count, mut vote_count) = (0, 0);
    for (row, (kind, &delta)) in events.kinds.iter().zip(&events.deltas).enumerate() {
        // Kinds come in no order that a processor could predict, so write both and keep one.
        let is_vote = (voted >> kind.0 & 1 == 1) & events.actors.get(row).is_some();
        (plain[plain_count], votes[vote_count]) = (row as u32, row as u32);
        plain_count += usize::from(!is_vote & (delta != 0));
        vote_count += usize::from(is_vote & (delta != 0));
    }
    plain.truncate(plain_count);
    votes.truncate(vote_count);
    (plain, votes)
}

/// Adds each of `rows` into an earlier one with the same item, kind, time and sign, and drops it.
///
/// The table remembers one row for each hash and never probes. A collision only leaves two rows
/// where one would do, which is cheaper than resolving it.
fn sum(events: &mut Events, rows: &mut Vec<u32>) {
    let Some(&first) = rows.first() else { return };
    let mut table = vec![first; rows.len().next_power_of_two().min(1 << 16)];
    let mask = table.len() - 1;
    let mut kept = 1;
    for next in 1..rows.len() {
        let row = rows[next] as usize;
        let (item, kind, at, delta) =
            (events.items.id(row), events.kinds[row], events.at(row), events.deltas[row]);
        let hash = item.stable_hash() ^ (at.0 as u64 ^ u64::from(kind.0) << 3).wrapping_mul(0x9e37_79b9);
        let place = &mut table[hash as usize & mask];
        let seen = *place as usize;
        let same = (events.items.id(seen) == item)
            & (events.kinds[seen] == kind)
            & (events.at(seen) == at)
            & (events.deltas[seen] ^ delta >= 0);
        events.deltas[seen] = events.deltas[seen].saturating_add(delta * i64::from(same));
        *place = std::hint::select_unpredictable(same, seen, row) as u32;
        rows[kept] = row as u32;
        kept += usize::from(!same);
    }
    rows.truncate(kept);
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
        let runs = (0..).zip(next).filter(|&(_, count)| count > 0).collect();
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
        Self { events, runs }
    }

    /// Each shard that has events, and their rows.
    pub fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.runs.iter().scan(0, |end, &(shard, count)| {
            let start = std::mem::replace(end, *end + count as usize);
            Some((shard.into(), start..*end))
        })
    }
}
