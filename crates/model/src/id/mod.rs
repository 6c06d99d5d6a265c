//! Ids: text of 1 to 256 bytes, or an integer.

mod column;
mod set;

use std::cmp::Ordering;
use std::fmt;

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, RapidSecrets, rapidhash_v3_seeded};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::column::Ids;
pub use self::set::IdSet;
use crate::limits::{ID_BYTES_MAX, SHARDS};
use crate::{Error, Result};

/// An id in its one canonical form: whatever reads as a plain number below 2^63 is `Int`, and all
/// else is `Text`. So `42` and `"42"` are equal, and integer ids never touch the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id<'a> {
    Int(u64),
    Text(&'a str),
}

impl<'a> Id<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Result<Self> {
        if text.is_empty() || text.len() > ID_BYTES_MAX {
            return Err(Self::refuse(text));
        }
        Ok(plain_number(text.as_bytes()).map_or(Self::Text(text), Self::Int))
    }

    #[cold]
    fn refuse(text: &str) -> Error {
        Error::expected(format_args!("an id of 1 to {ID_BYTES_MAX} bytes"), text)
    }

    /// A hash that is the same in every process and release, so it may be stored.
    #[inline]
    pub fn stable_hash(self) -> u64 {
        match self {
            Self::Int(n) => IdHasher::STABLE.word(n),
            Self::Text(text) => rapidhash_v3_seeded(text.as_bytes(), &DEFAULT_RAPID_SECRETS),
        }
    }

    /// One word for this id: an integer itself, or else a salted hash that no integer id equals.
    #[inline]
    pub fn fingerprint(self, salt: &RapidSecrets) -> u64 {
        match self {
            Self::Int(n) => n,
            Self::Text(text) => rapidhash_v3_seeded(text.as_bytes(), salt) | 1 << 63,
        }
    }

    /// The shard that holds the item with this id.
    #[inline]
    pub fn shard(self) -> usize {
        (((self.stable_hash() >> 32) * SHARDS as u64) >> 32) as usize
    }

    /// The bytes of text that it holds. An integer holds none.
    #[inline]
    pub fn text_bytes(self) -> usize {
        if let Self::Text(text) = self { text.len() } else { 0 }
    }

    pub fn with_text<T>(self, then: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Int(n) => then(itoa::Buffer::new().format(n)),
            Self::Text(text) => then(text),
        }
    }
}

#[inline]
fn plain_number(digits: &[u8]) -> Option<u64> {
    if digits.len() > 19 || matches!(digits, [b'0', _, ..]) {
        return None;
    }
    let add = |n: u64, digit: &u8| digit.is_ascii_digit().then(|| n * 10 + u64::from(digit - b'0'));
    digits.iter().try_fold(0, add).filter(|n| n >> 63 == 0)
}

/// Ids are ordered as text, integers too.
impl Ord for Id<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        // Padded with zeros to one length, numbers compare as their digits do.
        let padded = |n: u64| (n * 10_u64.pow(18 - n.max(1).ilog10()), n);
        match (*self, *other) {
            (Self::Int(a), Self::Int(b)) => padded(a).cmp(&padded(b)),
            _ => self.with_text(|a| other.with_text(|b| a.cmp(b))),
        }
    }
}

impl PartialOrd for Id<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.with_text(|text| f.pad(text))
    }
}

/// An [`Id`] that owns its text. It is written as text, and read from text or an integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OwnedId(Owned);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Owned {
    Int(u64),
    Text(Box<str>),
}

impl OwnedId {
    #[inline]
    pub fn id(&self) -> Id<'_> {
        match &self.0 {
            Owned::Int(n) => Id::Int(*n),
            Owned::Text(text) => Id::Text(text),
        }
    }
}

impl From<Id<'_>> for OwnedId {
    fn from(id: Id) -> Self {
        Self(match id {
            Id::Int(n) => Owned::Int(n),
            Id::Text(text) => Owned::Text(text.into()),
        })
    }
}

impl From<u64> for OwnedId {
    fn from(n: u64) -> Self {
        Self(if n >> 63 == 0 { Owned::Int(n) } else { Owned::Text(n.to_string().into()) })
    }
}

impl std::str::FromStr for OwnedId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Id::new(text).map(Self::from)
    }
}

impl Ord for OwnedId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.id().cmp(&other.id())
    }
}

impl PartialOrd for OwnedId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for OwnedId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.id().fmt(f)
    }
}

impl Serialize for OwnedId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id().with_text(|text| serializer.serialize_str(text))
    }
}

impl<'de> Deserialize<'de> for OwnedId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = OwnedId;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an id: text or an integer")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<OwnedId, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_u64<E: de::Error>(self, n: u64) -> Result<OwnedId, E> {
                Ok(n.into())
            }
            fn visit_i64<E: de::Error>(self, n: i64) -> Result<OwnedId, E> {
                self.visit_str(itoa::Buffer::new().format(n))
            }
        }
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(Visitor),
            false => deserializer.deserialize_string(Visitor),
        }
    }
}

impl utoipa::PartialSchema for OwnedId {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
        let about = "Text of 1 to 256 bytes. A request may also give an integer.";
        text.min_length(Some(1)).max_length(Some(ID_BYTES_MAX)).description(Some(about)).into()
    }
}

impl utoipa::ToSchema for OwnedId {
    fn name() -> std::borrow::Cow<'static, str> {
        "Id".into()
    }
}

/// The hash of tables in memory. Each is seeded at random, so no input can be made to collide.
#[derive(Clone, Copy, Debug)]
pub struct IdHasher(u64);

impl Default for IdHasher {
    fn default() -> Self {
        Self(fastrand::u64(..))
    }
}

impl IdHasher {
    /// Stored data depends on this seed and on [`word`](Self::word), so neither may change.
    const STABLE: Self = Self(0x686f_746c_6973_7421);

    #[inline]
    pub fn id(self, id: Id) -> u64 {
        match id {
            Id::Int(n) => self.word(n),
            Id::Text(text) => rapidhash_v3_seeded(text.as_bytes(), &RapidSecrets::seed_cpp(self.0)),
        }
    }

    /// Two folded multiplications: one alone leaves patterns in runs of consecutive numbers.
    #[inline]
    pub fn word(self, word: u64) -> u64 {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        fold(fold(word ^ self.0, 0x9e37_79b9_7f4a_7c15), 0xd6e8_feb8_6659_fd93)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_and_its_text_are_one_id() {
        let read = |json| serde_json::from_str::<OwnedId>(json).unwrap();
        assert_eq!(read("42"), read("\"42\""));
        assert_ne!(read("\"007\""), read("7"));
        for extreme in ["18446744073709551615", "-9223372036854775808", "9223372036854775807", "0"] {
            assert_eq!(read(extreme), extreme.parse().unwrap());
            assert_eq!(read(extreme).to_string(), extreme);
        }
    }

    #[test]
    fn ids_are_ordered_as_text() {
        let numbers = [0, 1, 10, 100, 11, 9, i64::MAX as u64, 99].map(Id::Int);
        assert!(numbers.is_sorted() && numbers.map(|id| id.to_string()).is_sorted());
        assert!(Id::Int(9) < Id::Text("a"));
    }

    #[test]
    fn empty_and_overlong_ids_are_refused() {
        assert!(Id::new("").is_err());
        assert!(Id::new(&"x".repeat(256)).is_ok());
        assert!(Id::new(&"x".repeat(257)).is_err());
    }
}
