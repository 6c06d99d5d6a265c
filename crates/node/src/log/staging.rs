//! Staging: writing blobs ahead of the commit that names them.
//!
//! No transaction should be much over a megabyte, or it would hold up the small writes behind it. So
//! anything larger is first stored as blobs that nothing refers to, and then named by one small commit.

use bytes::Bytes;
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Result};
use hotlist_store::Store;

/// Blobs that are in the store, and that nothing names yet. Dropping this discards those that are
/// unnamed still.
pub struct Staging {
    store: Store,
    pub ids: Vec<BlobId>,
}

impl Staging {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), ids: Vec::new() }
    }

    /// Stages `blobs` in one transaction.
    pub async fn add(&mut self, blobs: &[(BlobId, Bytes)]) -> Result<()> {
        self.ids.extend(blobs.iter().map(|(id, _)| id));
        self.store.stage_all(blobs).await
    }

    /// Stages `bytes` in pieces that each fit a transaction.
    pub async fn add_pieces(&mut self, mut bytes: Bytes) -> Result<Vec<BlobId>> {
        let first = self.ids.len();
        while !bytes.is_empty() {
            self.add(&[(BlobId::fresh(), bytes.split_to(TRANSACTION_BYTES.min(bytes.len())))]).await?;
        }
        Ok(self.ids[first..].to_vec())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.ids.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (store, ids) = (self.store.clone(), std::mem::take(&mut self.ids));
            // Should this fail, trimming finds them later.
            runtime.spawn(async move { store.discard(&ids).await });
        }
    }
}
