//! Splitting CSV into cells. It is done here, and not by the `csv` crate, to read the digits of a
//! cell while looking for its end, and to refuse a quote that is never closed.

use hotlist_model::{Error, Result, limits};

use crate::cell::Cell;
use crate::scan;

pub struct Records<'t> {
    text: &'t str,
    separator: u8,
    cells_max: u64,
    /// Where the next record starts.
    pub at: usize,
    /// The cells of the last record.
    pub cells: Vec<Cell<'t>>,
    /// Those of its columns in which quotes are still doubled.
    pub escaped: Vec<usize>,
}

impl<'t> Records<'t> {
    pub fn new(text: &'t str, separator: u8, cells_max: u64) -> Self {
        Self { text, separator, cells_max, at: 0, cells: Vec::new(), escaped: Vec::new() }
    }

    /// Reads the next record, unless the text is used up. After an unclosed quote, it is.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        let bytes = self.text.as_bytes();
        self.cells.clear();
        self.escaped.clear();
        if self.at == bytes.len() {
            return Ok(false);
        }
        let mut at = self.at;
        loop {
            at = self.cell(at)?;
            match bytes.get(at) {
                Some(&byte) if byte == self.separator => at += 1,
                _ => break,
            }
            if self.cells.len() as u64 >= self.cells_max {
                limits::check("columns", self.cells.len() + 1, self.cells_max)?;
            }
        }
        self.at = match bytes[at..] {
            [] => at,
            [b'\r', b'\n', ..] => at + 2,
            _ => at + 1,
        };
        Ok(true)
    }

    #[inline(always)]
    fn ends_cell(&self, at: usize) -> bool {
        self.text
            .as_bytes()
            .get(at)
            .is_none_or(|&byte| byte == self.separator || byte == b'\n' || byte == b'\r')
    }

    /// Reads the cell at `start`, and gives its end.
    #[inline(always)]
    fn cell(&mut self, start: usize) -> Result<usize> {
        let bytes = self.text.as_bytes();
        let first = bytes.get(start).copied().unwrap_or(b'\n');
        if first.is_ascii_digit()
            && let Some((number, width)) = scan::leading_number(&bytes[start..])
            && self.ends_cell(start + width)
        {
            self.cells.push(Cell::Digits(number));
            return Ok(start + width);
        }
        if matches!(first, b'"' | b' ')
            && let Some(end) = self.quoted(start)?
        {
            return Ok(end);
        }
        let end = scan::find(bytes, start, [self.separator, b'\n', b'\r'], 0);
        let mut text = &self.text[start..end];
        if !first.is_ascii_graphic() || !text.as_bytes().last().is_some_and(u8::is_ascii_graphic) {
            text = text.trim();
        }
        match text {
            "" => self.cells.push(Cell::Absent),
            "NULL" | "\\N" => self.cells.push(Cell::Null),
            _ => self.cells.push(Cell::Csv { text, quoted: false }),
        }
        Ok(end)
    }

    /// Reads the cell at `start` and gives its end, if it is in quotes.
    fn quoted(&mut self, start: usize) -> Result<Option<usize>> {
        let bytes = self.text.as_bytes();
        let past_spaces = |at: usize| at + bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
        let opening = past_spaces(start);
        if bytes.get(opening) != Some(&b'"') {
            return Ok(None);
        }
        let mut closing = scan::find(bytes, opening + 1, [b'"'], 0);
        let escaped = bytes[closing..].starts_with(b"\"\"");
        while bytes[closing..].starts_with(b"\"\"") {
            closing = scan::find(bytes, closing + 2, [b'"'], 0);
        }
        let text = &self.text[opening + 1..closing];
        if closing == bytes.len() {
            self.at = closing;
            return Err(Error::expected("a quote to close the cell", text));
        }
        let end = past_spaces(closing + 1);
        if !self.ends_cell(end) {
            // Databases write tab-separated text with no quoting, so a cell may just begin with one.
            if self.separator == b'\t' {
                return Ok(None);
            }
            let expected = "the cell to end at its closing quote (a quote inside it is written twice)";
            return Err(Error::expected(expected, self.text[opening..].lines().next().unwrap_or_default()));
        }
        if escaped {
            self.escaped.push(self.cells.len());
        }
        self.cells.push(if text.is_empty() { Cell::Absent } else { Cell::Csv { text, quoted: true } });
        Ok(Some(end))
    }

    /// Calls `then` on the cells of the last record, with their doubled quotes made single.
    #[cold]
    pub fn unescaped<T>(&self, then: impl FnOnce(&[Cell]) -> T) -> T {
        let single = |&column: &usize| self.cells[column].text("").unwrap_or_default().replace("\"\"", "\"");
        let texts: Vec<String> = self.escaped.iter().map(single).collect();
        let mut cells = self.cells.clone();
        for (&column, text) in self.escaped.iter().zip(&texts) {
            cells[column] = Cell::Csv { text, quoted: true };
        }
        then(&cells)
    }
}
