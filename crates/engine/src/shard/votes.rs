//! Events that count once per actor.
//!
//! For each item and actor, two things are kept: the latest vote, and the latest undo of each kind.
//! The vote counts unless an undo of its own kind is later. Both are maxima by event time, so any
//! order of arrival gives the same result, and a late copy of an undone like changes nothing.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use hotlist_model::limits::HISTORY;
use hotlist_model::{Kind, Timestamp};
use serde::{Deserialize, Serialize};

use super::Slot;
use super::ballot::{Ballot, Mark};
use super::counts::Counts;
use crate::Statistics;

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
        if let Some(ballot) = self.latest.get(&(vote.period, ballot_kind(vote.kind))) {
            ballot.prefetch(vote.slot, vote.actor);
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
            for (slot, mark) in ballot.marks_mut().filter(|(_, mark)| actors.contains(&mark.actor)) {
                found.extend(mark.standing(kind).map(|kind| (kind, slot, mark.at())));
                mark.withdraw();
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
        self.latest.values_mut().chain(self.undos.values_mut()).for_each(|ballot| ballot.renumber(moves));
    }

    fn ballots(&self) -> impl Iterator<Item = &Ballot> {
        self.latest.values().chain(self.undos.values())
    }

    pub fn digest(&self) -> Vec<u64> {
        self.ballots().flat_map(Ballot::digest).collect()
    }

    pub fn measure(&self, into: &mut Statistics) {
        self.ballots().for_each(|ballot| ballot.measure(into));
    }
}
