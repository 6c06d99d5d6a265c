//! Immutable blobs. One is first staged, then named by the entry or checkpoint that refers to it.

use std::collections::HashMap;
use std::num::NonZeroU64;

use bytes::Bytes;
use hotlist_model::{BlobId, Code, Result};

use crate::pool::{Argument, Row, Session};
use crate::{Store, checksum, postgres, verified};

/// A blob can be a megabyte, so this bounds what one statement carries.
pub(crate) const BLOBS_PER_STATEMENT: usize = 64;
const NAMES_PER_STATEMENT: usize = 4096;

impl Store {
    /// Writes a blob that nothing names yet. Appends that are waiting go first.
    pub async fn stage(&self, id: BlobId, bytes: Bytes) -> Result<()> {
        self.stage_all(&[(id, bytes)]).await
    }

    /// Stages several blobs in one transaction.
    pub async fn stage_all(&self, blobs: &[(BlobId, Bytes)]) -> Result<()> {
        let (_turn, mut session) = self.begin_chore().await?;
        insert(&mut session, blobs).await?;
        session.commit().await?;
        self.wrote(blobs.iter().map(|(_, bytes)| bytes.len()).sum());
        Ok(())
    }

    /// Deletes those of the blobs that are still unnamed.
    pub async fn discard(&self, ids: &[BlobId]) -> Result<()> {
        for ids in ids.chunks(BLOBS_PER_STATEMENT) {
            self.delete_blobs(ids, "named_by IS NULL").await?;
        }
        Ok(())
    }

    /// The blobs in the order asked for, named or not.
    pub async fn blobs(&self, ids: &[BlobId]) -> Result<Vec<Option<Bytes>>> {
        let mut found = HashMap::with_capacity(ids.len());
        for ids in ids.chunks(BLOBS_PER_STATEMENT) {
            let mut session = self.0.readers.session().await?;
            session.begin_single().await?;
            found.extend(select(&mut session, ids).await?);
            session.commit().await?;
        }
        Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
    }

    /// The sum of the sizes of those of the blobs that have more than `bytes_min`.
    pub async fn large_blob_bytes(&self, ids: &[BlobId], bytes_min: usize) -> Result<usize> {
        let sql =
            format!("SELECT size FROM hotlist_blobs WHERE id IN ({}) AND size > {bytes_min}", list(ids));
        let rows = self.0.readers.session().await?.execute(sql).await?;
        rows.iter().map(|row| Ok(row.unsigned(0)? as usize)).sum()
    }

    /// The condition is tested under each row's lock, so a blob that has just been named stays.
    pub(crate) async fn delete_blobs(&self, ids: &[BlobId], condition: &str) -> Result<()> {
        let (_turn, mut session) = self.begin_chore().await?;
        session
            .execute(format!("DELETE FROM hotlist_blobs WHERE id IN ({}) AND ({condition})", list(ids)))
            .await?;
        session.commit().await?;
        self.wrote(0);
        Ok(())
    }
}

pub(crate) async fn select(session: &mut Session<'_>, ids: &[BlobId]) -> Result<Vec<(BlobId, Bytes)>> {
    // With arguments PostgreSQL answers in binary; without, it would spell the bytes in hex.
    let arguments: Vec<Argument> = ids.iter().map(|id| id.0.get().into()).collect();
    let places = join((1..=ids.len()).map(|place| format!("${place}")));
    let sql = format!("SELECT id, checksum, bytes FROM hotlist_blob_bytes WHERE id IN ({places})");
    let rows = session.run(sql, &arguments).await?;
    let blob = |row: Row| {
        let id = id(&row, 0)?;
        let bytes = verified(id.0.get(), row.bytes(2)?, row.int(1)?);
        Ok((id, bytes.map_err(|error| error.at(format_args!("blob {}", id.0)))?))
    };
    rows.into_iter().map(blob).collect()
}

/// A blob that is there already is left alone, so a write that failed can be repeated.
pub(crate) async fn insert(session: &mut Session<'_>, blobs: &[(BlobId, Bytes)]) -> Result<()> {
    for blobs in blobs.chunks(BLOBS_PER_STATEMENT) {
        let mut arguments = Vec::new();
        let sql = insertion(session, blobs, "NULL", &mut arguments);
        session.run(sql, &arguments).await?;
    }
    Ok(())
}

/// The SQL that inserts `blobs` in one call, with `named_by` as an expression. It adds to `arguments`.
pub(crate) fn insertion<'a>(
    session: &Session,
    blobs: &'a [(BlobId, Bytes)],
    named_by: &str,
    arguments: &mut Vec<Argument<'a>>,
) -> String {
    let (now, mut listed, mut stored) = (now(session), Vec::new(), Vec::new());
    for (id, bytes) in blobs {
        let (id, size) = (id.0.get(), bytes.len() as u64);
        let values = [id.into(), size.into(), Argument::Int(checksum(id, bytes)), Argument::Bytes(bytes)];
        let [id, size, checksum, bytes] = values.map(|value| {
            arguments.push(value);
            arguments.len()
        });
        listed.push(format!("(${id}, ${size}, {now}, {named_by})"));
        stored.push(format!("(${id}, ${checksum}, ${bytes})"));
    }
    let list = format!(
        "INSERT INTO hotlist_blobs VALUES {}
        ON CONFLICT (id) DO UPDATE SET named_by = excluded.named_by WHERE excluded.named_by IS NOT NULL",
        listed.join(",")
    );
    let store = format!("INSERT INTO hotlist_blob_bytes VALUES {} ON CONFLICT DO NOTHING", stored.join(","));
    if session.is_postgres() {
        format!("WITH listed AS ({list}) {store}")
    } else {
        format!("{list}; {store}")
    }
}

/// An expression for the `seq` of the last entry.
pub(crate) const HEAD_SEQ: &str = "(SELECT seq FROM hotlist_head)";

/// Names the blobs at the head of the log.
pub(crate) async fn name(session: &mut Session<'_>, mut ids: Vec<BlobId>) -> Result<()> {
    ids.sort_unstable();
    ids.dedup();
    for ids in ids.chunks(NAMES_PER_STATEMENT) {
        let sql = format!(
            "UPDATE hotlist_blobs SET named_by = {HEAD_SEQ} WHERE id IN ({}) RETURNING id",
            list(ids)
        );
        if session.execute(sql).await?.len() < ids.len() {
            return Err(Code::Unavailable.error("data that was staged for this write is gone; send it again"));
        }
    }
    Ok(())
}

/// An expression for the time that all users of the store go by.
pub(crate) fn now(session: &Session) -> &'static str {
    if session.is_postgres() { postgres::NOW } else { "CAST(unixepoch('subsec') * 1000 AS INTEGER)" }
}

pub(crate) fn id(row: &Row, column: usize) -> Result<BlobId> {
    NonZeroU64::new(row.unsigned(column)?).map(BlobId).ok_or_else(|| Code::Damaged.error("a blob has no id"))
}

fn list(ids: &[BlobId]) -> String {
    join(ids.iter().map(|id| id.0.to_string()))
}

pub(crate) fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(",")
}
