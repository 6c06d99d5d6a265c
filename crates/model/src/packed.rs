//! Stores a column of integers in few bytes: `#[serde(with = "packed")]`.
//!
//! The column is cut into blocks. Each holds its least value, a width in bytes, and every value's
//! distance from the least in that width. A constant column costs next to nothing, an outlier
//! widens one block only, and neither direction has a branch for each value.

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const BLOCK_VALUES: usize = 128;
const WORD_BYTES: usize = size_of::<u64>();

/// A value that fits one word, such that values which are close have words which are close.
pub trait Word: Copy {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! words {
    ($($number:ty: $bias:expr),*) => {$(
        impl Word for $number {
            #[inline]
            fn to_word(self) -> u64 {
                self as u64 ^ $bias
            }
            #[inline]
            fn from_word(word: u64) -> Self {
                (word ^ $bias) as Self
            }
        }
    )*};
}
words!(u8: 0, u32: 0, u64: 0, i32: 1 << 63, i64: 1 << 63);

pub fn serialize<T: Word, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    if values.is_empty() {
        return (0_usize, RawBytes(&[])).serialize(serializer);
    }
    let mut bytes =
        Vec::with_capacity(size_of_val(values) + values.len().div_ceil(BLOCK_VALUES) * (WORD_BYTES + 1));
    // Whole words are written, each over the unused end of the last.
    let mut distances = [0; (BLOCK_VALUES + 1) * WORD_BYTES];
    for block in values.chunks(BLOCK_VALUES) {
        let words = block.iter().map(|value| value.to_word());
        let (least, most) = words.clone().fold((u64::MAX, 0), |(a, b), word| (a.min(word), b.max(word)));
        let width = WORD_BYTES - (most - least).leading_zeros() as usize / 8;
        for (i, word) in words.enumerate() {
            distances[i * width..][..WORD_BYTES].copy_from_slice(&(word - least).to_le_bytes());
        }
        bytes.extend_from_slice(&least.to_le_bytes());
        bytes.push(width as u8);
        bytes.extend_from_slice(&distances[..block.len() * width]);
    }
    (values.len(), RawBytes(&bytes)).serialize(serializer)
}

/// Bytes that are written in one copy, and not one by one as a slice would be.
pub struct RawBytes<'a>(pub &'a [u8]);

impl Serialize for RawBytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

pub fn deserialize<'de, T: Word, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let (count, bytes) = <(usize, Bytes)>::deserialize(deserializer)?;
    unpack(count, &bytes).ok_or_else(|| de::Error::custom("a packed column is damaged"))
}

fn unpack<T: Word>(count: usize, mut bytes: &[u8]) -> Option<Vec<T>> {
    let mut values = Vec::with_capacity(count.min(bytes.len() / (WORD_BYTES + 1) * BLOCK_VALUES));
    let mut padded = [0; (BLOCK_VALUES + 1) * WORD_BYTES];
    while values.len() < count {
        let least = u64::from_le_bytes(*bytes.split_off(..WORD_BYTES)?.first_chunk()?);
        let width = Some(usize::from(*bytes.split_off_first()?)).filter(|&width| width <= WORD_BYTES)?;
        let block_values = BLOCK_VALUES.min(count - values.len());
        padded[..block_values * width].copy_from_slice(bytes.split_off(..block_values * width)?);
        let mask = ((1_u128 << (8 * width)) - 1) as u64;
        values.extend((0..block_values).map(|i| {
            let word = padded[i * width..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            T::from_word(least.wrapping_add(word & mask))
        }));
    }
    bytes.is_empty().then_some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Column(#[serde(with = "super")] Vec<i64>);

    #[test]
    fn columns_of_every_width_and_length_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for shift in 0..64 {
            let column = Column((0..shift * 7).map(|_| random.i64(..) >> shift).collect());
            let bytes = postcard::to_stdvec(&column).unwrap();
            assert_eq!(postcard::from_bytes::<Column>(&bytes).unwrap(), column);
            assert!(postcard::from_bytes::<Column>(&bytes[..bytes.len() - 1]).is_err());
        }
    }

    #[test]
    fn a_constant_column_costs_next_to_nothing() {
        assert!(postcard::to_stdvec(&Column(vec![-5; 12_800])).unwrap().len() < 1000);
    }
}
