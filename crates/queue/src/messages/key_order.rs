//! The tables of keys: which keys are leased, and which messages stand in line for each key.
//!
//! A key's *line* is its messages that are skipped, delayed or backing off, in rank order. Ready
//! messages are in no line, since a lease reaches them in rank order anyway. So a queue whose
//! consumers keep up has no lines at all.
//!
//! A line is not stored as such. Most of its messages are found through one packed index of
//! `[key, lane, id]`. But when many messages of a sorted fan-out stand in line, their segment is
//! *searched*: it has no entries in the index, and its sorted keys are searched instead. That costs
//! no memory. It costs time for each searched fan-out, so there may be only so many.
//!
//! These tables are not stored. They follow from how the messages are [filed](Filing).

use std::sync::Arc;

use hashbrown::HashSet;
use hotlist_model::Id;
use imbl::{OrdMap, OrdSet};

use crate::Bounds;
use crate::column::ALLOCATION_BYTES;
use crate::keyset::{Fingerprinter, word};
use crate::message::{Lane, MessageId, Rank};
use crate::packed_set::{PackedSet, Triple};
use crate::segment::Segment;
use crate::status::{Filing, State};

/// A segment becomes searched when one in this many of its first messages stands in line.
const SEARCH_FROM_ONE_IN: u64 = 8;
/// It goes back to the index at one in this many. The gap keeps it from going to and fro.
const SEARCH_UNTIL_ONE_IN: u64 = 32;

/// The fingerprints of the keys that are leased.
#[derive(Clone, Default)]
pub struct LeasedKeys {
    /// Every message passes through here, so it is a plain set. A change copies it whole if a clone
    /// of the queue is alive, so its size is bounded.
    hashed: Arc<HashSet<u64>>,
    overflow: PackedSet,
}

impl LeasedKeys {
    #[inline]
    pub fn contains(&self, key: u64) -> bool {
        self.hashed.contains(&key)
            || !self.overflow.is_empty() && self.overflow.first_from([key, 0, 0]) == Some([key, 0, 0])
    }

    #[inline]
    pub fn insert(&mut self, key: u64, bounds: &Bounds) {
        if self.hashed.len() < bounds.hashed_keys {
            Arc::make_mut(&mut self.hashed).insert(key);
        } else {
            self.overflow.insert([key, 0, 0]);
        }
    }

    #[inline]
    fn remove(&mut self, key: u64) {
        let was_leased = Arc::make_mut(&mut self.hashed).remove(&key) || self.overflow.remove([key, 0, 0]);
        debug_assert!(was_leased);
    }

    /// Frees the table of a queue that has nothing to do.
    pub fn shrink(&mut self) {
        if self.hashed.is_empty() && self.hashed.capacity() > 0 {
            self.hashed = Arc::default();
        }
    }
}

/// A searched segment: the first rank of its fan-out, and the word of its first key.
pub type SearchEntry = (Rank, u64);

#[derive(Clone, Default)]
pub struct Lines {
    index: PackedSet,
    /// For each fan-out that has searched segments, in rank order, their first words and names.
    searched: Vec<(Rank, OrdSet<(u64, MessageId)>)>,
}

/// Finds messages in the line of one key.
pub struct LineSearch<'a> {
    pub lines: &'a Lines,
    pub segments: &'a OrdMap<MessageId, Arc<Segment>>,
    pub key: Id<'a>,
    pub fingerprint: u64,
    /// A fan-out that is known to have no message of this key in line.
    pub except: Option<Rank>,
}

