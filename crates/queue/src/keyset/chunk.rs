//! A short stretch of a key set.

use bytes::Bytes;
use hotlist_model::Id;
use serde::{Deserialize, Serialize};

use super::{PART_SHIFT, TEXT, integer, word};
use crate::column::{ALLOCATION_BYTES, Column, partition_point};
use crate::rows::ROWS_MAX;

/// A chunk becomes one segment.
pub const CHUNK_KEYS: usize = ROWS_MAX;
/// Keys can be read from any multiple of this, given the [marks](Chunk::marks).
const MARK_KEYS: usize = 32;
const WORD_BYTES: usize = size_of::<u64>();

/// Keys in order, all integers of one part or all text. Integers are the gaps between their words,
/// in `width` bits each. Texts follow one another, each after a byte that gives its length less one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    first_word: u64,
    keys: u16,
    width: u8,
    packed: Bytes,
}

/// How far a chunk has been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkPosition {
    keys: u16,
    /// The sum of the gaps so far, or the bytes of text.
    offset: u64,
}

impl ChunkPosition {
    fn at_mark(marks: &Column, mark: usize) -> Self {
        Self { keys: (mark * MARK_KEYS) as u16, offset: marks.get(mark) }
    }
}

impl Chunk {
    pub(super) fn of_words(words: &[u64]) -> Self {
        let gaps = words.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) % (1 << PART_SHIFT));
        let width = (u64::BITS - gaps.clone().fold(0, |all, gap| all | gap).leading_zeros()) as usize;
        // A word to spare lets every gap be written and read as a whole word. The first gap is zero.
        let mut packed = vec![0; words.len() * width / 8 + WORD_BYTES];
        let (mut at, mut pending, mut bits) = (width / 8, 0_u64, width % 8);
        for gap in gaps {
            pending |= gap << bits;
            packed[at..at + WORD_BYTES].copy_from_slice(&pending.to_le_bytes());
            bits += width;
            (at, pending, bits) = (at + bits / 8, pending >> (bits & !7), bits % 8);
        }
        Self { first_word: words[0], keys: words.len() as u16, width: width as u8, packed: packed.into() }
    }

    pub(super) fn of_texts(texts: &[&str]) -> Self {
        let mut packed = Vec::with_capacity(texts.iter().map(|text| 1 + text.len()).sum());
        for text in texts {
            packed.push((text.len() - 1) as u8);
            packed.extend_from_slice(text.as_bytes());
        }
        Self {
            first_word: word(Id::Text(texts[0])),
            keys: texts.len() as u16,
            width: 0,
            packed: packed.into(),
        }
    }

    /// Packs some of the keys of one chunk again, in their order, unless there are none.
    pub fn pack(ids: &[Id]) -> Option<Self> {
        Some(match ids.first()? {
            Id::Int(_) => Self::of_words(&ids.iter().copied().map(word).collect::<Vec<_>>()),
            Id::Text(_) => {
                let texts =
                    ids.iter().filter_map(|&id| if let Id::Text(text) = id { Some(text) } else { None });
                Self::of_texts(&texts.collect::<Vec<_>>())
            }
        })
    }

    pub(crate) fn first_word(&self) -> u64 {
        self.first_word
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.into()
    }

    /// Whether its header is one that packing can make.
    pub(crate) fn is_sound(&self) -> bool {
        (1..=CHUNK_KEYS).contains(&self.len()) && u32::from(self.width) <= PART_SHIFT
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.heap_bytes()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.packed.len() + ALLOCATION_BYTES / 2
    }

    /// Moves past one key. It gives the key's bytes, which an integer does not have.
    #[inline(always)]
    fn step(&self, position: &mut ChunkPosition) -> Option<&[u8]> {
        if position.keys >= self.keys {
            return None;
        }
        let bit = usize::from(position.keys) * usize::from(self.width);
        position.keys += 1;
        if self.first_word < TEXT {
            let gaps = u64::from_le_bytes(*self.packed.get(bit / 8..)?.first_chunk()?);
            position.offset = position.offset.wrapping_add((gaps >> (bit % 8)) % (1 << (self.width % 64)));
            return Some(&[]);
        }
        let (&length, rest) = self.packed.get(position.offset as usize..)?.split_first()?;
        position.offset += 2 + u64::from(length);
        rest.get(..=length.into())
    }

    #[inline]
    pub(crate) fn read(&self, position: &mut ChunkPosition) -> Option<Id<'_>> {
        match self.step(position)? {
            [] => Some(Id::Int(integer(self.first_word.wrapping_add(position.offset) % TEXT))),
            text => str::from_utf8(text).ok().map(Id::Text),
        }
    }

    /// The offset of a reader before every 32nd key.
    pub(crate) fn marks(&self) -> Column {
        let (mut position, mut marks) = (ChunkPosition::default(), vec![0]);
        while self.step(&mut position).is_some() {
            if usize::from(position.keys) % MARK_KEYS == 0 && position.keys < self.keys {
                marks.push(position.offset);
            }
        }
        Column::rising(&marks)
    }

    /// Moves `position` to just before the key in `row`.
    #[inline]
    pub(crate) fn seek(&self, marks: &Column, position: &mut ChunkPosition, row: usize) {
        if !(row - row % MARK_KEYS..=row).contains(&position.keys.into()) {
            *position = ChunkPosition::at_mark(marks, row / MARK_KEYS);
        }
        while usize::from(position.keys) < row && self.step(position).is_some() {}
    }

    /// The row of `key`.
    pub(crate) fn find(&self, marks: &Column, key: Id) -> Option<usize> {
        let target = word(key);
        let next_word = |position: &mut ChunkPosition| match self.first_word < TEXT {
            true => self.step(position).map(|_| (self.first_word.wrapping_add(position.offset), true)),
            false => self.read(position).map(|found| (word(found), found == key)),
        };
        let is_before =
            |mark| next_word(&mut ChunkPosition::at_mark(marks, mark)).is_some_and(|(word, _)| word < target);
        let mut position =
            ChunkPosition::at_mark(marks, partition_point(marks.len(), is_before).saturating_sub(1));
        loop {
            match next_word(&mut position)? {
                (word, true) if word == target => return Some(usize::from(position.keys) - 1),
                (word, _) if word > target => return None,
                _ => {}
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Id<'_>> {
        let mut position = ChunkPosition::default();
        std::iter::from_fn(move || self.read(&mut position))
    }
}
