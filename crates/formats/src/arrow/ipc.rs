//! The messages of an Arrow stream. They are framed here, and not by the library's reader, so that
//! a body is not copied, what a header claims is checked before it is believed, and a stream that
//! was cut between two batches does not pass for a whole one.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::MessageHeader;
use arrow_schema::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use hotlist_model::{Error, Result};

use super::{Header, Room};
use crate::layout::Origin;
use crate::table::{Table, check_rows};
use crate::text;

const CONTINUATION: [u8; 4] = [0xff; 4];
/// Far more than the description of the widest table takes.
const METADATA_BYTES_MAX: usize = 16 << 20;

pub enum Input<R> {
    Whole(Bytes),
    Stream(R),
}

impl<R: Read> Input<R> {
    fn up_to(&mut self, length: usize) -> Result<Bytes> {
        match self {
            Self::Whole(bytes) => Ok(bytes.split_to(length.min(bytes.len()))),
            Self::Stream(input) => {
                let mut bytes = Vec::new();
                text::read_up_to(input, length, &mut bytes).map(|()| bytes.into())
            }
        }
    }

    fn exactly(&mut self, length: usize) -> Result<Bytes> {
        let cut = || damaged("it ends before its end-of-stream mark: close the writer before sending");
        Some(self.up_to(length)?).filter(|bytes| bytes.len() == length).ok_or_else(cut)
    }

    fn word(&mut self) -> Result<[u8; 4]> {
        self.exactly(4).map(|bytes| [bytes[0], bytes[1], bytes[2], bytes[3]])
    }

    /// The metadata of the message that begins with `word`. It is empty at the end of the stream.
    fn metadata(&mut self, word: [u8; 4]) -> Result<Bytes> {
        match u32::from_le_bytes(if word == CONTINUATION { self.word()? } else { word }) as usize {
            length @ ..=METADATA_BYTES_MAX => self.exactly(length),
            _ => Err(damaged("it does not begin a message where one should be")),
        }
    }
}

pub struct Batches<R> {
    input: Input<R>,
    schema: SchemaRef,
    columns: Vec<usize>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// Those of the columns that are read.
    dictionary_ids: Vec<i64>,
    /// Arrow's file format is a stream between a magic word and an index.
    is_file: bool,
    room: Room,
    rows: usize,
    rows_max: u64,
}

