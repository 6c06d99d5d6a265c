//! The actors of a purge, in the form in which votes know them.
//!
//! A vote holds a salted fingerprint of its actor. The salt is part of the state, so the fingerprints
//! cannot be made before the log. They are made in steps instead, by whichever shard needs them first.

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;
use parking_lot::Mutex;
use rapidhash::v3::RapidSecrets;

use crate::blocklist::IdTable;

/// Shared by the tasks of all shards.
pub struct Purge {
    actors: Arc<IdTable>,
    /// How many actors are done, and their fingerprints.
    unfinished: Mutex<(usize, HashSet<u64>)>,
    fingerprints: OnceLock<HashSet<u64>>,
}

impl Purge {
    pub fn new(actors: Arc<IdTable>) -> Self {
        Self { actors, unfinished: Mutex::default(), fingerprints: OnceLock::new() }
    }

    /// Makes up to `most` more fingerprints, and gives how many it made.
    pub fn prepare(&self, most: usize, salt: &RapidSecrets) -> usize {
        if self.fingerprints().is_some() {
            return 0;
        }
        let (done, set) = &mut *self.unfinished.lock();
        set.reserve(self.actors.len() - *done);
        let (from, mut first) = (*done, 0);
        *done = self.actors.len().min(from.saturating_add(most));
        for ids in self.actors.columns() {
            let rows = from.saturating_sub(first)..done.saturating_sub(first).min(ids.len());
            set.extend(rows.map(|row| ids.id(row).fingerprint(salt)));
            first += ids.len();
        }
        if *done == self.actors.len() {
            self.fingerprints.get_or_init(|| std::mem::take(set));
        }
        *done - from
    }

    /// They are there once all are made.
    pub fn fingerprints(&self) -> Option<&HashSet<u64>> {
        self.fingerprints.get()
    }
}
