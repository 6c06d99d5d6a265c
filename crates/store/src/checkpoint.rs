//! The list of checkpoints, and the claim to write the next.

use hotlist_model::{BlobId, Code, Duration, Result};

use crate::pool::Session;
use crate::{Position, Store, blob};

/// A claim only saves work: two checkpoints at once would both be sound.
const CLAIM_LIFE: Duration = Duration::minutes(1);

/// The state after the entry `seq`, as described by a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub seq: u64,
    pub manifest: BlobId,
}

impl Store {
    /// Newest first.
    pub async fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        list(&mut self.0.readers.session().await?).await
    }

    /// Claims the next checkpoint, unless another node has. A claim lapses after a minute; its
    /// holder renews it by claiming again.
    pub async fn claim_checkpoint(&self) -> Result<bool> {
        let (_turn, mut session) = self.begin_chore().await?;
        let (claimant, now, life) = (self.0.claimant, blob::now(&session), CLAIM_LIFE.0);
        let sql = format!(
            "UPDATE hotlist_store SET claimant = {claimant}, claimed_at = {now}
            WHERE claimant IN (0, {claimant}) OR abs({now} - claimed_at) > {life} RETURNING claimant"
        );
        let claimed = !session.execute(sql).await?.is_empty();
        session.commit().await?;
        Ok(claimed)
    }

    /// Names the manifest and `staged` at the head, frees the claim, and keeps the newest two.
    /// `last` is the last entry that went into the checkpoint, and must still be in the log: after
    /// a failover or a restore, a checkpoint of another history would have the wrong blobs trimmed.
    pub async fn publish(&self, checkpoint: Checkpoint, staged: &[BlobId], last: Position) -> Result<()> {
        let (_turn, mut session) = self.begin_chore().await?;
        let sql =
            format!("SELECT 1 FROM hotlist_log WHERE seq = {} AND id = {}", last.seq, last.id.cast_signed());
        if session.execute(sql).await?.is_empty() {
            return Err(Code::Conflict.error("the checkpoint is of entries that are no longer in the log"));
        }
        blob::name(&mut session, [staged, &[checkpoint.manifest]].concat()).await?;
        let (seq, manifest, claimant) = (checkpoint.seq, checkpoint.manifest.0, self.0.claimant);
        let sql = format!(
            "UPDATE hotlist_store SET claimant = 0 WHERE claimant = {claimant};
            INSERT INTO hotlist_checkpoints VALUES ({seq}, {manifest})
                ON CONFLICT (seq) DO UPDATE SET manifest = excluded.manifest;
            DELETE FROM hotlist_checkpoints
                WHERE seq NOT IN (SELECT seq FROM hotlist_checkpoints ORDER BY seq DESC LIMIT 2)"
        );
        session.execute(sql).await?;
        session.commit().await
    }

    /// Takes a damaged checkpoint off the list, so that it does not count as one of the two.
    pub async fn withdraw(&self, checkpoint: Checkpoint) -> Result<()> {
        let (_turn, mut session) = self.begin_chore().await?;
        session
            .execute(format!("DELETE FROM hotlist_checkpoints WHERE manifest = {}", checkpoint.manifest.0))
            .await?;
        session.commit().await
    }
}

pub(crate) async fn list(session: &mut Session<'_>) -> Result<Vec<Checkpoint>> {
    let rows = session.execute("SELECT seq, manifest FROM hotlist_checkpoints ORDER BY seq DESC").await?;
    rows.iter().map(|row| Ok(Checkpoint { seq: row.unsigned(0)?, manifest: blob::id(row, 1)? })).collect()
}
