//! Events that count once per actor.
//!
//! For each item and actor, two things are kept: the latest vote, and the latest undo of each kind.
//! The vote counts unless an undo of its own kind is later. Both are maxima by event time, so any
//! order of arrival gives the same result, and a late copy of an undone like changes nothing.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use hotlist_model::limits::HISTORY;
use hotlist_model::{IdHasher, Kind, Table, Timestamp, packed};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Slot;
use super::counts::Counts;
use crate::Statistics;
use crate::column::grown;

pub struct Vote {
    pub slot: Slot,
    /// The actor's fingerprint.
    pub actor: u64,
    pub kind: Kind,
    /// The start of the period for `once_per`, or else [`Timestamp::MAX`].
    pub period: Timestamp,
    pub at: Timestamp,
    pub undo: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Votes {
    /// By period and kind. Likes and dislikes replace each other, so they share the likes' ballot.
    latest: BTreeMap<(Timestamp, Kind), Ballot>,
    undos: BTreeMap<(Timestamp, Kind), Ballot>,
}

fn ballot_kind(kind: Kind) -> Kind {
    if kind == Kind::DISLIKE { Kind::LIKE } else { kind }
}

impl Votes {
    /// Between equal times, the later arrival stands.
    #[inline]
    pub fn cast(&mut self, vote: Vote, now: Timestamp, counts: &mut Counts) {
        let Vote { slot, actor, kind, period, at, undo } = vote;
        let shared_kind = ballot_kind(kind);
        let mut mark = Mark::new(slot, actor, at, kind);
        if undo {
            if let Some(undo) = self.undos.entry((period, kind)).or_default().find_or_insert(slot, mark, now)
            {
                *undo = std::cmp::max_by_key(*undo, mark, Mark::at);
            }
            let latest =
                self.latest.get_mut(&(period, shared_kind)).and_then(|ballot| ballot.find_mut(slot, actor));
            if let Some(latest) =
                latest.filter(|old| old.standing(shared_kind) == Some(kind) && old.at() <= at)
            {
                counts.withdraw(kind, slot, latest.at());
                latest.withdraw();
            }
            return;
        }

        let undo = self.undos.get(&(period, kind)).and_then(|ballot| ballot.find(slot, actor));
        if undo.is_some_and(|undo| undo.at() > at) {
            mark.withdraw();
        }
        match self.latest.entry((period, shared_kind)).or_default().find_or_insert(slot, mark, now) {
            // It comes too late to count.
            Some(old) if old.at() > at => mark.withdraw(),
            Some(old) => {
                old.standing(shared_kind).inspect(|&kind| counts.withdraw(kind, slot, old.at()));
                *old = mark;
            }
            None => {}
        }
        counts.change(kind, slot, at, mark.standing(shared_kind).is_some().into(), true);
    }

    /// Asks for the memory that casting `vote` will need. The tables are too large to warm whole.
    #[inline]
    pub fn prefetch(&self, vote: &Vote) {
        let ballot = self.latest.get(&(vote.period, ballot_kind(vote.kind)));
        if let Some(Page(marks, hasher)) = ballot.and_then(|ballot| ballot.pages.get(page_of(vote.slot))) {
            marks.prefetch(Key::new(vote.slot, vote.actor).hash(*hasher));
        }
    }

    pub fn stands(&self, kind: Kind, period: Timestamp, slot: Slot, actor: u64) -> bool {
        let latest =
            self.latest.get(&(period, ballot_kind(kind))).and_then(|ballot| ballot.find(slot, actor));
        latest.and_then(|mark| mark.standing(ballot_kind(kind))) == Some(kind)
    }

    /// Withdraws the standing votes of `actors`, and reports the kind, slot and time of each.
    pub fn purge(&mut self, actors: &HashSet<u64>, mut withdrawn: impl FnMut(Kind, Slot, Timestamp)) {
        let mut found = Vec::new();
        for (&(_, kind), ballot) in &mut self.latest {
            for (page, marks) in ballot.pages.iter_mut().enumerate() {
                for mark in marks.0.iter_mut().filter(|mark| actors.contains(&mark.actor)) {
                    found.extend(mark.standing(kind).map(|kind| (kind, mark.slot(page), mark.at())));
                    mark.withdraw();
                }
            }
        }
        // The order of a hash table must not reach the history.
        found.sort_unstable();
        found.into_iter().for_each(|(kind, slot, at)| withdrawn(kind, slot, at));
    }

    /// Forgets the periods that have had no event for 31 days.
    pub fn tidy(&mut self, now: Timestamp) {
        for ballots in [&mut self.latest, &mut self.undos] {
            ballots
                .retain(|&(period, _), ballot| period > now - HISTORY || ballot.written_at > now - HISTORY);
        }
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        for ballot in self.latest.values_mut().chain(self.undos.values_mut()) {
            for (page, Page(marks, _)) in std::mem::take(&mut ballot.pages).into_iter().enumerate() {
                for (slot, mark) in
                    marks.iter().filter_map(|mark| Some((moves[mark.slot(page) as usize]?, mark)))
                {
                    ballot.find_or_insert(slot, mark.moved_to(slot), ballot.written_at);
                }
            }
        }
    }

    fn pages(&self) -> impl Iterator<Item = &Page> {
        self.latest.values().chain(self.undos.values()).flat_map(|ballot| &ballot.pages)
    }