impl<R: Read> Batches<R> {
    pub fn open<'a, T: Table<'a>>(
        table: &T,
        mut input: Input<R>,
        origin: Origin,
        bytes_max: u64,
        rows_max: u64,
    ) -> Result<(Header<T::Field>, Self)> {
        let mut word = input.word()?;
        let is_file = word == *b"ARRO";
        while is_file && matches!(&word, b"ARRO" | b"W1\0\0" | [0, 0, 0, 0]) {
            word = input.word()?;
        }
        let metadata = input.metadata(word)?;
        let message = arrow_ipc::root_as_message(&metadata).map_err(damaged)?;
        let described =
            message.header_as_schema().ok_or_else(|| damaged("it does not begin with a schema"))?;
        if !described.endianness().equals_to_target_endianness() {
            return Err(damaged("its byte order is not this machine's"));
        }
        let fields = described.fields().unwrap_or_default();
        hotlist_model::limits::check("columns", fields.len(), table.decoder().limits.columns)?;
        let schema: Schema = arrow_ipc::convert::try_fb_to_schema(described).map_err(damaged)?;
        let (header, columns) = Header::new(table, &schema, origin)?;
        let mut dictionary_ids = Vec::new();
        columns.iter().for_each(|&column| find_dictionaries(fields.get(column), &mut dictionary_ids));
        let mut all_ids = Vec::new();
        fields.iter().for_each(|field| find_dictionaries(field, &mut all_ids));
        check_dictionaries(&schema, &all_ids)?;
        let (schema, dictionaries, room) = (Arc::new(schema), HashMap::new(), Room::new(bytes_max));
        let batches =
            Self { input, schema, columns, dictionaries, dictionary_ids, is_file, room, rows: 0, rows_max };
        Ok((header, batches))
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let word = self.input.word()?;
            let metadata = self.input.metadata(word)?;
            if metadata.is_empty() {
                let clean = self.is_file || self.input.up_to(1)?.is_empty();
                return if clean { Ok(None) } else { Err(damaged("more follows its end-of-stream mark")) };
            }
            let message = arrow_ipc::root_as_message(&metadata).map_err(damaged)?;
            let length = size(message.bodyLength())?;
            self.room.take(length.saturating_add(metadata.len()))?;
            if let Some(batch) = message.header_as_record_batch() {
                self.rows = self.rows.saturating_add(size(batch.length())?);
                check_rows(self.rows, self.rows_max)?;
                let body = self.body(batch, length)?;
                let (schema, columns) = (self.schema.clone(), Some(&self.columns[..]));
                let version = message.version();
                return arrow_ipc::reader::read_record_batch(
                    &body,
                    batch,
                    schema,
                    &self.dictionaries,
                    columns,
                    &version,
                )
                .map(Some)
                .map_err(damaged);
            }
            let dictionary = message.header_as_dictionary_batch();
            let Some((dictionary, values)) = dictionary.and_then(|batch| Some((batch, batch.data()?))) else {
                let sort: MessageHeader = message.header_type();
                return Err(damaged(format_args!("it holds a message of the sort {sort:?}")));
            };
            let body = self.body(values, length)?;
            if !self.dictionary_ids.contains(&dictionary.id()) {
                continue;
            }
            // Each addition copies the whole dictionary, so a great many small ones must not be free.
            if let Some(known) = self.dictionaries.get(&dictionary.id()).filter(|_| dictionary.isDelta()) {
                self.room.take(known.get_buffer_memory_size() / 16)?;
            }
            arrow_ipc::reader::read_dictionary(
                &body,
                dictionary,
                &self.schema,
                &mut self.dictionaries,
                &message.version(),
            )
            .map_err(damaged)?;
        }
    }

    /// Reads the body of `batch`, and checks what the batch says of it.
    fn body(&mut self, batch: arrow_ipc::RecordBatch, length: usize) -> Result<Buffer> {
        let body = self.input.exactly(length)?;
        let mut unpacked = 0_usize;
        for buffer in batch.buffers().into_iter().flatten() {
            let (start, length) = (size(buffer.offset())?, size(buffer.length())?);
            let bytes = body.get(start..).and_then(|rest| rest.get(..length));
            let bytes = bytes.ok_or_else(|| damaged("a buffer lies outside its message"))?;
            let claimed = bytes.first_chunk().filter(|_| batch.compression().is_some());
            let claimed = claimed.and_then(|claimed| i64::from_le_bytes(*claimed).try_into().ok());
            unpacked = unpacked.saturating_add(claimed.unwrap_or(length));
        }
        self.room.take(unpacked.saturating_sub(length))?;
        // Only a column of nulls has values that take no room, and it need not outnumber the rows.
        let values_max = unpacked.saturating_mul(8).max(self.rows);
        for node in batch.nodes().into_iter().flatten() {
            if size(node.length())? > values_max || size(node.null_count())? > size(node.length())? {
                return Err(damaged("a column claims more values than it has"));
            }
        }
        Ok(body.into())
    }
}

fn find_dictionaries(field: arrow_ipc::Field, ids: &mut Vec<i64>) {
    ids.extend(field.dictionary().map(|dictionary| dictionary.id()));
    field.children().into_iter().flatten().for_each(|child| find_dictionaries(child, ids));
}

/// The library decodes a dictionary by the type of the first column that names it, read or not.
fn check_dictionaries(schema: &Schema, ids: &[i64]) -> Result<()> {
    let values = schema.flattened_fields().into_iter().filter_map(|field| match field.data_type() {
        DataType::Dictionary(_, values) => Some(values),
        _ => None,
    });
    let mut types = HashMap::new();
    match ids.iter().zip(values).all(|(id, values)| *types.entry(id).or_insert(values) == values) {
        true => Ok(()),
        false => Err(damaged("columns of different types share a dictionary")),
    }
}

fn size(claimed: i64) -> Result<usize> {
    claimed.try_into().map_err(|_| damaged("a length is negative"))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    let cause = cause.lines().next().unwrap_or_default();
    Error::invalid(format!("expected an Arrow IPC stream, but {}", &cause[..cause.floor_char_boundary(200)]))
}
