//! Which keys are leased, and the lines of messages that wait for their keys.

use std::fmt;
use std::sync::Arc;

use hashbrown::HashSet;
use imbl::{OrdMap, OrdSet};
use serde::de::{MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Key;
use crate::message::Rank;

/// What an entry costs in each of the tables below, which are about half full.
const ENTRY_BYTES: usize = 60;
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
    pub fn bytes(&self) -> usize {
        (self.keys.leased.len() + self.keys.offers.len() + self.places.len()) * ENTRY_BYTES
    }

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

    /// Each key that has a line, in order, with the line's length.
    fn lengths(&self) -> impl Iterator<Item = (&Key, u64)> {
        let mut keys = self.places.iter().map(|(key, _)| key).peekable();
        std::iter::from_fn(move || {
            let key = keys.next()?;
            Some((key, 1 + std::iter::from_fn(|| keys.next_if_eq(&key)).count() as u64))
        })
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
#[derive(Serialize, Deserialize)]
struct StoredKey {
    leased: bool,
    in_line: u64,
    offer: Option<Rank>,
}

struct StoredKeys<'a>(&'a Lines);

impl Serialize for Lines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (StoredKeys(self), &self.places).serialize(serializer)
    }
}

impl Serialize for StoredKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(lines) = self;
        let Keys { leased, offers } = &lines.keys;
        let mut unlined = Vec::from_iter(leased.iter().filter(|key| lines.next(key, Rank::FIRST).is_none()));
        unlined.sort_unstable();
        let mut map = serializer.serialize_map(Some(unlined.len() + lines.lengths().count()))?;
        for (key, in_line) in unlined.into_iter().map(|key| (key, 0)).chain(lines.lengths()) {
            let stored = StoredKey { leased: leased.contains(key), in_line, offer: offers.get(key).copied() };
            map.serialize_entry(key, &stored)?;
        }
        map.end()
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MessageId;
    use crate::message::Lane;

    #[test]
    fn lines_are_stored_as_format_1_has_them() {
        let [a, b, c] = [1, 2, 3].map(Key::Int);
        let [first, second, third] = [1, 2, 3].map(|id| Rank::new(Lane::of(&<_>::default()), MessageId(id)));
        let keys = [(&a, (true, 0_u64, None)), (&b, (true, 1, None)), (&c, (false, 2, Some(second)))];
        let stored =
            postcard::to_stdvec(&(&keys[..], &[(&b, first), (&c, second), (&c, third)][..])).unwrap();

        let mut lines: Lines = postcard::from_bytes(&stored).unwrap();
        assert_eq!(postcard::to_stdvec(&lines).unwrap(), stored);
        assert_eq!(lines.free([&a, &b].into_iter()), [&b]);
        assert_eq!((lines.offer(&c, None), lines.next(&c, third)), (Some(second), Some(third)));
    }
}
