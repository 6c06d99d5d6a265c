//! Deleting what a checkpoint has made needless.

use std::collections::HashSet;

use hotlist_model::{BlobId, Duration, Result};

use crate::{Store, blob, log};

/// Deleting reads what it frees, but writes almost nothing, so it can take more at a time.
const DELETE_BYTES: usize = 8 << 20;
const BLOBS_PER_SCAN: usize = 2048;
/// A blob still unnamed after this long belongs to a node that died.
const STAGED_LIFE: Duration = Duration::hours(6);

impl Store {
    /// Deletes, in small transactions: the entries up to `seq`, but for the newest in the log; the
    /// blobs named at or before `seq` that are not in `live`; and blobs left unnamed for long.
    pub async fn trim(&self, seq: u64, live: &HashSet<BlobId>) -> Result<()> {
        self.trim_log(seq).await?;
        self.trim_blobs(seq, live).await?;
        self.count_free_pages().await
    }

    async fn trim_log(&self, seq: u64) -> Result<()> {
        let last =
            log::end_of_run(&format!("seq <= {seq} AND seq < (SELECT seq FROM hotlist_head)"), DELETE_BYTES);
        loop {
            let (_turn, mut session) = self.begin_chore().await?;
            let rows = session
                .execute(format!("DELETE FROM hotlist_log WHERE seq <= ({last}) RETURNING seq"))
                .await?;
            session.commit().await?;
            if rows.is_empty() {
                return Ok(());
            }
            self.wrote(0);
        }
    }

    async fn trim_blobs(&self, seq: u64, live: &HashSet<BlobId>) -> Result<()> {
        let mut after = 0;
        loop {
            let mut session = self.0.readers.session().await?;
            let (now, life) = (blob::now(&session), STAGED_LIFE.0);
            let old = format!("named_by <= {seq} OR (named_by IS NULL AND staged_at < {now} - {life})");
            let sql = format!(
                "SELECT id, size FROM hotlist_blobs WHERE id > {after} AND ({old}) ORDER BY id LIMIT {BLOBS_PER_SCAN}"
            );
            let rows = session.execute(sql).await?;
            drop(session);
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.int(0)?;

            let (mut dead, mut bytes) = (Vec::new(), 0);
            for row in &rows {
                let id = blob::id(row, 0)?;
                if !live.contains(&id) {
                    dead.push(id);
                    bytes += row.unsigned(1)? as usize;
                }
                if bytes >= DELETE_BYTES {
                    after = row.int(0)?;
                    break;
                }
            }
            if !dead.is_empty() {
                self.delete_blobs(&dead, &old).await?;
            }
        }
    }
}
