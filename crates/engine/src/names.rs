//! The names of channels, authors and attributes, numbered so that shards hold only numbers.
//!
//! The index of channels and authors is derived from the shards. It counts the items that use each
//! name, and frees a name with the last of them. Its numbers, the labels, depend on the order in
//! which shards did their tasks, so they never reach a checkpoint or a digest.
//!
//! Invariant: a label's count is its uses in the shards, plus those in tasks that are ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use hotlist_model::limits::SHARDS;
use hotlist_model::{BodyId, Id, IdSet, ItemPatch, Limits, OwnedId, Result, Timestamp, limits};

use crate::Blocklist;

/// The number of a channel or an author. They count from 1, which leaves 0 for "none".
pub type Label = u32;

/// Names are cut into parts by hash, so that growing or scanning one part is a short step.
pub const PARTS: usize = 32;

/// Reference-counted names.
#[derive(Debug, Default)]
pub struct Labels {
    parts: [Part; PARTS],
}

#[derive(Debug, Default)]
struct Part {
    names: IdSet,
    uses: Vec<u32>,
    /// The numbers that have no uses, and so no name.
    free: Vec<u32>,
}

fn part_of(name: Id) -> usize {
    name.stable_hash() as usize % PARTS
}

fn label(part: usize, number: u32) -> Label {
    number * PARTS as u32 + part as u32 + 1
}

fn part_and_number(label: Label) -> Option<(usize, u32)> {
    label.checked_sub(1).map(|index| (index as usize % PARTS, index / PARTS as u32))
}

impl Labels {
    pub fn find(&self, name: Id) -> Option<Label> {
        let part = part_of(name);
        self.parts[part].names.find(name).map(|number| label(part, number))
    }

    pub fn name(&self, label: Label) -> Option<Id<'_>> {
        let (part, number) = part_and_number(label)?;
        self.parts[part].names.ids().get(number as usize)
    }

    /// How many names are in use.
    pub fn len(&self) -> usize {
        self.parts.iter().map(|part| part.uses.len() - part.free.len()).sum()
    }

    /// The names in one of the [`PARTS`].
    pub fn in_part(&self, part: usize) -> impl Iterator<Item = (Label, Id<'_>)> {
        let names = self.parts[part].names.ids();
        (0..names.len()).filter_map(move |number| Some((label(part, number as u32), names.get(number)?)))
    }

    /// Adds `uses` to the count of a name. Gives its label, and whether the name is new.
    pub fn acquire(&mut self, name: Id, uses: u32) -> (Label, bool) {
        let index = part_of(name);
        let part = &mut self.parts[index];
        let number = part.names.find(name).unwrap_or_else(|| match part.free.pop() {
            Some(number) => {
                part.names.reuse(number, name);
                number
            }
            None => {
                part.uses.push(0);
                part.names.renumber(name)
            }
        });
        part.uses[number as usize] += uses;
        (label(index, number), part.uses[number as usize] == uses)
    }

    /// Takes one from the count of a label, and says whether that freed its name.
    fn release(&mut self, label: Label) -> bool {
        let Some((part, number)) = part_and_number(label) else { return false };
        let part = &mut self.parts[part];
        debug_assert!(part.uses[number as usize] > 0, "a label is released more often than it was acquired");
        part.uses[number as usize] -= 1;
        if part.uses[number as usize] > 0 {
            return false;
        }
        part.names.remove(number);
        part.free.push(number);
        if part.free.len() == part.uses.len() {
            *part = Part::default();
        }
        true
    }

    fn memory_bytes(&self) -> usize {
        let numbers = |part: &Part| (part.uses.capacity() + part.free.capacity()) * size_of::<u32>();
        self.parts.iter().map(|part| part.names.memory_bytes() + numbers(part)).sum()
    }
}

/// The labels that a shard has stopped using. Shards work side by side, so the index hears of them afterwards.
#[derive(Debug, Default)]
pub struct Released {
    pub authors: Vec<Label>,
    pub channels: Vec<Label>,
}

/// The names of attributes, in the order of their columns. It only grows. The sequencer owns it.
#[derive(Clone, Debug, Default)]
pub struct Attributes(Arc<Vec<String>>);

