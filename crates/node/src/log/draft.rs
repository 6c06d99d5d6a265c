//! Putting a write together.

use bytes::Bytes;
use hotlist_engine::{Command, Idempotency, Outcome, Write};
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Result};
use hotlist_store::Store;

use super::commit::Pending;
use super::record::{Part, Record, encode_into};
use crate::Node;

/// A command with its bytes for the log. Large ones should be made off the async threads.
pub struct Encoded {
    command: Command,
    bytes: Bytes,
}

impl Encoded {
    pub fn new(command: Command) -> Self {
        Self::of_about(0, command)
    }

    /// The same without growing a buffer, if the command comes to little more than `bytes`.
    pub(crate) fn of_about(bytes: usize, command: Command) -> Self {
        Self { bytes: encode_into(&command, Vec::with_capacity(bytes + bytes / 16 + 256)), command }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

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

/// A write that is being put together. It is applied whole when it is committed, and leaves
/// nothing behind if it is dropped. Whatever does not fit one transaction is staged as it comes.
pub struct Draft<'a> {
    node: &'a Node,
    commands: Vec<Command>,
    parts: Vec<Part>,
    blobs: Vec<(BlobId, Bytes)>,
    inline_bytes: usize,
    blob_bytes: usize,
    staging: Staging,
}

impl Draft<'_> {
    pub async fn push(&mut self, encoded: Encoded) -> Result<()> {
        self.node.check_log()?;
        if self.inline_bytes + encoded.bytes.len() <= TRANSACTION_BYTES {
            self.push_inline(encoded);
        } else {
            self.parts.push(Part::Staged(Box::pin(self.staging.add_pieces(encoded.bytes)).await?));
            self.commands.push(encoded.command);
        }
        Ok(())
    }

    pub(super) fn push_inline(&mut self, Encoded { command, bytes }: Encoded) {
        self.inline_bytes += bytes.len();
        self.parts.push(Part::Inline(bytes));
        self.commands.push(command);
    }

    /// Adds a blob that the commands refer to.
    pub async fn attach(&mut self, id: BlobId, bytes: Bytes) -> Result<()> {
        self.node.check_log()?;
        self.blob_bytes += bytes.len();
        self.blobs.push((id, bytes));
        if self.blob_bytes >= TRANSACTION_BYTES {
            self.blob_bytes = 0;
            self.staging.add(&std::mem::take(&mut self.blobs)).await?;
        }
        Ok(())
    }

    /// Logs the write, and gives its outcome once it is on disk and no query can miss it.
    pub async fn commit(self, idempotency: Option<Idempotency>) -> Result<Outcome> {
        self.node.check_log()?;
        self.node.0.log.submit(self.finish(idempotency)).await
    }

    pub(super) fn finish(self, idempotency: Option<Idempotency>) -> Pending {
        let Self { commands, parts, blobs, inline_bytes, blob_bytes, staging, .. } = self;
        let (write, record) = (Write { idempotency, commands }, Record { idempotency, commands: parts });
        Pending { write, record, blobs, staging, bytes: inline_bytes + blob_bytes }
    }
}

impl Node {
    pub fn draft(&self) -> Draft<'_> {
        let (commands, parts, blobs) = Default::default();
        Draft {
            node: self,
            commands,
            parts,
            blobs,
            inline_bytes: 0,
            blob_bytes: 0,
            staging: Staging::new(&self.0.store),
        }
    }

    /// Logs `commands` as one write, and gives the outcome of the last.
    pub async fn write(
        &self,
        commands: impl IntoIterator<Item = Command>,
        idempotency: Option<Idempotency>,
    ) -> Result<Outcome> {
        let mut draft = self.draft();
        for command in commands {
            draft.push(Encoded::new(command)).await?;
        }
        draft.commit(idempotency).await
    }
}
