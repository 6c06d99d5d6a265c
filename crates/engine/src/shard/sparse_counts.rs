//! A sparse count for each slot.

use std::cell::RefCell;

use fixedbitset::FixedBitSet;

use super::Slot;

/// Rows of slot and count. Adding only appends a loose row, which misses no cache. Now and then
/// the rows for each slot are summed, and packed into about two bytes.
#[derive(Debug, Default)]
pub struct SparseCounts {
    /// In order of slot: the gap since the slot before, and then the count, both of variable width.
    packed: Box<[u8]>,
    packed_rows: usize,
    loose: Vec<(Slot, i32)>,
    /// The rare loose rows that need more than 32 bits.
    large: Vec<(Slot, i64)>,
}

/// Loose rows are summed when they have grown to this many, and to twice the packed ones.
const LOOSE_ROWS_MIN: usize = 4096;

impl SparseCounts {
    pub fn len(&self) -> usize {
        self.packed_rows + self.loose_rows()
    }

    fn loose_rows(&self) -> usize {
        self.loose.len() + self.large.len()
    }

    #[inline(always)]
    pub fn add(&mut self, slot: Slot, count: i64) {
        match count.try_into() {
            Ok(count) => self.loose.push((slot, count)),
            Err(_) => self.large.push((slot, count)),
        }
        if self.loose_rows() >= LOOSE_ROWS_MIN.max(self.packed_rows * 2) {
            self.sum();
        }
    }

    /// It keeps the room of the loose rows, for the next ones.
    #[cold]
    fn sum(&mut self) {
        let summed = self.iter().collect();
        self.loose.clear();
        *self = Self { loose: std::mem::take(&mut self.loose), ..summed };
    }

    /// The rows, of which a slot may have several.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, i64)> {
        let (mut bytes, mut slot) = (&*self.packed, 0);
        let packed = std::iter::from_fn(move || {
            let (gap, count): (Slot, i64);
            ((gap, count), bytes) = postcard::take_from_bytes(bytes).ok()?;
            slot += gap;
            Some((slot, count))
        });
        packed
            .chain(self.loose.iter().map(|&(slot, count)| (slot, count.into())))
            .chain(self.large.iter().copied())
    }

    /// One row for each slot whose count is not zero, in order, so that equal counts give equal rows.
    pub fn summed(&self) -> (Vec<Slot>, Vec<i64>) {
        if self.loose_rows() > 0 {
            return self.iter().collect::<Self>().summed();
        }
        let mut columns = (Vec::with_capacity(self.packed_rows), Vec::with_capacity(self.packed_rows));
        columns.extend(self.iter());
        columns
    }

    /// Sums the rows and gives back spare room, for counts that should get few more.
    pub fn close(&mut self) {
        if self.loose_rows() > self.packed_rows / 4 {
            *self = self.iter().collect();
        } else if self.loose.capacity() > self.packed_rows / 2 {
            self.loose.shrink_to_fit();
        }
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        *self = self.iter().filter_map(|(slot, count)| Some((moves[slot as usize]?, count))).collect();
    }

    pub fn memory_bytes(&self) -> usize {
        self.packed.len() + self.loose.capacity() * size_of::<(Slot, i32)>() + size_of_val(&*self.large)
    }
}

/// Where rows are summed. Between uses, every sum is zero.
#[derive(Default)]
struct Sums {
    by_slot: Vec<i64>,
    used: FixedBitSet,
    packed: Vec<u8>,
}

/// Leaves one row for each slot whose count is not zero.
impl FromIterator<(Slot, i64)> for SparseCounts {
    fn from_iter<I: IntoIterator<Item = (Slot, i64)>>(rows: I) -> Self {
        /// The widest gap and the widest count.
        const ROW_BYTES_MAX: usize = 5 + 10;
        thread_local!(static SUMS: RefCell<Sums> = RefCell::default());
        SUMS.with_borrow_mut(|Sums { by_slot, used, packed }| {
            rows.into_iter().for_each(|(slot, count)| {
                let slot = slot as usize;
                if slot >= by_slot.len() {
                    by_slot.resize(slot + 1, 0);
                    used.grow(slot + 1);
                }
                by_slot[slot] = by_slot[slot].saturating_add(count);
                used.insert(slot);
            });
            packed.resize(packed.len().max(used.count_ones(..) * ROW_BYTES_MAX), 0);
            let (mut bytes, mut packed_rows, mut last) = (0, 0, 0);
            for slot in used.ones() {
                let sum = std::mem::take(&mut by_slot[slot]);
                if sum != 0 {
                    let row = ((slot - std::mem::replace(&mut last, slot)) as Slot, sum);
                    bytes += postcard::to_slice(&row, &mut packed[bytes..]).expect("there is room").len();
                    packed_rows += 1;
                }
            }
            used.clear();
            Self { packed: packed[..bytes].into(), packed_rows, ..Self::default() }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_survive_crossing_32_bits_either_way_and_a_checkpoint() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut sparse, mut expected) = (SparseCounts::default(), [0; 50]);
        for step in 0..20_000 {
            let shift = random.u32(if step < 5000 { 28 } else { 33 }..64);
            let (slot, count) = (random.u32(..50), random.i64(..) >> shift);
            sparse.add(slot * 100, count);
            expected[slot as usize] += count;
        }
        let (slots, counts) = sparse.summed();
        let stored: SparseCounts = slots.into_iter().zip(counts).collect();
        sparse.close();
        for sparse in [sparse, stored] {
            assert!(sparse.iter().eq((0..).step_by(100).zip(expected)));
        }
    }
}
