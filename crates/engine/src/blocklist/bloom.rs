//! The Bloom filter in front of each part of a blocklist.

use hotlist_model::Ids;

/// A Bloom filter that keeps all four bits of an id in one word, so a probe is one load. It lets
/// through at most about 2% of the ids that it does not hold.
#[derive(Clone, Debug)]
pub struct BloomFilter(pub Box<[u64]>);

impl BloomFilter {
    const IDS_PER_WORD: usize = 6;

    pub fn of(ids: &Ids) -> Self {
        let mut filter = Self(vec![0; ids.len().div_ceil(Self::IDS_PER_WORD).next_power_of_two()].into());
        ids.iter().for_each(|id| filter.insert(id.stable_hash()));
        filter
    }

    /// Which of `words` words holds the bits of `hash`, and which bits they are.
    #[inline]
    pub fn word_and_bits(words: usize, hash: u64) -> (usize, u64) {
        /// Each pair of one low bit and one high bit. A look-up is quicker than two shifts by a variable.
        static PAIRS: [u64; 1 << 10] = {
            let (mut pairs, mut index) = ([0; 1 << 10], 0);
            while index < pairs.len() {
                pairs[index] = 1 << (index % 32) | 1 << (32 + index / 32);
                index += 1;
            }
            pairs
        };
        let pair = |hash: u64| PAIRS[hash as usize % PAIRS.len()];
        ((hash >> 24) as usize & (words - 1), pair(hash) | pair(hash >> 10))
    }

    /// Whether it is too small for `len` ids.
    pub fn is_outgrown(&self, len: usize) -> bool {
        len > self.0.len() * Self::IDS_PER_WORD
    }

    pub fn insert(&mut self, hash: u64) {
        let (word, bits) = Self::word_and_bits(self.0.len(), hash);
        self.0[word] |= bits;
    }

    #[inline]
    pub fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = Self::word_and_bits(self.0.len(), hash);
        self.0[word] & bits == bits
    }
}
