//! ClickHouse and DuckDB, through the scripts in `bench/peers`.

use std::ffi::OsStr;
use std::io::BufWriter;
use std::process::Command;

use anyhow::Result;
use arrow_array::RecordBatch;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::workload::{ARROW_ROWS, Workload, arrow_stream};

pub const CLICKHOUSE_INGEST: &str = include_str!("../../peers/clickhouse_ingest.py");
pub const DUCKDB_TOP: &str = include_str!("../../peers/duckdb_top.py");

/// What [`CLICKHOUSE_INGEST`] prints.
#[derive(Deserialize)]
pub struct Ingested {
    pub version: String,
    pub seconds: f64,
    pub events: usize,
    pub commits: usize,
}

/// What [`DUCKDB_TOP`] prints.
#[derive(Deserialize)]
pub struct Ranked {
    pub version: String,
    pub seconds: f64,
    pub top: Vec<(String, f64)>,
}

pub fn run<T: DeserializeOwned>(script: &str, arguments: &[&dyn AsRef<OsStr>]) -> Result<T> {
    let mut command = Command::new(super::program("python", "python3")?);
    let printed = super::output(command.args(["-c", script]).args(arguments))?;
    crate::wire::http::parse(printed.as_bytes())
}

/// The workload's first batches, in a file.
pub fn events_file(workload: &Workload, batches: usize) -> Result<NamedTempFile> {
    arrow_file((0..batches).map(|serial| workload.columns(&workload.batch(serial, ARROW_ROWS))))
}

pub fn arrow_file(batches: impl IntoIterator<Item = RecordBatch>) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    arrow_stream(batches, BufWriter::new(&file))?;
    // Or the peer's own syncs could wait behind it.
    file.as_file().sync_all()?;
    Ok(file)
}
