//! What is particular to SQLite: the directory, its free space, and emptying the write-ahead log.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hotlist_model::{Code, Error, Result};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection};

use crate::Store;

pub const DATABASE_FILE: &str = "hotlist.db";
const LOCK_FILE: &str = "lock";

/// A slow disk is worth waiting for, as there is nothing to fail over to.
pub const CALL_TIME_MAX: Duration = Duration::from_secs(60);
/// A small commit syncs a whole page, and a large one pays two system calls for each.
const PAGE_BYTES: u64 = 16 << 10;
/// The write-ahead log is moved into the database once it holds about this much. Commits wait
/// behind the sync of what is moved: 50 ms for 32 MB.
const WAL_BYTES: u64 = 4 << 20;
/// Its file is cut back to this after a burst. Writing over a file is quicker than growing it.
const WAL_FILE_BYTES: u64 = 64 << 20;
/// Left free for the write-ahead log, and the writes that shrink the state.
const RESERVE_BYTES: u64 = 256 << 20;

pub struct Directory {
    path: PathBuf,
    lock: File,
    /// Roughly what has been written since the write-ahead log last began again.
    wal_bytes: AtomicU64,
    emptying_wal: AtomicBool,
    /// The database's free pages, which it fills before it grows.
    reusable_bytes: AtomicU64,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self> {
        let lock = create(path).map_err(io_error)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(Code::Conflict.error("another hotlist process is using this directory"));
            }
            Err(TryLockError::Error(error)) => return Err(io_error(error)),
        }
        // SQLite gives its other files the permissions of this one. It is not opened if it exists,
        // since closing a file drops every lock that SQLite holds on it in this process.
        if !path.join(DATABASE_FILE).exists() {
            private_file(&path.join(DATABASE_FILE)).map_err(io_error)?;
        }
        Ok(Self {
            path: std::path::absolute(path).map_err(io_error)?,
            lock,
            wal_bytes: 0.into(),
            emptying_wal: false.into(),
            reusable_bytes: 0.into(),
        })
    }

    pub fn unlock(&self) {
        self.lock.unlock().ok();
    }

    pub async fn connect(&self) -> Result<SqliteConnection> {
        options(&self.path).connect().await.map_err(error)
    }

    pub fn has_room(&self, checkpoint_bytes: u64) -> bool {
        // A file system that cannot tell is left to refuse the write itself.
        let Ok(disk) = fs4::statvfs(&self.path) else { return true };
        let (free, reserve) = (disk.available_space(), RESERVE_BYTES.min(disk.total_space() / 4));
        // The write-ahead log has no use for the database's free pages.
        free >= reserve / 8 && free + self.reusable_bytes.load(Relaxed) >= reserve + checkpoint_bytes
    }
}

impl Store {
    /// Notes a commit of `bytes`, and starts to empty the write-ahead log when that is due.
    pub(crate) fn wrote(&self, bytes: usize) {
        let Some(directory) = self.directory() else { return };
        let bytes = bytes as u64 + PAGE_BYTES;
        let reusable = directory.reusable_bytes.load(Relaxed);
        directory.reusable_bytes.store(reusable.saturating_sub(bytes), Relaxed);
        if directory.wal_bytes.fetch_add(bytes, Relaxed) + bytes >= WAL_BYTES {
            self.empty_wal_soon();
        }
    }

    pub(crate) fn empty_wal_soon(&self) {
        if self.directory().is_some_and(|directory| !directory.emptying_wal.swap(true, Relaxed)) {
            let store = self.clone();
            self.0.runtime.spawn(async move {
                let Some(directory) = store.directory() else { return };
                if let Err(error) = store.empty_wal(directory).await {
                    tracing::debug!(%error, "cannot empty the write-ahead log");
                }
                directory.emptying_wal.store(false, Relaxed);
            });
        }
    }

    /// Left to itself, SQLite makes one unlucky commit copy the whole log. Here the bulk is copied
    /// beside the writer. But the log only begins again once all of it is copied, so the writer
    /// waits for what it added in the meantime, and that also bounds the log's size.
    async fn empty_wal(&self, directory: &Directory) -> Result<()> {
        for _ in 0..3 {
            directory.wal_bytes.store(0, Relaxed);
            self.0.readers.session().await?.execute("PRAGMA wal_checkpoint(PASSIVE)").await?;
            if directory.wal_bytes.load(Relaxed) < WAL_BYTES / 16 {
                break;
            }
        }
        // A backup reads for longer than writes can wait. The log then grows until it is done.
        let restart = "PRAGMA busy_timeout = 20; PRAGMA wal_checkpoint(RESTART); PRAGMA busy_timeout = 5000";
        self.0.writer.session().await?.execute(restart).await?;
        directory.wal_bytes.store(0, Relaxed);
        self.count_free_pages().await
    }

    pub(crate) async fn count_free_pages(&self) -> Result<()> {
        if let Some(directory) = self.directory() {
            let pages =
                self.0.readers.session().await?.row("PRAGMA freelist_count", &[]).await?.unsigned(0)?;
            directory.reusable_bytes.store(pages * PAGE_BYTES, Relaxed);
        }
        Ok(())
    }
}

/// Creates the directory if need be, and opens its lock file.
fn create(path: &Path) -> io::Result<File> {
    if !path.exists() {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        // Else a power cut could take the new directory, and every synced write in it.
        sync_directory(&path.join(".."))?;
    }
    private_file(&path.join(LOCK_FILE))
}

pub fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

pub fn io_error(error: io::Error) -> Error {
    let full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    (if full { Code::StorageFull } else { Code::Unavailable }).error(error)
}

pub fn options(directory: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(directory.join(DATABASE_FILE))
        .page_size(PAGE_BYTES as u32)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        // On macOS a plain fsync stops at the drive's cache.
        .pragma("fullfsync", "ON")
        .pragma("wal_autocheckpoint", "0")
        .pragma("journal_size_limit", WAL_FILE_BYTES.to_string())
        .pragma("secure_delete", "OFF")
        .pragma("temp_store", "MEMORY")
        // A transaction that outgrows the cache writes some of its pages twice.
        .pragma("cache_size", "-4096")
        .disable_statement_logging()
}

/// Opens a file beside the server that may be writing it.
pub fn reading(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging()
}

/// Opens a new file that is thrown away unless it is finished, and so needs no journal.
pub fn filling(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .page_size(PAGE_BYTES as u32)
        .journal_mode(SqliteJournalMode::Off)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "ON")
        .disable_statement_logging()
}

pub fn error(error: sqlx::Error) -> Error {
    const CORRUPT: u32 = 11;
    const FULL: u32 = 13;
    const NOT_A_DATABASE: u32 = 26;
    let extended = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    let code = match extended.map(|code| code & 0xff) {
        Some(FULL) => Code::StorageFull,
        Some(CORRUPT | NOT_A_DATABASE) => Code::Damaged,
        _ => Code::Unavailable,
    };
    code.error(format_args!("SQLite: {error}"))
}
