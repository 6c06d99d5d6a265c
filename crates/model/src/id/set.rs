//! A set that numbers its ids.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Id, IdHasher, Ids};

/// Distinct ids, numbered from 0 in the order in which they came. It is stored as its column.
#[derive(Clone, Debug, Default)]
pub struct IdSet {
    ids: Ids,
    numbers: HashTable<u32>,
    hasher: IdHasher,
}

impl IdSet {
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
    pub fn find(&self, id: Id) -> Option<u32> {
        self.numbers.find(self.hasher.id(id), |&n| self.ids.holds(n as usize, id)).copied()
    }

    /// The number of `id`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, id: Id) -> u32 {
        self.find(id).unwrap_or_else(|| self.renumber(id))
    }

    /// Gives `id` the next number. If it had one, that stays in the column but is no longer found.
    pub fn renumber(&mut self, id: Id) -> u32 {
        self.ids.push(id);
        self.index(self.ids.len() as u32 - 1)
    }

    fn index(&mut self, number: u32) -> u32 {
        let id = |n: &u32| self.ids.id(*n as usize);
        let hash = |n: &u32| self.hasher.id(id(n));
        match self.numbers.entry(hash(&number), |n| id(n) == id(&number), hash) {
            Entry::Occupied(mut entry) => *entry.get_mut() = number,
            Entry::Vacant(entry) => drop(entry.insert(number)),
        }
        number
    }

    /// Brings the set into the cache, ahead of many look-ups.
    pub fn warm(&self) {
        self.ids.warm();
        std::hint::black_box(self.numbers.iter().fold(0, |all, number| all | number));
    }

    pub fn memory_bytes(&self) -> usize {
        self.ids.memory_bytes() + self.numbers.allocation_size()
    }
}

impl From<Ids> for IdSet {
    fn from(ids: Ids) -> Self {
        let mut set = Self { numbers: HashTable::with_capacity(ids.len()), ids, hasher: IdHasher::default() };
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
