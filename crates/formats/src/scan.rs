//! Searching and reading digits eight bytes at a time. Cells are so short that a call to `memchr`
//! costs more than the search.

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const TOPS: u64 = ONES << 7;

/// Marks the bytes of `word` that are below `limit`. Only the first mark can be trusted.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & TOPS
}

/// The first place from `at` that holds one of `wanted` or a byte below `floor`, or else the end.
#[inline(always)]
pub fn find<const N: usize>(bytes: &[u8], mut at: usize, wanted: [u8; N], floor: u8) -> usize {
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        let mark = |marks, byte: &u8| marks | below(word ^ (ONES * u64::from(*byte)), 1);
        let marks = wanted.iter().fold(below(word, floor), mark);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&byte| byte >= floor && !wanted.contains(&byte)).count()
}

/// The number that `bytes` begin with and its width, if it has 1 to 19 digits and no leading zero.
#[inline(always)]
pub fn leading_number(bytes: &[u8]) -> Option<(u64, usize)> {
    const SCALES: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (mut number, mut width) = (0_u64, 0);
    while width <= 19 {
        let rest = &bytes[width..];
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        let digits = u64::from_le_bytes(word) ^ (ONES * u64::from(b'0'));
        let others = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & TOPS;
        let count = others.trailing_zeros() as usize / 8;
        let value = eight_digits(digits.unbounded_shl(64 - 8 * count as u32));
        number = number.wrapping_mul(SCALES[count]).wrapping_add(value);
        width += count;
        if count < 8 {
            break;
        }
    }
    (width == 1 || (2..=19).contains(&width) && bytes[0] != b'0').then_some((number, width))
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 8] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
}

/// Joins neighbouring digits into pairs, the pairs into fours, and those into one number.
#[inline(always)]
fn eight_digits(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Whether `bytes` begin with `start`. Short ones are compared as two words, which may overlap.
#[inline(always)]
pub fn begins(bytes: &[u8], start: &[u8]) -> bool {
    #[inline(always)]
    fn ends_agree<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        (one.first_chunk::<N>() == other.first_chunk()) & (one.last_chunk::<N>() == other.last_chunk())
    }
    let Some(bytes) = bytes.get(..start.len()) else { return false };
    match start.len() {
        8..=16 => ends_agree::<8>(bytes, start),
        4..8 => ends_agree::<4>(bytes, start),
        2..4 => ends_agree::<2>(bytes, start),
        1 => bytes[0] == start[0],
        _ => bytes == start,
    }
}

pub fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn numbers_read_as_they_do_byte_by_byte(digits in "[0-9]{0,26}", rest in "([,:/é ][0-9,]{0,9})?") {
            let plain = digits.parse::<u64>().ok().filter(|n| n.to_string() == digits && digits.len() < 20);
            let found = leading_number(format!("{digits}{rest}").as_bytes());
            prop_assert_eq!(found, plain.map(|number| (number, digits.len())));
        }

        #[test]
        fn a_beginning_is_told_by_every_byte(length in 0..20_usize, changed in 0..20_usize) {
            let mut bytes = [7; 20];
            bytes[changed] = 8;
            prop_assert_eq!(begins(&bytes, &[7; 20][..length]), changed >= length);
        }

        #[test]
        fn the_first_match_is_found(text in "[a-z é+-]{0,20}[,\n\x0b-]{0,3}[a-z]{0,9}") {
            let naive = text.bytes().position(|byte| byte == b',' || byte < 11).unwrap_or(text.len());
            prop_assert_eq!(find(text.as_bytes(), 0, [b','], 11), naive);
        }
    }
}
