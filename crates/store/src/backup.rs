//! Backups. One is a single SQLite file with the store's own tables, whichever database it is of.

use std::io::ErrorKind;
use std::path::Path;

use hotlist_model::{Code, Error, Result, limits};
use tempfile::TempPath;

use crate::pool::{Argument, Backend, Pool, Session};
use crate::sqlite::{DATABASE_FILE, io_error};
use crate::{Entry, Location, Position, blob, checkpoint, checksum, log, postgres, schema, sqlite};

const COPY_BYTES: usize = 8 * limits::TRANSACTION_BYTES;

/// What a backup holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    pub head: Position,
    pub bytes: u64,
}

/// Copies the store as it is at one instant, while servers go on using it, and checks all that it
/// copies. The file appears whole or not at all. `progress` is told the bytes copied so far.
pub async fn back_up(
    from: &Location,
    file: &Path,
    overwrite: bool,
    progress: impl Fn(u64),
) -> Result<Copied> {
    if !overwrite && file.exists() {
        return Err(occupied().at(file.display()));
    }
    let source = match from {
        Location::Directory(directory) => {
            let within =
                |file: &Path| Some(folder(file).canonicalize().ok()? == directory.canonicalize().ok()?);
            if within(file) == Some(true) {
                return Err(Error::invalid("keep a backup outside the data directory").at(file.display()));
            }
            reading(&directory.join(DATABASE_FILE))
        }
        Location::Url(url) => postgres::Hosts::parse(url).map(Backend::Postgres),
    };
    let source = Source { pool: single(source.map_err(|error| error.at(from))?), name: from.to_string() };
    let (partial, copied) = source.copy_beside(file, progress).await?;
    finish(partial, file, overwrite).map(|()| copied)
}

/// Makes the store what the backup holds, or leaves it as it was.
pub async fn restore(file: &Path, to: &Location, overwrite: bool, progress: impl Fn(u64)) -> Result<Copied> {
    let name = file.display().to_string();
    let source = Source { pool: single(reading(file).map_err(|error| error.at(&name))?), name };
    match to {
        Location::Directory(path) => {
            let _lock = sqlite::Directory::lock(path).map_err(|error| error.at(to))?;
            let database = path.join(DATABASE_FILE);
            if !overwrite && database.metadata().map_err(io_error)?.len() > 0 {
                return Err(occupied().at(to));
            }
            let (partial, copied) = source.copy_beside(&database, progress).await?;
            // SQLite would apply the old database's write-ahead log to the new one.
            for suffix in ["-wal", "-shm"] {
                match std::fs::remove_file(path.join(format!("{DATABASE_FILE}{suffix}"))) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(io_error(error).at(to)),
                    _ => {}
                }
            }
            finish(partial, &database, true).map(|()| copied)
        }
        Location::Url(url) => {
            let pool = single(Backend::Postgres(postgres::Hosts::parse(url).map_err(|error| error.at(to))?));
            let mut target = pool.session().await?;
            clear(&mut target, overwrite).await.map_err(|error| error.at(to))?;
            source.copy(target, progress).await
        }
    }
}

/// Begins the transaction that replaces what is in PostgreSQL.
async fn clear(target: &mut Session<'_>, overwrite: bool) -> Result<()> {
    target.begin().await?;
    target.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'").await?;
    schema::lock(target).await?;
    match schema::exists(target).await? {
        false => Ok(()),
        true if overwrite => target.execute(schema::DROP_POSTGRES).await.map(drop),
        true => Err(occupied()),
    }
}

struct Source {
    pool: Pool,
    name: String,
}

impl Source {
    /// Copies to a private file in the same folder as `file`, which is deleted on drop.
    async fn copy_beside(&self, file: &Path, progress: impl Fn(u64)) -> Result<(TempPath, Copied)> {
        let partial =
            tempfile::Builder::new().prefix("hotlist-").suffix(".partial").tempfile_in(folder(file));
        let partial = partial.map_err(|error| io_error(error).at(file.display()))?.into_temp_path();
        let pool = single(Backend::File(sqlite::filling(&partial).into()));
        let mut target = pool.session().await?;
        target.begin().await?;
        let copied = self.copy(target, progress).await;
        pool.close().await;
        Ok((partial, copied?))
    }

