//! A column of ids.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Id;

/// Ids in one word each. An integer is its own word. A word with the top bit set holds the start
/// and length of some text in a shared buffer, where no text at all means that the id is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Ids {
    #[serde(with = "crate::packed")]
    words: Vec<u64>,
    text: String,
}

/// A column as it is decoded. Its words may point outside its text.
#[derive(Deserialize)]
struct Unchecked {
    #[serde(with = "crate::packed")]
    words: Vec<u64>,
    text: String,
}

impl TryFrom<Unchecked> for Ids {
    type Error = &'static str;

    fn try_from(Unchecked { words, text }: Unchecked) -> Result<Self, Self::Error> {
        let is_sound = words.iter().all(|&word| word < TEXT || text.get(span(word)).is_some());
        is_sound.then_some(Self { words, text }).ok_or("a column of ids is damaged")
    }
}

/// Where the text of a word lies in the buffer.
#[inline(always)]
fn span(word: u64) -> Range<usize> {
    let start = ((word - TEXT) >> LENGTH_BITS) as usize;
    start..start + (word % (1 << LENGTH_BITS)) as usize
}

const TEXT: u64 = 1 << 63;
const ABSENT: u64 = TEXT;
const LENGTH_BITS: u32 = 9;

impl Ids {
    pub fn with_capacity(rows: usize) -> Self {
        Self { words: Vec::with_capacity(rows), text: String::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The id in `row`, of a column in which none is absent.
    #[inline]
    pub fn id(&self, row: usize) -> Id<'_> {
        self.read(self.words[row])
    }

    /// Whether the id in `row` is `id`.
    #[inline(always)]
    pub fn holds(&self, row: usize, id: Id) -> bool {
        match id {
            Id::Int(n) => self.words[row] == n,
            Id::Text(_) => self.id(row) == id,
        }
    }

    /// The id in `row`, unless it is absent or the column ends before it.
    #[inline]
    pub fn get(&self, row: usize) -> Option<Id<'_>> {
        self.words.get(row).filter(|&&word| word != ABSENT).map(|&word| self.read(word))
    }

    /// The ids of a column in which none is absent.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Id<'_>> + Clone {
        self.words.iter().map(|&word| self.read(word))
    }

    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        self.words.get(row).map(crate::prefetch);
    }

    #[inline]
    pub fn warm(&self, rows: Range<usize>) {
        crate::warm(&self.words[rows]);
    }

    #[inline(always)]
    fn read(&self, word: u64) -> Id<'_> {
        if word < TEXT {
            return Id::Int(word);
        }
        Id::Text(&self.text[span(word)])
    }

    #[inline]
    pub fn push(&mut self, id: Id) {
        let word = match id {
            Id::Int(n) => n,
            Id::Text(text) => {
                let start = self.text.len() as u64;
                self.text.push_str(text);
                TEXT | start << LENGTH_BITS | text.len() as u64
            }
        };
        self.words.push(word);
    }

    /// Makes a large column that is full grow by an eighth, where pushing `id` would double it. A column
    /// that was just loaded is full, so one new id in each shard would double most of the state.
    #[inline]
    pub(super) fn make_room(&mut self, id: Id) {
        const DOUBLING_LEN_MAX: usize = 4096;
        let (len, text_bytes) = (self.len(), id.text_bytes());
        if len > DOUBLING_LEN_MAX && len == self.words.capacity() {
            self.words.reserve_exact(len / 8);
        }
        if len > DOUBLING_LEN_MAX && self.text.len() + text_bytes > self.text.capacity() {
            self.text.reserve_exact(text_bytes + self.text.len() / 8);
        }
    }

    /// Replaces the id in `row`. Its old text stays in the buffer until the column is [taken](Self::take).
    pub(super) fn set(&mut self, row: usize, id: Option<Id>) {
        match id {
            Some(id) => self.push(id),
            None => self.words.push(ABSENT),
        }
        self.words.swap_remove(row);
    }

    /// Whether no id is absent.
    pub fn is_complete(&self) -> bool {
        !self.words.contains(&ABSENT)
    }

    /// Adds any 64-bit integer, signed or not.
    #[inline]
    pub fn push_integer<N: itoa::Integer + TryInto<u64>>(&mut self, n: N) {
        match n.try_into() {
            Ok(word) if word < TEXT => self.words.push(word),
            _ => self.push(Id::Text(itoa::Buffer::new().format(n))),
        }
    }

    /// Adds a whole column of integers, at the speed of a copy if all are from 0 to 2^63.
    pub fn extend_integers<N: itoa::Integer + TryInto<u64>>(&mut self, numbers: &[N]) {
        let start = self.len();
        self.words.extend(numbers.iter().map(|&n| n.try_into().unwrap_or(TEXT)));
        if self.words[start..].iter().fold(0, |all, word| all | word) >= TEXT {
            self.words.truncate(start);
            numbers.iter().for_each(|&n| self.push_integer(n));
        }
    }

    /// Adds absent ids until the column has `rows` rows.
    #[inline]
    pub fn pad(&mut self, rows: usize) {
        if self.len() < rows {
            self.words.resize(rows, ABSENT);
        }
    }

    /// A column of the ids in `rows`, in that order.
    pub fn take(&self, rows: impl Iterator<Item = usize>) -> Self {
        let mut words: Vec<u64> = rows.map(|row| self.words[row]).collect();
        let mut taken = Self::default();
        if !self.text.is_empty() {
            taken.words.reserve(words.len());
            words.iter().for_each(|&word| match word {
                ABSENT => taken.words.push(ABSENT),
                _ => taken.push(self.read(word)),
            });
            words = taken.words;
        }
        Self { words, text: taken.text }
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.words.capacity() * size_of::<u64>() + self.text.capacity()
    }
}

impl<'a> FromIterator<Id<'a>> for Ids {
    fn from_iter<I: IntoIterator<Item = Id<'a>>>(ids: I) -> Self {
        let ids = ids.into_iter();
        let mut column = Self::with_capacity(ids.size_hint().0);
        ids.for_each(|id| column.push(id));
        column
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_outside_63_bits_become_text() {
        let mut ids = Ids::default();
        ids.extend_integers(&[7_i64, -1]);
        ids.extend_integers(&[u64::MAX]);
        assert!(ids.iter().eq([Id::Int(7), Id::Text("-1"), Id::Text("18446744073709551615")]));
    }

    #[test]
    fn taking_rows_keeps_absent_ids_absent() {
        let mut ids: Ids = [Id::Text("ann"), Id::Int(1)].into_iter().collect();
        ids.pad(3);
        let taken = ids.take([2, 0].into_iter());
        assert_eq!([taken.get(0), taken.get(1), taken.get(2)], [None, Some(Id::Text("ann")), None]);
    }
}
