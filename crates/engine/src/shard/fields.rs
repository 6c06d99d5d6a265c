//! The fields of a shard's items.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;

use hotlist_model::packed::Word;
use hotlist_model::{BlobId, BodyId, Change, Id, IdSet, ItemPatch, Pinned, Timestamp};

use super::{Shared, Slot};
use crate::column::{Column, grown};
use crate::copy_on_write::CopyOnWrite;
use crate::names::{Label, Released};
use crate::{Settings, Stamp};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flags(pub(super) u8);

impl Flags {
    /// The item itself was sent, and not only events for it.
    pub const SENT: Self = Self(1);
    pub const HIDDEN: Self = Self(2);
    pub const FEATURED: Self = Self(4);
    /// A tombstone. It drops the events for its id, until the item is sent again into a new slot.
    pub const DELETED: Self = Self(8);
    /// The slot is out of use, and waits for a sweep to free it with its votes and history.
    pub const RETIRED: Self = Self(16);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn set(&mut self, flag: Self, on: bool) {
        self.0 = if on { self.0 | flag.0 } else { self.0 & !flag.0 };
    }

    /// Whether users see an item here, be it hidden or not.
    #[inline]
    pub fn exists(self, settings: &Settings) -> bool {
        (self.has(Self::SENT) | settings.auto_create) & !self.has(Self(Self::DELETED.0 | Self::RETIRED.0))
    }
}

impl Word for Flags {
    fn to_word(self) -> u64 {
        self.0.into()
    }

    fn from_word(word: u64) -> Self {
        Self(word as u8)
    }
}

#[derive(Debug, Default)]
pub struct Fields {
    pub ids: CopyOnWrite<IdSet>,
    pub flags: Column<Flags>,
    /// Until an item is sent, the time of an event for it. This column has a row for every slot.
    pub published: CopyOnWrite<Column<Timestamp>>,
    /// No time in `published` is later than this.
    pub published_max: Timestamp,
    /// The entry that last sent or deleted the item, or had an event for it.
    pub changed: Column<Stamp>,
    pub authors: CopyOnWrite<Column<Label>>,
    pub first_channels: CopyOnWrite<Column<Label>>,
    pub(super) more_channels: BTreeMap<Slot, Box<[Label]>>,
    pub pins: BTreeMap<Slot, Pinned>,
    /// The bits of each number, inverted, so that the default of 0 is a NaN and means "missing".
    pub(super) attributes: Vec<Column<u64>>,
    /// The [`BodyId`] of each title and of each `data`, or 0.
    pub(super) bodies: [Column<u64>; 2],
}

impl Fields {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// How many of the slots hold an item that users see.
    pub fn count(&self, settings: &Settings) -> usize {
        let written = self.flags.written();
        let unwritten = if Flags::default().exists(settings) { self.len() - written.len() } else { 0 };
        unwritten + written.iter().map(|flags| u32::from(flags.exists(settings))).sum::<u32>() as usize
    }

    /// How many of the slots hold only events.
    pub fn count_unsent(&self) -> usize {
        let other = Flags(Flags::SENT.0 | Flags::DELETED.0 | Flags::RETIRED.0);
        self.len()
            - self.flags.written().iter().map(|flags| u32::from(flags.has(other))).sum::<u32>() as usize
    }

    pub fn slots(&self) -> Range<Slot> {
        0..self.len() as Slot
    }

