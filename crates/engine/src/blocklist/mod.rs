//! Named sets of blocked ids, as immutable values that any thread can hold without a lock.
//!
//! A list is a stack of layers, as in a log-structured merge tree. Each layer gives some ids the time
//! at which their block ends, and the newest layer that has an id decides. A removal is a block that
//! ended long ago. A large change is built into a table before the log, so applying it only pushes a
//! layer. A small change is written into the top layer, which is small enough to copy. `merge.rs`
//! keeps the layers few.
//!
//! Invariant: nothing that can be read, the digest included, depends on how a list is layered.

mod batch;
mod bloom;
mod merge;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use hotlist_model::{Code, Duration, Id, Ids, Result, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::merge::{Merge, Merged};
pub use self::table::IdTable;
use self::table::{Part, REMOVED};
use crate::digest::mix;
use crate::{Command, stored};

/// The list whose events are dropped.
pub const ACTORS: &str = "actors";
/// The list whose items are unlisted.
pub const AUTHORS: &str = "authors";

/// The top layer takes changes of up to this many ids, until it has this many itself.
const TOP_IDS: usize = 1000;

#[derive(Debug, Default)]
pub struct BlocklistChange {
    pub list: String,
    pub add: Ids,
    /// Taken off after `add` is put on.
    pub remove: Ids,
    /// Also withdraws the once-per-actor events of those added to `actors`.
    pub purge: bool,
    pub ttl: Option<Duration>,
}

impl BlocklistChange {
    /// Builds the tables that the list will link. This is the slow part, and needs no state.
    pub fn prepare(self) -> Command {
        let Self { list, add, remove, purge, ttl } = self;
        let [add, remove] = [add, remove].map(|ids| Arc::new(IdTable::of(&ids)));
        Command::Blocklist(Box::new(PreparedChange { list, add, remove, purge, ttl }))
    }
}

/// A [`BlocklistChange`] as the log holds it.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedChange {
    pub(crate) list: String,
    pub(crate) add: Arc<IdTable>,
    pub(crate) remove: Arc<IdTable>,
    pub(crate) purge: bool,
    ttl: Option<Duration>,
}

impl PreparedChange {
    pub(crate) fn memory_bytes(&self) -> usize {
        self.list.len() + self.add.memory_bytes() + self.remove.memory_bytes()
    }
}

/// All lists, by name. A clone shares everything, and never changes.
#[derive(Clone, Debug)]
pub struct Blocklists(Arc<BTreeMap<String, Blocklist>>);

impl Default for Blocklists {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Blocklists {
    pub fn get(&self, name: &str) -> Result<&Blocklist> {
        self.0.get(name).ok_or_else(|| Code::NotFound.error(format_args!("there is no blocklist {name:?}")))
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Blocklist)> {
        self.0.iter().map(|(name, list)| (name.as_str(), list))
    }

    pub(crate) fn actors(&self) -> &Blocklist {
        &self.0[ACTORS]
    }

    pub(crate) fn authors(&self) -> &Blocklist {
        &self.0[AUTHORS]
    }

    pub(crate) fn change(&mut self, change: &PreparedChange, now: Timestamp) {
        let list = Arc::make_mut(&mut self.0).entry(change.list.clone()).or_default();
        list.version += u64::from(change.add.len() > 0);
        list.set(&change.add, change.ttl.map_or(Timestamp::MAX, |ttl| now + ttl));
        list.set(&change.remove, REMOVED);
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.0.values().flat_map(|list| list.layers.iter()).map(|layer| layer.table.memory_bytes()).sum()
    }

    /// A hash of the ids that are blocked at `now`, and of their times.
    pub(crate) fn digest(&self, now: Timestamp) -> u64 {
        let weight = |id: Id, until: Timestamp| mix(id.stable_hash(), until.0 as u64);
        self.iter().fold(0, |digest, (name, list)| {
            mix(mix(digest, Id::Text(name).stable_hash()), mix(list.version, list.sum(0, now, weight)))
        })
    }

