//! Immutable blobs. One is first staged, then named by the entry or checkpoint that refers to it.

use std::collections::HashMap;
use std::num::NonZeroU64;

use bytes::Bytes;
use hotlist_model::{BlobId, Code, Result, Timestamp};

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
        let now = now(session);
        let rows = join(blobs.iter().map(|(id, bytes)| format!("({}, {}, {now}, NULL)", id.0, bytes.len())));
        session.execute(format!("INSERT INTO hotlist_blobs VALUES {rows} ON CONFLICT DO NOTHING")).await?;

        let row = |((id, bytes), place): (&(BlobId, Bytes), usize)| {
            format!("({}, {}, ${place})", id.0, checksum(id.0.get(), bytes))
        };
        let rows = join(blobs.iter().zip(1..).map(row));
        let arguments: Vec<_> = blobs.iter().map(|(_, bytes)| Argument::Bytes(bytes)).collect();
        let sql = format!("INSERT INTO hotlist_blob_bytes VALUES {rows} ON CONFLICT DO NOTHING");
        session.run(sql, &arguments).await?;
    }
    Ok(())
}

/// Names the blobs at the head of the log.
pub(crate) async fn name(session: &mut Session<'_>, mut ids: Vec<BlobId>) -> Result<()> {
    ids.sort_unstable();
    ids.dedup();
    for ids in ids.chunks(NAMES_PER_STATEMENT) {
        let sql = format!(
            "UPDATE hotlist_blobs SET named_by = (SELECT seq FROM hotlist_head) WHERE id IN ({}) RETURNING id",
            list(ids)
        );
        if session.execute(sql).await?.len() < ids.len() {
            return Err(Code::Unavailable.error("data that was staged for this write is gone; send it again"));
        }
    }
    Ok(())
}

/// An expression for the time that all users of the store go by.
pub(crate) fn now(session: &Session) -> String {
    if session.is_postgres() { postgres::NOW.into() } else { Timestamp::now().0.to_string() }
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