impl LineSearch<'_> {
    /// The first message in the line that no delay holds up, before `end`. A delayed message holds
    /// up only its own lane, so the search goes on in the next. In the lane of `end` it is returned.
    pub fn head(&self, end: Rank, work: &mut usize) -> Option<(Rank, State)> {
        let mut from = Rank::FIRST;
        loop {
            match self.first(from, end, work)? {
                (rank, State::Delayed) if rank.next_lane() <= end => from = rank.next_lane(),
                head => return Some(head),
            }
        }
    }

    /// The first message from the lane that starts at `from`, and before `end`.
    fn first(&self, from: Rank, end: Rank, work: &mut usize) -> Option<(Rank, State)> {
        let indexed = self.lines.index.first_from(triple(self.fingerprint, from));
        let indexed = indexed.filter(|&[key, ..]| key == self.fingerprint);
        let indexed = indexed.map(|[_, lane, id]| Rank::new(Lane::from(lane as u8), MessageId(id)));
        let indexed = indexed.filter(|&rank| rank < end);
        let end = indexed.unwrap_or(end);
        let may_hold = |fan_out: &Rank| (from..end).contains(fan_out) && self.except != Some(*fan_out);
        for (_, segments) in self.lines.searched.iter().filter(|(first, _)| may_hold(first)) {
            *work += 1;
            if let Some(found) = self.search(segments).filter(|&(rank, _)| rank < end) {
                return Some(found);
            }
        }
        let rank = indexed?;
        *work += 1;
        let (_, segment) = self.segments.get_next(&rank.id())?;
        Some((rank, segment.state(segment.row_of(rank.id())?)))
    }

    fn search(&self, segments: &OrdSet<(u64, MessageId)>) -> Option<(Rank, State)> {
        let word = word(self.key);
        let mut bound = (word, MessageId(u64::MAX));
        loop {
            let &(first_word, name) = segments.get_prev(&bound)?;
            let segment = self.segments.get(&name)?;
            if let Some(row) = segment.rows.find(self.key) {
                let status = segment.status(row);
                return (status.filing == Filing::InLine).then(|| (segment.rank(row), status.state));
            }
            // Texts that share a word may begin in the previous segment.
            bound = (first_word == word).then(|| (word, MessageId(name.0 - 1)))?;
        }
    }
}

fn triple(fingerprint: u64, rank: Rank) -> Triple {
    [fingerprint, u8::from(rank.lane()).into(), rank.id().0]
}

impl Lines {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.index.is_empty() && self.searched.is_empty()
    }

    pub fn add_searched(&mut self, (fan_out, first_word): SearchEntry, name: MessageId) {
        let place = self.place_of(fan_out).unwrap_or_else(|place| {
            self.searched.insert(place, (fan_out, OrdSet::new()));
            place
        });
        self.searched[place].1.insert((first_word, name));
    }

    pub fn remove_searched(&mut self, (fan_out, first_word): SearchEntry, name: MessageId) {
        let Ok(place) = self.place_of(fan_out) else { return };
        self.searched[place].1.remove(&(first_word, name));
        if self.searched[place].1.is_empty() {
            self.searched.remove(place);
        }
    }

    fn place_of(&self, fan_out: Rank) -> Result<usize, usize> {
        self.searched.binary_search_by_key(&fan_out, |&(rank, _)| rank)
    }

    fn should_search(&self, segment: &Segment, bounds: &Bounds) -> bool {
        let Some((fan_out, _)) = search_entry(segment) else { return false };
        let (in_line, span) = (segment.in_line(), segment.header.last.0 - segment.header.first.0 + 1);
        if segment.is_searched {
            return in_line as u64 * SEARCH_UNTIL_ONE_IN >= span;
        }
        in_line as u64 * SEARCH_FROM_ONE_IN >= span
            && in_line >= bounds.searched_rows_min
            && (self.searched.len() < bounds.searched_fan_outs || self.place_of(fan_out).is_ok())
    }
}

/// How `segment` is found if it is searched. Only part of a sorted fan-out can be.
pub fn search_entry(segment: &Segment) -> Option<SearchEntry> {
    Some((Rank::new(segment.header.lane, segment.header.fan_out?), segment.rows.sorted_keys()?.first_word()))
}

