//! CSV as spreadsheets and databases write it. Rows are numbered as a spreadsheet shows them.

mod record;

use hotlist_model::{Error, Result};

use self::record::Records;
use crate::cell::Cell;
use crate::layout::{self, Layout, Origin};
use crate::scan;
use crate::table::{Table, check_rows};

/// How many rows of title and notes may stand above the header.
const PREAMBLE_ROWS_MAX: usize = 30;

pub struct Header<Field> {
    separator: u8,
    names: Vec<String>,
    pub layout: Layout<Field>,
    cells_max: u64,
    /// The header's own row.
    pub row: usize,
    /// Where the rows below it start.
    pub end: usize,
}

impl<Field: Clone + Ord> Header<Field> {
    /// Finds the row, and the separator, that give the most fields. The first of equals wins.
    pub fn find<'a>(table: &impl Table<'a, Field = Field>, text: &str, origin: Origin) -> Result<Self> {
        let cells_max = table.decoder().limits.columns;
        let mut best: Option<(_, u8, Vec<String>, usize, usize)> = None;
        let mut failure = None;
        'search: for separator in *b",;\t" {
            let mut records = Records::new(text, separator, cells_max);
            for row in 1..=PREAMBLE_ROWS_MAX + 1 {
                let start = records.at;
                match records.advance() {
                    Ok(true) if is_blank(&records.cells) => continue,
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(error) => {
                        failure.get_or_insert(error.at(format_args!("row {row}")));
                        records.at = text[start..].find('\n').map_or(text.len(), |end| start + end + 1);
                        continue;
                    }
                }
                let name = |cell: &Cell| cell.text("").unwrap_or_default().into_owned();
                let names: Vec<String> = records.unescaped(|cells| cells.iter().map(name).collect());
                let likeness = layout::likeness(table, &names);
                let merit = (likeness, likeness > 0 || names.len() > 1, std::cmp::Reverse(row), names.len());
                let certain = names.len() > 1 && likeness >= 2 * names.len();
                if best.as_ref().is_none_or(|(most, ..)| merit > *most) {
                    best = Some((merit, separator, names, row, records.at));
                }
                if certain {
                    break 'search;
                }
            }
        }
        let (separator, names, row, end) = match (best, failure) {
            (None | Some(((0, ..), ..)), Some(failure)) => return Err(failure),
            (Some((_, separator, names, row, end)), _) => (separator, names, row, end),
            (None, None) => return Err(Error::invalid("expected a header row, found nothing")),
        };
        let layout =
            Layout::of_header(table, &names, origin).map_err(|error| error.at(format_args!("row {row}")))?;
        Ok(Self { separator, names, layout, cells_max, row, end })
    }

    /// Reads whole rows into an empty table. The first is row number `first_row` of the input.
    pub fn read<'a, T>(&self, table: &mut T, text: &str, first_row: usize, rows_max: u64) -> Result<()>
    where
        T: Table<'a, Field = Field>,
    {
        let mut records = Records::new(text, self.separator, self.cells_max);
        let mut rows = 0;
        for number in first_row.. {
            let here = |error: Error| error.at(format_args!("row {number}"));
            if !records.advance().map_err(here)? {
                break;
            }
            if is_blank(&records.cells) || self.is_repeated_by(&records.cells) {
                continue;
            }
            if records.cells.len() != self.names.len() {
                self.fit(&mut records.cells).map_err(here)?;
            }
            check_rows(rows + 1, rows_max)?;
            let put = match records.escaped.is_empty() {
                true => self.layout.put(table, rows, &self.names, &records.cells),
                false => records.unescaped(|cells| self.layout.put(table, rows, &self.names, cells)),
            };
            put.map_err(|(name, error)| error.at(layout::place(number, "column", name)))?;
            rows += 1;
        }
        Ok(())
    }

    /// Files that were joined with `cat` have their header again in the middle.
    #[inline]
    fn is_repeated_by(&self, cells: &[Cell]) -> bool {
        let same = |(cell, name): (&Cell, &String)| match cell {
            Cell::Csv { text, .. } => text.trim_start_matches('\u{feff}') == name,
            _ => *cell == Cell::Absent && name.is_empty(),
        };
        matches!(cells, [Cell::Csv { .. }, _, ..]) && cells.iter().zip(&self.names).all(same)
    }

    /// A row may differ from the header only by what is empty at the end. Any other has slipped.
    fn fit(&self, cells: &mut Vec<Cell>) -> Result<()> {
        let (expected, found) = (self.names.len(), cells.len());
        if self.names.iter().skip(found).any(|name| !name.is_empty())
            || !is_blank(&cells[expected.min(found)..])
        {
            let advice = if found > expected { ": quote a cell that holds the separator" } else { "" };
            return Err(Error::invalid(format!(
                "expected {expected} cells, as in the header, found {found}{advice}"
            )));
        }
        cells.resize(expected.max(found), Cell::Absent);
        Ok(())
    }

    /// The length and number of the whole rows at the start of `text`, which more text follows.
    pub fn cut(&self, text: &str) -> (usize, usize) {
        let bytes = text.as_bytes();
        if let (None, Some(last)) = (memchr::memchr(b'"', bytes), memchr::memrchr(b'\n', bytes)) {
            return (last + 1, scan::count_lines(bytes));
        }
        let mut records = Records::new(text, self.separator, self.cells_max);
        let mut cut = (0, 0);
        loop {
            match records.advance() {
                _ if records.at == text.len() => return cut,
                Ok(_) => cut = (records.at, cut.1 + 1),
                // Reading will come upon the same fault, and name its row.
                Err(_) => return (text.len(), cut.1),
            }
        }
    }
}

#[inline]
fn is_blank(cells: &[Cell]) -> bool {
    cells.iter().all(|cell| matches!(cell, Cell::Absent))
}
