//! The commands that move data in and out, each timed as a whole process.

use std::ffi::OsStr;
use std::io::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tempfile::{NamedTempFile, TempDir};

use super::{EVENTS, Family, ITEMS, Row, Unit};
use crate::bench::Bench;
use crate::server::{self, Server};
use crate::workload::{Format, Tally, Workload};

pub const FAMILY: Family = Family { rows: &[&IMPORT_ITEMS, &IMPORT, &BACKUP, &RESTORE], run };

static IMPORT_ITEMS: Row = Row::new("import-items", "`hotlist import` of all items, from NDJSON", ITEMS);
static IMPORT: Row = Row::new("import", "`hotlist import` of a CSV of 10 M events", EVENTS);
static BACKUP: Row = Row::new("backup", "`hotlist backup` of that server", Unit::Seconds);
static RESTORE: Row = Row::new("restore", "`hotlist restore` of that backup, to SQLite", Unit::Seconds);

fn run(bench: &Bench) -> Result<()> {
    let (server, workload) = (Server::empty(bench, &[])?, &bench.workload);
    server.block_actors()?;
    let import = |row: &'static Row, flag: &str, file: NamedTempFile, rows: usize| -> Result<()> {
        let arguments = ["import", "--url", server.process.url(), flag].map(OsStr::new);
        let seconds =
            server.timed(row.name, || hotlist(arguments.into_iter().chain([file.path().as_ref()])))?;
        bench.ours(row, rows as f64 / seconds);
        Ok(())
    };

    let mut items = NamedTempFile::with_suffix(".ndjson")?;
    items.write_all(&workload.item_bodies(Format::Ndjson).collect::<Vec<_>>().concat())?;
    import(&IMPORT_ITEMS, "--items", items, workload.site.items as usize)?;
    let (events, rows) = events_file(workload, bench.scaled(153), &mut server.tally.lock())?;
    import(&IMPORT, "--events", events, rows)?;
    server.check_totals()?;

    let directory = TempDir::new()?;
    let (backup, restored) = (directory.path().join("backup.db"), directory.path().join("restored"));
    let store = server.store_arguments();
    let arguments =
        ["backup".as_ref(), backup.as_os_str()].into_iter().chain(store.iter().map(AsRef::as_ref));
    bench.ours(&BACKUP, hotlist(arguments)?);
    bench.remark(&BACKUP, Unit::Bytes.show(backup.metadata()?.len() as f64));
    let data = ["--data".as_ref(), restored.as_os_str()];
    bench.ours(&RESTORE, hotlist(["restore".as_ref(), backup.as_os_str()].into_iter().chain(data))?);
    let (found, expected) = (
        Server::empty(bench, &data.map(|word| word.to_str().unwrap_or_default()))?.status()?,
        server.status()?,
    );
    ensure!((found.items, found.events) == (expected.items, expected.events), "the restored store differs");
    Ok(())
}

/// Runs a command, and says how many seconds it took.
fn hotlist<'a>(arguments: impl Iterator<Item = &'a OsStr>) -> Result<f64> {
    let start = Instant::now();
    crate::peers::output(Command::new(server::binary()?).args(arguments))?;
    Ok(start.elapsed().as_secs_f64())
}

/// A CSV of the workload's first batches, which are added to `tally`, and its number of rows.
pub fn events_file(workload: &Workload, batches: usize, tally: &mut Tally) -> Result<(NamedTempFile, usize)> {
    let (mut file, mut rows) = (NamedTempFile::with_suffix(".csv")?, 0);
    file.write_all(workload.csv_header().as_bytes())?;
    for batch in (0..batches).map(|serial| workload.batch(serial, crate::workload::ARROW_ROWS)) {
        tally.add(&batch);
        rows += batch.items.len();
        file.write_all(workload.csv_rows(&batch).as_bytes())?;
    }
    Ok((file, rows))
}
