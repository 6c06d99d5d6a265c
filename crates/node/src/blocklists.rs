//! Changing and reading blocklists.

use std::sync::Arc;

use hotlist_engine::{ACTORS, BlocklistChange, Idempotency};
use hotlist_model::{Error, Id, Ids, Result, limits};
use serde::Serialize;

use crate::log::encode_into;
use crate::memory::Memory;
use crate::offload::offload;
use crate::replica::Replica;
use crate::time::Time;
use crate::writer::{Encoded, Writer};

/// While a change is prepared, its ids are also held in a set with its index, and encoded for the log.
const PREPARED_COPIES: usize = 3;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct BlocklistSize {
    pub name: String,
    /// How many ids are blocked.
    pub size: usize,
}

pub struct BlocklistService {
    pub(crate) writer: Writer,
    pub(crate) replica: Replica,
    pub(crate) memory: Memory,
    pub(crate) time: Arc<Time>,
}

impl BlocklistService {
    /// Applies `change` as one write, however many ids it has.
    pub async fn change(&self, change: BlocklistChange, idempotency: Option<Idempotency>) -> Result<()> {
        limits::check_name(&change.list)?;
        if change.purge && change.list != ACTORS {
            return Err(Error::invalid(format!("purge: only the list {ACTORS:?} has events to withdraw")));
        }
        let bytes = change.add.memory_bytes() + change.remove.memory_bytes();
        let mut reservation = self.memory.reserve_more(bytes * PREPARED_COPIES).await?;
        let (encoded, idempotency) = offload(bytes, move || {
            let idempotency = idempotency.map(|so_far| with_change(so_far, &change));
            (Encoded::new(change.prepare()), idempotency)
        })
        .await;
        // From here the draft reserves the memory of the set.
        reservation.shrink_to(encoded.bytes().len());
        let mut draft = self.writer.draft();
        draft.push(encoded).await?;
        draft.commit(idempotency).await.map(drop)
    }

    pub async fn contains(&self, list: &str, id: Id<'_>) -> Result<bool> {
        self.replica.sync().await.ok();
        Ok(self.replica.definitions().blocklists.get(list)?.contains(id, self.time.now()))
    }

    pub async fn sizes(&self) -> Vec<BlocklistSize> {
        let (lists, now) = (self.replica.definitions().blocklists.clone(), self.time.now());
        let size = move |(name, list): (&str, &hotlist_engine::Blocklist)| BlocklistSize {
            name: name.to_owned(),
            size: list.size(now),
        };
        offload(usize::MAX, move || lists.iter().map(size).collect()).await
    }
}

/// Adds `change` to the hash of its request. A receipt may outlive an upgrade, so what is hashed here must
/// stay as it is, however the command comes to be stored.
fn with_change(so_far: Idempotency, change: &BlocklistChange) -> Idempotency {
    const TAG: u8 = 6;
    let (BlocklistChange { list, add, remove, purge, ttl }, none) = (change, &Ids::default());
    let parts = match add.is_empty() || remove.is_empty() {
        true => vec![(add, remove)],
        false => vec![(add, none), (none, remove)],
    };
    let encode = |(add, remove)| encode_into(&(TAG, list, add, remove, purge, ttl), Vec::new());
    parts.into_iter().map(encode).fold(so_far, |so_far, part| so_far.and(&part))
}
