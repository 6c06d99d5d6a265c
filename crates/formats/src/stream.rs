//! Input of any length, cut into pieces of whole rows. Cutting is quick and goes in order; the
//! pieces can then be read on any thread. The cuts depend only on the bytes, not on how they arrive.

use std::io::Read;

use arrow_array::RecordBatch;
use hotlist_model::Result;

use crate::arrow::{self, Batches, Input, Room};
use crate::json::{self, Framing};
use crate::layout::Origin;
use crate::table::Table;
use crate::text::{self, Window};
use crate::{Format, csv};

/// A piece of text stays in a core's cache between being cut and being read.
pub const PIECE_BYTES: usize = 512 << 10;
const PIECE_ROWS: usize = 65_536;

/// What the start of the input says about all its pieces.
pub enum Form<Field> {
    Ndjson(Origin),
    Json(Origin),
    Csv(csv::Header<Field>),
    Arrow(arrow::Header<Field>),
}

pub struct Piece {
    first_row: usize,
    rows: Rows,
}

enum Rows {
    Text { text: String, first: bool, last: bool },
    Arrow(RecordBatch),
}

impl<Field: Clone + Ord> Form<Field> {
    /// The fields that have a column. In JSON each row says for itself.
    pub fn fields(&self) -> Vec<Field> {
        match self {
            Self::Ndjson(_) | Self::Json(_) => Vec::new(),
            Self::Csv(header) => header.layout.fields.iter().map(|(field, _)| field.clone()).collect(),
            Self::Arrow(header) => header.fields.clone(),
        }
    }

    /// Reads a piece into an empty table.
    pub fn read<'a, T: Table<'a, Field = Field>>(&self, mut table: T, piece: &Piece) -> Result<T::Batch> {
        let first_row = piece.first_row;
        match (self, &piece.rows) {
            (Self::Ndjson(origin), Rows::Text { text, .. }) => {
                json::read(&mut table, text, Framing::Lines, *origin, first_row, u64::MAX)?;
            }
            (Self::Json(origin), &Rows::Text { ref text, first, last }) => {
                let framing =
                    if first && last { Framing::Document } else { Framing::Elements { first, last } };
                json::read(&mut table, text, framing, *origin, first_row, u64::MAX)?;
            }
            (Self::Csv(header), Rows::Text { text, .. }) => {
                header.read(&mut table, text, first_row, u64::MAX)?
            }
            (Self::Arrow(header), Rows::Arrow(batch)) => {
                let mut room = Room::new(table.decoder().limits.stream_bytes);
                header.read(&mut table, 0, batch, first_row, &mut room)?;
            }
            _ => unreachable!("a piece has the form of its stream"),
        }
        Ok(table.finish())
    }
}

pub struct Stream<R> {
    source: Source<R>,
    next_row: usize,
    bytes_max: u64,
    /// No row is longer than a whole request may be.
    row_bytes_max: u64,
}

enum Source<R> {
    Text {
        window: Window<R>,
        first: bool,
    },
    /// The batches to come, and what is left of the last one.
    Arrow(Batches<R>, Option<RecordBatch>),
}

impl<R: Read> Stream<R> {
    pub fn open<'a, T: Table<'a>>(
        table: &T,
        input: R,
        origin: Origin,
        bytes_max: u64,
        rows_max: u64,
    ) -> Result<(Form<T::Field>, Self)> {
        let decoder = table.decoder();
        let text = |window| Source::Text { window, first: true };
        let window = |input| Window::new(input, decoder.media.encoding);
        let (form, source, next_row) = match decoder.media.format {
            Format::Json => (Form::Json(origin), text(window(input)), 1),
            Format::Ndjson => (Form::Ndjson(origin), text(window(input)), 1),
            Format::Csv => {
                let mut window = window(input);
                window.extend(PIECE_BYTES, 1)?;
                let header = csv::Header::find(table, &window.text, origin)?;
                window.take(header.end);
                let next_row = header.row + 1;
                (Form::Csv(header), text(window), next_row)
            }
            Format::Arrow => {
                let (header, batches) =
                    Batches::open(table, Input::Stream(input), origin, bytes_max, rows_max)?;
                (Form::Arrow(header), Source::Arrow(batches, None), 1)
            }
        };
        Ok((form, Self { source, next_row, bytes_max, row_bytes_max: decoder.limits.request_bytes }))
    }

    pub fn next_piece<Field: Clone + Ord>(&mut self, form: &Form<Field>) -> Result<Option<Piece>> {
        let first_row = self.next_row;
        let (rows, count) = match &mut self.source {
            Source::Text { window, first } => {
                if window.ended && !*first {
                    return Ok(None);
                }
                let (length, count) = loop {
                    // A long row doubles the window, so that it is not searched again and again.
                    window.extend(PIECE_BYTES.max(window.text.len()), first_row)?;
                    if window.bytes_read > self.bytes_max {
                        return Err(text::too_large("a stream", self.bytes_max));
                    }
                    let cut = match form {
                        _ if window.ended => break (window.text.len(), 0),
                        Form::Csv(header) => header.cut(&window.text),
                        Form::Json(_) => json::cut_elements(&window.text, *first),
                        _ => json::cut_lines(&window.text),
                    };
                    if cut.0 > 0 {
                        break cut;
                    }
                    if window.text.len() as u64 > self.row_bytes_max {
                        let refusal = text::too_large("a row (is a quote left open?)", self.row_bytes_max);
                        return Err(refusal.at(format_args!("row {first_row}")));
                    }
                };
                (
                    Rows::Text {
                        text: window.take(length),
                        first: std::mem::take(first),
                        last: window.ended,
                    },
                    count,
                )
            }
            Source::Arrow(batches, rest) => {
                let Some(batch) = rest.take().map_or_else(|| batches.next_batch(), |rest| Ok(Some(rest)))?
                else {
                    return Ok(None);
                };
                let count = batch.num_rows().min(PIECE_ROWS);
                *rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
                (Rows::Arrow(batch.slice(0, count)), count)
            }
        };
        self.next_row += count;
        Ok(Some(Piece { first_row, rows }))
    }
}