    #[inline]
    pub fn id(&self, slot: Slot) -> Id<'_> {
        self.ids.ids().id(slot as usize)
    }

    /// The slot in use for `id`, even if it holds only events or a tombstone.
    #[inline(always)]
    pub fn find_any(&self, id: Id) -> Option<Slot> {
        self.ids.find(id).filter(|&slot| !self.flags.get(slot).has(Flags::RETIRED))
    }

    /// The slot in which `id` is counted, whether or not it was sent.
    pub fn find_counted(&self, id: Id) -> Option<Slot> {
        self.find_any(id).filter(|&slot| !self.flags.get(slot).has(Flags::DELETED))
    }

    pub fn find(&self, id: Id, settings: &Settings) -> Option<Slot> {
        self.ids.find(id).filter(|&slot| self.flags.get(slot).exists(settings))
    }

    /// The slot in use for `id`, which is made if there is none.
    #[inline(always)]
    pub fn slot(&mut self, id: Id, published: impl FnOnce() -> Timestamp) -> Slot {
        self.find_any(id).unwrap_or_else(|| self.create(id, published()))
    }

    #[cold]
    fn create(&mut self, id: Id, published: Timestamp) -> Slot {
        let slot = self.ids.renumber(id);
        *self.published.get_mut(slot) = published;
        self.published_max = self.published_max.max(published);
        slot
    }

    pub fn channels(&self, slot: Slot) -> impl Iterator<Item = Label> {
        let first = Some(self.first_channels.get(slot)).filter(|&label| label != 0);
        first.into_iter().chain(self.more_channels.get(&slot).into_iter().flatten().copied())
    }

    #[inline]
    pub fn attribute(&self, index: usize, slot: Slot) -> Option<f64> {
        self.attributes
            .get(index)
            .map(|column| f64::from_bits(!column.get(slot)))
            .filter(|value| !value.is_nan())
    }

    /// The bytes that it takes to give the last slot this attribute, or a new one, after adding `new_slots`.
    pub fn attribute_growth(&self, index: Option<usize>, new_slots: usize) -> usize {
        let column = index.and_then(|index| self.attributes.get(index));
        column.unwrap_or(&Column::default()).growth(self.len() + new_slots)
    }

    pub fn bodies(&self, slot: Slot) -> [Option<BodyId>; 2] {
        self.bodies.each_ref().map(|column| NonZeroU64::new(column.get(slot)).map(BodyId))
    }

    pub fn blobs(&self) -> Vec<BlobId> {
        let bodies = self.bodies.iter().flat_map(Column::written).filter_map(|&word| NonZeroU64::new(word));
        let mut blobs: Vec<_> = bodies.map(|word| BodyId(word).blob()).collect();
        blobs.dedup();
        blobs
    }

    /// Creates or changes an item. Gives its slot. The author and the channels are set apart from this.
    pub fn put(
        &mut self,
        patch: &ItemPatch<BodyId>,
        stamp: Stamp,
        shared: &Shared,
        released: &mut Released,
    ) -> Slot {
        let (id, now, names) = (patch.id.id(), stamp.time(), shared.names);
        let mut slot = self.slot(id, || now);
        if self.flags.get(slot).has(Flags::DELETED) {
            self.retire(slot, released);
            slot = self.create(id, now);
        }
        self.changed.set(slot, stamp);

        let flags = self.flags.get_mut(slot);
        match patch.published_at {
            Change::Set(time) => self.published.set(slot, time),
            Change::Keep if flags.exists(shared.catalog.settings()) => {}
            Change::Keep | Change::Clear => self.published.set(slot, now),
        }
        self.published_max = self.published_max.max(self.published.get(slot));
        flags.set(Flags::SENT, true);
        for (flag, change) in [(Flags::HIDDEN, &patch.hidden), (Flags::FEATURED, &patch.featured)] {
            change.value().inspect(|on| flags.set(flag, *on == Some(&true)));
        }
        for (column, change) in self.bodies.iter_mut().zip([&patch.title, &patch.data]) {
            change.value().inspect(|body| column.set(slot, body.map_or(0, |body| body.0.get())));
        }
        match patch.pinned.value() {
            Some(None | Some(Pinned::Nowhere)) => drop(self.pins.remove(&slot)),
            Some(Some(pinned)) => drop(self.pins.insert(slot, pinned.clone())),
            None => {}
        }
        if patch.attrs == Change::Clear {
            self.attributes.iter_mut().for_each(|column| column.set(slot, 0));
        }
        for (name, value) in patch.attrs.value().flatten().into_iter().flatten() {
            if let Some(index) = names.attribute(name) {
                grown(&mut self.attributes, index).set(slot, value.map_or(0, |value| !value.to_bits()));
            }
        }
        slot
    }

    /// Takes over one use of `label`, and says whether the author changed.
    pub fn set_author(&mut self, slot: Slot, label: Label, released: &mut Released) -> bool {
        let old = self.authors.get(slot);
        released.authors.extend((old != 0).then_some(old));
        self.authors.set(slot, label);
        old != label
    }

    /// The same for the channels.
    pub fn set_channels(&mut self, slot: Slot, labels: &[Label], released: &mut Released) -> bool {
        let before = released.channels.len();
        released.channels.extend(self.channels(slot));
        self.first_channels.set(slot, labels.first().copied().unwrap_or_default());
        match labels.len() {
            0 | 1 => self.more_channels.remove(&slot),
            _ => self.more_channels.insert(slot, labels[1..].into()),
        };
        released.channels[before..] != *labels
    }

    /// Takes a slot out of use. Its names and bodies are freed now, and the rest by a sweep.
    pub fn retire(&mut self, slot: Slot, released: &mut Released) {
        self.flags.set(slot, Flags::RETIRED);
        self.set_author(slot, 0, released);
        self.set_channels(slot, &[], released);
        self.bodies.iter_mut().for_each(|column| column.set(slot, 0));
        self.pins.remove(&slot);
    }

    /// Keeps only the slots in `kept`. `moves` has the new number of each old slot.
    pub fn keep(&mut self, kept: &[Slot], moves: &[Option<Slot>]) {
        fn renumber<T>(map: &mut BTreeMap<Slot, T>, moves: &[Option<Slot>]) {
            *map = std::mem::take(map)
                .into_iter()
                .filter_map(|(slot, value)| Some((moves[slot as usize]?, value)))
                .collect();
        }
        let Self {
            ids,
            flags,
            published,
            published_max: _,
            changed,
            authors,
            first_channels,
            more_channels,
            pins,
            attributes,
            bodies,
        } = self;
        *ids = IdSet::from(ids.ids().take(kept.iter().map(|&slot| slot as usize))).into();
        flags.keep(kept);
        published.keep(kept);
        changed.keep(kept);
        [authors, first_channels].into_iter().for_each(|column| column.keep(kept));
        attributes.iter_mut().chain(bodies).for_each(|column| column.keep(kept));
        renumber(more_channels, moves);
        renumber(pins, moves);
    }

    /// Brings into the cache all that finding slots and marking them as changed needs.
    pub fn warm(&self) {
        self.ids.warm();
        self.flags.warm();
        self.changed.warm();
    }

    /// The same for just these ids.
    pub fn prefetch<'a>(&self, ids: impl Iterator<Item = Id<'a>> + Clone) {
        ids.clone().for_each(|id| self.ids.prefetch(id));
        for slot in ids.map(|id| self.ids.guess(id)) {
            self.flags.prefetch(slot);
            self.changed.prefetch(slot);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        /// A tree's share of a node, and a small allocation.
        const MAP_ENTRY_BYTES: usize = 48;
        let words = self.attributes.iter().chain(&self.bodies).map(Column::memory_bytes).sum::<usize>();
        let labels = self.authors.memory_bytes() + self.first_channels.memory_bytes();
        let times = self.published.memory_bytes() + self.changed.memory_bytes();
        let maps = (self.more_channels.len() + self.pins.len()) * MAP_ENTRY_BYTES;
        self.ids.memory_bytes() + self.flags.memory_bytes() + words + labels + times + maps
    }
}
