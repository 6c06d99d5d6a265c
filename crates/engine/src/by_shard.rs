//! Rows of items or totals, grouped by shard before the log.
//!
//! A request may have a million rows. Grouping them on the request's own thread leaves the sequencer
//! and the item thread only a few hundred pieces to hand on, and each piece is a short task.

use hashbrown::HashSet;

use hotlist_model::limits::SHARDS;
use hotlist_model::{BodyId, Change, Id, ItemPatch, Kind, OwnedId};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::names::attributes_of;

/// The most rows in one piece.
const PIECE_ROWS: usize = 1024;

/// A row that is about one item.
pub trait ItemRow {
    fn item(&self) -> Id<'_>;

    /// The memory that it owns, beside its own size.
    fn heap_bytes(&self) -> usize;
}

/// Rows in pieces, each for one shard. The rows of a shard keep their order.
#[derive(Debug)]
pub struct ByShard<T> {
    pub pieces: Vec<(u8, Vec<T>)>,
    pub len: usize,
    /// The memory that the rows take.
    pub bytes: usize,
}

impl<T: ItemRow> ByShard<T> {
    pub fn new(rows: Vec<T>) -> Self {
        let shards: Vec<_> = rows.iter().map(|row| row.item().shard() as u8).collect();
        let (mut left, mut latest) = ([0; SHARDS], [None; SHARDS]);
        shards.iter().for_each(|&shard| left[usize::from(shard)] += 1);
        let (mut pieces, len, mut bytes) = (Vec::<(u8, Vec<T>)>::new(), rows.len(), size_of_val(&*rows));
        for (row, shard) in rows.into_iter().zip(shards) {
            let (left, latest) = (&mut left[usize::from(shard)], &mut latest[usize::from(shard)]);
            let piece =
                latest.filter(|&piece: &usize| pieces[piece].1.len() < PIECE_ROWS).unwrap_or_else(|| {
                    pieces.push((shard, Vec::with_capacity(PIECE_ROWS.min(*left))));
                    pieces.len() - 1
                });
            (*left, *latest, bytes) = (*left - 1, Some(piece), bytes + row.heap_bytes());
            pieces[piece].1.push(row);
        }
        Self { pieces, len, bytes }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.pieces.iter().flat_map(|(_, rows)| rows)
    }
}

impl<T: Serialize> Serialize for ByShard<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.pieces.serialize(serializer)
    }
}

impl<'de, T: ItemRow + Deserialize<'de>> Deserialize<'de> for ByShard<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut all = Self { pieces: Vec::deserialize(deserializer)?, len: 0, bytes: 0 };
        for (shard, rows) in &all.pieces {
            if rows.is_empty() || rows.iter().any(|row| row.item().shard() != usize::from(*shard)) {
                return Err(de::Error::custom("a row is among those of another shard"));
            }
            all.len += rows.len();
            all.bytes += size_of_val(&**rows) + rows.iter().map(T::heap_bytes).sum::<usize>();
        }
        Ok(all)
    }
}

impl ItemRow for ItemPatch<BodyId> {
    fn item(&self) -> Id<'_> {
        self.id.id()
    }

    fn heap_bytes(&self) -> usize {
        let attributes = self.attrs.value().flatten().into_iter().flatten();
        self.item().text_bytes()
            + self.names().map(|name| size_of::<OwnedId>() + name.text_bytes()).sum::<usize>()
            + attributes.map(|attribute| size_of_val(attribute) + attribute.0.len()).sum::<usize>()
            + self.counts.value().flatten().map_or(0, |counts| size_of_val(&**counts))
    }
}

impl ItemRow for (OwnedId, Kind, i64) {
    fn item(&self) -> Id<'_> {
        self.0.id()
    }

    fn heap_bytes(&self) -> usize {
        self.item().text_bytes()
    }
}

/// A batch of items as the log holds it, with what the sequencer must know of its rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedItems {
    pub(crate) patches: ByShard<ItemPatch<BodyId>>,
    /// The attributes that get a value, in the order in which they first do.
    pub(crate) attributes: Vec<String>,
    pub(crate) hides: bool,
    pub(crate) sets_authors: bool,
}

impl From<Vec<ItemPatch<BodyId>>> for PreparedItems {
    fn from(patches: Vec<ItemPatch<BodyId>>) -> Self {
        let (mut attributes, mut seen, mut hides, mut sets_authors) =
            (Vec::new(), HashSet::new(), false, false);
        for patch in &patches {
            attributes.extend(attributes_of(patch).filter(|&name| seen.insert(name)).cloned());
            hides |= patch.hidden == Change::Set(true);
            sets_authors |= matches!(patch.author, Change::Set(_));
        }
        drop(seen);
        Self { patches: ByShard::new(patches), attributes, hides, sets_authors }
    }
}
