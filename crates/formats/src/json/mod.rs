//! Rows in JSON and NDJSON.

mod value;

use std::borrow::Cow;

use hotlist_model::{Error, Result, limits};

pub use self::value::{Cursor, check, each_element, each_member, marks, unescape};
use crate::cell::Cell;
use crate::layout::{self, Layout, Origin};
use crate::scan::count_lines;
use crate::table::{Table, check_rows};

/// The sets of keys whose layouts are remembered. Real input has a handful.
const SHAPES_MAX: usize = 32;

/// How the rows in a run of text are set apart, and so how they are numbered.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// By line breaks. A row has the number of the line on which it starts.
    Lines,
    /// A whole document: one row, or an array of them.
    Document,
    /// By commas, in a part of an array. It may begin with the opening bracket, and end with the other.
    Elements { first: bool, last: bool },
}

/// Reads whole rows into an empty table. The first is row number `first_row` of the input.
pub fn read<'a>(
    table: &mut impl Table<'a>,
    text: &str,
    framing: Framing,
    origin: Origin,
    first_row: usize,
    rows_max: u64,
) -> Result<()> {
    Rows::new(table, origin, rows_max).read_all(text, framing, first_row)
}

/// Reads many small documents into an empty table, working out each set of keys only once.
pub fn read_documents<'a, 't>(
    table: &mut impl Table<'a>,
    texts: impl IntoIterator<Item = Result<&'t str>>,
    rows_max: u64,
) -> Result<()> {
    let mut rows = Rows::new(table, Origin::Request, rows_max);
    texts.into_iter().try_for_each(|text| rows.read_all(text?, Framing::Document, 1))
}

struct Rows<'r, 't, T, Field> {
    table: &'r mut T,
    origin: Origin,
    rows_max: u64,
    count: usize,
    keys: Vec<Cow<'t, str>>,
    cells: Vec<Cell<'t>>,
    shapes: Vec<Shape<'t, Field>>,
    /// The shape of the last row, which the next most likely has too.
    last: usize,
}

/// What the rows with the same keys in the same order share.
struct Shape<'t, Field> {
    keys: Vec<Cow<'t, str>>,
    layout: Layout<Field>,
    /// The text around the values of one such row, from the second on. A program writes all its rows
    /// alike, so that comparing this text takes the place of reading the keys.
    frame: Vec<&'t str>,
}

impl<'a, 'r, 't, T: Table<'a>> Rows<'r, 't, T, T::Field> {
    fn new(table: &'r mut T, origin: Origin, rows_max: u64) -> Self {
        let (keys, cells) = (Vec::with_capacity(8), Vec::with_capacity(8));
        Self { table, origin, rows_max, count: 0, keys, cells, shapes: Vec::new(), last: 0 }
    }

    fn read_all(&mut self, text: &'t str, framing: Framing, first_row: usize) -> Result<()> {
        let mut cursor = Cursor::new(text, self.table.decoder().limits.json_depth);
        let (first, last) = match framing {
            Framing::Lines => {
                while cursor.peek().is_some() {
                    let start = cursor.at;
                    self.read(&mut cursor, || first_row + count_lines(&text.as_bytes()[..start]))?;
                }
                return Ok(());
            }
            Framing::Document if cursor.peek() != Some(b'[') => {
                self.read(&mut cursor, || first_row)?;
                return cursor
                    .expect_end("one JSON object or array (send one a line as application/x-ndjson)");
            }
            Framing::Document => (true, true),
            Framing::Elements { first, last } => (first, last),
        };
        let mut more = if first { cursor.eat(b'[') && cursor.peek() != Some(b']') } else { cursor.eat(b',') };
        while more {
            let number = first_row + self.count;
            self.read(&mut cursor, || number)?;
            more = cursor.eat(b',');
        }
        let expected = "a comma or the closing bracket";
        let closed = if last { cursor.expect(b']', expected) } else { cursor.expect_end(expected) };
        closed.map_err(|error| error.at(format_args!("after row {}", first_row + self.count - 1)))?;
        cursor.expect_end("nothing after the array")
    }

    /// Reads one row. Its `number` is worked out only for an error.
    #[inline(always)]
    fn read(&mut self, cursor: &mut Cursor<'t>, number: impl Fn() -> usize) -> Result<()> {
        let here = |error: Error| error.at(format_args!("row {}", number()));
        let row = self.count;
        self.count += 1;
        check_rows(self.count, self.rows_max)?;
        if let Some(field) = self.table.bare()
            && cursor.peek() != Some(b'{')
        {
            self.cells.clear();
            cursor.push_value(&mut self.cells).and_then(|()| cursor.expect_break()).map_err(here)?;
            let taken = self.table.put_plain(row, &field, &self.cells[0]);
            return if taken { Ok(()) } else { self.table.put(row, &field, self.cells[0]).map_err(here) };
        }
        if !self.shapes.get(self.last).is_some_and(|shape| cursor.framed(&shape.frame, &mut self.cells)) {
            self.last = self.read_object(cursor).map_err(here)?;
        }
        let Shape { keys, layout, .. } = &self.shapes[self.last];
        let put = layout.put(self.table, row, keys, &self.cells);
        put.map_err(|(name, error)| error.at(layout::place(number(), "field", name)))
    }

    /// Reads any object into `cells`, and gives its shape.
    fn read_object(&mut self, cursor: &mut Cursor<'t>) -> Result<usize> {
        let start = cursor.clone();
        let columns = self.table.decoder().limits.columns;
        self.keys.clear();
        self.cells.clear();
        let gather = |key, cell| {
            self.keys.push(key);
            self.cells.push(cell);
            limits::check("fields", self.keys.len(), columns)
        };
        cursor.object(gather)?;
        if let Some(known) = self.shapes.iter().position(|shape| shape.keys == self.keys) {
            if self.shapes[known].frame.is_empty() {
                self.shapes[known].frame = start.frame(self.keys.len())?;
            }
            return Ok(known);
        }
        let layout = Layout::new(self.table, &self.keys, self.origin)?;
        self.shapes.truncate(SHAPES_MAX - 1);
        self.shapes.push(Shape { keys: std::mem::take(&mut self.keys), layout, frame: Vec::new() });
        Ok(self.shapes.len() - 1)
    }
}

/// The length and number of the whole lines at the start of `text`, which more text follows.
pub fn cut_lines(text: &str) -> (usize, usize) {
    // An object may be spread over lines, as `jq` prints it. Those within it are indented.
    let bytes = text.as_bytes();
    let starts_row = |&end: &usize| bytes.get(end + 1).is_some_and(|byte| !b" \t}]".contains(byte));
    let ends_row = |&end: &usize| end > 1 && bytes[..end].trim_ascii_end().ends_with(b"}");
    let indented = |end: &usize| ends_row(end) && bytes[end + 1..].trim_ascii_start().starts_with(b"{");
    let cut = memchr::memrchr_iter(b'\n', bytes).find(starts_row);
    let length =
        cut.or_else(|| memchr::memrchr_iter(b'\n', bytes).take(4).find(indented)).map_or(0, |end| end + 1);
    (length, count_lines(&bytes[..length]))
}

/// The same for part of an array, cut before a comma. The `first` part has the opening bracket.
pub fn cut_elements(text: &str, first: bool) -> (usize, usize) {
    let between = |&(at, mark, depth): &(usize, u8, i64)| mark == b',' && depth == i64::from(first) && at > 0;
    marks(text).filter(between).fold((0, 0), |(_, rows), (at, ..)| (at, rows + 1))
}
