//! Rows in Arrow's IPC format, read a column at a time.

pub mod bulk;
mod column;
mod ipc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use hotlist_model::{Error, Result};

use self::column::Column;
pub use self::ipc::{Batches, Input};
use crate::layout::{self, Layout, Origin};
use crate::table::Table;

/// The fields of a stream, in the order of the columns that are read from it.
pub struct Header<Field> {
    pub fields: Vec<Field>,
}

impl<Field: Clone + Ord> Header<Field> {
    /// Also gives the columns to read. The others are never decoded, so they may be of any type.
    fn new<'a>(
        table: &impl Table<'a, Field = Field>,
        schema: &Schema,
        origin: Origin,
    ) -> Result<(Self, Vec<usize>)> {
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let (fields, columns): (_, Vec<usize>) =
            Layout::of_header(table, &names, origin)?.fields.into_iter().unzip();
        for field in columns.iter().map(|&column| schema.field(column)) {
            if !column::is_readable(field.data_type()) {
                let expected = "integers, floats, text, booleans, times, or lists or structs of them";
                let refusal = Error::expected(expected, &field.data_type().to_string());
                return Err(refusal.at(format_args!("column {:?}", field.name())));
            }
        }
        Ok((Self { fields }, columns))
    }

    /// Adds `batch` to a table of `rows` rows. Its first is row number `first_row` of the input.
    ///
    /// A dictionary or a view can repeat long text at no cost to the sender, so the text that is
    /// copied out is taken from `room`.
    pub fn read<'a, T>(
        &self,
        table: &mut T,
        rows: usize,
        batch: &RecordBatch,
        first_row: usize,
        room: &mut Room,
    ) -> Result<()>
    where
        T: Table<'a, Field = Field>,
    {
        table.grow(rows + batch.num_rows());
        let mut json = String::new();
        for ((field, array), about) in
            self.fields.iter().zip(batch.columns()).zip(batch.schema_ref().fields())
        {
            if array.is_empty() || table.put_column(rows, field, array) {
                continue;
            }
            let column = Column::new(array);
            for row in 0..array.len() {
                let put =
                    column.cell(row, &mut json, room).and_then(|cell| table.put(rows + row, field, cell));
                put.map_err(|error| error.at(layout::place(first_row + row, "column", about.name())))?;
            }
        }
        Ok(())
    }
}

/// How many more bytes the input may grow to.
pub struct Room {
    limit: u64,
    used: u64,
}

impl Room {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: 0 }
    }

    #[inline]
    fn take(&mut self, bytes: usize) -> Result<()> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used <= self.limit {
            Ok(())
        } else {
            Err(crate::text::too_large("the unpacked input", self.limit))
        }
    }
}