impl Attributes {
    /// Names match in any case, as the CSV headers that they may come from do.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|known| known.eq_ignore_ascii_case(name))
    }

    pub fn learn(&mut self, name: String) {
        if self.find(&name).is_none() {
            Arc::make_mut(&mut self.0).push(name);
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

impl From<Vec<String>> for Attributes {
    fn from(names: Vec<String>) -> Self {
        Self(names.into())
    }
}

#[derive(Debug, Default)]
pub struct Names {
    pub channels: Labels,
    pub authors: Labels,
    pub attributes: Attributes,
    /// The `authors` blocklist as of the latest entry, and that entry's time.
    pub blocked_authors: (Blocklist, Timestamp),
    /// The same by label, which is quicker to score with: until when each blocked author is unlisted.
    barred: HashMap<Label, Timestamp>,
    /// After a large change to the blocklist, how many parts of `authors` have yet to be checked against it.
    unchecked_parts: usize,
}

impl Names {
    /// Acquires a label for the author of each of `patches`, if it sets one, and then for its channels.
    pub fn acquire(&mut self, patches: &[ItemPatch<BodyId>]) -> Vec<Label> {
        /// There may be millions of authors, so the memory for this many is asked for at a time.
        const PREFETCHED_ROWS: usize = 64;
        let mut labels = Vec::new();
        for patches in patches.chunks(PREFETCHED_ROWS) {
            let sets = || {
                patches.iter().filter_map(author_of).map(|id| (&self.authors.parts[part_of(id)].names, id))
            };
            sets().for_each(|(set, author)| set.prefetch(author));
            sets().for_each(|(set, author)| _ = set.guess(author));
            for patch in patches {
                labels.extend(author_of(patch).map(|author| self.acquire_author(author, 1)));
                labels.extend(channels_of(patch).map(|channel| self.channels.acquire(channel, 1).0));
            }
        }
        labels
    }

    pub fn acquire_author(&mut self, author: Id, uses: u32) -> Label {
        let ((label, is_new), (blocked, now)) = (self.authors.acquire(author, uses), &self.blocked_authors);
        if is_new && blocked.contains(author, *now) {
            self.barred.insert(label, blocked.until(author));
        }
        label
    }

    pub fn release(&mut self, Released { authors, channels }: Released) {
        channels.into_iter().for_each(|label| _ = self.channels.release(label));
        for label in authors.into_iter().filter(|&label| self.authors.release(label)) {
            self.barred.remove(&label);
        }
    }

    pub fn attribute(&self, name: &str) -> Option<usize> {
        self.attributes.find(name)
    }

    /// Takes in that `authors` were put on the blocklist, or taken off it.
    pub fn recheck<'a>(&mut self, authors: impl Iterator<Item = Id<'a>>) {
        let known = authors.filter_map(|author| Some((self.authors.find(author)?, author)));
        recheck(&mut self.barred, &self.blocked_authors, known);
    }

    /// The same for any number of authors. The work is left to [`recheck_part`](Self::recheck_part).
    pub fn recheck_all(&mut self) {
        self.unchecked_parts = PARTS;
    }

    /// Whether [`barred_until`](Self::barred_until) agrees with the blocklist.
    pub fn is_checked(&self) -> bool {
        self.unchecked_parts == 0
    }

    /// Checks the next part, and gives about how many authors that was.
    pub fn recheck_part(&mut self) -> usize {
        self.unchecked_parts -= 1;
        recheck(&mut self.barred, &self.blocked_authors, self.authors.in_part(self.unchecked_parts));
        self.authors.len() / PARTS
    }

    pub fn bars_anyone(&self) -> bool {
        !self.barred.is_empty()
    }

    /// The time from which the items of `author` may be listed.
    #[inline]
    pub fn barred_until(&self, author: Label) -> Timestamp {
        self.barred.get(&author).copied().unwrap_or(Timestamp::MIN)
    }

    /// Refuses names that would take their number past its limit.
    pub fn check_limits(&self, new: &NewNames, limits: &Limits) -> Result<()> {
        if (self.channels.len() + new.channels.len()) as u64 > limits.channels {
            let channels = new.channels.ids().iter().filter(|&id| self.channels.find(id).is_none()).count();
            if channels > 0 {
                limits::check("channels in use", self.channels.len() + channels, limits.channels)?;
            }
        }
        match new.attributes.keys().filter(|name| self.attribute(name).is_none()).count() {
            0 => Ok(()),
            new => {
                limits::check("attribute names in all", self.attributes.0.len() + new, limits.attribute_names)
            }
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.channels.memory_bytes() + self.authors.memory_bytes() + self.barred.allocation_size()
    }
}

fn recheck<'a>(
    barred: &mut HashMap<Label, Timestamp>,
    (blocked, now): &(Blocklist, Timestamp),
    authors: impl Iterator<Item = (Label, Id<'a>)>,
) {
    for (label, author) in authors {
        match blocked.until(author) {
            until if until > *now => barred.insert(label, until),
            _ => barred.remove(&label),
        };
    }
}

/// The distinct names in a batch of items, to be checked against the limits before it is logged.
#[derive(Debug, Default)]
pub struct NewNames {
    channels: IdSet,
    /// Each with a bit for every shard in which it gets a value.
    pub(crate) attributes: BTreeMap<String, u128>,
    /// The rows of the batch for each shard. It is empty if there are no attributes.
    pub(crate) shard_rows: Vec<usize>,
}

impl NewNames {
    pub fn of(patches: &[ItemPatch]) -> Self {
        let mut names = Self::default();
        for channel in patches.iter().flat_map(channels_of) {
            names.channels.intern(channel);
        }
        if patches.iter().flat_map(attributes_of).next().is_none() {
            return names;
        }
        let (mut attributes, mut shard_rows) = (BTreeMap::<_, u128>::new(), vec![0; SHARDS]);
        for patch in patches {
            let shard = patch.id.id().shard();
            shard_rows[shard] += 1;
            attributes_of(patch).for_each(|name| *attributes.entry(name).or_default() |= 1 << shard);
        }
        let attributes = attributes.into_iter().map(|(name, shards)| (name.clone(), shards)).collect();
        Self { attributes, shard_rows, ..names }
    }
}

/// Takes the labels of one patch from the front of what [`Names::acquire`] gave: its author, or 0, and its channels.
pub fn take_labels<'a>(patch: &ItemPatch<BodyId>, labels: &mut &'a [Label]) -> (Label, &'a [Label]) {
    let author = author_of(patch).and_then(|_| labels.split_off_first().copied());
    let channels = labels.split_off(..patch.channels.value().flatten().map_or(0, Vec::len));
    (author.unwrap_or_default(), channels.expect("each name has a label"))
}

fn author_of<Body>(patch: &ItemPatch<Body>) -> Option<Id<'_>> {
    patch.author.value().flatten().map(OwnedId::id)
}

