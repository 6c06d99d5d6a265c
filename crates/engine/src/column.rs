//! Dense columns.

use crate::stored::Packed;

/// A value for each row. The rows past its end hold the default, so an unused field costs nothing.
#[derive(Clone, Debug, Default)]
pub struct Column<T>(Vec<T>);

impl<T> From<Packed<T>> for Column<T> {
    fn from(Packed(values): Packed<T>) -> Self {
        Self(values)
    }
}

impl<T: Copy + Default + PartialEq> From<&Column<T>> for Packed<T> {
    fn from(column: &Column<T>) -> Self {
        Self(column.written().to_vec())
    }
}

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

    #[cold]
    fn grow(&mut self, rows: usize) {
        self.0.reserve_exact(self.capacity_for(rows) - self.0.len());
        self.0.resize(rows, T::default());
    }

    /// It grows by an eighth at a time: these columns are most of what an item costs.
    fn capacity_for(&self, rows: usize) -> usize {
        if rows > self.0.capacity() { rows + rows / 8 } else { self.0.capacity() }
    }

    /// The bytes that it would add to have this many rows.
    pub fn growth(&self, rows: usize) -> usize {
        (self.capacity_for(rows) - self.0.capacity()) * size_of::<T>()
    }

    /// The rows up to the last one that was ever written.
    pub fn written(&self) -> &[T] {
        &self.0
    }

    pub fn written_mut(&mut self) -> &mut [T] {
        &mut self.0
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
