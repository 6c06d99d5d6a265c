//! Kinds of event, and how each is counted.

use serde::{Deserialize, Serialize};

use crate::{Duration, Error, Result};

/// A kind's place in [`Kinds`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind(pub u8);

impl Kind {
    pub const VIEW: Self = Self(0);
    pub const LIKE: Self = Self(1);
    pub const DISLIKE: Self = Self(2);
    pub const COMMENT: Self = Self(3);
    pub const FAVORITE: Self = Self(4);

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl crate::packed::Word for Kind {
    #[inline]
    fn to_word(self) -> u64 {
        self.0.into()
    }

    #[inline]
    fn from_word(word: u64) -> Self {
        Self(word as u8)
    }
}

/// How the events of one actor on one item count. With no actor, every event does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counting {
    Every,
    Once,
    /// Once in each period of this length on the clock.
    OncePer(Duration),
}

/// The kinds that a store knows. The log holds their numbers, so one is never taken away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kinds(Vec<(String, Counting)>);

impl Default for Kinds {
    fn default() -> Self {
        use Counting::{Every, Once};
        let kinds =
            [("view", Every), ("like", Once), ("dislike", Once), ("comment", Every), ("favorite", Once)];
        Self(kinds.map(|(name, counting)| (name.to_owned(), counting)).into())
    }
}

impl Kinds {
    /// The kind called `name`, in any letter case.
    pub fn find(&self, name: &str) -> Option<Kind> {
        let named = |name: &str| self.iter().find(|&kind| self.name(kind) == name);
        named(name).or_else(|| named(&name.to_lowercase()))
    }

    /// As [`find`](Self::find), with an error that lists the declared kinds.
    pub fn get(&self, name: &str) -> Result<Kind> {
        self.find(name).ok_or_else(|| {
            let declared: Vec<_> = self.iter().map(|kind| self.name(kind)).collect();
            Error::expected(format_args!("a declared kind ({})", declared.join(", ")), name)
        })
    }

    /// Adds a kind, or changes how a known one counts from now on.
    pub fn declare(&mut self, name: &str, counting: Counting) -> Result<Kind> {
        if let Some(kind) = self.find(name) {
            self.0[kind.index()].1 = counting;
            return Ok(kind);
        }
        crate::limits::check("kinds", self.0.len() + 1, crate::limits::KINDS_MAX as u64)?;
        self.0.push((name.to_lowercase(), counting));
        Ok(Kind(self.0.len() as u8 - 1))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Kind> + use<> {
        (0..self.0.len() as u8).map(Kind)
    }

    pub fn name(&self, kind: Kind) -> &str {
        &self.0[kind.index()].0
    }

    #[inline]
    pub fn counting(&self, kind: Kind) -> Counting {
        self.0[kind.index()].1
    }
}
