//! A column of integers that stays packed in memory and can still be read and changed by row.
//!
//! The value of a row is `base + step * row + residual`. All residuals have one width, from zero to
//! eight bytes. So a column of equal values takes no heap at all, and neither does one that rises
//! evenly, such as consecutive ids or the offsets of bodies of one length.

use hotlist_model::packed::RawBytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Bytes after the last residual, so that each can be read and written as a whole word.
pub const PADDING: usize = size_of::<u64>() - 1;
/// What the allocator adds to a block, on average.
pub const ALLOCATION_BYTES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Column {
    base: u64,
    residuals: Box<[u8]>,
    len: u32,
    step: u16,
    width: u8,
}

/// The bytes that `value` needs.
pub fn width_of(value: u64) -> u8 {
    (u64::BITS - value.leading_zeros()).div_ceil(8) as u8
}

/// The largest value of `width` bytes.
#[inline(always)]
pub fn mask(width: u8) -> u64 {
    ((1_u128 << (8 * width)) - 1) as u64
}

/// The `width` bytes at `at`, which are followed by padding. It is zero if there are none.
#[inline(always)]
pub fn load(bytes: &[u8], at: usize, width: u8) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word)) & mask(width)
}

/// Replaces what [`load`] reads with `value`, which must fit.
#[inline(always)]
pub fn store(bytes: &mut [u8], at: usize, width: u8, value: u64) {
    if let Some(word) = bytes.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
        *word = (u64::from_le_bytes(*word) & !mask(width) | value).to_le_bytes();
    }
}

impl Column {
    pub fn constant(len: usize, value: u64) -> Self {
        Self::steps(len, value, 0)
    }

    /// `first`, `first + step` and so on.
    pub fn steps(len: usize, first: u64, step: u16) -> Self {
        Self { base: first, len: len as u32, step, ..Self::default() }
    }

    pub fn new(values: impl Iterator<Item = u64> + Clone) -> Self {
        Self::with_step(values, 0)
    }

    /// For values that rise at a fairly even rate.
    pub fn rising(values: &[u64]) -> Self {
        let [first, .., last] = values else { return Self::new(values.iter().copied()) };
        let step = last.saturating_sub(*first) / (values.len() as u64 - 1);
        Self::with_step(values.iter().copied(), step.try_into().unwrap_or(0))
    }

    fn with_step(values: impl Iterator<Item = u64> + Clone, step: u16) -> Self {
        let flat = values.zip(0..).map(move |(value, row)| value.wrapping_sub(row * u64::from(step)));
        let (len, least, most) = flat.clone().fold((0, i64::MAX, i64::MIN), |(len, least, most), value| {
            (len + 1, least.min(value as i64), most.max(value as i64))
        });
        let width = if len == 0 { 0 } else { width_of(most.wrapping_sub(least) as u64) };
        Self { step, ..Self::encode(flat, len, least as u64, width) }
    }

    fn encode(values: impl Iterator<Item = u64>, len: u32, base: u64, width: u8) -> Self {
        let mut residuals = vec![0; Self::byte_len(len, width)].into_boxed_slice();
        if width > 0 {
            for (row, value) in values.enumerate() {
                let word = value.wrapping_sub(base).to_le_bytes();
                residuals[row * usize::from(width)..][..word.len()].copy_from_slice(&word);
            }
        }
        Self { base, residuals, len, step: 0, width }
    }

    fn byte_len(len: u32, width: u8) -> usize {
        if width == 0 { 0 } else { len as usize * usize::from(width) + PADDING }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The value of every row, if it is plain without reading them that they are equal.
    pub fn as_constant(&self) -> Option<u64> {
        (self.width == 0 && self.step == 0).then_some(self.base)
    }

    #[inline(always)]
    fn origin(&self, row: usize) -> u64 {
        self.base.wrapping_add(row as u64 * u64::from(self.step))
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> u64 {
        self.origin(row).wrapping_add(load(&self.residuals, row * usize::from(self.width), self.width))
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, value: u64) {
        debug_assert!(row < self.len());
        if value.wrapping_sub(self.origin(row)) > mask(self.width) {
            self.widen(value);
        }
        let residual = value.wrapping_sub(self.origin(row));
        store(&mut self.residuals, row * usize::from(self.width), self.width, residual);
    }

    /// Makes room for `value`. The base becomes zero, so that this can happen only a few times.
    #[cold]
    fn widen(&mut self, value: u64) {
        let most = self.as_constant().unwrap_or_else(|| self.iter().fold(0, u64::max)).max(value);
        *self = Self::encode(self.iter(), self.len, 0, width_of(most));
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The row of `value`, in a column of distinct values in ascending order.
    #[inline]
    pub fn position(&self, value: u64) -> Option<usize> {
        let holds = |&row: &usize| row < self.len() && self.get(row) == value;
        let if_consecutive = Some(value.wrapping_sub(self.get(0)) as usize).filter(holds);
        if_consecutive
            .or_else(|| Some(partition_point(self.len(), |row| self.get(row) < value)).filter(holds))
    }

    /// The same values in the fewest bytes. Columns of equal values come out identical.
    pub fn repacked(&self) -> Self {
        Self::new(self.iter())
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        Self::new(rows.iter().map(|&row| self.get(row)))
    }

    /// [`take`](Self::take) for values that rise.
    pub fn take_rising(&self, rows: &[usize]) -> Self {
        Self::rising(&rows.iter().map(|&row| self.get(row)).collect::<Vec<_>>())
    }

    pub fn heap_bytes(&self) -> usize {
        if self.width == 0 { 0 } else { self.residuals.len() + ALLOCATION_BYTES }
    }
}

/// The first of `0..len` for which `is_before` is false. It must be false for all later ones too.
#[inline]
pub fn partition_point(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.base, self.len, self.step, self.width, RawBytes(&self.residuals)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (base, len, step, width, residuals) = <(_, _, _, u8, bytes::Bytes)>::deserialize(deserializer)?;
        if usize::from(width) > size_of::<u64>() || residuals.len() != Self::byte_len(len, width) {
            return Err(de::Error::custom("a column is damaged"));
        }
        Ok(Self { base, residuals: Vec::from(residuals).into(), len, step, width })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_agrees_with_a_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        for shift in 0..64 {
            let mut values: Vec<_> =
                (0..40).map(|row| (random.u64(..) >> shift).wrapping_add(row * 9)).collect();
            let mut column = Column::rising(&values);
            for _ in 0..8 {
                assert!(column.iter().eq(values.iter().copied()));
                let (row, value) = (random.usize(..40), random.u64(..) >> random.u32(..64));
                values[row] = value;
                column.set(row, value);
                column = postcard::from_bytes(&postcard::to_stdvec(&column).unwrap()).unwrap();
            }
        }
    }
}
