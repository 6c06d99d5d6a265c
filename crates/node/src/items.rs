//! Writing and reading items.

use bytes::Bytes;
use hotlist_engine::{Activity, Command, Idempotency, Item, NewNames, Outcome};
use hotlist_model::limits::{HISTORY, WINDOW_MIN};
use hotlist_model::{BlobId, BodyId, Code, Duration, Error, ItemPatch, OwnedId, Result};

use crate::bodies::Packer;
use crate::events::accepted;
use crate::{Draft, Encoded, Node};

/// About what an item takes up in a request.
const ITEM_BYTES: usize = 200;

impl Node {
    /// Creates items, or changes the fields that are given. Says how many rows there were.
    pub async fn items(&self, patches: Vec<ItemPatch>, idempotency: Option<Idempotency>) -> Result<u64> {
        self.check_room()?;
        let draft = self.draft_items(self.draft(), patches, Command::Items).await?;
        Ok(accepted(draft.commit(idempotency).await?)?.accepted)
    }

    /// Changes an item that exists, and gives it as it then is. This works when the store is full,
    /// so that an item can always be hidden.
    pub async fn patch(&self, patch: ItemPatch, idempotency: Option<Idempotency>) -> Result<Item> {
        let id = patch.id.clone();
        self.existing(&id).await?;
        let draft = self
            .draft_items(self.draft(), vec![patch], |mut patches| Command::Patch(patches.remove(0).into()))
            .await?;
        draft.commit(idempotency).await?;
        self.item(&id).await
    }

    /// Erases an item with its counts, and gives it as it was. A repeat gives `None`.
    pub async fn delete(&self, id: &OwnedId, idempotency: Option<Idempotency>) -> Result<Option<Item>> {
        match (self.item(id).await, idempotency) {
            (Ok(item), _) => self.write([Command::Delete(id.clone())], idempotency).await.map(|_| Some(item)),
            (Err(error), Some(write)) if error.code == Code::NotFound => self
                .query(move |state| state.receipt(write))
                .await?
                .unwrap_or(Err(error))
                .map(|_: Outcome| None),
            (Err(error), _) => Err(error),
        }
    }

    /// Adds to `draft` the command that `wrap` makes of `patches`, with their bodies attached.
    pub(crate) async fn draft_items<'a>(
        &self,
        mut draft: Draft<'a>,
        patches: Vec<ItemPatch>,
        wrap: impl FnOnce(Vec<ItemPatch<BodyId>>) -> Command + Send + 'static,
    ) -> Result<Draft<'a>> {
        let (names, encoded, blobs): (_, _, Vec<(BlobId, Bytes)>) =
            Self::offload(patches.len() * ITEM_BYTES, move || {
                let (names, mut packer) = (NewNames::of(&patches), Packer::default());
                let patches =
                    patches.into_iter().map(|patch| patch.map_bodies(|text| packer.add(text))).collect();
                (names, Encoded::new(wrap(patches)), packer.finish())
            })
            .await;
        let limits = self.limits().clone();
        self.query(move |state| state.check_room(&names, &limits)).await??;
        for (id, bytes) in blobs {
            draft.attach(id, bytes).await?;
        }
        draft.push(encoded).await?;
        Ok(draft)
    }

    pub async fn item(&self, id: &OwnedId) -> Result<Item> {
        let mut item = self.existing(id).await?;
        self.fill(vec![&mut item]).await?;
        Ok(item)
    }

    /// Those of the items that exist, in the order asked for.
    pub async fn find_items(&self, ids: Vec<OwnedId>) -> Result<Vec<Item>> {
        self.sync().await.ok();
        let mut items: Vec<_> =
            self.query(move |state| ids.iter().filter_map(|id| state.item(id.id())).collect()).await?;
        self.fill(items.iter_mut().collect()).await?;
        Ok(items)
    }

    /// While the database is away, this is the item as this node last knew it.
    async fn existing(&self, id: &OwnedId) -> Result<Item> {
        let (synced, wanted) = (self.sync().await, id.clone());
        let item = self.query(move |state| state.item(wanted.id())).await?;
        item.ok_or_else(|| synced.err().unwrap_or_else(|| missing(id)))
    }

    pub async fn activity(&self, id: &OwnedId, window: Duration) -> Result<Activity> {
        if !(WINDOW_MIN..=HISTORY).contains(&window) {
            return Err(Error::expected(
                format_args!("a window of {WINDOW_MIN} to {HISTORY}"),
                &window.to_string(),
            ));
        }
        let (wanted, now) = (id.clone(), self.now());
        self.query(move |state| state.activity(wanted.id(), window, now)).await?.ok_or_else(|| missing(id))
    }

    /// The first `limit` channels whose names start with `prefix`, oldest first.
    pub async fn channels(&self, prefix: String, limit: usize) -> Result<Vec<OwnedId>> {
        self.query(move |state| state.channels(&prefix, limit)).await
    }
}

fn missing(id: &OwnedId) -> Error {
    Code::NotFound.error(format_args!("there is no item {:?}", id.to_string()))
}