    /// Fills and commits `target`, which is an open transaction on a database with no tables.
    async fn copy(&self, mut target: Session<'_>, progress: impl Fn(u64)) -> Result<Copied> {
        let copy = async {
            let mut source = self.pool.session().await?;
            source.begin_snapshot().await?;
            if !schema::exists(&mut source).await? {
                return Err(no_data());
            }
            // A copy keeps the format of its source. The server that opens it upgrades it.
            schema::create(&mut target, schema::format(&mut source).await?).await?;

            let mut bytes = 0;
            let mut count = |more: usize| {
                bytes += more as u64;
                progress(bytes);
            };
            let head = copy_log(&mut source, &mut target, &mut count).await?;
            copy_blobs(&mut source, &mut target, &mut count).await?;
            for checkpoint in checkpoint::list(&mut source).await? {
                let (seq, manifest) = (checkpoint.seq, checkpoint.manifest.0);
                target.execute(format!("INSERT INTO hotlist_checkpoints VALUES ({seq}, {manifest})")).await?;
            }
            source.commit().await?;
            target.commit().await?;
            Ok(Copied { head, bytes })
        };
        let copied = copy.await.map_err(|error| error.at(format_args!("copying {}", self.name)));
        self.pool.close().await;
        copied
    }
}

async fn copy_log(
    source: &mut Session<'_>,
    target: &mut Session<'_>,
    mut count: impl FnMut(usize),
) -> Result<Position> {
    let (head, _) = log::head(source).await?;
    let mut last = Position::default();
    while last.seq < head.seq {
        let entries = log::select(source, last.seq, head.seq, COPY_BYTES).await?;
        let broken = |seq| Code::Damaged.error(format_args!("the log is broken after entry {seq}"));
        if entries.is_empty() {
            return Err(broken(last.seq));
        }
        for entry in &entries {
            if last.seq > 0 && (entry.position.seq, entry.previous) != (last.seq + 1, last.id) {
                return Err(broken(last.seq));
            }
            last = entry.position;
            count(entry.payload.len());
        }
        let row = |(entry, place): (&Entry, usize)| {
            let Position { seq, id } = entry.position;
            let (sum, id, previous) =
                (checksum(id, &entry.payload), id.cast_signed(), entry.previous.cast_signed());
            format!("({seq}, {id}, {previous}, {}, {sum}, ${place})", entry.time.0)
        };
        let rows = blob::join(entries.iter().zip(1..).map(row));
        let payloads: Vec<_> = entries.iter().map(|entry| Argument::Bytes(&entry.payload)).collect();
        target.run(format!("INSERT INTO hotlist_log VALUES {rows}"), &payloads).await?;
    }
    if target.is_postgres() {
        let sql = "UPDATE hotlist_head SET (seq, id, previous, time) =
            (SELECT seq, id, previous, time FROM hotlist_log ORDER BY seq DESC LIMIT 1)";
        target.execute(sql).await?;
    }
    Ok(head)
}

/// Nothing in the snapshot refers to an unnamed blob, so those are left behind.
async fn copy_blobs(
    source: &mut Session<'_>,
    target: &mut Session<'_>,
    mut count: impl FnMut(usize),
) -> Result<()> {
    let mut after = 0;
    loop {
        let sql = format!(
            "SELECT id, named_by FROM hotlist_blobs WHERE id > {after} AND named_by IS NOT NULL ORDER BY id LIMIT {}",
            blob::BLOBS_PER_STATEMENT
        );
        let rows = source.execute(sql).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        let ids = rows.iter().map(|row| blob::id(row, 0)).collect::<Result<Vec<_>>>()?;
        let blobs = blob::select(source, &ids).await?;
        if blobs.len() < ids.len() {
            return Err(Code::Damaged.error("a blob has lost its bytes"));
        }
        blob::insert(target, &blobs).await?;
        let names = rows.iter().map(|row| Ok(format!(" WHEN {} THEN {}", row.int(0)?, row.int(1)?)));
        let names = names.collect::<Result<String>>()?;
        target
            .execute(format!("UPDATE hotlist_blobs SET named_by = CASE id{names} END WHERE id > {after}"))
            .await?;
        count(blobs.iter().map(|(_, bytes)| bytes.len()).sum());
        after = last.int(0)?;
    }
}

fn finish(partial: TempPath, file: &Path, overwrite: bool) -> Result<()> {
    let moved = if overwrite { partial.persist(file) } else { partial.persist_noclobber(file) };
    let synced = moved.map_err(|failure| failure.error).and_then(|()| sqlite::sync_directory(folder(file)));
    synced.map_err(|error| io_error(error).at(file.display()))
}

fn reading(file: &Path) -> Result<Backend> {
    match file.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Backend::File(sqlite::reading(file).into())),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error(error)),
        _ => Err(no_data()),
    }
}

fn single(backend: Backend) -> Pool {
    Pool::new(backend.into(), 1)
}

fn folder(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn occupied() -> Error {
    Code::Conflict.error("there is data here already; add --overwrite to replace it")
}

fn no_data() -> Error {
    Code::NotFound.error("there is no hotlist data here")
}
