//! Request bodies in every format.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};

pub const ARROW: &str = "application/vnd.apache.arrow.stream";
pub const NDJSON: &str = "application/x-ndjson";
pub const MEDIA_TYPES: [&str; 4] = ["text/csv", "application/json", NDJSON, ARROW];

/// Rows of text that needs no escaping in any format, and of whole numbers.
pub struct Rows {
    pub columns: Vec<(&'static str, Vec<String>)>,
}

impl Rows {
    pub fn encode(&self, media_type: &str) -> Vec<u8> {
        let lines = |cell: fn(&str, &str) -> String| {
            let line =
                move |row: usize| self.columns.iter().map(move |(name, cells)| cell(name, &cells[row]));
            (0..self.columns[0].1.len()).map(move |row| line(row).collect::<Vec<_>>().join(","))
        };
        let objects = || {
            let field = |name: &str, cell: &str| match cell.parse::<i64>() {
                Ok(_) => format!("\"{name}\":{cell}"),
                Err(_) => format!("\"{name}\":\"{cell}\""),
            };
            lines(field).map(|fields| format!("{{{fields}}}")).collect::<Vec<_>>()
        };
        match media_type {
            ARROW => self.arrow(),
            NDJSON => objects().join("\n").into(),
            "application/json" => format!("[{}]", objects().join(",")).into(),
            _ => {
                let header = self.columns.iter().map(|column| column.0).collect::<Vec<_>>().join(",");
                lines(|_, cell| cell.into()).fold(header, |text, line| text + "\n" + &line).into()
            }
        }
    }

    fn arrow(&self) -> Vec<u8> {
        let array = |cells| Arc::new(StringArray::from_iter_values(cells)) as ArrayRef;
        arrow(self.columns.iter().map(|(name, cells)| (*name, array(cells))).collect())
    }
}

/// An Arrow stream whose buffers are compressed with Zstandard.
pub fn arrow(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// `body` under this `Content-Encoding`.
pub fn compress(coding: &str, body: Vec<u8>) -> Vec<u8> {
    match coding {
        "zstd" => zstd::encode_all(&body[..], 1).unwrap(),
        "gzip" => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&body).unwrap();
            gzip.finish().unwrap()
        }
        _ => body,
    }
}
