//! The four sorts of row. Each table knows its fields, checks their cells and builds its batch.

mod events;
mod ids;
mod items;
mod messages;

use arrow_array::Array;
use hotlist_model::{Error, Result};

pub use self::events::EventTable;
pub use self::ids::IdTable;
pub use self::items::ItemTable;
pub use self::messages::{Field as MessageField, MessageTable};
use crate::Decoder;
use crate::cell::Cell;

/// A batch in the making. Cells come row by row or column by column: each field sees its rows in
/// order, and each row its fields.
pub trait Table<'a>: Clone + Send + Sync {
    type Field: Clone + Ord + Send + Sync + 'a;
    type Batch;

    fn decoder(&self) -> Decoder<'a>;

    fn known(&self) -> &[Known<'a, Self::Field>];

    fn field(&self, name: &str) -> Result<Option<Self::Field>> {
        Ok(Known::find(self.known(), name))
    }

    /// The field for which a JSON row may be a bare value.
    fn bare(&self) -> Option<Self::Field> {
        None
    }

    /// Says that there are `rows` rows, before any cell of the new ones is put.
    fn grow(&mut self, _rows: usize) {}

    fn put(&mut self, row: usize, field: &Self::Field, cell: Cell) -> Result<()>;

    /// Takes a cell of the commonest sorts, if it is plainly valid. This is inlined into the loop
    /// over the rows, which [`put`](Self::put) is too large for.
    fn put_plain(&mut self, _row: usize, _field: &Self::Field, _cell: &Cell) -> bool {
        false
    }

    /// Takes a whole Arrow column that starts at `row`, if it is plainly valid and of a type with a
    /// fast path. Otherwise it takes nothing, and the cells come through [`put`](Self::put).
    fn put_column(&mut self, _row: usize, _field: &Self::Field, _column: &dyn Array) -> bool {
        false
    }

    fn finish(self) -> Self::Batch;

    fn names(&self) -> String {
        self.known().iter().map(|known| known.name).collect::<Vec<_>>().join(", ")
    }
}

/// A field with a fixed name.
#[derive(Clone)]
pub struct Known<'a, Field> {
    pub name: &'a str,
    pub field: Field,
    pub required: bool,
    /// What other systems call it, in lowercase letters alone, with spaces between.
    lookalikes: &'static str,
}

impl<'a, Field: Clone> Known<'a, Field> {
    const fn required(name: &'a str, field: Field, lookalikes: &'static str) -> Self {
        Self { name, field, required: true, lookalikes }
    }

    const fn optional(name: &'a str, field: Field, lookalikes: &'static str) -> Self {
        Self { name, field, required: false, lookalikes }
    }

    fn find(fields: &[Self], name: &str) -> Option<Field> {
        fields.iter().find(|known| known.name == name).map(|known| known.field.clone())
    }

    /// Refuses to ignore the column `header` if it seems to hold this field.
    pub fn refuse_lookalike(&self, header: &str) -> Result<()> {
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let (name, found) = (self.name, letters(header));
        if found != letters(name) && !self.lookalikes.split_whitespace().any(|alike| alike == found) {
            return Ok(());
        }
        let plain = header.chars().all(|c| c.is_alphanumeric() || c == '_');
        let quote = if plain { "" } else { "'" };
        let otherwise =
            if self.required { String::new() } else { format!(", or --column {name}= to ignore it") };
        Err(Error::invalid(format!(
            "there is no {name:?}, but {header:?} looks like it: add --column {quote}{name}={}{quote}{otherwise}",
            header.escape_debug()
        )))
    }
}

#[inline]
pub fn check_rows(rows: usize, limit: u64) -> Result<()> {
    if rows as u64 <= limit {
        return Ok(());
    }
    Err(hotlist_model::limits::too_many_rows(limit))
}
