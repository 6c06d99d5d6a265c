//! Which messages a source has counted.
//!
//! This does for a broker's redeliveries what receipts do for HTTP, but never runs out with time:
//! a node that crashed before it acknowledged may stay down for days.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotlist_model::{Code, Result};
use serde::{Deserialize, Serialize};

/// At least this many of a source's latest message ids are remembered, and at most twice as many.
const IDS_KEPT: usize = 500_000;
/// A hash, in a node of a tree that is about two thirds full.
pub(super) const ID_BYTES: usize = 14;

/// A stretch of a list whose messages are numbered from its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Tells one numbering from another, as after the list's server has lost its data.
    pub epoch: u64,
    pub from: u64,
    pub to: u64,
    /// A hash of the messages in the stretch.
    pub digest: u64,
}

/// Why the messages in a write have not been counted before. The write fails if it does not hold.
#[derive(Debug, Serialize, Deserialize)]
pub enum Proof {
    /// They are the stretch `next`, and the last one counted is still `last`.
    Follows { last: Place, next: Place },
    /// None of the hashes of their ids has been seen.
    Unseen(Vec<u64>),
}

#[derive(Clone, Debug, Default)]
pub struct Taken {
    pub place: Place,
    /// The newer and the older hashes, shared so that a checkpoint need not copy them.
    pub(super) ids: [Arc<BTreeSet<u64>>; 2],
}

impl Taken {
    pub fn has_seen(&self, id: u64) -> bool {
        self.ids.iter().any(|ids| ids.contains(&id))
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.ids.iter().map(|ids| ids.len() * ID_BYTES).sum()
    }

    pub(super) fn take(&mut self, proof: &Proof) -> Result<()> {
        match proof {
            Proof::Follows { last, next } if *last == self.place => self.place = *next,
            Proof::Unseen(ids) if !ids.iter().any(|&id| self.has_seen(id)) => {
                if self.ids[0].len() >= IDS_KEPT {
                    self.ids[1] = std::mem::take(&mut self.ids[0]);
                }
                Arc::make_mut(&mut self.ids[0]).extend(ids);
            }
            _ => return Err(Code::Conflict.error("these messages have been counted already")),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_with_one_seen_id_is_refused_whole() {
        let mut taken = Taken::default();
        taken.take(&Proof::Unseen(vec![1, 2])).unwrap();
        assert!(taken.take(&Proof::Unseen(vec![3, 2])).is_err());
        assert!(!taken.has_seen(3));
    }

    #[test]
    fn ids_are_forgotten_by_number_alone() {
        let (mut taken, kept) = (Taken::default(), IDS_KEPT as u64);
        taken.take(&Proof::Unseen((0..kept).collect())).unwrap();
        taken.take(&Proof::Unseen((kept..2 * kept).collect())).unwrap();
        assert!(taken.has_seen(0));
        taken.take(&Proof::Unseen(vec![2 * kept])).unwrap();
        assert!(!taken.has_seen(0) && taken.has_seen(kept));
    }

    #[test]
    fn only_one_of_two_readers_takes_a_stretch() {
        let (mut taken, last) = (Taken::default(), Place::default());
        taken.take(&Proof::Follows { last, next: Place { to: 5, ..last } }).unwrap();
        assert!(taken.take(&Proof::Follows { last, next: Place { to: 7, ..last } }).is_err());
        assert_eq!(taken.place.to, 5);
    }
}
