//! The names of leases and batches.

use hotlist_model::{Code, Error};
use rapidhash::v3::rapidhash_v3;

/// A token is two numbers and a checksum that is salted for its queue. So a queue can tell a typo
/// from a name that it gave out, with no record of the leases and batches that are over.
#[derive(Clone, Copy, Debug)]
pub enum Token {
    Lease,
    Batch,
}

impl Token {
    pub fn write(self, salt: u64, [a, b]: [u64; 2]) -> String {
        let check = rapidhash_v3([salt, self as u64, a, b].map(u64::to_le_bytes).as_flattened());
        format!("{a:x}-{b:x}-{:010x}", check >> 24)
    }

    pub fn read(self, salt: u64, text: &str) -> Result<[u64; 2], Error> {
        let mut numbers = text.split('-').map_while(|number| u64::from_str_radix(number, 16).ok());
        let numbers = numbers.next().zip(numbers.next()).map(<[u64; 2]>::from);
        numbers.filter(|&numbers| self.write(salt, numbers) == text).ok_or_else(|| self.unknown(text))
    }

    pub fn unknown(self, text: &str) -> Error {
        let expected = match self {
            Self::Lease => "a lease of this queue",
            Self::Batch => "a batch of this queue",
        };
        Code::NotFound.error(Error::expected(expected, text))
    }
}
