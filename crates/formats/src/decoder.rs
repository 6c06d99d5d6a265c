//! The body of a request into one batch.

use std::io::{self, Read};

use bytes::Bytes;
use hotlist_model::{Error, Events, Ids, ItemPatch, Kinds, Limits, Message, OwnedId, Result, Zone, limits};

use crate::arrow::{Batches, Input, Room};
use crate::cell::Cell;
use crate::json::Framing;
use crate::layout::{self, Layout, Origin};
use crate::stream::Stream;
use crate::table::{EventTable, IdTable, ItemTable, MessageTable, Table, check_rows};
use crate::{Format, Mapping, MediaType, csv, json, text};

/// How to read rows. With no mapping an unknown field is refused; with one it is ignored.
///
/// One bad row refuses them all, with an error that names the row, the field and what was expected.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    pub media: MediaType,
    pub mapping: Option<&'a Mapping>,
    pub kinds: &'a Kinds,
    /// The zone of times that have none. Without it they are refused.
    pub zone: Option<&'a Zone>,
    pub limits: &'a Limits,
}

impl<'a> Decoder<'a> {
    pub fn events(&self, body: &Bytes) -> Result<Events> {
        self.whole(EventTable::new(*self), body)
    }

    /// The events of a broker's messages, each a JSON document in UTF-8. The limits of a request hold
    /// for them all together. The media type plays no part.
    pub fn event_messages(&self, messages: &[impl AsRef<[u8]>]) -> Result<Events> {
        let Limits { request_bytes, request_rows, .. } = *self.limits;
        if messages.iter().map(|message| message.as_ref().len() as u64).sum::<u64>() > request_bytes {
            return Err(text::too_large("a message", request_bytes));
        }
        let texts = messages.iter().map(|message| match str::from_utf8(message.as_ref()) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}')),
            Err(_) => Err(Error::invalid("expected JSON in UTF-8, found other bytes")),
        });
        let mut table = EventTable::new(*self);
        json::read_documents(&mut table, texts, request_rows)?;
        Ok(table.finish())
    }

    pub fn items(&self, body: &Bytes) -> Result<Vec<ItemPatch>> {
        self.whole(ItemTable::new(*self), body)
    }

    /// The changes to one item, as one JSON object. An `id` in it must agree.
    pub fn patch(&self, id: OwnedId, body: &Bytes) -> Result<ItemPatch> {
        let refusal = || Error::invalid("expected one JSON object, with the fields to change");
        if body.trim_ascii_start().starts_with(b"[") {
            return Err(refusal());
        }
        let one_row = Limits { request_rows: 1, ..*self.limits };
        let decoder = Decoder { limits: &one_row, ..*self };
        match decoder.whole(ItemTable::of_item(decoder, id), body) {
            Err(error) if limits::is_too_many_rows(&error, 1) => Err(refusal()),
            items => items?.pop().ok_or_else(refusal),
        }
    }

    pub fn messages(&self, body: &Bytes) -> Result<Vec<Message>> {
        self.whole(MessageTable::new(*self), body)
    }

    /// One column of any length within `stream_bytes` and `stream_ids`, handed over in chunks of up
    /// to 65,536 or so. In JSON and NDJSON a row may also be a bare id.
    pub fn ids(&self, column: &str, input: impl Read, mut each: impl FnMut(Ids) -> Result<()>) -> Result<()> {
        let Limits { stream_bytes, stream_ids, .. } = *self.limits;
        let table = IdTable::new(*self, column);
        let (form, mut stream) = Stream::open(&table, input, Origin::Request, stream_bytes, stream_ids)?;
        let mut count = 0;
        while let Some(piece) = stream.next_piece(&form)? {
            let ids = form.read(table.clone(), &piece)?;
            count += ids.len();
            check_rows(count, stream_ids)?;
            if !ids.is_empty() {
                each(ids)?;
            }
        }
        Ok(())
    }

    /// Items from a database's rows: text under the names of `columns`, with `None` for NULL.
    /// The first is row number `first_row` in an error. The media type plays no part.
    pub fn item_rows<Text: AsRef<str>>(
        &self,
        columns: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = impl AsRef<[Option<Text>]>>,
        first_row: usize,
    ) -> Result<Vec<ItemPatch>> {
        let mut table = ItemTable::new(*self);
        let layout = Layout::of_header(&table, columns, Origin::Request)?;
        for (row, texts) in rows.into_iter().enumerate() {
            let texts = texts.as_ref().iter().map(Option::as_ref);
            let mut cells: Vec<Cell> =
                texts.map(|text| text.map_or(Cell::Null, |text| Cell::Text(text.as_ref()))).collect();
            cells.resize(columns.len(), Cell::Absent);
            let put = layout.put(&mut table, row, columns, &cells);
            put.map_err(|(name, error)| error.at(layout::place(first_row + row, "column", name)))?;
        }
        Ok(table.finish())
    }

    fn whole<T: Table<'a>>(&self, mut table: T, body: &Bytes) -> Result<T::Batch> {
        let Limits { request_bytes, request_rows, .. } = *self.limits;
        if body.len() as u64 > request_bytes {
            return Err(text::too_large("a request", request_bytes));
        }
        let text = || text::decode(body, self.media.encoding);
        match self.media.format {
            Format::Json => {
                json::read(&mut table, &text()?, Framing::Document, Origin::Request, 1, request_rows)?
            }
            Format::Ndjson => {
                json::read(&mut table, &text()?, Framing::Lines, Origin::Request, 1, request_rows)?
            }
            Format::Csv => {
                let text = text()?;
                let header = csv::Header::find(&table, &text, Origin::Request)?;
                header.read(&mut table, &text[header.end..], header.row + 1, request_rows)?;
            }
            Format::Arrow => {
                let input = Input::<io::Empty>::Whole(body.clone());
                let (header, mut batches) =
                    Batches::open(&table, input, Origin::Request, request_bytes, request_rows)?;
                let (mut rows, mut room) = (0, Room::new(request_bytes));
                while let Some(batch) = batches.next_batch()? {
                    header.read(&mut table, rows, &batch, rows + 1, &mut room)?;
                    rows += batch.num_rows();
                }
            }
        }
        Ok(table.finish())
    }
}
