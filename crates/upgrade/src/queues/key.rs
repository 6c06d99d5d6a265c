//! The key of a message.

use std::sync::Arc;

use hotlist_model::Id;
use serde::{Deserialize, Serialize};

/// An [`Id`] for tables: it is cloned without copying, and integers compare as integers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    Int(u64),
    Text(Arc<str>),
}

impl Key {
    #[inline]
    pub fn id(&self) -> Id<'_> {
        match self {
            Self::Int(n) => Id::Int(*n),
            Self::Text(text) => Id::Text(text),
        }
    }
}

impl From<Id<'_>> for Key {
    #[inline]
    fn from(id: Id) -> Self {
        match id {
            Id::Int(n) => Self::Int(n),
            Id::Text(text) => Self::Text(text.into()),
        }
    }
}
