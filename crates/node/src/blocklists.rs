//! Changing and reading blocklists.

use hotlist_engine::{ACTORS, BlocklistChange, Command, Idempotency};
use hotlist_model::{Error, Id, Result, limits};
use serde::Serialize;

use crate::{Encoded, Node};

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct BlocklistSize {
    pub name: String,
    /// How many ids are blocked.
    pub size: usize,
}

impl Node {
    /// Applies `changes` as one write. A bulk load should come in parts of up to 100,000 ids or so,
    /// since events that are being filtered wait for the part at hand.
    pub async fn block(
        &self,
        changes: Vec<BlocklistChange>,
        mut idempotency: Option<Idempotency>,
    ) -> Result<()> {
        let mut draft = self.draft();
        for change in changes {
            limits::check_name(&change.list)?;
            if change.purge && change.list != ACTORS {
                return Err(Error::invalid(format!(
                    "purge: only the list {ACTORS:?} has events to withdraw"
                )));
            }
            // A moderator can still block a few when the store is full.
            if change.add.len() > 1000 {
                self.check_room()?;
            }
            let bytes = change.add.memory_bytes() + change.remove.memory_bytes();
            let encoded = Self::offload(bytes, || Encoded::new(Command::Blocklist(change.into()))).await;
            idempotency = idempotency.map(|so_far| so_far.and(encoded.bytes()));
            draft.push(encoded).await?;
        }
        draft.commit(idempotency).await.map(drop)
    }

    pub async fn is_blocked(&self, list: &str, id: Id<'_>) -> Result<bool> {
        if self.0.store.is_shared() && self.sync().await.is_ok() {
            self.query(|_| ()).await?;
        }
        self.0.engine.published.blocklists.load().read(list, |list| list.contains(id, self.now()))
    }

    pub async fn blocklists(&self) -> Vec<BlocklistSize> {
        let (lists, now) = (self.0.engine.published.blocklists.load().snapshot(), self.now());
        let sizes = move || {
            lists.into_iter().map(|(name, list)| BlocklistSize { name, size: list.size(now) }).collect()
        };
        Self::offload(usize::MAX, sizes).await
    }
}
