//! Hashing the state, so that nodes can check that they agree.
//!
//! A digest is logical: it is a wrapping sum of one hash for each fact, such as "this item has this
//! count". So it does not depend on the order of a table, on spare room, or on how work was batched.

use std::io;

use hotlist_model::packed::Word;
use hotlist_model::{Id, Ids};
use rapidhash::v3::rapidhash_v3;
use serde::Serialize;

use crate::column::Column;
use crate::shard::Slot;

/// A hash of two words that is the same in every process.
#[inline]
pub fn mix(a: u64, b: u64) -> u64 {
    Id::Int(Id::Int(a).stable_hash() ^ b).stable_hash()
}

/// A hash of a value's stored bytes, which are never all in memory.
pub fn hash_of(value: &impl Serialize) -> u64 {
    struct Hasher(u64);
    impl io::Write for Hasher {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = mix(self.0, rapidhash_v3(bytes));
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    postcard::to_io(value, Hasher(0)).expect("the state is plain data").0
}

/// The digest of one shard, as far as it has been added up.
pub struct ShardDigest {
    /// For each slot, a hash of its id, or 0 if it is out of use.
    keys: Vec<u64>,
    pub sum: u64,
}

impl ShardDigest {
    pub fn new(ids: &Ids, is_in_use: impl Fn(Slot) -> bool) -> Self {
        let key = |(id, slot): (Id, Slot)| if is_in_use(slot) { id.stable_hash() | 1 } else { 0 };
        let keys: Vec<_> = ids.iter().zip(0..).map(key).collect();
        Self { sum: keys.iter().fold(0, |sum, &key| sum.wrapping_add(key)), keys }
    }

    /// Adds the fact that `field` has `value` for the item in `slot`.
    #[inline]
    pub fn add(&mut self, field: u64, slot: Slot, value: u64) {
        let key = self.keys[slot as usize];
        if key != 0 {
            self.sum = self.sum.wrapping_add(mix(key ^ field, value));
        }
    }

    /// Adds the rows that differ from the default. `field` is anything that tells the column from others.
    pub fn add_column<T: Word + Default + PartialEq>(&mut self, field: impl Serialize, column: &Column<T>) {
        let field = hash_of(&field);
        for (slot, value) in (0..).zip(column.written()).filter(|(_, value)| **value != T::default()) {
            self.add(field, slot, value.to_word());
        }
    }
}
