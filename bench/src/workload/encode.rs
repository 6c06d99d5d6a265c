//! Events in each format that hotlist reads.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow_ipc::writer::StreamWriter;

use super::{Batch, KINDS, Workload, scramble};

const IDS_A_BATCH: usize = 40_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Arrow,
    Csv,
    /// An array, or an object for one event.
    Json,
    Ndjson,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Arrow => "application/vnd.apache.arrow.stream",
            Self::Csv => "text/csv",
            Self::Json => "application/json",
            Self::Ndjson => "application/x-ndjson",
        }
    }
}

impl Workload {
    pub fn encode(&self, batch: &Batch, format: Format) -> Vec<u8> {
        match format {
            Format::Arrow => {
                let columns = self.columns(batch);
                let mut bytes = Vec::with_capacity(columns.get_array_memory_size());
                arrow_stream([columns], &mut bytes).expect("memory takes any write");
                bytes
            }
            Format::Csv => (self.csv_header().to_owned() + &self.csv_rows(batch)).into(),
            Format::Json if batch.items.len() > 1 => format!("[{}]", self.json_rows(batch, ',')).into(),
            Format::Json | Format::Ndjson => self.json_rows(batch, '\n').into(),
        }
    }

    pub fn columns(&self, batch: &Batch) -> RecordBatch {
        let kinds = Int8Array::from_iter_values(batch.kinds.iter().map(|kind| kind.0 as i8));
        let kinds = DictionaryArray::new(kinds, Arc::new(StringArray::from_iter_values(KINDS)));
        let mut columns: Vec<(_, ArrayRef)> = vec![
            ("item", self.naming.column(batch.items.iter().map(|&item| self.item_number(item)))),
            ("kind", Arc::new(kinds)),
            ("actor", self.naming.column(batch.actors.iter().map(|&actor| actor.into()))),
        ];
        if self.late {
            columns.push(("at", Arc::new(Int64Array::from(batch.ats.clone()))));
        }
        RecordBatch::try_from_iter(columns).expect("the columns are equally long")
    }

    /// An Arrow stream of `count` different ids, in one column with this `name`.
    pub fn id_stream(&self, name: &str, count: usize) -> anyhow::Result<Vec<u8>> {
        let batches = (0..count).step_by(IDS_A_BATCH).flat_map(|start| {
            let numbers = (start..count.min(start + IDS_A_BATCH)).map(|n| scramble(n as u32));
            RecordBatch::try_from_iter([(name, self.naming.column(numbers))])
        });
        let mut stream = Vec::new();
        arrow_stream(batches, &mut stream).map(|()| stream)
    }

    pub fn csv_header(&self) -> &'static str {
        if self.late { "item,kind,actor,at\n" } else { "item,kind,actor\n" }
    }

    pub fn csv_rows(&self, batch: &Batch) -> String {
        let mut out = String::new();
        for (row, &item) in batch.items.iter().enumerate() {
            self.naming.with_text(self.item_number(item), |id| out.push_str(id));
            out.extend([",", KINDS[batch.kinds[row].index()], ","]);
            self.naming.with_text(batch.actors[row].into(), |id| out.push_str(id));
            if let Some(&at) = batch.ats.get(row) {
                out.extend([",", itoa::Buffer::new().format(at)]);
            }
            out.push('\n');
        }
        out
    }

    fn json_rows(&self, batch: &Batch, separator: char) -> String {
        let mut out = String::new();
        for (row, &item) in batch.items.iter().enumerate() {
            out.push_str(r#"{"item":"#);
            self.naming.write_json(self.item_number(item), &mut out);
            out.extend([r#","kind":""#, KINDS[batch.kinds[row].index()], r#"","actor":"#]);
            self.naming.write_json(batch.actors[row].into(), &mut out);
            if let Some(&at) = batch.ats.get(row) {
                out.extend([r#","at":"#, itoa::Buffer::new().format(at)]);
            }
            out.extend(['}', separator]);
        }
        out.pop();
        out
    }
}

/// Writes batches that have the same columns as one Arrow stream.
pub fn arrow_stream(batches: impl IntoIterator<Item = RecordBatch>, out: impl Write) -> anyhow::Result<()> {
    let mut batches = batches.into_iter().peekable();
    let Some(first) = batches.peek() else { return Ok(()) };
    let mut writer = StreamWriter::try_new(out, &first.schema())?;
    batches.try_for_each(|batch| writer.write(&batch))?;
    Ok(writer.finish()?)
}
