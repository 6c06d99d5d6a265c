//! A row of a result, and how its cells become the text that a CSV file would have.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;
use sqlx::mysql::MySqlRow;
use sqlx::postgres::PgRow;
use sqlx::{Column, MySql, Row as _, Type, TypeInfo};

use super::uuid;

pub enum Row {
    MySql(MySqlRow),
    Postgres(PgRow),
}

/// How a database prints the values of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Text,
    /// MySQL's `BIT`: a number in big-endian bytes.
    Bits,
    /// MySQL's `BINARY`, which is padded with zeros to the column's width.
    FixedBytes,
    /// MySQL's `VARBINARY` and `BLOB`.
    Bytes,
    /// MySQL's `TIMESTAMP`: a time in the session's zone, which it does not name.
    SessionTime,
    /// MySQL's `SET`: `a,b`. A member cannot have a comma.
    Set,
    /// PostgreSQL's `t` and `f`.
    Flag,
    /// PostgreSQL's `{a,b}`.
    Array,
}

impl Row {
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::MySql(row) => row.columns().iter().map(Column::name).collect(),
            Self::Postgres(row) => row.columns().iter().map(Column::name).collect(),
        }
    }

    /// The database's own name for the type of a column, such as `BIGINT UNSIGNED` or `UUID`.
    pub fn type_name(&self, column: usize) -> &str {
        match self {
            Self::MySql(row) => row.column(column).type_info().name(),
            Self::Postgres(row) => row.column(column).type_info().name(),
        }
    }

    /// `array_types` are PostgreSQL's numbers for its types of array, which a row does not mark.
    pub fn notation(&self, column: usize, array_types: &HashSet<u32>) -> Notation {
        match self {
            Self::MySql(row) => {
                let info = row.column(column).type_info();
                // The driver also says `BINARY` of text that only has a binary collation.
                let is_bytes = !<str as Type<MySql>>::compatible(info);
                match info.name() {
                    "BIT" => Notation::Bits,
                    "TIMESTAMP" => Notation::SessionTime,
                    "BINARY" if is_bytes => Notation::FixedBytes,
                    name if is_bytes && (name == "VARBINARY" || name.ends_with("BLOB")) => Notation::Bytes,
                    // MySQL sends a set as text with a flag, which the driver shows in no other way.
                    _ if format!("{info:?}").split(['(', ' ', ')']).any(|word| word == "SET") => {
                        Notation::Set
                    }
                    _ => Notation::Text,
                }
            }
            Self::Postgres(row) => match row.column(column).type_info() {
                info if info.name() == "BOOL" => Notation::Flag,
                info if info.oid().is_some_and(|oid| array_types.contains(&oid.0)) => Notation::Array,
                _ => Notation::Text,
            },
        }
    }

    /// A cell as the database prints it, or `None` for NULL.
    pub fn text(&self, column: usize) -> sqlx::Result<Option<&str>> {
        match self {
            Self::MySql(row) => row.try_get_unchecked(column),
            Self::Postgres(row) => row.try_get_unchecked(column),
        }
    }

    /// The same for a cell that need not be UTF-8.
    pub fn bytes(&self, column: usize) -> sqlx::Result<Option<&[u8]>> {
        match self {
            Self::MySql(row) => row.try_get_unchecked(column),
            Self::Postgres(_) => Ok(self.text(column)?.map(str::as_bytes)),
        }
    }

    /// The bytes in all its cells.
    pub fn size(&self) -> usize {
        let columns = match self {
            Self::MySql(row) => row.len(),
            Self::Postgres(row) => row.len(),
        };
        (0..columns).filter_map(|column| self.bytes(column).ok()?).map(<[u8]>::len).sum()
    }

    /// A cell as a CSV file would have it. `offset` is that of the session's time zone.
    pub fn cell(
        &self,
        column: usize,
        notation: Notation,
        offset: &str,
    ) -> sqlx::Result<Option<Cow<'_, str>>> {
        let Some(bytes) = self.bytes(column)? else { return Ok(None) };
        let text = || self.text(column).map(Option::unwrap_or_default);
        let cell = match (notation, self) {
            (Notation::Bits, _) => bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte)).to_string(),
            (Notation::FixedBytes | Notation::Bytes, _) if let Some(id) = as_uuid(bytes, notation) => id,
            (Notation::FixedBytes, _) => text()?.trim_end_matches('\0').to_owned(),
            (Notation::SessionTime, _) => format!("{}{offset}", text()?),
            (Notation::Set, _) => Value::from_iter(text()?.split_terminator(',')).to_string(),
            (Notation::Flag, _) => (bytes == b"t").to_string(),
            (Notation::Array, Self::Postgres(row)) => {
                // The driver would read the braces of a second dimension, or bounds, into the elements.
                if !bytes.starts_with(b"{") || bytes.starts_with(b"{{") {
                    return Err(sqlx::Error::Decode(
                        "expected an array of one dimension that starts at 1".into(),
                    ));
                }
                let list: Vec<Option<String>> = row.try_get_unchecked(column)?;
                Value::from_iter(list.into_iter().flatten()).to_string()
            }
            _ => return Ok(Some(text()?.into())),
        };
        Ok(Some(cell.into()))
    }
}

/// Sixteen bytes are a UUID unless they are text. A standard UUID is never ASCII, but a few are
/// valid UTF-8, so in `BINARY(16)` only ASCII counts as text.
fn as_uuid(bytes: &[u8], notation: Notation) -> Option<String> {
    let is_text = str::from_utf8(bytes).is_ok_and(|text| {
        let text = text.trim_end_matches('\0');
        !text.is_empty() && !text.contains('\0') && (text.is_ascii() || notation == Notation::Bytes)
    });
    bytes.try_into().ok().filter(|_| !is_text).map(uuid::format)
}
