//! Writing and reading items, and counting their events.

mod events;

use std::sync::Arc;

use hotlist_engine::{Activity, Command, Idempotency, Item, NewNames};
use hotlist_model::limits::{HISTORY, WINDOW_MIN};
use hotlist_model::{BodyId, Code, Duration, Error, ItemPatch, Limits, OwnedId, Result};

pub(crate) use self::events::EVENT_BYTES;
use self::events::accepted;
use crate::bodies::{Bodies, Packer};
use crate::memory::{Memory, Reserved};
use crate::offload::offload;
use crate::replica::Replica;
use crate::time::Time;
use crate::writer::{Draft, Encoded, Writer};

/// About what an item takes up in a request.
const ITEM_BYTES: usize = 200;
/// Ids are copied into a set of new names and into the log entry, and both grow by doubling.
const ID_COPIES: usize = 4;

#[derive(Clone)]
pub struct ItemService {
    pub(crate) writer: Writer,
    pub(crate) replica: Replica,
    pub(crate) bodies: Bodies,
    pub(crate) memory: Memory,
    pub(crate) limits: Arc<Limits>,
    pub(crate) time: Arc<Time>,
}

impl ItemService {
    /// Creates items, or changes the fields that are given. Says how many rows there were.
    pub async fn put(&self, patches: Vec<ItemPatch>, idempotency: Option<Idempotency>) -> Result<u64> {
        let draft =
            self.add_to(self.writer.draft(), patches, |patches| Command::Items(patches.into())).await?;
        Ok(accepted(draft.commit(idempotency).await?)?.accepted)
    }

    /// Changes an item that exists, and gives it as it then is.
    pub async fn patch(&self, patch: ItemPatch, idempotency: Option<Idempotency>) -> Result<Reserved<Item>> {
        let id = patch.id.clone();
        self.existing(&id).await?;
        let wrap = |mut patches: Vec<ItemPatch<BodyId>>| Command::Patch(patches.remove(0).into());
        self.add_to(self.writer.draft(), vec![patch], wrap).await?.commit(idempotency).await?;
        self.get(&id).await
    }

    /// Erases an item with its counts, and gives it as it was. A repeat gives `None`.
    pub async fn delete(
        &self,
        id: &OwnedId,
        idempotency: Option<Idempotency>,
    ) -> Result<Option<Reserved<Item>>> {
        match (self.get(id).await, idempotency) {
            (Ok(item), _) => {
                self.writer.write([Command::Delete(id.clone())], idempotency).await.map(|_| Some(item))
            }
            (Err(error), Some(write)) if error.code == Code::NotFound => {
                self.replica.receipt(write, None).await?.map(|_| None).ok_or(error)
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Adds to `draft` the command that `wrap` makes of `patches`, with their bodies attached.
    pub(crate) async fn add_to<'a>(
        &self,
        mut draft: Draft<'a>,
        patches: Vec<ItemPatch>,
        wrap: impl FnOnce(Vec<ItemPatch<BodyId>>) -> Command + Send + 'static,
    ) -> Result<Draft<'a>> {
        let id_bytes: usize = patches.iter().map(ItemPatch::id_text_bytes).sum();
        let _copies = self.memory.reserve_more(id_bytes * ID_COPIES).await?;
        let (names, encoded, blobs) = offload(patches.len() * ITEM_BYTES, move || {
            let (names, mut packer) = (NewNames::of(&patches), Packer::default());
            let patches =
                patches.into_iter().map(|patch| patch.map_bodies(|text| packer.add(text))).collect();
            (names, Encoded::new(wrap(patches)), packer.finish())
        })
        .await;
        let limits = self.limits.clone();
        let check = self.replica.items(move |items| {
            // Items that were acknowledged a moment ago may not have taken their names yet.
            if items.has_due_work() {
                items.step(|| false);
            }
            items.check_names(&names, &limits).map(|()| items.attribute_growth(&names))
        });
        draft.push(encoded.growing_also_by(check.await??)).await?;
        draft.attach(blobs).await?;
        Ok(draft)
    }

    pub async fn get(&self, id: &OwnedId) -> Result<Reserved<Item>> {
        let mut item = self.existing(id).await?;
        Ok(self.bodies.fill(vec![&mut item]).await?.complete()?.hold(item))
    }

    /// Those of the items that exist, in the order asked for.
    pub async fn find(&self, ids: Vec<OwnedId>) -> Result<Reserved<Vec<Item>>> {
        self.replica.sync().await.ok();
        let mut items = self.replica.items_in_turns(|items| items.find(ids)).await?;
        Ok(self.bodies.fill(items.iter_mut().collect()).await?.complete()?.hold(items))
    }

    /// While the database is unavailable, this is the item as this node last knew it.
    async fn existing(&self, id: &OwnedId) -> Result<Item> {
        let (synced, wanted) = (self.replica.sync().await, vec![id.clone()]);
        let item = self.replica.items_in_turns(|items| items.find(wanted)).await?.pop();
        item.ok_or_else(|| synced.err().unwrap_or_else(|| missing(id)))
    }

    pub async fn activity(&self, id: &OwnedId, window: Duration) -> Result<Activity> {
        if !(WINDOW_MIN..=HISTORY).contains(&window) {
            let expected = format_args!("a window of {WINDOW_MIN} to {HISTORY}");
            return Err(Error::expected(expected, &window.to_string()));
        }
        self.replica.barrier().await?;
        let (wanted, now) = (id.clone(), self.time.now());
        let activity = self.replica.items(move |items| items.activity(wanted.id(), window, now)).await?;
        activity.ok_or_else(|| missing(id))
    }

    /// The first `limit` channels that are in use and whose names start with `prefix`, by name.
    pub async fn channels(&self, prefix: String, limit: usize) -> Result<Vec<OwnedId>> {
        self.replica.items_in_turns(move |items| items.channels(prefix, limit)).await
    }
}

fn missing(id: &OwnedId) -> Error {
    Code::NotFound.error(format_args!("there is no item {:?}", id.to_string()))
}
