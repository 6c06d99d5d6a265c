//! Loading items from a database that is read again and again.

use std::collections::HashMap;

use hotlist_engine::jobs::Import;
use hotlist_engine::{Command, Item};
use hotlist_model::{Change, ItemPatch, Pinned, Result, Timestamp};

use super::Run;
use crate::writer::Encoded;

impl Run {
    /// Logs those of `rows` that change something. Their `counts` do not replace an item's totals,
    /// but are added to them, the first time that they come. `database` is as in [`Import`].
    pub async fn load(&self, database: &str, mut rows: Vec<ItemPatch>) -> Result<()> {
        let context = self.context();
        let found = context.items.find(rows.iter().map(|row| row.id.clone()).collect()).await?;
        let mut items: HashMap<_, _> = found.iter().map(|item| (&item.id, item)).collect();
        // What `retention` has dropped would otherwise come back with every load.
        if let Some(kept_from) =
            context.catalog().settings().retention.map(|retention| context.now() - retention)
        {
            rows.retain(|row| items.contains_key(&row.id) || !has_run_out(row, kept_from));
        }

        let mut totals = Vec::new();
        for row in &mut rows {
            if let Change::Set(counts) = std::mem::take(&mut row.counts) {
                totals.extend(counts.into_iter().map(|(kind, total)| (row.id.clone(), kind, total)));
            }
            // A NULL would otherwise publish the item anew with every load.
            if row.published_at == Change::Clear {
                row.published_at = Change::Keep;
            }
        }
        let new = context.replica.items(move |items| {
            totals.retain(|(id, kind, _)| !items.was_given(id.id(), *kind));
            totals
        });
        let import = Import { database: database.to_owned(), totals: new.await? };

        // Of rows that share an id, only the first can be held against the item as it is now.
        rows.retain(|row| items.remove(&row.id).is_none_or(|item| changes(row, item)));
        if rows.is_empty() && import.totals.is_empty() {
            return Ok(());
        }
        let written = rows.len();
        let mut draft =
            context.items.add_to(self.fenced().await?, rows, |rows| Command::Items(rows.into())).await?;
        draft.push(Encoded::new(Command::Import(import.into()))).await?;
        draft.commit(None).await?;
        self.count(written, 0);
        Ok(())
    }
}

fn has_run_out(row: &ItemPatch, kept_from: Timestamp) -> bool {
    let is_pinned = matches!(&row.pinned, Change::Set(pinned) if *pinned != Pinned::Nowhere);
    matches!(row.published_at, Change::Set(time) if time < kept_from) && !is_pinned
}

fn changes(row: &ItemPatch, item: &Item) -> bool {
    fn differs<T: PartialEq>(change: &Change<T>, now: Option<&T>) -> bool {
        change.value().is_some_and(|value| value != now)
    }
    fn differs_from<T: PartialEq + Default>(change: &Change<T>, now: &T) -> bool {
        change.value().is_some_and(|value| value.unwrap_or(&T::default()) != now)
    }
    let ItemPatch {
        id: _,
        title,
        data,
        channels,
        author,
        published_at,
        featured,
        pinned,
        hidden,
        attrs,
        counts: _,
    } = row;
    let attributes_differ = match attrs {
        Change::Keep => false,
        Change::Clear => item.attrs.as_ref().is_some_and(|attrs| !attrs.is_empty()),
        Change::Set(attrs) => attrs.iter().any(|(name, value)| {
            let old = item.attrs.iter().flatten().find(|(old, _)| old.eq_ignore_ascii_case(name));
            old.map(|(_, old)| old) != value.as_ref()
        }),
    };
    attributes_differ
        || differs(title, item.title.as_ref())
        || differs(data, item.data.as_ref().map(|data| data.get().to_owned()).as_ref())
        || differs(author, item.author.as_ref())
        || differs(published_at, Some(&item.published_at))
        || differs_from(channels, &item.channels)
        || differs_from(featured, &item.featured)
        || differs_from(pinned, &item.pinned)
        || differs_from(hidden, &item.hidden.unwrap_or_default())
}
