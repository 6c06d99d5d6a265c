//! Rows that are one id each: the keys of a fan-out, or a blocklist.

use arrow_array::Array;
use hotlist_model::{Ids, Result};

use super::{Known, Table};
use crate::Decoder;
use crate::arrow::bulk;
use crate::cell::Cell;

#[derive(Clone)]
pub struct IdTable<'a> {
    decoder: Decoder<'a>,
    column: [Known<'a, ()>; 1],
    ids: Ids,
}

impl<'a> IdTable<'a> {
    pub fn new(decoder: Decoder<'a>, column: &'a str) -> Self {
        Self { decoder, column: [Known::required(column, (), "")], ids: Ids::default() }
    }
}

impl<'a> Table<'a> for IdTable<'a> {
    type Field = ();
    type Batch = Ids;

    fn decoder(&self) -> Decoder<'a> {
        self.decoder
    }

    fn known(&self) -> &[Known<'a, ()>] {
        &self.column
    }

    fn bare(&self) -> Option<()> {
        Some(())
    }

    #[inline]
    fn put(&mut self, _row: usize, (): &(), cell: Cell) -> Result<()> {
        cell.id(|id| self.ids.push(id))
    }

    #[inline(always)]
    fn put_plain(&mut self, _row: usize, (): &(), cell: &Cell) -> bool {
        cell.plain_id().map(|id| self.ids.push(id)).is_some()
    }

    fn put_column(&mut self, row: usize, (): &(), column: &dyn Array) -> bool {
        column.null_count() == 0 && bulk::ids(column, row, &mut self.ids)
    }

    fn finish(self) -> Ids {
        self.ids
    }
}