    /// A sum for each page, which does not depend on the order of its table.
    pub fn digest(&self) -> Vec<u64> {
        let add =
            |sum: u64, mark: &Mark| sum.wrapping_add((mark.actor | 1).wrapping_mul(mark.bits ^ mark.actor));
        self.pages().map(|page| page.0.iter().fold(0, add)).collect()
    }

    pub fn measure(&self, into: &mut Statistics) {
        into.votes += self.pages().map(|page| page.0.len()).sum::<usize>();
        into.memory.votes += self.pages().map(|page| page.0.memory_bytes()).sum::<usize>();
    }
}

/// One mark for each slot and actor. The slots are cut into pages, so that a mark needs only the
/// low bits of its slot, and so that no table is slow to grow.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Ballot {
    pages: Vec<Page>,
    written_at: Timestamp,
}

const PAGE_BITS: u32 = 12;

fn page_of(slot: Slot) -> usize {
    (slot >> PAGE_BITS) as usize
}

impl Ballot {
    fn find(&self, slot: Slot, actor: u64) -> Option<&Mark> {
        let (Page(marks, hasher), key) = (self.pages.get(page_of(slot))?, Key::new(slot, actor));
        marks.find(key.hash(*hasher), |mark| mark.key() == key)
    }

    fn find_mut(&mut self, slot: Slot, actor: u64) -> Option<&mut Mark> {
        let (Page(marks, hasher), key) = (self.pages.get_mut(page_of(slot))?, Key::new(slot, actor));
        marks.find_mut(key.hash(*hasher), |mark| mark.key() == key)
    }

    /// Gives the mark with the slot and actor of `new`. If there is none, it inserts `new`.
    #[inline]
    fn find_or_insert(&mut self, slot: Slot, new: Mark, now: Timestamp) -> Option<&mut Mark> {
        self.written_at = now;
        grown(&mut self.pages, page_of(slot)).find_or_insert(new)
    }
}

#[derive(Debug, Default)]
struct Page(Table<Mark>, IdHasher);

impl Page {
    #[inline]
    fn find_or_insert(&mut self, new: Mark) -> Option<&mut Mark> {
        self.0.find_or_insert(new, |mark| mark.key() == new.key(), |mark| mark.key().hash(self.1))
    }
}

#[derive(Serialize, Deserialize)]
struct StoredPage(#[serde(with = "packed")] Vec<u64>, #[serde(with = "packed")] Vec<u64>);

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (actors, bits) = self.0.iter().map(|mark| (mark.actor, mark.bits)).unzip();
        StoredPage(actors, bits).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Page {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredPage(actors, bits) = StoredPage::deserialize(deserializer)?;
        let mut page = Self(Table::with_capacity(actors.len()), IdHasher::default());
        for mark in actors.into_iter().zip(bits).map(|(actor, bits)| Mark { actor, bits }) {
            page.find_or_insert(mark);
        }
        Ok(page)
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Key {
    actor: u64,
    slot_in_page: u64,
}

impl Key {
    fn new(slot: Slot, actor: u64) -> Self {
        Self { actor, slot_in_page: u64::from(slot) & Mark::SLOT }
    }

    #[inline]
    fn hash(self, hasher: IdHasher) -> u64 {
        hasher.word(self.actor ^ self.slot_in_page << 50)
    }
}

/// A vote in 16 bytes. From the top, `bits` holds the time, three flags and the slot within its page.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mark {
    actor: u64,
    bits: u64,
}

impl Mark {
    const SLOT: u64 = (1 << PAGE_BITS) - 1;
    const DISLIKE: u64 = 1 << PAGE_BITS;
    const WITHDRAWN: u64 = 2 << PAGE_BITS;
    /// Always set, so that no mark looks like an empty place.
    const PRESENT: u64 = 4 << PAGE_BITS;
    const TIME_SHIFT: u32 = PAGE_BITS + 3;

    fn new(slot: Slot, actor: u64, at: Timestamp, kind: Kind) -> Self {
        let flags = Self::PRESENT | if kind == Kind::DISLIKE { Self::DISLIKE } else { 0 };
        Self { actor, bits: (at.0 << Self::TIME_SHIFT) as u64 | flags }.moved_to(slot)
    }

    fn moved_to(self, slot: Slot) -> Self {
        Self { bits: self.bits & !Self::SLOT | u64::from(slot) & Self::SLOT, ..self }
    }

    fn key(&self) -> Key {
        Key { actor: self.actor, slot_in_page: self.bits & Self::SLOT }
    }

    fn slot(&self, page: usize) -> Slot {
        (page as Slot) << PAGE_BITS | (self.bits & Self::SLOT) as Slot
    }

    fn at(&self) -> Timestamp {
        Timestamp(self.bits as i64 >> Self::TIME_SHIFT)
    }

    /// The kind that this mark, in the ballot of `kind`, counts for.
    fn standing(&self, kind: Kind) -> Option<Kind> {
        (self.bits & Self::WITHDRAWN == 0).then_some(if self.bits & Self::DISLIKE == 0 {
            kind
        } else {
            Kind::DISLIKE
        })
    }

    fn withdraw(&mut self) {
        self.bits |= Self::WITHDRAWN;
    }
}
