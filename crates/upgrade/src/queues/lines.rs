//! Which keys are leased, and the lines of messages that wait for their keys.

use std::fmt;
use std::sync::Arc;

use hashbrown::HashSet;
use imbl::{OrdMap, OrdSet};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Key;
use super::message::Rank;

/// The room of a few full leases is kept for the next ones.
const LEASED_CAPACITY_MIN: usize = 1 << 14;

#[derive(Clone, Default, Deserialize)]
pub struct Lines {
    keys: Keys,
    places: OrdSet<(Key, Rank)>,
}

#[derive(Clone, Default)]
struct Keys {
    /// Every message passes through this set, so it is a plain one. A change copies it whole if a
    /// clone of the queue is alive just then.
    leased: Arc<HashSet<Key>>,
    offers: OrdMap<Key, Rank>,
}

impl Lines {
    pub fn join(&mut self, key: &Key, rank: Rank) {
        self.places.insert((key.clone(), rank));
    }

    pub fn leave(&mut self, key: &Key, rank: Rank) {
        self.places.remove(&(key.clone(), rank));
    }

    /// The first place in the line of `key` that is not before `from`.
    pub fn next(&self, key: &Key, from: Rank) -> Option<Rank> {
        next(&self.places, key, from)
    }

    pub fn is_leased(&self, key: &Key) -> bool {
        self.keys.leased.contains(key)
    }

    pub fn lease(&mut self, key: &Key) {
        Arc::make_mut(&mut self.keys.leased).insert(key.clone());
    }

    /// A function that leases a key if it is free and has no line, and says whether it did.
    pub fn leaser(&mut self) -> impl FnMut(&Key) -> bool {
        let (leased, places) = (Arc::make_mut(&mut self.keys.leased), &self.places);
        move |key| next(places, key, Rank::FIRST).is_none() && leased.insert(key.clone())
    }

    /// Ends the leases of `keys`, and gives those of them that have a line.
    pub fn free<'a>(&mut self, keys: impl Iterator<Item = &'a Key>) -> Vec<&'a Key> {
        let leased = Arc::make_mut(&mut self.keys.leased);
        let lined = keys.filter(|key| leased.remove(*key) && next(&self.places, key, Rank::FIRST).is_some());
        let lined = lined.collect();
        if leased.capacity() > LEASED_CAPACITY_MIN.max(leased.len() * 8) {
            leased.shrink_to_fit();
        }
        lined
    }

    /// Sets what `key` offers, and gives what it offered before.
    pub fn offer(&mut self, key: &Key, offer: Option<Rank>) -> Option<Rank> {
        match offer {
            Some(rank) => self.keys.offers.insert(key.clone(), rank),
            None => self.keys.offers.remove(key),
        }
    }
}

#[inline]
fn next(places: &OrdSet<(Key, Rank)>, key: &Key, from: Rank) -> Option<Rank> {
    if places.is_empty() {
        return None;
    }
    places.get_next(&(key.clone(), from)).filter(|(next, _)| next == key).map(|&(_, rank)| rank)
}

/// A checkpoint has a map of these, for each key that is leased or has a line, and then the places.
#[derive(Deserialize)]
struct StoredKey {
    leased: bool,
    _in_line: u64,
    offer: Option<Rank>,
}

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of keys")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, StoredKey { leased, offer, .. })) = map.next_entry::<Key, _>()? {
            self.offers.extend(offer.map(|rank| (key.clone(), rank)));
            Arc::make_mut(&mut self.leased).extend(leased.then_some(key));
        }
        Ok(self)
    }
}