    pub(crate) fn to_stored(&self) -> Vec<stored::Blocklist> {
        let layer = |Layer { table, until }: &Layer| stored::Layer { table: table.clone(), until: *until };
        let list = |(name, list): (&str, &Blocklist)| stored::Blocklist {
            name: name.to_owned(),
            version: list.version,
            layers: list.layers.iter().map(layer).collect(),
        };
        self.iter().map(list).collect()
    }
}

impl From<Vec<stored::Blocklist>> for Blocklists {
    fn from(stored: Vec<stored::Blocklist>) -> Self {
        let list = |stored::Blocklist { name, version, layers }| {
            let layers = layers.into_iter().map(|stored::Layer { table, until }| Layer { table, until });
            (name, Blocklist { layers: Arc::new(layers.collect()), version })
        };
        let built_in = [ACTORS, AUTHORS].map(|name| (name.to_owned(), Blocklist::default()));
        Self(Arc::new(built_in.into_iter().chain(stored.into_iter().map(list)).collect()))
    }
}

/// One list. A clone shares everything, and never changes.
#[derive(Clone, Debug, Default)]
pub struct Blocklist {
    /// Oldest first.
    layers: Arc<Vec<Layer>>,
    /// Goes up whenever ids are added.
    pub(crate) version: u64,
}

#[derive(Clone, Debug)]
struct Layer {
    table: Arc<IdTable>,
    /// The time for all its ids, in place of the table's own. A `ttl` counts from when its change is
    /// applied, which is after the table was built.
    until: Option<Timestamp>,
}

impl Layer {
    /// Whether small changes may be written into it, if it is on top.
    fn is_open(&self) -> bool {
        self.until.is_none() && self.table.parts.len() == 1 && self.table.len() < TOP_IDS
    }

    fn blocks<'a>(&self, part: &'a Part) -> impl Iterator<Item = (Id<'a>, Timestamp)> + use<'a> {
        let until = self.until;
        part.ids
            .ids()
            .iter()
            .zip(0..)
            .map(move |(id, number)| (id, until.unwrap_or_else(|| part.until(number))))
    }
}

/// When the block on `id` ends, according to the newest of `layers` that has it.
#[inline]
fn until_in(layers: &[Layer], id: Id) -> Option<Timestamp> {
    let hash = id.stable_hash();
    layers.iter().rev().find_map(|layer| {
        let part = layer.table.part(hash);
        part.find(id, hash).map(|number| layer.until.unwrap_or_else(|| part.until(number)))
    })
}

impl Blocklist {
    /// When the block on `id` ends: in the past, if it is not blocked.
    #[inline]
    pub fn until(&self, id: Id) -> Timestamp {
        until_in(&self.layers, id).unwrap_or(REMOVED)
    }

    #[inline]
    pub fn contains(&self, id: Id, now: Timestamp) -> bool {
        self.until(id) > now
    }

    /// If true, nobody is blocked. A list whose blocks have all ended may still say false.
    pub(crate) fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// How many ids are blocked.
    pub fn size(&self, now: Timestamp) -> usize {
        let Some(Layer { table, until }) = self.layers.first() else { return 0 };
        let in_oldest = match *until {
            Some(until) => table.len() * usize::from(until > now),
            None => table.len() - table.parts.iter().map(|part| part.ended(now)).sum::<usize>(),
        };
        in_oldest.wrapping_add(self.sum(1, now, |_, _| 1) as usize)
    }

    /// What the layers from `first` on add to the sum of `weight` over the blocked ids, wrapping.
    fn sum(&self, first: usize, now: Timestamp, weight: impl Fn(Id, Timestamp) -> u64) -> u64 {
        let weigh = |id, until| if until > now { weight(id, until) } else { 0 };
        let mut sum = 0_u64;
        for (index, layer) in self.layers.iter().enumerate().skip(first) {
            for (id, until) in layer.table.parts.iter().flat_map(|part| layer.blocks(part)) {
                let replaced = until_in(&self.layers[..index], id).unwrap_or(REMOVED);
                sum = sum.wrapping_add(weigh(id, until)).wrapping_sub(weigh(id, replaced));
            }
        }
        sum
    }

    fn set(&mut self, table: &Arc<IdTable>, until: Timestamp) {
        if table.len() == 0 {
            return;
        }
        let layers = Arc::make_mut(&mut self.layers);
        if table.len() > TOP_IDS {
            return layers.push(Layer { table: table.clone(), until: Some(until) });
        }
        let mut top = (layers.pop_if(|top| top.is_open()))
            .unwrap_or_else(|| Layer { table: Arc::new(IdTable::of(&Ids::default())), until: None });
        let part = &mut Arc::make_mut(&mut top.table).parts[0];
        table.columns().flat_map(Ids::iter).for_each(|id| part.put(id, until));
        layers.push(top);
    }
}
