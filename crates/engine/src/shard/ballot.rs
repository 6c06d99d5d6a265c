//! Where votes are kept: one mark for each slot and actor.

use hotlist_model::{IdHasher, Kind, Table, Timestamp};

use super::Slot;
use crate::Statistics;
use crate::column::grown;
use crate::digest::{ShardDigest, mix};
use crate::stored::{self, Packed};

/// The slots are cut into pages, so that a mark needs only the low bits of its slot.
#[derive(Debug, Default)]
pub struct Ballot {
    pages: Vec<Page>,
    pub written_at: Timestamp,
}

const PAGE_BITS: u32 = 12;

fn page_of(slot: Slot) -> usize {
    (slot >> PAGE_BITS) as usize
}

impl Ballot {
    pub fn find(&self, slot: Slot, actor: u64) -> Option<&Mark> {
        let (page, key) = (self.pages.get(page_of(slot))?, Key::new(slot, actor));
        let (part, hash) = page.locate(key);
        page.parts[part].find(hash, |mark| mark.key() == key)
    }

    pub fn find_mut(&mut self, slot: Slot, actor: u64) -> Option<&mut Mark> {
        let (page, key) = (self.pages.get_mut(page_of(slot))?, Key::new(slot, actor));
        let (part, hash) = page.locate(key);
        page.parts[part].find_mut(hash, |mark| mark.key() == key)
    }

    /// Gives the mark with the slot and actor of `new`. If there is none, it inserts `new`.
    #[inline]
    pub fn find_or_insert(&mut self, slot: Slot, new: Mark, now: Timestamp) -> Option<&mut Mark> {
        self.written_at = now;
        grown(&mut self.pages, page_of(slot)).find_or_insert(new)
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot, actor: u64) {
        if let Some(page) = self.pages.get(page_of(slot)) {
            let (part, hash) = page.locate(Key::new(slot, actor));
            page.parts[part].prefetch(hash);
        }
    }

    /// Its hash tables, each with the number of its page. A change must leave a mark's slot and actor as they are.
    pub fn tables_mut(&mut self) -> impl Iterator<Item = (usize, &mut Table<Mark>)> {
        let pages = self.pages.iter_mut().enumerate();
        pages.flat_map(|(index, page)| page.parts.iter_mut().map(move |table| (index, table)))
    }

    /// Each mark with its slot, in no set order.
    fn marks(&self) -> impl Iterator<Item = (Slot, &Mark)> {
        self.pages.iter().enumerate().flat_map(|(index, page)| {
            page.parts.iter().flat_map(Table::iter).map(move |mark| (mark.slot(index), mark))
        })
    }

    pub fn len(&self) -> usize {
        self.pages.iter().flat_map(|page| &page.parts).map(Table::len).sum()
    }

    pub fn renumber(&mut self, moves: &[Option<Slot>]) {
        let old = Self { pages: std::mem::take(&mut self.pages), ..*self };
        for (slot, mark) in old.marks().filter_map(|(slot, mark)| Some((moves[slot as usize]?, mark))) {
            self.find_or_insert(slot, mark.moved_to(slot), self.written_at);
        }
    }

    pub fn digest(&self, field: u64, digest: &mut ShardDigest) {
        self.marks().for_each(|(slot, mark)| digest.add(field, slot, mix(mark.actor, mark.moved_to(0).bits)));
    }

    pub fn to_stored(&self) -> Vec<stored::Marks> {
        let page = |page: &Page| {
            let marks = page.parts.iter().map(Table::len).sum();
            let mut columns = (Vec::with_capacity(marks), Vec::with_capacity(marks));
            for part in &page.parts {
                columns.extend(part.to_vec().iter().map(|mark| (mark.actor, mark.bits)));
            }
            stored::Marks { actors: Packed(columns.0), bits: Packed(columns.1) }
        };
        self.pages.iter().map(page).collect()
    }

    /// Gives `None` unless the marks are sound, for a shard of `slots` slots.
    pub fn from_stored(pages: Vec<stored::Marks>, written_at: Timestamp, slots: usize) -> Option<Self> {
        let page = |(index, stored::Marks { actors, bits })| {
            let marks = actors.0.iter().zip(&bits.0).map(|(&actor, &bits)| Mark { actor, bits });
            let is_sound = |mark: Mark| mark.bits & Mark::PRESENT != 0 && (mark.slot(index) as usize) < slots;
            (actors.0.len() == bits.0.len() && marks.clone().all(is_sound)).then(|| Page::holding(marks))
        };
        Some(Self { pages: pages.into_iter().enumerate().map(page).collect::<Option<_>>()?, written_at })
    }

    pub fn measure(&self, into: &mut Statistics) {
        for part in self.pages.iter().flat_map(|page| &page.parts) {
            into.votes += part.len();
            into.memory.votes += part.memory_bytes();
        }
    }
}

/// Everything waits while a table grows, so the page of a popular item is cut into parts by hash.
#[derive(Debug)]
struct Page {
    /// One, or [`PARTS`].
    parts: Vec<Table<Mark>>,
    hasher: IdHasher,
}

