//! The right answer: what the events add up to, worked out without hotlist.

use anyhow::{Result, ensure};
use hotlist_model::Kind;
use rayon::prelude::*;

use super::{Batch, KINDS, Workload, is_blocked};

/// One item's totals, by kind.
pub type Counts = [u32; KINDS.len()];

pub struct Tally {
    heeds_blocklist: bool,
    /// Views and comments, by item.
    plain: Vec<Counts>,
    /// Item, actor and whether it is a favorite, in one word. Repeats go when the totals are read.
    votes: Vec<u64>,
}

impl Tally {
    pub fn new(workload: &Workload) -> Self {
        let plain = vec![Counts::default(); workload.site.items as usize];
        Self { heeds_blocklist: true, plain, votes: Vec::new() }
    }

    pub fn without_blocklist(workload: &Workload) -> Self {
        Self { heeds_blocklist: false, ..Self::new(workload) }
    }

    /// Counts a batch, and says how many of its events are blocked.
    pub fn add(&mut self, batch: &Batch) -> usize {
        let mut blocked = 0;
        for ((&item, &kind), &actor) in batch.items.iter().zip(&batch.kinds).zip(&batch.actors) {
            if self.heeds_blocklist && is_blocked(actor) {
                blocked += 1;
            } else if kind == Kind::LIKE || kind == Kind::FAVORITE {
                self.votes
                    .push(u64::from(item) << 32 | u64::from(actor) << 1 | u64::from(kind != Kind::LIKE));
            } else {
                self.plain[item as usize][kind.index()] += 1;
            }
        }
        blocked
    }

    /// Withdraws the votes of the actors whose numbers are below `end`.
    pub fn purge(&mut self, end: u32) {
        self.votes.retain(|&vote| vote as u32 >> 1 >= end);
    }

    /// The number of different once-per-actor events.
    pub fn votes(&mut self) -> usize {
        self.votes.par_sort_unstable();
        self.votes.dedup();
        self.votes.len()
    }

    /// Every item's totals.
    pub fn counts(&mut self) -> Vec<Counts> {
        self.votes();
        let mut counts = self.plain.clone();
        for vote in &self.votes {
            let kind = if vote % 2 == 0 { Kind::LIKE } else { Kind::FAVORITE };
            counts[(vote >> 32) as usize][kind.index()] += 1;
        }
        counts
    }

    /// The formula that [`check_top`](Self::check_top) holds a list to.
    pub const FORMULA: &str = "view + 3*like + 5*comment + 8*favorite";

    /// Checks a top 30 of ids and scores. Equal scores may come in any order.
    pub fn check_top(&mut self, workload: &Workload, top: &[(String, f64)]) -> Result<()> {
        let score = |[view, like, _, comment, favorite]: Counts| view + 3 * like + 5 * comment + 8 * favorite;
        let mut ranked: Vec<_> = self.counts().into_iter().map(score).zip(0..).collect();
        ranked.par_sort_unstable_by(|a, b| b.cmp(a));
        ensure!(top.len() == 30, "expected a top 30, found {} items", top.len());
        for (place, (id, found)) in top.iter().enumerate() {
            let expected = ranked[place].0;
            let mut tied =
                ranked.iter().take_while(|best| best.0 >= expected).filter(|best| best.0 == expected);
            ensure!(
                *found == f64::from(expected) && tied.any(|&(_, item)| workload.item_id(item) == *id),
                "place {}: expected {} with {expected}, found {id} with {found}",
                place + 1,
                workload.item_id(ranked[place].1),
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Site;
    use crate::workload::Shape;

    fn workload() -> Workload {
        Workload::new(Site { items: 1000, actors: 1000 }, Shape::Standard)
    }

    #[test]
    fn a_vote_counts_once_and_a_blocked_actor_never() {
        let kinds = vec![Kind::LIKE, Kind::LIKE, Kind::FAVORITE, Kind::VIEW, Kind::VIEW, Kind::VIEW];
        let batch = Batch { items: vec![7; 6], kinds, actors: vec![1, 1, 1, 1, 1, 10], ats: Vec::new() };
        let mut tally = Tally::new(&workload());
        assert_eq!(tally.add(&batch), 1);
        assert_eq!(tally.counts()[7], [2, 1, 0, 0, 1]);
    }

    #[test]
    fn a_top_list_with_a_wrong_score_or_id_is_refused() {
        let workload = workload();
        let items: Vec<u32> = (0..40).flat_map(|item| vec![item; item as usize]).collect();
        let (kinds, actors) = (vec![Kind::VIEW; items.len()], vec![0; items.len()]);
        let mut tally = Tally::new(&workload);
        tally.add(&Batch { items, kinds, actors, ats: Vec::new() });
        let top: Vec<_> = (10..40).rev().map(|item| (workload.item_id(item), f64::from(item))).collect();
        tally.check_top(&workload, &top).unwrap();
        for wrong in [(top[3].0.clone(), 1.0), (top[4].0.clone(), top[3].1)] {
            let mut top = top.clone();
            top[3] = wrong;
            assert!(tally.check_top(&workload, &top).unwrap_err().to_string().starts_with("place 4"));
        }
    }
}
