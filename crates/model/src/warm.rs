//! Reading memory in order, ahead of reading it at random.

const CACHE_LINE_BYTES: usize = 64;

/// Brings `values` into the cache. A line costs about 4 ns when memory is read from end to end, and
/// 20 to 150 ns when it is missed, so this pays if even one line in eight is about to be used.
pub fn warm<T: Copy>(values: &[T]) {
    for &value in values.iter().step_by(CACHE_LINE_BYTES.div_ceil(size_of::<T>())) {
        std::hint::black_box(value);
    }
}