const PARTS: usize = 64;
const UNCUT_MARKS_MAX: usize = 1 << 15;

impl Default for Page {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Page {
    fn with_capacity(marks: usize) -> Self {
        let parts = match marks {
            ..UNCUT_MARKS_MAX => vec![Table::with_capacity(marks)],
            // They differ in size, so that they do not all grow at one moment.
            _ => (0..PARTS)
                .map(|part| Table::with_capacity(marks / PARTS * (3 * PARTS + part * 3 / 2) / (4 * PARTS)))
                .collect(),
        };
        Self { parts, hasher: IdHasher::default() }
    }

    fn holding(marks: impl ExactSizeIterator<Item = Mark>) -> Self {
        let mut page = Self::with_capacity(marks.len());
        marks.for_each(|mark| _ = page.find_or_insert(mark));
        page
    }

    /// The part for `key`, and its hash there. A table goes by the high bits.
    #[inline]
    fn locate(&self, key: Key) -> (usize, u64) {
        let hash = key.hash(self.hasher);
        (hash as usize & (self.parts.len() - 1), hash)
    }

    #[inline]
    fn find_or_insert(&mut self, new: Mark) -> Option<&mut Mark> {
        if let [whole] = &self.parts[..]
            && whole.len() >= UNCUT_MARKS_MAX
        {
            self.cut();
        }
        let (part, _) = self.locate(new.key());
        self.parts[part].find_or_insert(
            new,
            |mark| mark.key() == new.key(),
            |mark| mark.key().hash(self.hasher),
        )
    }

    #[cold]
    fn cut(&mut self) {
        *self = Self::holding(self.parts[0].to_vec().into_iter());
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Key {
    actor: u64,
    slot_in_page: u64,
}

impl Key {
    fn new(slot: Slot, actor: u64) -> Self {
        Self { actor, slot_in_page: u64::from(slot) & Mark::SLOT }
    }

    #[inline]
    fn hash(self, hasher: IdHasher) -> u64 {
        hasher.word(self.actor ^ self.slot_in_page << 50)
    }
}

/// A vote in 16 bytes. From the top, `bits` holds the time, three flags and the slot within its page.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    pub actor: u64,
    bits: u64,
}

impl Mark {
    const SLOT: u64 = (1 << PAGE_BITS) - 1;
    const DISLIKE: u64 = 1 << PAGE_BITS;
    const WITHDRAWN: u64 = 2 << PAGE_BITS;
    /// Always set, so that no mark looks like an empty place.
    const PRESENT: u64 = 4 << PAGE_BITS;
    const TIME_SHIFT: u32 = PAGE_BITS + 3;

    pub fn new(slot: Slot, actor: u64, at: Timestamp, kind: Kind) -> Self {
        let flags = Self::PRESENT | if kind == Kind::DISLIKE { Self::DISLIKE } else { 0 };
        Self { actor, bits: (at.0 << Self::TIME_SHIFT) as u64 | flags }.moved_to(slot)
    }

    fn moved_to(self, slot: Slot) -> Self {
        Self { bits: self.bits & !Self::SLOT | u64::from(slot) & Self::SLOT, ..self }
    }

    fn key(&self) -> Key {
        Key { actor: self.actor, slot_in_page: self.bits & Self::SLOT }
    }

    pub fn slot(&self, page: usize) -> Slot {
        (page as Slot) << PAGE_BITS | (self.bits & Self::SLOT) as Slot
    }

    pub fn at(&self) -> Timestamp {
        Timestamp(self.bits as i64 >> Self::TIME_SHIFT)
    }

    /// The kind that this mark, in the ballot of `kind`, counts for.
    pub fn standing(&self, kind: Kind) -> Option<Kind> {
        (self.bits & Self::WITHDRAWN == 0).then_some(if self.bits & Self::DISLIKE == 0 {
            kind
        } else {
            Kind::DISLIKE
        })
    }

    pub fn withdraw(&mut self) {
        self.bits |= Self::WITHDRAWN;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_keeps_its_marks_when_it_is_cut_and_when_it_is_stored() {
        let (mut ballot, actors) = (Ballot::default(), 0..UNCUT_MARKS_MAX as u64 + 9000);
        let mark = |actor| Mark::new(7, actor, Timestamp(actor as i64), Kind::LIKE);
        assert!(actors.clone().all(|actor| ballot.find_or_insert(7, mark(actor), Timestamp(0)).is_none()));
        let stored = Ballot::from_stored(ballot.to_stored(), Timestamp(0), 8).unwrap();
        for ballot in [ballot, stored] {
            assert_eq!((ballot.pages[0].parts.len(), ballot.marks().count()), (PARTS, actors.end as usize));
            assert!(
                actors
                    .clone()
                    .all(|actor| ballot.find(7, actor) == Some(&mark(actor))
                        && ballot.find(8, actor).is_none())
            );
        }
    }
}
