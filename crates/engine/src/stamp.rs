//! Logical time.

use hotlist_model::Timestamp;
use hotlist_model::packed::Word;
use serde::{Deserialize, Serialize};

/// An entry's time, with a counter below the millisecond so that no two entries share a stamp.
/// One word thus says both when something changed, and whether that was after a given entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(i64);

const COUNTER_BITS: u32 = 12;

impl Stamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    /// The stamp of the entry that follows this one, at `time`.
    pub(crate) fn next(self, time: Timestamp) -> Self {
        Self((self.0 + 1).max(time.0 << COUNTER_BITS))
    }

    /// The last stamp that is earlier than `time`.
    pub(crate) fn before(time: Timestamp) -> Self {
        Self(time.0.saturating_mul(1 << COUNTER_BITS).saturating_sub(1))
    }

    #[inline]
    pub fn time(self) -> Timestamp {
        Timestamp(self.0 >> COUNTER_BITS)
    }
}

impl Word for Stamp {
    fn to_word(self) -> u64 {
        self.0.to_word()
    }

    fn from_word(word: u64) -> Self {
        Self(i64::from_word(word))
    }
}
