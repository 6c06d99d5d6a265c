//! Items as they are sent: each row changes only the fields that it names.

use serde::{Deserialize, Serialize};

use crate::{Id, Kind, OwnedId, Timestamp};

/// What a row says of one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Change<T> {
    /// The field is left out, or its CSV cell is empty.
    #[default]
    Keep,
    /// The field is `null`.
    Clear,
    Set(T),
}

impl<T> Change<T> {
    /// The field's new value, if the row has one: `Some(None)` clears it.
    pub fn value(&self) -> Option<Option<&T>> {
        match self {
            Self::Keep => None,
            Self::Clear => Some(None),
            Self::Set(value) => Some(Some(value)),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Keep => Change::Keep,
            Self::Clear => Change::Clear,
            Self::Set(value) => Change::Set(convert(value)),
        }
    }
}

/// The lists in which an item comes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Pinned {
    #[default]
    Nowhere,
    Everywhere,
    In(Vec<OwnedId>),
}

/// A new item, or changes to one. `Body` is text as it is sent, and a key in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemPatch<Body = String> {
    pub id: OwnedId,
    pub title: Change<Body>,
    /// JSON, as it was sent.
    pub data: Change<Body>,
    pub channels: Change<Vec<OwnedId>>,
    pub author: Change<OwnedId>,
    pub published_at: Change<Timestamp>,
    pub featured: Change<bool>,
    pub pinned: Change<Pinned>,
    pub hidden: Change<bool>,
    /// Finite numbers, merged into the item's own. `None` takes one away.
    pub attrs: Change<Vec<(String, Option<f64>)>>,
    /// Lifetime totals, which replace those of the kinds named.
    pub counts: Change<Vec<(Kind, i64)>>,
}

impl<Body> ItemPatch<Body> {
    /// The channels that it pins the item in.
    fn pins(&self) -> &[OwnedId] {
        if let Change::Set(Pinned::In(channels)) = &self.pinned { channels } else { &[] }
    }

    /// Its author, its channels and its pins.
    pub fn names(&self) -> impl Iterator<Item = Id<'_>> {
        let channels = self.channels.value().flatten().into_iter().flatten();
        self.author.value().flatten().into_iter().chain(channels).chain(self.pins()).map(OwnedId::id)
    }

    /// How many channels, pins, attributes and counts it has.
    pub fn list_values(&self) -> usize {
        fn len<T>(list: &Change<Vec<T>>) -> usize {
            list.value().flatten().map_or(0, Vec::len)
        }
        len(&self.channels) + self.pins().len() + len(&self.attrs) + len(&self.counts)
    }

    /// The text of its id and of its names.
    pub fn id_text_bytes(&self) -> usize {
        self.id.id().text_bytes() + self.names().map(Id::text_bytes).sum::<usize>()
    }

    /// A row that names the item and changes nothing.
    pub fn new(id: OwnedId) -> Self {
        Self {
            id,
            title: Change::Keep,
            data: Change::Keep,
            channels: Change::Keep,
            author: Change::Keep,
            published_at: Change::Keep,
            featured: Change::Keep,
            pinned: Change::Keep,
            hidden: Change::Keep,
            attrs: Change::Keep,
            counts: Change::Keep,
        }
    }

    /// The same row, with its title and `data` handed to `store`.
    pub fn map_bodies<Key>(self, mut store: impl FnMut(Body) -> Key) -> ItemPatch<Key> {
        let Self { id, title, data, channels, author, published_at, featured, pinned, hidden, attrs, counts } =
            self;
        let (title, data) = (title.map(&mut store), data.map(&mut store));
        ItemPatch { id, title, data, channels, author, published_at, featured, pinned, hidden, attrs, counts }
    }
}
