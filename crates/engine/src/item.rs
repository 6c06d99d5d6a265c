//! Reading single items, and the names of channels.

use std::collections::{BTreeMap, BinaryHeap};

use hotlist_model::{BodyId, Duration, Id, OwnedId, Pinned, Result, Timestamp};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::names::PARTS;
use crate::shard::{Flags, Shard, Shared, Slot};
use crate::{Items, Turn};

/// An item as replies give it. The engine holds only the keys of its title and `data`.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Item {
    pub id: OwnedId,
    #[schema(required)]
    pub title: Option<String>,
    pub channels: Vec<OwnedId>,
    #[schema(required)]
    pub author: Option<OwnedId>,
    pub published_at: Timestamp,
    pub featured: bool,
    /// True, false, or the channels in which it is pinned.
    #[serde(serialize_with = "show_pinned")]
    #[schema(value_type = Value)]
    pub pinned: Pinned,
    /// The rows of a list leave this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<bool>,
    /// The rows of a list leave this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attrs: Option<BTreeMap<String, f64>>,
    /// The lifetime count of each kind.
    pub counts: BTreeMap<String, i64>,
    /// Any JSON, as it was sent.
    #[schema(value_type = Value)]
    pub data: Option<Box<RawValue>>,
    #[serde(skip)]
    bodies: [Option<BodyId>; 2],
}

fn show_pinned<S: Serializer>(pinned: &Pinned, serializer: S) -> Result<S::Ok, S::Error> {
    match pinned {
        Pinned::In(channels) => channels.serialize(serializer),
        _ => serializer.serialize_bool(*pinned == Pinned::Everywhere),
    }
}

impl Item {
    /// The item as a row of a list has it.
    pub(crate) fn read(shard: &Shard, slot: Slot, shared: &Shared) -> Self {
        let (items, names, kinds) = (&shard.items, shared.names, shared.catalog.kinds());
        Self {
            id: items.id(slot).into(),
            title: None,
            channels: items
                .channels(slot)
                .filter_map(|label| names.channels.name(label))
                .map(OwnedId::from)
                .collect(),
            author: names.authors.name(items.authors.get(slot)).map(OwnedId::from),
            published_at: items.published.get(slot),
            featured: items.flags.get(slot).has(Flags::FEATURED),
            pinned: items.pins.get(&slot).cloned().unwrap_or_default(),
            hidden: None,
            attrs: None,
            counts: kinds
                .iter()
                .map(|kind| (kinds.name(kind).to_owned(), shard.counts.total(kind, slot)))
                .collect(),
            data: None,
            bodies: items.bodies(slot),
        }
    }

    /// The item with this id, with all its fields, if it was sent and not deleted.
    fn find(shard: &Shard, id: Id, shared: &Shared) -> Option<Self> {
        let (items, slot) = (&shard.items, shard.items.find(id, shared.catalog.settings())?);
        let attribute =
            |(index, name): (usize, &str)| items.attribute(index, slot).map(|value| (name.to_owned(), value));
        Some(Self {
            hidden: Some(items.flags.get(slot).has(Flags::HIDDEN)),
            attrs: Some(shared.names.attributes.iter().enumerate().filter_map(attribute).collect()),
            ..Self::read(shard, slot, shared)
        })
    }

    /// The keys that [`fill`](Self::fill) will ask for.
    pub fn bodies(&self) -> impl Iterator<Item = BodyId> + use<> {
        self.bodies.into_iter().flatten()
    }

    /// Fills in `title` and `data`.
    pub fn fill(&mut self, mut text: impl FnMut(BodyId) -> Option<String>) {
        let [title, data] = self.bodies.map(|body| body.and_then(&mut text));
        (self.title, self.data) = (title, data.and_then(|json| RawValue::from_string(json).ok()));
    }
}

/// An item's recent events, in periods of equal length.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Activity {
    /// The start of the first period.
    pub from: Timestamp,
    pub period: Duration,
    /// For each kind, its count in each period.
    pub counts: BTreeMap<String, Vec<i64>>,
}