#[derive(Clone)]
pub struct KeyOrder {
    pub fingerprinter: Fingerprinter,
    pub leased: LeasedKeys,
    pub lines: Lines,
}

impl KeyOrder {
    pub fn new(salt: u64) -> Self {
        Self { fingerprinter: Fingerprinter(salt), leased: LeasedKeys::default(), lines: Lines::default() }
    }

    pub fn memory_bytes(&self) -> usize {
        const SEARCHED_FAN_OUT_BYTES: usize = 320;
        let leased =
            self.leased.hashed.allocation_size() + ALLOCATION_BYTES + self.leased.overflow.memory_bytes();
        leased + self.lines.index.memory_bytes() + self.lines.searched.len() * SEARCHED_FAN_OUT_BYTES
    }

    /// Files `rows` as their states demand. It hands to `released` each key whose next message may
    /// now go. It gives the work that it did beyond one step a row.
    pub fn file(
        &mut self,
        segment: &mut Segment,
        rows: &[usize],
        bounds: &Bounds,
        mut released: impl FnMut(Id),
    ) -> usize {
        // The change of mode comes on whichever side of the rows needs fewer entries in the index.
        let (should_search, mut work) = (self.lines.should_search(segment, bounds), 0);
        if should_search && !segment.is_searched {
            work += self.set_searched(segment, true);
        }
        let contents = segment.rows.clone();
        let mut keys = contents.keys();
        for &row in rows {
            let Some(old) = segment.mark_filed(row) else { continue };
            let Some(key) = keys.get(row) else { continue };
            let (fingerprint, new) = (self.fingerprinter.of(key), segment.status(row).filing);
            self.leave(segment, row, fingerprint, old);
            self.enter(segment, row, fingerprint, new, bounds);
            if old == Filing::HoldsKey || new == Filing::Finished {
                released(key);
            }
        }
        if !should_search && segment.is_searched {
            work += self.set_searched(segment, false);
        }
        work
    }

    /// Enters the rows of a segment that was just loaded.
    pub fn restore(&mut self, segment: &Segment, bounds: &Bounds) {
        let mut keys = segment.rows.keys();
        for row in 0..segment.len() {
            let filing = segment.status(row).filing;
            let is_in_a_table =
                filing == Filing::HoldsKey || filing == Filing::InLine && !segment.is_searched;
            if is_in_a_table && let Some(key) = keys.get(row) {
                self.enter(segment, row, self.fingerprinter.of(key), filing, bounds);
            }
        }
    }

    #[inline]
    fn enter(&mut self, segment: &Segment, row: usize, fingerprint: u64, filing: Filing, bounds: &Bounds) {
        match filing {
            Filing::HoldsKey => self.leased.insert(fingerprint, bounds),
            Filing::InLine if !segment.is_searched => {
                self.lines.index.insert(triple(fingerprint, segment.rank(row)))
            }
            _ => {}
        }
    }

    #[inline]
    fn leave(&mut self, segment: &Segment, row: usize, fingerprint: u64, filing: Filing) {
        match filing {
            Filing::HoldsKey => self.leased.remove(fingerprint),
            Filing::InLine if !segment.is_searched => {
                let was_there = self.lines.index.remove(triple(fingerprint, segment.rank(row)));
                debug_assert!(was_there);
            }
            _ => {}
        }
    }

    /// Takes the segment's rows out of the index or puts them in, and counts them.
    fn set_searched(&mut self, segment: &mut Segment, is_searched: bool) -> usize {
        segment.is_searched = is_searched;
        let (mut keys, mut moved) = (segment.rows.keys(), 0);
        for row in (0..segment.len()).filter(|&row| segment.status(row).filing == Filing::InLine) {
            let Some(key) = keys.get(row) else { continue };
            let triple = triple(self.fingerprinter.of(key), segment.rank(row));
            if is_searched {
                self.lines.index.remove(triple);
            } else {
                self.lines.index.insert(triple);
            }
            moved += 1;
        }
        moved
    }
}
