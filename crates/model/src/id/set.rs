//! A set that numbers its ids.

use std::hint::select_unpredictable;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Id, IdHasher, Ids};
use crate::Table;

/// Distinct ids, numbered from 0 in the order in which they came. It is stored as its column.
#[derive(Clone, Debug, Default)]
pub struct IdSet {
    ids: Ids,
    /// Each entry is 32 bits of an id's hash over its number plus one. With the hash at hand, growing
    /// reads no id, and a search reads only the one that it is looking for.
    numbers: Table<u64>,
    hasher: IdHasher,
    /// The text of removed ids that `ids` still holds.
    dead_bytes: usize,
}

impl IdSet {
    /// A set that holds `len` ids without growing, and has little room for more.
    pub fn with_capacity(len: usize) -> Self {
        Self { ids: Ids::with_capacity(len), numbers: Table::with_capacity(len * 3 / 4), ..Self::default() }
    }

    /// Whether each number has an id that no other number has.
    pub fn is_distinct(&self) -> bool {
        self.numbers.len() == self.ids.len() && self.ids.is_complete()
    }

    pub fn ids(&self) -> &Ids {
        &self.ids
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    #[inline(always)]
    fn tag(&self, id: Id) -> u64 {
        self.hasher.id(id) >> 32 << 32
    }

    /// The entry with `tag` among the first few that a search would look at, or else 0. It is
    /// picked without a branch, since where the search ends cannot be predicted.
    #[inline(always)]
    fn likely_entry(&self, tag: u64) -> u64 {
        let pick = |found, &entry: &u64| select_unpredictable((entry ^ tag) >> 32 == 0, entry, found);
        self.numbers.first_places(tag).map_or(0, |entries| entries.iter().fold(0, pick))
    }

    #[inline(always)]
    pub fn find(&self, id: Id) -> Option<u32> {
        let tag = self.tag(id);
        match self.likely_entry(tag) {
            entry if entry != 0 && self.ids.holds(number(entry) as usize, id) => Some(number(entry)),
            _ => {
                self.numbers.find(tag, |&entry| holds(&self.ids, entry, tag, id)).map(|&entry| number(entry))
            }
        }
    }

    /// Asks for the memory that finding `id` will need first.
    #[inline(always)]
    pub fn prefetch(&self, id: Id) {
        self.numbers.prefetch(self.tag(id));
    }

    /// The number that `id` is likely to have. It asks for the memory that [`find`](Self::find)
    /// will need to be sure.
    #[inline(always)]
    pub fn guess(&self, id: Id) -> u32 {
        let guess = number(self.likely_entry(self.tag(id)));
        self.ids.prefetch(guess as usize);
        guess
    }

    /// The number of `id`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, id: Id) -> u32 {
        self.find(id).unwrap_or_else(|| self.renumber(id))
    }

    /// Gives `id` the next number. If it had one, that stays in the column but is no longer found.
    pub fn renumber(&mut self, id: Id) -> u32 {
        self.ids.make_room(id);
        self.ids.push(id);
        self.index(self.ids.len() as u32 - 1)
    }

    /// Takes out the id with `number`. That leaves an absent id in the column, for [`reuse`](Self::reuse).
    pub fn remove(&mut self, number: u32) {
        let Some(id) = self.ids.get(number as usize) else { return };
        self.numbers.remove(self.tag(id), |&entry| entry as u32 == number + 1, |entry| entry >> 32 << 32);
        self.dead_bytes += id.text_bytes();
        self.ids.set(number as usize, None);
        // Copying the column costs a word for each id, so it waits until as much can be freed.
        if self.dead_bytes > (self.ids.text_bytes() / 2).max(self.len()) {
            (self.ids, self.dead_bytes) = (self.ids.take(0..self.len()), 0);
        }
    }

    /// Gives a new id a number that was [removed](Self::remove).
    pub fn reuse(&mut self, number: u32, id: Id) {
        debug_assert!(self.ids.get(number as usize).is_none() && self.find(id).is_none());
        self.ids.set(number as usize, Some(id));
        self.index(number);
    }

    fn index(&mut self, number: u32) -> u32 {
        let id = self.ids.id(number as usize);
        let tag = self.tag(id);
        let new = tag | u64::from(number + 1);
        if let Some(old) =
            self.numbers.find_or_insert(new, |&old| holds(&self.ids, old, tag, id), |entry| entry >> 32 << 32)
        {
            *old = new;
        }
        number
    }

    /// Brings the set into the cache, ahead of many look-ups.
    pub fn warm(&self) {
        self.ids.warm(0..self.len());
        self.numbers.warm();
    }

    pub fn memory_bytes(&self) -> usize {
        self.ids.memory_bytes() + self.numbers.memory_bytes()
    }
}

#[inline(always)]
fn number(entry: u64) -> u32 {
    (entry as u32).wrapping_sub(1)
}

#[inline(always)]
fn holds(ids: &Ids, entry: u64, tag: u64, id: Id) -> bool {
    (entry ^ tag) >> 32 == 0 && ids.holds(number(entry) as usize, id)
}

impl From<Ids> for IdSet {
    fn from(ids: Ids) -> Self {
        let mut set = Self { numbers: Table::with_capacity(ids.len()), ids, ..Self::default() };
        for number in 0..set.len() as u32 {
            set.index(number);
        }
        set
    }
}

impl Serialize for IdSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.ids.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for IdSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ids::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_set_that_was_loaded_grows_by_a_little() {
        let mut ids = Ids::default();
        (0..10_000).for_each(|number| ids.push(Id::Text(&format!("t{number:50}"))));
        let mut set = IdSet::from(ids.clone());
        let before = set.ids().memory_bytes();
        set.intern(Id::Text("new"));
        assert!((before + 1..before * 6 / 5).contains(&set.ids().memory_bytes()));
    }
}
