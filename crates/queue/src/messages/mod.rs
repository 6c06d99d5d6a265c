//! All the messages of one queue, and the tables that say which goes next and what falls due.
//!
//! Messages are in [segments](Segment), but for the [unopened](Unopened) parts of fan-outs. Each of
//! these covers its own range of ids and is named by the last of them. `ready` ranks those that have
//! a ready message, so the first ready row of the first entry is the next message to look at.
//!
//! A lease that finds a message's key busy marks the message as skipped, and no lease looks at it
//! again. Whenever a key is freed or one of its messages ends, the first skipped message in its
//! line is made ready again. Making a message ready is always safe, because the lease checks it.
//!
//! Invariant: while nothing is due, every message that may go is ready, or has a ready message of
//! its key before it. Leases take nothing while anything is due, so they never go out of order.

mod due;
mod fan_out;
mod key_order;
mod select;

use std::sync::Arc;

use hotlist_model::{BlobId, Timestamp};
use imbl::{OrdMap, OrdSet};

pub use self::due::AttemptLimits;
pub use self::fan_out::{SPARE_PIECES_BYTES, UNOPENED_BYTES, Unopened};
use self::key_order::{KeyOrder, LineSearch, SearchEntry, search_entry};
pub use self::select::Allowance;
use crate::message::{MessageId, Rank};
use crate::segment::{Header, Segment};
use crate::status::State;
use crate::{Body, Bounds, Key, Leased, Totals};

/// The work of changing a segment at all, in the units of [`Bounds::work`].
const SEGMENT_WORK: usize = 6;
/// Reading this many statuses is one unit of work.
const ROWS_PER_WORK: usize = 32;

#[derive(Clone)]
pub struct Messages {
    pub segments: OrdMap<MessageId, Arc<Segment>>,
    pub unopened: OrdMap<MessageId, Arc<Unopened>>,
    ready: OrdSet<Rank>,
    timers: OrdSet<(Timestamp, MessageId)>,
    keys: KeyOrder,
    /// The sum of all summaries.
    counts: Summary,
    /// Waiting messages by priority, lowest first.
    depth: [u64; 4],
    pub totals: Totals,
    pub attempt_limits: AttemptLimits,
    pub bounds: Bounds,
    /// What the current command has done so far, in the units of [`Bounds::work`].
    pub work: usize,
}

/// What a segment or an unopened fan-out adds to the tables and the counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub waiting: u64,
    pub ready: u64,
    skipped: u64,
    pub leased: u64,
    pub dead: u64,
    bytes: usize,
    due: Option<Timestamp>,
    search: Option<SearchEntry>,
}

impl Summary {
    fn of(segment: &Segment) -> Self {
        let timer = Some(segment.timer()).filter(|&timer| timer < Timestamp::MAX);
        Self {
            waiting: segment.waiting() as u64,
            ready: if segment.is_recalled { 0 } else { segment.count(State::Ready) as u64 },
            skipped: segment.count(State::Skipped) as u64,
            leased: segment.count(State::Leased) as u64,
            dead: segment.dead() as u64,
            bytes: segment.memory_bytes(),
            due: if segment.is_behind() { Some(Timestamp::MIN) } else { timer },
            search: search_entry(segment).filter(|_| segment.is_searched),
        }
    }

    fn replace(&mut self, old: &Self, new: &Self) {
        self.waiting = self.waiting + new.waiting - old.waiting;
        self.ready = self.ready + new.ready - old.ready;
        self.skipped = self.skipped + new.skipped - old.skipped;
        self.leased = self.leased + new.leased - old.leased;
        self.dead = self.dead + new.dead - old.dead;
        self.bytes = self.bytes + new.bytes - old.bytes;
    }
}

impl Messages {
    pub fn new(salt: u64, bounds: Bounds) -> Self {
        let (segments, unopened, ready, timers, counts, depth, totals, attempt_limits) = Default::default();
        let keys = KeyOrder::new(salt);
        Self {
            segments,
            unopened,
            ready,
            timers,
            keys,
            counts,
            depth,
            totals,
            attempt_limits,
            bounds,
            work: 0,
        }
    }

    pub fn counts(&self) -> &Summary {
        &self.counts
    }

    pub fn depth(&self) -> [u64; 4] {
        self.depth
    }

    pub fn memory_bytes(&self) -> usize {
        self.counts.bytes + self.keys.memory_bytes()
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.get_min().map(|&(at, _)| at)
    }

    /// When the oldest waiting message was sent.
    pub fn oldest(&self) -> Option<Timestamp> {
        let mut segments = self.segments.values().take_while(|_| self.counts.waiting > 0);
        let opened = segments.find(|segment| segment.waiting() > 0).map(|segment| segment.header.sent);
        opened.into_iter().chain(self.unopened.get_min().map(|(_, fan_out)| fan_out.header.sent)).min()
    }

    /// The blobs that hold bodies, some of them more than once.
    pub fn blobs(&self) -> impl Iterator<Item = BlobId> {
        let opened = self.segments.values().filter_map(|segment| segment.rows.bodies.blob());
        opened.chain(self.unopened.values().filter_map(|fan_out| fan_out.body.blob()))
    }

    /// A message as it was last leased.
    pub fn get(&self, id: MessageId) -> Option<(Rank, Leased<Body>)> {
        let (_, segment) = self.segments.get_next(&id)?;
        let row = segment.row_of(id)?;
        let key = segment.rows.keys().get(row).map(Key::from);
        Some((segment.rank(row), segment.message(row, key, segment.status(row).attempts)))
    }

