//! Dense columns.

use hotlist_model::packed::{self, Word};
use serde::{Deserialize, Serialize};

/// A value for each row. The rows past its end hold the default, so an unused field costs nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(bound = "T: Word")]
pub struct Column<T>(#[serde(with = "packed")] Vec<T>);

impl<T: Copy + Default + PartialEq> Column<T> {
    #[inline]
    pub fn get(&self, row: u32) -> T {
        self.0.get(row as usize).copied().unwrap_or_default()
    }

    #[inline]
    pub fn get_mut(&mut self, row: u32) -> &mut T {
        if row as usize >= self.0.len() {
            self.grow(row as usize + 1);
        }
        &mut self.0[row as usize]
    }

    pub fn set(&mut self, row: u32, value: T) {
        if self.get(row) != value {
            *self.get_mut(row) = value;
        }
    }

    /// Grows by an eighth at a time: these columns are most of what an item costs.
    #[cold]
    fn grow(&mut self, rows: usize) {
        if rows > self.0.capacity() {
            self.0.reserve_exact(rows + rows / 8 - self.0.len());
        }
        self.0.resize(rows, T::default());
    }

    /// The rows up to the last one that was ever written.
    pub fn written(&self) -> &[T] {
        &self.0
    }

    /// Calls `each` with the value of each of `rows`, which ascend, and its place in `out`. Rows
    /// with no gaps are taken as a slice, which the compiler turns into vector code.
    #[inline]
    pub fn read<Out>(&self, rows: &[u32], out: &mut [Out], each: impl Fn(&mut Out, T)) {
        let (written, beyond) = rows.split_at(rows.partition_point(|&row| (row as usize) < self.0.len()));
        let (out, rest) = out.split_at_mut(written.len());
        rest.iter_mut().take(beyond.len()).for_each(|out| each(out, T::default()));
        match *written {
            [first, .., last] if (last - first) as usize + 1 == written.len() => {
                out.iter_mut().zip(&self.0[first as usize..]).for_each(|(out, &value)| each(out, value));
            }
            _ => out.iter_mut().zip(written).for_each(|(out, &row)| each(out, self.get(row))),
        }
    }

    /// Keeps only `rows`, which ascend, and closes the gaps.
    pub fn keep(&mut self, rows: &[u32]) {
        let written = rows.partition_point(|&row| (row as usize) < self.0.len());
        self.0 = rows[..written].iter().map(|&row| self.get(row)).collect();
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        self.0.get(row as usize).map(hotlist_model::prefetch);
    }

    pub fn warm(&self) {
        hotlist_model::warm(&self.0);
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.capacity() * size_of::<T>()
    }
}

/// The element at `index`, after growing the vector to hold it.
#[inline]
pub fn grown<T: Default>(vector: &mut Vec<T>, index: usize) -> &mut T {
    if index >= vector.len() {
        vector.resize_with(index + 1, T::default);
    }
    &mut vector[index]
}
