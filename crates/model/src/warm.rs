//! Bringing memory into the cache before it is needed.
//!
//! A cache line costs about 150 ns when a loop waits for it, 15 ns when it is asked for ahead with
//! many others, and 4 ns when memory is read from end to end.

const CACHE_LINE_BYTES: usize = 64;

/// Brings in all of `values`, which pays if one line in four is about to be used. It really reads
/// them: a processor drops most prefetches that come this thick.
#[inline]
pub fn warm<T: Copy>(values: &[T]) {
    for &value in values.iter().step_by(CACHE_LINE_BYTES.div_ceil(size_of::<T>())) {
        std::hint::black_box(value);
    }
}

/// Asks for the line that holds `value`, and does not wait for it. A plain read would hold up the
/// instructions behind it.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the standard library has no safe prefetch")]
    // SAFETY: every x86-64 processor has this instruction, and it changes nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(
            std::ptr::from_ref(value).cast(),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
