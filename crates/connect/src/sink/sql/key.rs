//! How an item's id is found in the key column.
//!
//! A database compares loosely: MySQL takes the ids `007` and `7up` for the number 7, and a collation
//! may match `A` with `a`. So an id is turned into the exact bytes that its row's key would print as,
//! and the rows that come back are paired with items by those.

use std::collections::HashSet;

use hotlist_model::Id;

use crate::database::{Database, Notation, Row, hex_constant, uuid};

/// The type of the key column.
#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Integer,
    Text,
    /// PostgreSQL's own type.
    Uuid,
    /// MySQL's binary types, which pad a shorter value with zeros up to `width`.
    Bytes {
        width: usize,
    },
    /// The table is empty.
    Unknown,
}

impl Key {
    /// The type of the first column of `row`.
    pub fn of(row: &Row) -> Self {
        match (row.notation(0, &HashSet::new()), row.type_name(0)) {
            (Notation::FixedBytes, _) => {
                Self::Bytes { width: row.bytes(0).ok().flatten().map_or(0, <[u8]>::len) }
            }
            (Notation::Bytes, _) => Self::Bytes { width: 0 },
            (_, "UUID") => Self::Uuid,
            (_, name) if name.contains("INT") || ["DECIMAL", "NUMERIC"].contains(&name) => Self::Integer,
            _ => Self::Text,
        }
    }

    /// The keys that the row of `id` could have, the likeliest first.
    pub fn candidates(self, id: Id) -> Vec<Vec<u8>> {
        id.with_text(|text| match self {
            Self::Integer if text.parse::<i128>().is_ok_and(|n| n.to_string() == text) => vec![text.into()],
            Self::Text if !text.contains('\0') => vec![text.into()],
            Self::Uuid => uuid::parse(text).map(|bytes| uuid::format(bytes).into()).into_iter().collect(),
            Self::Bytes { width } => {
                let mut padded = Vec::from(text);
                padded.resize(width.max(text.len()), 0);
                let packed = uuid::parse(text).map(|bytes| [bytes.into(), uuid::swap_time(bytes)]);
                packed.into_iter().flatten().chain([padded]).collect()
            }
            _ => Vec::new(),
        })
    }

    /// One of the [candidates](Self::candidates) as SQL.
    pub fn constant(self, key: &[u8], database: &Database) -> String {
        match self {
            Self::Integer => String::from_utf8_lossy(key).into_owned(),
            Self::Bytes { .. } => hex_constant(key),
            _ => database.text(&String::from_utf8_lossy(key)),
        }
    }

    /// The key of `row`, in the form of a candidate.
    pub fn read(self, row: &Row) -> Option<Vec<u8>> {
        let text = || row.text(0).ok()?;
        Some(match self {
            // `ZEROFILL` pads with zeros, `DECIMAL` adds its fraction, and `CHAR` pads with spaces.
            Self::Integer => {
                let (whole, _) = text()?.split_once('.').unwrap_or((text()?, ""));
                whole.parse::<i128>().ok()?.to_string().into()
            }
            Self::Text if row.type_name(0) == "CHAR" => text()?.trim_end_matches(' ').into(),
            _ => row.bytes(0).ok()??.into(),
        })
    }
}