    /// Adds a segment of which no row is in the tables of keys.
    pub fn add_segment(&mut self, segment: Segment) {
        self.account(&segment.header, &Summary::default(), &Summary::of(&segment));
        self.segments.insert(segment.header.last, Arc::new(segment));
    }

    /// Adds a segment that was stored.
    pub fn restore_segment(&mut self, segment: Segment) {
        self.keys.restore(&segment, &self.bounds);
        self.add_segment(segment);
    }

    pub fn add_fan_out(&mut self, fan_out: Unopened) {
        self.account(&fan_out.header, &Summary::default(), &fan_out.summary());
        self.unopened.insert(fan_out.header.last, Arc::new(fan_out));
    }

    fn remove_fan_out(&mut self, name: MessageId) -> Option<Unopened> {
        let fan_out = Arc::unwrap_or_clone(self.unopened.remove(&name)?);
        self.account(&fan_out.header, &fan_out.summary(), &Summary::default());
        self.work += SEGMENT_WORK;
        Some(fan_out)
    }

    /// Brings the tables and the counts from one summary of a segment or a fan-out to another.
    fn account(&mut self, header: &Header, old: &Summary, new: &Summary) {
        let (name, rank) = (header.last, Rank::new(header.lane, header.last));
        self.counts.replace(old, new);
        let depth = &mut self.depth[header.lane.priority() as usize];
        *depth = *depth + new.waiting - old.waiting;
        match (old.ready, new.ready) {
            (0, 1..) => drop(self.ready.insert(rank)),
            (1.., 0) => drop(self.ready.remove(&rank)),
            _ => {}
        }
        if old.due != new.due {
            old.due.and_then(|due| self.timers.remove(&(due, name)));
            self.timers.extend(new.due.map(|due| (due, name)));
        }
        if old.search != new.search {
            old.search.inspect(|&entry| self.keys.lines.remove_searched(entry, name));
            new.search.inspect(|&entry| self.keys.lines.add_searched(entry, name));
        }
    }

    /// Every change to a segment goes through here. `change` gives the rows to file now, in order.
    /// Any others that it leaves unfiled become work that is due.
    fn change(&mut self, name: MessageId, change: impl FnOnce(&mut Segment, &mut Totals) -> Vec<usize>) {
        let Some(segment) = self.segments.get_mut(&name).map(Arc::make_mut) else { return };
        let (header, old) = (segment.header, Summary::of(segment));
        let rows = change(segment, &mut self.totals);
        let mut released = Vec::new();
        if !rows.is_empty() {
            let any_skipped = self.counts.skipped - old.skipped + segment.count(State::Skipped) as u64 > 0;
            self.work += self.keys.file(segment, &rows, &self.bounds, |key| {
                if any_skipped {
                    released.push(Key::from(key));
                }
            });
        }
        segment.tidy();
        self.work += SEGMENT_WORK + rows.len();
        if segment.is_spent() {
            self.segments.remove(&name);
            self.account(&header, &old, &Summary::default());
            if self.segments.is_empty() && self.unopened.is_empty() {
                self.keys.leased.shrink();
            }
        } else {
            let new = Summary::of(segment);
            self.account(&header, &old, &new);
        }
        self.offer_next(&released);
    }

    /// For each of `keys` that is free, makes ready the skipped message that goes next, if any.
    fn offer_next(&mut self, keys: &[Key]) {
        let mut ids = Vec::new();
        for key in keys.iter().map(Key::id) {
            let fingerprint = self.keys.fingerprinter.of(key);
            let line = LineSearch {
                lines: &self.keys.lines,
                segments: &self.segments,
                key,
                fingerprint,
                except: None,
            };
            if !self.keys.leased.contains(fingerprint)
                && let Some((rank, State::Skipped)) = line.head(Rank::LAST, &mut self.work)
            {
                ids.push(rank.id());
            }
        }
        ids.sort_unstable();
        self.change_each(&ids, None, |segment, row, _| segment.set_state(row, State::Ready));
    }

    /// Calls `change` for each of `ids`, which are in order, that still has a row. With `now`, each
    /// segment is first brought up to that time.
    pub fn change_each(
        &mut self,
        mut ids: &[MessageId],
        now: Option<Timestamp>,
        mut change: impl FnMut(&mut Segment, usize, &mut Totals),
    ) {
        while let Some((&name, _)) = ids.first().and_then(|id| self.segments.get_next(id)) {
            let here;
            (here, ids) = ids.split_at(ids.partition_point(|&id| id <= name));
            let limits = self.attempt_limits.clone();
            self.change(name, |segment, totals| {
                now.inspect(|&now| due::advance(segment, now, &limits, totals));
                let mut rows = Vec::with_capacity(here.len());
                rows.extend(here.iter().filter_map(|&id| segment.row_of(id)));
                rows.iter().for_each(|&row| change(segment, row, totals));
                rows
            });
        }
    }

    /// Checks the counts and the tables against the segments. It reads everything.
    pub fn is_consistent(&self) -> bool {
        let mut rebuilt = Self::new(self.keys.fingerprinter.0, self.bounds);
        self.segments.values().for_each(|segment| {
            rebuilt.account(&segment.header, &Summary::default(), &Summary::of(segment));
        });
        self.unopened.values().for_each(|fan_out| {
            rebuilt.account(&fan_out.header, &Summary::default(), &fan_out.summary());
        });
        (rebuilt.counts, rebuilt.depth) == (self.counts, self.depth)
            && (&rebuilt.ready, &rebuilt.timers) == (&self.ready, &self.timers)
            && self.segments.values().all(|segment| segment.is_consistent() && !segment.is_spent())
    }
}
