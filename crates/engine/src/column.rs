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

    /// Keeps only `rows`, which ascend, and closes the gaps.
    pub fn keep(&mut self, rows: &[u32]) {
        let written = rows.partition_point(|&row| (row as usize) < self.0.len());
        self.0 = rows[..written].iter().map(|&row| self.get(row)).collect();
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
