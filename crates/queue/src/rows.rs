//! The parts of up to 1,024 messages that never change: keys, bodies and times to live.

use hotlist_model::{Duration, Id, Ids};
use serde::{Deserialize, Serialize};

use crate::body::{BLOB_BYTES, Bodies};
use crate::column::{ALLOCATION_BYTES, Column};
use crate::keyset::{Chunk, ChunkPosition};

/// This bounds every step that goes through a whole segment.
pub const ROWS_MAX: usize = 1024;

/// Whether one more body may join `rows` rows whose bodies have `bytes`. They must share a blob.
pub fn has_room(rows: usize, bytes: usize, body_bytes: usize) -> bool {
    rows == 0 || rows < ROWS_MAX && bytes + body_bytes <= BLOB_BYTES
}

/// A column of keys, in the smallest form that fits them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Keys {
    Integers(Column),
    /// Some are text or absent.
    Mixed(Box<Ids>),
    /// Part of a large fan-out.
    Sorted(Chunk),
    Absent,
}

impl Keys {
    pub fn new<'a>(keys: impl Iterator<Item = Option<Id<'a>>> + Clone) -> Self {
        let integers = keys.clone().map_while(|key| if let Some(Id::Int(n)) = key { Some(n) } else { None });
        let integers: Vec<_> = integers.collect();
        let rows = keys.clone().count();
        if integers.len() == rows {
            return Self::Integers(Column::new(integers.iter().copied()));
        }
        if keys.clone().all(|key| key.is_none()) {
            return Self::Absent;
        }
        let mut ids = Ids::with_capacity(rows);
        for (row, key) in keys.enumerate() {
            match key {
                Some(key) => ids.push(key),
                None => ids.pad(row + 1),
            }
        }
        // A clone has no spare capacity.
        Self::Mixed(Box::new(ids.clone()))
    }

    /// How many there are, if none is absent.
    pub fn len(&self) -> usize {
        match self {
            Self::Integers(column) => column.len(),
            Self::Mixed(ids) => ids.len(),
            Self::Sorted(chunk) => chunk.len(),
            Self::Absent => 0,
        }
    }

    /// The key in `row`. Sorted keys can only be read in order, through a [`KeyReader`].
    #[inline]
    pub fn get(&self, row: usize) -> Option<Id<'_>> {
        match self {
            Self::Integers(column) => Some(Id::Int(column.get(row) % (1 << 63))),
            Self::Mixed(ids) => ids.get(row),
            Self::Sorted(_) | Self::Absent => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Integers(column) => column.heap_bytes(),
            Self::Mixed(ids) => size_of::<Ids>() + 3 * ALLOCATION_BYTES + ids.len() * 8 + ids.text_bytes(),
            Self::Sorted(chunk) => chunk.heap_bytes(),
            Self::Absent => 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rows {
    keys: Keys,
    /// Where reading may start among sorted keys.
    marks: Column,
    pub bodies: Bodies,
    /// Each as [`Rows::ttl_word`] gives it.
    ttls: Column,
}

impl Rows {
    pub fn new(keys: Keys, bodies: Bodies, ttls: Column) -> Self {
        let marks = if let Keys::Sorted(chunk) = &keys { chunk.marks() } else { Column::default() };
        Self { keys, marks, bodies, ttls }
    }

    pub fn ttl_word(ttl: Option<Duration>) -> u64 {
        ttl.map_or(0, |ttl| ttl.0.max(0) as u64 + 1)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bodies.len()
    }

    #[inline]
    pub fn ttl(&self, row: usize) -> Option<Duration> {
        self.ttls.get(row).checked_sub(1).map(|ttl| Duration(ttl as i64))
    }

    pub fn may_expire(&self) -> bool {
        self.ttls.as_constant() != Some(0)
    }

    pub fn keys(&self) -> KeyReader<'_> {
        KeyReader { rows: self, position: ChunkPosition::default() }
    }

    pub fn sorted_keys(&self) -> Option<&Chunk> {
        if let Keys::Sorted(chunk) = &self.keys { Some(chunk) } else { None }
    }

    /// The row of `key`, if the keys are sorted.
    pub fn find(&self, key: Id) -> Option<usize> {
        self.sorted_keys()?.find(&self.marks, key)
    }

    /// Only `rows`, which are in order and not none.
    pub fn take(&self, rows: &[usize]) -> Self {
        let mut reader = self.keys();
        let keys: Vec<_> = rows.iter().map(|&row| reader.get(row)).collect();
        let sorted =
            self.sorted_keys().and_then(|_| Chunk::pack(&keys.iter().flatten().copied().collect::<Vec<_>>()));
        let keys = sorted.map_or_else(|| Keys::new(keys.iter().copied()), Keys::Sorted);
        Self::new(keys, self.bodies.take(rows), self.ttls.take(rows))
    }

    pub fn memory_bytes(&self) -> usize {
        let columns = self.marks.heap_bytes() + self.ttls.heap_bytes();
        size_of::<Self>() + 2 * ALLOCATION_BYTES + self.keys.heap_bytes() + self.bodies.heap_bytes() + columns
    }
}

/// Reads the key of any row. It is quickest when the rows come in order.
pub struct KeyReader<'a> {
    rows: &'a Rows,
    position: ChunkPosition,
}

impl<'a> KeyReader<'a> {
    #[inline]
    pub fn get(&mut self, row: usize) -> Option<Id<'a>> {
        match &self.rows.keys {
            Keys::Sorted(chunk) => {
                chunk.seek(&self.rows.marks, &mut self.position, row);
                chunk.read(&mut self.position)
            }
            keys => keys.get(row),
        }
    }
}
