//! From numbers to ids.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Int64Array};
use uuid::Uuid;

/// A random-looking 40-bit number. Each step can be undone, so no two inputs share one.
#[inline]
pub fn scramble(n: u32) -> u64 {
    let step = |n: u64| {
        let n = (n + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) % (1 << 40);
        n ^ (n >> 20)
    };
    step(step(n.into()))
}

/// How a number of up to 40 bits is written as an id. Different numbers give different ids.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Integer,
    Uuid,
    Chinese,
}

impl Naming {
    #[inline]
    pub fn with_text<T>(self, n: u64, then: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Integer => then(itoa::Buffer::new().format(n)),
            Self::Uuid => {
                let bits = u128::from(n + 1).wrapping_mul(0x2360_ED05_1FC6_5DA4_4385_DF64_9FCC_F645);
                then(Uuid::from_u128(bits).hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
            Self::Chinese => {
                let characters =
                    (0..4).filter_map(|i| char::from_u32(0x4E00 + (n >> (10 * i)) as u32 % 1024));
                let mut text = String::with_capacity(18);
                text.extend("热门".chars().chain(characters));
                then(&text)
            }
        }
    }

    pub fn text(self, n: u64) -> String {
        self.with_text(n, str::to_owned)
    }

    #[inline]
    pub fn write_json(self, n: u64, out: &mut String) {
        let quote = if self == Self::Integer { "" } else { "\"" };
        self.with_text(n, |text| out.extend([quote, text, quote]));
    }

    pub fn column(self, numbers: impl Iterator<Item = u64>) -> ArrayRef {
        if self == Self::Integer {
            return Arc::new(Int64Array::from_iter_values(numbers.map(|n| n as i64)));
        }
        let mut column = StringBuilder::new();
        numbers.for_each(|n| self.with_text(n, |text| column.append_value(text)));
        Arc::new(column.finish())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_items_share_an_id() {
        for naming in [Naming::Integer, Naming::Uuid, Naming::Chinese] {
            let ids: HashSet<_> = (0..20_000).map(|n| naming.text(scramble(n))).collect();
            assert_eq!(ids.len(), 20_000);
        }
    }
}
