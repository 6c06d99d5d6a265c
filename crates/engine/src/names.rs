//! Channels, authors and attribute names, numbered once so that shards hold only the numbers.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use hotlist_model::{BodyId, Change, Id, IdSet, ItemPatch, Limits, OwnedId, Result, Timestamp, limits};
use serde::{Deserialize, Serialize};

use crate::Blocklist;

/// The number of a channel or an author. They count from 1, which leaves 0 for "none".
pub type Label = u32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels(IdSet);

impl Labels {
    pub fn find(&self, id: Id) -> Option<Label> {
        self.0.find(id).map(|number| number + 1)
    }

    pub fn name(&self, label: Label) -> Option<Id<'_>> {
        label.checked_sub(1).map(|number| self.0.ids().id(number as usize))
    }

    pub fn iter(&self) -> impl Iterator<Item = Id<'_>> {
        self.0.ids().iter()
    }

    fn intern(&mut self, id: Id) -> Label {
        self.0.intern(id) + 1
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Names {
    pub channels: Labels,
    pub authors: Labels,
    pub attributes: Vec<String>,
    /// The `authors` blocklist by label: until when each blocked author is unlisted.
    #[serde(skip)]
    barred: HashMap<Label, Timestamp>,
}

impl Names {
    /// Asks for the memory that learning the authors of `patches` will need. There may be millions.
    pub fn prefetch(&self, patches: &[ItemPatch<BodyId>]) {
        let authors = patches.iter().filter_map(|patch| patch.author.value().flatten()).map(OwnedId::id);
        authors.clone().for_each(|author| self.authors.0.prefetch(author));
        authors.for_each(|author| _ = self.authors.0.guess(author));
    }

    /// Numbers the names in `patch`, before a shard looks them up. True if its author is blocked.
    pub fn learn(&mut self, patch: &ItemPatch<BodyId>, blocked: &Blocklist, now: Timestamp) -> bool {
        for channel in channels_of(patch) {
            self.channels.intern(channel);
        }
        for name in attributes_of(patch) {
            if self.attribute(name).is_none() {
                self.attributes.push(name.clone());
            }
        }
        let Change::Set(author) = &patch.author else { return false };
        let (label, until) = (self.authors.intern(author.id()), blocked.until(author.id()));
        if until > now {
            self.barred.insert(label, until);
        }
        until > now
    }

    /// Names match in any case, as the CSV headers that they may come from do.
    pub fn attribute(&self, name: &str) -> Option<usize> {
        self.attributes.iter().position(|known| known.eq_ignore_ascii_case(name))
    }

    /// Takes in a change to `authors` on the blocklist.
    pub fn recheck<'a>(
        &mut self,
        authors: impl Iterator<Item = Id<'a>>,
        blocked: &Blocklist,
        now: Timestamp,
    ) {
        for (author, label) in authors.filter_map(|author| Some((author, self.authors.find(author)?))) {
            match blocked.until(author) {
                until if until > now => self.barred.insert(label, until),
                _ => self.barred.remove(&label),
            };
        }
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
    pub fn check_room(&self, new: &NewNames, limits: &Limits) -> Result<()> {
        let channels = new.channels.ids().iter().filter(|&id| self.channels.find(id).is_none()).count();
        let attributes = new.attributes.iter().filter(|name| self.attribute(name).is_none()).count();
        if channels > 0 {
            limits::check("channels in all", self.channels.0.len() + channels, limits.channels)?;
        }
        if attributes > 0 {
            limits::check(
                "attribute names in all",
                self.attributes.len() + attributes,
                limits.attribute_names,
            )?;
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        self.channels.0.memory_bytes() + self.authors.0.memory_bytes() + self.barred.allocation_size()
    }
}

/// The distinct names in a batch of items, to be checked against the limits before it is logged.
#[derive(Debug, Default)]
pub struct NewNames {
    channels: IdSet,
    attributes: BTreeSet<String>,
}

impl NewNames {
    pub fn of(patches: &[ItemPatch]) -> Self {
        let mut names = Self::default();
        for channel in patches.iter().flat_map(channels_of) {
            names.channels.intern(channel);
        }
        let attributes: BTreeSet<_> = patches.iter().flat_map(attributes_of).collect();
        Self { attributes: attributes.into_iter().cloned().collect(), ..names }
    }
}

fn channels_of<Body>(patch: &ItemPatch<Body>) -> impl Iterator<Item = Id<'_>> {
    patch.channels.value().flatten().into_iter().flatten().map(OwnedId::id)
}

fn attributes_of<Body>(patch: &ItemPatch<Body>) -> impl Iterator<Item = &String> {
    patch.attrs.value().flatten().into_iter().flatten().filter_map(|(name, value)| value.map(|_| name))
}
