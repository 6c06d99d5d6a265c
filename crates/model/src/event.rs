//! What people do with items.

use serde::{Deserialize, Serialize};

use crate::{Id, Ids, Kind, Timestamp, packed};

/// One event: a row of [`Events`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event<'a> {
    pub item: Id<'a>,
    pub kind: Kind,
    pub actor: Option<Id<'a>>,
    /// A time after the event's receipt, such as [`Timestamp::MAX`], stands for its receipt.
    pub at: Timestamp,
    pub delta: i64,
}

impl<'a> Event<'a> {
    /// An event with every default: no actor, at its receipt, counting 1.
    pub fn new(item: Id<'a>, kind: Kind) -> Self {
        Self { item, kind, actor: None, at: Timestamp::MAX, delta: 1 }
    }
}

/// A batch of events, as columns. The last three may end early, or be empty: the rows beyond
/// their end have the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Events {
    pub items: Ids,
    #[serde(with = "packed")]
    pub kinds: Vec<Kind>,
    pub actors: Ids,
    #[serde(with = "packed")]
    pub ats: Vec<Timestamp>,
    #[serde(with = "packed")]
    pub deltas: Vec<i64>,
}

impl Events {
    #[inline]
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    #[inline]
    pub fn at(&self, row: usize) -> Timestamp {
        self.ats.get(row).copied().unwrap_or(Timestamp::MAX)
    }

    #[inline]
    pub fn delta(&self, row: usize) -> i64 {
        self.deltas.get(row).copied().unwrap_or(1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Event<'_>> {
        (0..self.len()).map(|row| Event {
            item: self.items.id(row),
            kind: self.kinds[row],
            actor: self.actors.get(row),
            at: self.at(row),
            delta: self.delta(row),
        })
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        let row = self.len();
        self.items.push(event.item);
        self.kinds.push(event.kind);
        if let Some(actor) = event.actor {
            self.actors.pad(row);
            self.actors.push(actor);
        }
        if event.at != Timestamp::MAX {
            self.ats.resize(row, Timestamp::MAX);
            self.ats.push(event.at);
        }
        if event.delta != 1 {
            self.deltas.resize(row, 1);
            self.deltas.push(event.delta);
        }
    }
}

impl<'a> FromIterator<Event<'a>> for Events {
    fn from_iter<I: IntoIterator<Item = Event<'a>>>(rows: I) -> Self {
        let mut events = Self::default();
        rows.into_iter().for_each(|event| events.push(event));
        events
    }
}