impl Items {
    /// Those of the items that were sent and not deleted, in order.
    pub fn find(&mut self, ids: Vec<OwnedId>) -> Result<Turn<Vec<Item>>> {
        self.when_done(self.all_for(ids.iter().map(OwnedId::id)), move |items| {
            let (shards, shared) = items.shards();
            let find = |id: &OwnedId| Item::find(&shards[id.id().shard()], id.id(), &shared);
            Ok(Turn::Done(ids.iter().filter_map(find).collect()))
        })
    }

    /// For each item, the kinds of the standing votes of `actor` on it.
    pub fn votes_of(
        &mut self,
        actor: OwnedId,
        ids: Vec<OwnedId>,
        now: Timestamp,
    ) -> Result<Turn<Vec<Vec<String>>>> {
        self.when_done(self.all_for(ids.iter().map(OwnedId::id)), move |items| {
            let now = items.reading_time(now);
            let (shards, shared) = items.shards();
            let votes = |id: &OwnedId| {
                let shard = &shards[id.id().shard()];
                Some(shard.votes_of(actor.id(), shard.items.find_any(id.id())?, now, &shared))
            };
            Ok(Turn::Done(ids.iter().map(|id| votes(id).unwrap_or_default()).collect()))
        })
    }

    /// The first `limit` channels, by name, that are in use and start with `prefix`.
    pub fn channels(&mut self, prefix: String, limit: usize) -> Result<Turn<Vec<OwnedId>>> {
        let search = ChannelSearch { prefix, limit, next_part: 0, first: BinaryHeap::new() };
        self.when_done(self.all_but_events_from(Timestamp::MIN), |items| search.go_on(items))
    }

    /// The events of an item within `window`, which is from 1 minute to 31 days.
    pub fn activity(&mut self, id: Id, window: Duration, now: Timestamp) -> Option<Activity> {
        let now = self.reading_time(now);
        let (shard, shared) = self.shard(id.shard());
        let (slot, kinds) = (shard.items.find(id, shared.catalog.settings())?, shared.catalog.kinds());
        let (from, period) = crate::shard::window_start(window, now);
        let series = |kind| {
            let mut series = vec![0_i64; ((now - from).0 / period.0 + 1) as usize];
            for (at, count) in shard.counts.history.of_item(kind, slot, from) {
                let sum = &mut series[((at - from).0 / period.0) as usize];
                *sum = sum.saturating_add(count);
            }
            (kinds.name(kind).to_owned(), series)
        };
        Some(Activity { from, period, counts: kinds.iter().map(series).collect() })
    }
}

/// A scan of the channels, which may be millions, a few parts of the index in each turn.
struct ChannelSearch {
    prefix: String,
    limit: usize,
    next_part: usize,
    /// The first of the names so far. The last of them is on top.
    first: BinaryHeap<OwnedId>,
}

impl ChannelSearch {
    fn go_on(mut self, items: &mut Items) -> Result<Turn<Vec<OwnedId>>> {
        const TURN_NAMES: usize = 200_000;
        let channels = &items.shards().1.names.channels;
        let parts =
            self.next_part..PARTS.min(self.next_part + 1 + TURN_NAMES * PARTS / channels.len().max(1));
        self.next_part = parts.end;
        for (_, name) in parts.flat_map(|part| channels.in_part(part)) {
            let is_early =
                self.first.len() < self.limit || self.first.peek().is_some_and(|last| name < last.id());
            if is_early && name.with_text(|text| text.starts_with(&self.prefix)) {
                self.first.push(name.into());
                if self.first.len() > self.limit {
                    self.first.pop();
                }
            }
        }
        match self.next_part {
            PARTS => Ok(Turn::Done(self.first.into_sorted_vec())),
            _ => Turn::again(|items| self.go_on(items)),
        }
    }
}
