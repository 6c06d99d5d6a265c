//! The tables, and the version of what is stored in them.

use hotlist_model::{Code, Result};

use crate::Store;
use crate::pool::Session;

/// The version of the bytes in the tables. The tables themselves are the same in formats 1 and 2.
pub const FORMAT: i64 = 2;

/// A blob's bytes have a table of their own, so that naming it does not rewrite them. The log
/// always holds its newest entry, which at first is an empty one at position zero.
const TABLES: &str = "
    CREATE TABLE hotlist_store (format BIGINT NOT NULL, claimant BIGINT NOT NULL, claimed_at BIGINT NOT NULL);
    CREATE TABLE hotlist_log (
        seq {key} PRIMARY KEY, id BIGINT NOT NULL, previous BIGINT NOT NULL, time BIGINT NOT NULL,
        checksum BIGINT NOT NULL, payload {bytes} NOT NULL);
    CREATE TABLE hotlist_blobs (
        id {key} PRIMARY KEY, size BIGINT NOT NULL, staged_at BIGINT NOT NULL, named_by BIGINT);
    CREATE TABLE hotlist_blob_bytes (
        id {key} PRIMARY KEY REFERENCES hotlist_blobs ON DELETE CASCADE,
        checksum BIGINT NOT NULL, bytes {bytes} NOT NULL);
    CREATE TABLE hotlist_checkpoints (seq {key} PRIMARY KEY, manifest BIGINT NOT NULL);
    INSERT INTO hotlist_log VALUES (0, 0, 0, 0, 0, '');";

/// With one writer the head is just the last entry, and a commit has one page fewer to sync.
const SQLITE: &str = "
    CREATE VIEW hotlist_head AS SELECT seq, id, previous, time FROM hotlist_log ORDER BY seq DESC LIMIT 1;";

/// The head is a row whose lock puts the appends of all nodes in order. A sequence would not do:
/// its numbers commit out of order, and a follower would skip entries. Compressing payloads would
/// cost several times what writing them does.
const POSTGRES: &str = "
    CREATE TABLE hotlist_head (seq BIGINT NOT NULL, id BIGINT NOT NULL, previous BIGINT NOT NULL, time BIGINT NOT NULL)
        WITH (vacuum_truncate = false);
    INSERT INTO hotlist_head VALUES (0, 0, 0, 0);
    ALTER TABLE hotlist_log ALTER payload SET STORAGE EXTERNAL,
        SET (vacuum_truncate = false, toast.vacuum_truncate = false);
    ALTER TABLE hotlist_blob_bytes ALTER bytes SET STORAGE EXTERNAL;";

pub const DROP_POSTGRES: &str = "DROP TABLE IF EXISTS
    hotlist_store, hotlist_head, hotlist_log, hotlist_blob_bytes, hotlist_blobs, hotlist_checkpoints";

impl Store {
    pub(crate) async fn create_or_check(&self) -> Result<()> {
        let mut session = self.0.writer.session().await?;
        session.begin().await?;
        lock(&mut session).await?;
        if !exists(&mut session).await? {
            create(&mut session, FORMAT).await?;
        }
        format(&mut session).await?;
        set_replica_identities(&mut session).await?;
        // The last process to use a directory has gone, and with it its claim and what it staged.
        if !session.is_postgres() {
            session.execute("UPDATE hotlist_store SET claimant = 0").await?;
        }
        if !self.is_shared() {
            session.execute("DELETE FROM hotlist_blobs WHERE named_by IS NULL").await?;
        }
        session.commit().await?;
        self.empty_wal_soon();
        self.count_free_pages().await
    }
}

/// Nodes may start together on an empty database. The number spells "hotlist".
pub async fn lock(session: &mut Session<'_>) -> Result<()> {
    if session.is_postgres() {
        session.execute("SELECT pg_advisory_xact_lock(29395943403647860)").await?;
    }
    Ok(())
}

pub async fn create(session: &mut Session<'_>, format: i64) -> Result<()> {
    let (key, bytes, rest) =
        if session.is_postgres() { ("BIGINT", "BYTEA", POSTGRES) } else { ("INTEGER", "BLOB", SQLITE) };
    let tables = TABLES.replace("{key}", key).replace("{bytes}", bytes);
    session.execute(format!("{tables}{rest} INSERT INTO hotlist_store VALUES ({format}, 0, 0)")).await?;
    set_replica_identities(session).await
}

/// PostgreSQL refuses to update a table that is in a publication and has no replica identity, and these
/// two have no primary key to serve as one. Altering a table locks it, so that is done only once.
async fn set_replica_identities(session: &mut Session<'_>) -> Result<()> {
    for table in ["hotlist_head", "hotlist_store"] {
        let lacks = format!(
            "SELECT 1 FROM pg_class
            WHERE oid = '{table}'::regclass AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')"
        );
        if session.is_postgres() && !session.execute(lacks).await?.is_empty() {
            session.execute(format!("ALTER TABLE {table} REPLICA IDENTITY FULL")).await?;
        }
    }
    Ok(())
}

pub async fn exists(session: &mut Session<'_>) -> Result<bool> {
    let sql = if session.is_postgres() {
        "SELECT 1 FROM pg_class WHERE relname = 'hotlist_store' AND pg_table_is_visible(oid)"
    } else {
        "SELECT 1 FROM sqlite_schema WHERE name = 'hotlist_store'"
    };
    Ok(!session.execute(sql).await?.is_empty())
}

/// The store's format, unless that is newer than this version knows.
pub async fn format(session: &mut Session<'_>) -> Result<i64> {
    match session.row("SELECT format FROM hotlist_store", &[]).await?.int(0)? {
        format @ 1..=FORMAT => Ok(format),
        format => Err(Code::Damaged.error(format_args!(
            "the data is in format {format}, and this hotlist reads format {FORMAT}; run a newer version"
        ))),
    }
}