fn channels_of<Body>(patch: &ItemPatch<Body>) -> impl Iterator<Item = Id<'_>> {
    patch.channels.value().flatten().into_iter().flatten().map(OwnedId::id)
}

/// The attributes to which a patch gives a value.
pub fn attributes_of<Body>(patch: &ItemPatch<Body>) -> impl Iterator<Item = &String> {
    patch.attrs.value().flatten().into_iter().flatten().filter_map(|(name, value)| value.map(|_| name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_label_while_it_is_used_and_is_freed_after() {
        let (mut labels, mut used, mut random) =
            (Labels::default(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        for _ in 0..30_000 {
            let name = format!("{}{}", ["", "channel "][random.usize(..2)], random.u32(..400));
            let id = Id::new(&name).unwrap();
            let (label, uses) = used.remove(&name).unwrap_or((0, 0));
            assert_eq!(
                (labels.find(id), labels.name(label)),
                ((uses > 0).then_some(label), (uses > 0).then_some(id))
            );
            if uses == 0 || random.u8(..3) == 0 {
                used.insert(name.clone(), (labels.acquire(id, 1).0, uses + 1));
            } else if !labels.release(label) {
                used.insert(name, (label, uses - 1));
            }
            assert_eq!(labels.len(), used.len());
        }
        used.into_values().for_each(|(label, uses)| (0..uses).for_each(|_| _ = labels.release(label)));
        assert_eq!(labels.memory_bytes(), 0);
    }
}
