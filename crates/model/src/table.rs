//! A hash table that can be asked to prefetch, which hashbrown cannot.

/// Open addressing with linear probing. Entries lie in order of hash, so one look-up
/// is one cache line, and growing reads and writes from end to end. The default value of `T` marks
/// an empty place, and must never be inserted.
#[derive(Clone, Debug, Default)]
pub struct Table<T> {
    places: Box<[T]>,
    len: usize,
}

impl<T: Copy + Default + PartialEq> Table<T> {
    /// Room for `len` entries, at the load that a table has just after it has grown.
    pub fn with_capacity(len: usize) -> Self {
        Self { places: vec![T::default(); len * 2 + 2].into(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the search for `hash` begins. It goes by the high bits.
    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.places.len() as u128) >> 64) as usize
    }

    /// The first places that the search for `hash` would look at. Nine entries in ten are in theirs.
    #[inline(always)]
    pub fn first_places(&self, hash: u64) -> Option<&[T; 4]> {
        self.places.get(self.home(hash)..)?.first_chunk()
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.first_places(hash)
            .inspect(|[first, .., last]| [first, last].into_iter().for_each(crate::prefetch));
    }

    /// The place of the entry that `matches`, or else of the gap where it would go.
    #[inline(always)]
    fn search(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Result<usize, usize> {
        let mut place = self.home(hash);
        while let Some(entry) = self.places.get(place).filter(|&entry| *entry != T::default()) {
            if matches(entry) {
                return Ok(place);
            }
            place = if place + 1 == self.places.len() { 0 } else { place + 1 };
        }
        Err(place)
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&T> {
        self.search(hash, matches).ok().map(|place| &self.places[place])
    }

    pub fn find_mut(&mut self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&mut T> {
        self.search(hash, matches).ok().map(|place| &mut self.places[place])
    }

    /// Gives the entry that `matches`. If there is none, it inserts `new`.
    #[inline(always)]
    pub fn find_or_insert(
        &mut self,
        new: T,
        matches: impl Fn(&T) -> bool,
        hash: impl Fn(&T) -> u64,
    ) -> Option<&mut T> {
        if (self.len + 1) * 4 > self.places.len() * 3 {
            self.grow(&hash);
        }
        match self.search(hash(&new), matches) {
            Ok(place) => return Some(&mut self.places[place]),
            Err(gap) => (self.places[gap], self.len) = (new, self.len + 1),
        }
        None
    }

    /// Removes the entry that `matches`, whose hash is `its_hash`. Later entries move back into the
    /// gap where their search would otherwise end at it.
    pub fn remove(&mut self, its_hash: u64, matches: impl Fn(&T) -> bool, hash: impl Fn(&T) -> u64) {
        let Ok(mut gap) = self.search(its_hash, matches) else { return };
        let size = self.places.len();
        let distance = |from: usize, to: usize| (to + size - from) % size;
        let mut place = (gap + 1) % size;
        while self.places[place] != T::default() {
            if distance(self.home(hash(&self.places[place])), place) >= distance(gap, place) {
                self.places[gap] = self.places[place];
                gap = place;
            }
            place = (place + 1) % size;
        }
        (self.places[gap], self.len) = (T::default(), self.len - 1);
    }

    #[cold]
    fn grow(&mut self, hash: impl Fn(&T) -> u64) {
        let mut larger = Self { len: self.len, ..Self::with_capacity(self.len + 1) };
        for entry in self.to_vec() {
            let (Ok(gap) | Err(gap)) = larger.search(hash(&entry), |_| false);
            larger.places[gap] = entry;
        }
        *self = larger;
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.places.iter().filter(|&entry| *entry != T::default())
    }

    /// The same as a vector. There is no telling which places are empty, so it has no branch on that.
    pub fn to_vec(&self) -> Vec<T> {
        let (mut entries, mut count) = (vec![T::default(); self.len + 1], 0);
        for &entry in &self.places {
            entries[count] = entry;
            count += usize::from(entry != T::default());
        }
        entries.truncate(count);
        entries
    }

    /// A change must not alter an entry's hash.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.places.iter_mut().filter(|entry| **entry != T::default())
    }

    pub fn warm(&self) {
        crate::warm(&self.places);
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&*self.places)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_holds_what_a_set_holds_even_if_hashes_crowd_at_the_end() {
        for hash in [|n: &u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15), |n: &u64| u64::MAX - n % 3] {
            let (mut table, mut set, mut random) =
                (Table::default(), BTreeSet::new(), fastrand::Rng::with_seed(1));
            for _ in 0..1000 {
                let n = random.u64(1..700);
                assert_eq!(table.find(hash(&n), |&entry| entry == n), set.get(&n));
                assert_eq!(table.find_or_insert(n, |&entry| entry == n, hash).is_none(), set.insert(n));
                let gone = random.u64(1..700);
                table.remove(hash(&gone), |&entry| entry == gone, hash);
                set.remove(&gone);
            }
            assert_eq!((table.len(), table.iter().copied().collect()), (set.len(), set));
        }
    }
}
