//! The store's part in an upgrade: stopping old nodes, and changing the format in one transaction.

use bytes::Bytes;
use hotlist_model::{BlobId, Code, Result};

use crate::{Append, Checkpoint, FORMAT, Position, Store, blob, log, schema};

/// Every entry begins with its format. The constraint stays, in case an old node was only frozen.
const FENCE: &str = "ALTER TABLE hotlist_log DROP CONSTRAINT IF EXISTS this_hotlist_is_too_old,
    ADD CONSTRAINT this_hotlist_is_too_old CHECK (get_byte(payload, 0) > 1) NOT VALID";

impl Store {
    /// The format of the data, which is at most [`FORMAT`].
    pub async fn format(&self) -> Result<i64> {
        schema::format(&mut self.0.readers.session().await?).await
    }

    /// Makes every append of format 1 fail. A directory needs none of this, as it serves one process.
    pub async fn fence_old_nodes(&self) -> Result<()> {
        let mut session = self.0.writer.session().await?;
        if session.is_postgres() {
            session.begin().await?;
            session.execute(FENCE).await?;
        }
        session.commit().await
    }

    /// Appends an entry with this id and payload after `head`, and makes `checkpoint` the only one, with
    /// `staged` as its blobs. It is a conflict if the log has moved on, or the format is current already.
    pub async fn upgrade(
        &self,
        head: Position,
        (id, payload): (u64, Bytes),
        checkpoint: Checkpoint,
        staged: Vec<BlobId>,
    ) -> Result<()> {
        let mut session = self.0.writer.session().await?;
        session.begin().await?;
        schema::lock(&mut session).await?;
        if session.is_postgres() {
            // This waits out an old node that is publishing a checkpoint. One that tries later finds that its
            // entries are gone. On SQLite the next trim deletes them, in smaller transactions.
            session.execute("TRUNCATE hotlist_log").await?;
        }
        if schema::format(&mut session).await? == FORMAT || log::head(&mut session).await?.0 != head {
            return Err(Code::Conflict.error("the store has changed since it was read"));
        }
        log::insert(&mut session, &Append { id, payload, ..Append::default() }).await?;
        blob::name(&mut session, staged).await?;
        let (seq, manifest) = (checkpoint.seq, checkpoint.manifest.0);
        let sql = format!(
            "DELETE FROM hotlist_checkpoints; INSERT INTO hotlist_checkpoints VALUES ({seq}, {manifest});
            UPDATE hotlist_store SET format = {FORMAT}, claimant = 0"
        );
        session.execute(sql).await?;
        session.commit().await
    }
}
