//! A short stretch of a key set.

use bytes::Bytes;
use hotlist_model::Id;
use serde::{Deserialize, Serialize};

use super::{TEXT, integer, word};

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
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    keys: u16,
    /// The sum of the gaps so far, or the bytes of text.
    offset: u64,
}

impl Chunk {
    fn of_words(words: &[u64]) -> Self {
        let gaps = words.windows(2).map(|pair| pair[1] - pair[0]);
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

    fn of_texts(texts: &[&str]) -> Self {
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

    /// Packs some of the keys of one chunk again, unless there are none.
    pub fn pack(ids: &[Id]) -> Option<Self> {
        Some(match ids.first()? {
            Id::Int(_) => Self::of_words(&ids.iter().copied().map(word).collect::<Vec<_>>()),
            Id::Text(_) => Self::of_texts(&ids.iter().map(|&id| super::order(id).1).collect::<Vec<_>>()),
        })
    }

    pub(super) fn first_word(&self) -> u64 {
        self.first_word
    }

    pub fn len(&self) -> usize {
        self.keys.into()
    }

    pub fn ends_at(&self, cursor: &Cursor) -> bool {
        cursor.keys == self.keys
    }

    #[inline]
    pub fn read(&self, cursor: &mut Cursor) -> Option<Id<'_>> {
        if self.ends_at(cursor) {
            return None;
        }
        let bit = usize::from(cursor.keys) * usize::from(self.width);
        cursor.keys += 1;
        if self.first_word < TEXT {
            let gaps = u64::from_le_bytes(*self.packed[bit / 8..].first_chunk()?);
            cursor.offset += (gaps >> (bit % 8)) % (1 << self.width);
            return Some(Id::Int(integer(self.first_word + cursor.offset)));
        }
        let (&length, rest) = self.packed[cursor.offset as usize..].split_first()?;
        cursor.offset += 2 + u64::from(length);
        str::from_utf8(&rest[..=length.into()]).ok().map(Id::Text)
    }

    pub fn iter(&self) -> impl Iterator<Item = Id<'_>> {
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || self.read(&mut cursor))
    }
}
