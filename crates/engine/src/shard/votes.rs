//! Once-per-actor events, such as likes.
//!
//! For each item and actor we keep the latest vote, and the latest undo of each kind. The vote counts
//! unless an undo of its own kind is later. Keeping the undo, instead of erasing the vote, is what makes
//! the order of arrival irrelevant: a late copy of an undone like changes nothing.
//!
//! Invariant: an item's count equals its standing votes, plus its events with no actor and any imported total.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use hotlist_model::limits::HISTORY;
use hotlist_model::{Kind, Timestamp};

use super::Slot;
use super::ballot::{Ballot, Mark};
use super::counts::Counts;
use crate::digest::{ShardDigest, hash_of};
use crate::{Statistics, stored};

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

#[derive(Debug, Default)]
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
        if let Some(ballot) = self.latest.get(&(vote.period, ballot_kind(vote.kind))) {
            ballot.prefetch(vote.slot, vote.actor);
        }
    }

    pub fn stands(&self, kind: Kind, period: Timestamp, slot: Slot, actor: u64) -> bool {
        let latest =
            self.latest.get(&(period, ballot_kind(kind))).and_then(|ballot| ballot.find(slot, actor));
        latest.and_then(|mark| mark.standing(ballot_kind(kind))) == Some(kind)
    }

    /// Withdraws the standing votes of `actors`, and reports the kind, slot and time of each. The order
    /// is that of hash tables, which is harmless because withdrawals commute.
    ///
    /// It starts after `tables_done` tables. If it stops because it has looked at `budget` votes, it gives
    /// how many tables are done. No vote may be cast until it has gone on from there to the end.
    pub fn purge(
        &mut self,
        actors: &HashSet<u64>,
        tables_done: usize,
        budget: usize,
        mut withdrawn: impl FnMut(Kind, Slot, Timestamp),
    ) -> Option<usize> {
        let tables = self
            .latest
            .iter_mut()
            .flat_map(|(&(_, kind), ballot)| ballot.tables_mut().map(move |table| (kind, table)));
        let mut seen = 0;
        for (done, (kind, (page, table))) in tables.enumerate().skip(tables_done) {
            if seen > budget {
                return Some(done);
            }
            seen += table.len();
            for mark in table.iter_mut().filter(|mark| actors.contains(&mark.actor)) {
                mark.standing(kind).inspect(|&kind| withdrawn(kind, mark.slot(page), mark.at()));
                mark.withdraw();
            }
        }
        None
    }

    /// Forgets the periods that have had no event for 31 days.
    pub fn tidy(&mut self, now: Timestamp) {
        for ballots in [&mut self.latest, &mut self.undos] {
            ballots
                .retain(|&(period, _), ballot| period > now - HISTORY || ballot.written_at > now - HISTORY);
        }
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        self.latest.values_mut().chain(self.undos.values_mut()).for_each(|ballot| ballot.renumber(moves));
    }

    fn ballots(&self) -> impl Iterator<Item = &Ballot> {
        self.latest.values().chain(self.undos.values())
    }

    /// How many votes and undos are remembered.
    pub fn len(&self) -> usize {
        self.ballots().map(Ballot::len).sum()
    }

    pub fn digest(&self, digest: &mut ShardDigest) {
        for (name, ballots) in [("votes", &self.latest), ("undos", &self.undos)] {
            ballots.iter().for_each(|(key, ballot)| ballot.digest(hash_of(&(name, key)), digest));
        }
    }

    /// The votes, and the undos.
    pub fn to_stored(&self) -> [Vec<stored::Ballot>; 2] {
        let stored = |(&(period, kind), ballot): (_, &Ballot)| stored::Ballot {
            period,
            kind,
            written_at: ballot.written_at,
            pages: ballot.to_stored(),
        };
        [&self.latest, &self.undos].map(|ballots| ballots.iter().map(stored).collect())
    }

    /// Gives `None` unless the marks are sound, for a shard of `slots` slots.
    pub fn from_stored(ballots: [Vec<stored::Ballot>; 2], slots: usize) -> Option<Self> {
        let ballot = |stored::Ballot { period, kind, written_at, pages }| {
            Some(((period, kind), Ballot::from_stored(pages, written_at, slots)?))
        };
        let [latest, undos] = ballots.map(|ballots| ballots.into_iter().map(ballot).collect::<Option<_>>());
        Some(Self { latest: latest?, undos: undos? })
    }

    pub fn measure(&self, into: &mut Statistics) {
        self.ballots().for_each(|ballot| ballot.measure(into));
    }
}
