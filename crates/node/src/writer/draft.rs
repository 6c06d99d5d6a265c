//! Putting a write together.

use bytes::Bytes;
use hotlist_engine::{Command, Growth, GrowthKind, Idempotency, Outcome, Write};
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Result};
use tokio::sync::oneshot;

use super::Writer;
use crate::log::{self, Part, Pending, Record, Reply, Staging, encode_into};
use crate::memory::Reservation;

/// A command with its bytes for the log. Large ones should be made off the async threads.
pub struct Encoded {
    command: Command,
    bytes: Bytes,
    growth: Growth,
}

impl Encoded {
    pub fn new(command: Command) -> Self {
        Self { bytes: encode_into(&command, Vec::with_capacity(256)), growth: command.growth(), command }
    }

    /// Adds growth that depends on the state, which the command cannot know.
    pub(crate) fn growing_also_by(mut self, bytes: usize) -> Self {
        self.growth.bytes += bytes;
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// A write that is being put together. It is applied whole when it is committed, and leaves
/// nothing behind if it is dropped. Whatever does not fit one transaction is staged as it comes.
pub struct Draft<'a> {
    writer: &'a Writer,
    commands: Vec<Command>,
    parts: Vec<Part>,
    blobs: Vec<(BlobId, Bytes)>,
    inline_bytes: usize,
    blob_bytes: usize,
    /// The size of the commands that the item thread will have to work off.
    item_bytes: usize,
    staging: Staging,
    growth: Reservation,
}

impl Writer {
    pub(crate) fn draft(&self) -> Draft<'_> {
        Draft {
            writer: self,
            commands: Vec::new(),
            parts: Vec::new(),
            blobs: Vec::new(),
            inline_bytes: 0,
            blob_bytes: 0,
            item_bytes: 0,
            staging: Staging::new(self.0.log.store()),
            growth: self.0.memory.reservation(),
        }
    }
}

impl Draft<'_> {
    /// Adds a command, unless there is no room for what it would add to the state.
    pub async fn push(&mut self, encoded: Encoded) -> Result<()> {
        self.writer.0.replica.progress().check()?;
        let encoded = self.admit(encoded).await?;
        if !matches!(encoded.command, Command::Queue(_)) {
            self.item_bytes += encoded.bytes.len();
        }
        if self.inline_bytes + encoded.bytes.len() <= TRANSACTION_BYTES {
            self.push_inline(encoded);
        } else {
            self.parts.push(Part::Staged(Box::pin(self.staging.add_pieces(encoded.bytes)).await?));
            self.commands.push(encoded.command);
        }
        Ok(())
    }

    async fn admit(&mut self, mut encoded: Encoded) -> Result<Encoded> {
        let (writer, Growth { bytes, kind }) = (self.writer, encoded.growth);
        match (kind, writer.check_not_full()) {
            (GrowthKind::Frees, _) => {
                self.growth.grow_regardless(bytes);
                return Ok(encoded);
            }
            (_, Ok(())) => {}
            (GrowthKind::Adds, Err(full)) => return Err(full),
            (GrowthKind::Changes, Err(_)) => writer.0.memory.check_state_can_change()?,
            (GrowthKind::AddsUnlessKnown, Err(full)) => {
                writer.check_disk().and(writer.0.memory.check_state_can_change())?;
                let are_known = writer.0.replica.items(|items| {
                    items.catch_up();
                    items.knows_all(&encoded.command).then_some(encoded)
                });
                encoded = are_known.await?.ok_or(full)?;
            }
        }
        self.growth.grow_or_wait(bytes).await.map(|()| encoded)
    }

    /// Adds a small command that the caller has found room for.
    pub(super) fn push_unchecked(&mut self, encoded: Encoded) {
        self.growth.grow_regardless(encoded.growth.bytes);
        self.push_inline(encoded);
    }

    fn push_inline(&mut self, Encoded { command, bytes, .. }: Encoded) {
        self.inline_bytes += bytes.len();
        self.parts.push(Part::Inline(bytes));
        self.commands.push(command);
    }

    /// Adds blobs that the commands refer to.
    pub async fn attach(&mut self, blobs: impl IntoIterator<Item = (BlobId, Bytes)>) -> Result<()> {
        for (id, bytes) in blobs {
            self.blob_bytes += bytes.len();
            self.blobs.push((id, bytes));
            if self.blob_bytes >= TRANSACTION_BYTES {
                self.writer.0.replica.progress().check()?;
                self.blob_bytes = 0;
                self.staging.add(&std::mem::take(&mut self.blobs)).await?;
            }
        }
        Ok(())
    }

    /// Logs the write, and gives its outcome once it is on disk.
    pub async fn commit(self, idempotency: Option<Idempotency>) -> Result<Outcome> {
        let shared = &self.writer.0;
        shared.replica.backpressure(self.item_bytes).await;
        shared.replica.progress().check()?;
        let (reply, answer) = oneshot::channel();
        let pending = self.finish(idempotency, Reply::Own(reply));
        shared.log.submit(|| pending);
        log::outcome(answer).await
    }

    pub(super) fn finish(self, idempotency: Option<Idempotency>, reply: Reply) -> Pending {
        let Self { commands, parts, blobs, inline_bytes, blob_bytes, staging, growth, .. } = self;
        let (write, record) = (Write { idempotency, commands }, Record { idempotency, commands: parts });
        Pending { write, record, blobs, staging, bytes: inline_bytes + blob_bytes, growth, reply }
    }
}
