//! The commands and outcomes of format 1. All are stored by position.

use std::sync::Arc;

use hotlist_engine::stored::Packed;
use hotlist_engine::{self as engine, Accepted, BlocklistChange, PreparedEvents, jobs};
use hotlist_model::{self as model, BodyId, Duration, Ids, Kind, OwnedId, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::jobs::Step;
use crate::{damaged, from_json, queues};

#[derive(Deserialize)]
pub enum Command {
    Events {
        sums: Box<Sharded>,
        votes: Box<Sharded>,
        accepted: u64,
        blocked: u64,
        blocklist_version: u64,
    },
    Items(Vec<Patch>),
    Patch(Box<Patch>),
    Delete(OwnedId),
    /// The settings as JSON.
    Configure(String),
    /// A name, and the board or `null` as JSON.
    Board(String, String),
    Blocklist {
        list: String,
        add: Ids,
        remove: Ids,
        purge: bool,
        ttl: Option<Duration>,
    },
    Queue(Box<queues::Command>),
    Job(String, Box<Step>),
    Import {
        database: String,
        totals: Vec<(OwnedId, Kind, i64)>,
    },
    Claim {
        table: String,
        totals: Vec<(OwnedId, Kind, i64)>,
    },
}

/// Who applies a command.
pub enum Target {
    Engine(engine::Command),
    Queues(Box<queues::Command>),
}

impl Command {
    pub fn upgrade(self) -> Result<Target> {
        Ok(Target::Engine(match self {
            Self::Events { sums, votes, accepted, blocked, blocklist_version } => {
                let (columns, accepted) =
                    ([*sums, *votes].map(Sharded::upgrade), Accepted { accepted, blocked });
                let batch = PreparedEvents::from_columns(columns, accepted, blocklist_version);
                engine::Command::Events(Arc::new(batch.map_err(damaged)?))
            }
            Self::Items(patches) => {
                engine::Command::Items(patches.into_iter().map(Patch::upgrade).collect::<Vec<_>>().into())
            }
            Self::Patch(patch) => engine::Command::Patch(patch.upgrade().into()),
            Self::Delete(id) => engine::Command::Delete(id),
            Self::Configure(settings) => engine::Command::Configure(from_json(&settings)?),
            Self::Board(name, spec) => engine::Command::Board(name, from_json(&spec)?),
            Self::Blocklist { list, add, remove, purge, ttl } => {
                BlocklistChange { list, add, remove, purge, ttl }.prepare()
            }
            Self::Queue(command) => return Ok(Target::Queues(command)),
            Self::Job(name, step) => engine::Command::Job(name, step.upgrade().into()),
            Self::Import { database, totals } => {
                engine::Command::Import(jobs::Import { database, totals }.into())
            }
            Self::Claim { table, totals } => engine::Command::Claim(jobs::Claim { table, totals }.into()),
        }))
    }

    pub fn patches(&self) -> &[Patch] {
        match self {
            Self::Items(patches) => patches,
            Self::Patch(patch) => std::slice::from_ref(patch),
            _ => &[],
        }
    }
}

/// Events in order of shard, and how many each shard has.
#[derive(Deserialize)]
pub struct Sharded {
    items: Ids,
    kinds: Packed<Kind>,
    actors: Ids,
    ats: Packed<Timestamp>,
    deltas: Packed<i64>,
    counts: Vec<(u8, u32)>,
}

impl Sharded {
    fn upgrade(self) -> (model::Events, Vec<(u8, u32)>) {
        let Self { items, kinds, actors, ats, deltas, counts } = self;
        (model::Events { items, kinds: kinds.0, actors, ats: ats.0, deltas: deltas.0 }, counts)
    }
}

#[derive(Deserialize)]
pub struct Patch {
    id: OwnedId,
    title: Change<BodyId>,
    data: Change<BodyId>,
    pub channels: Change<Vec<OwnedId>>,
    pub author: Change<OwnedId>,
    published_at: Change<Timestamp>,
    featured: Change<bool>,
    pinned: Change<Pinned>,
    hidden: Change<bool>,
    attrs: Change<Vec<(String, Option<f64>)>>,
    counts: Change<Vec<(Kind, i64)>>,
}

impl Patch {
    fn upgrade(self) -> model::ItemPatch<BodyId> {
        model::ItemPatch {
            id: self.id,
            title: self.title.upgrade(),
            data: self.data.upgrade(),
            channels: self.channels.upgrade(),
            author: self.author.upgrade(),
            published_at: self.published_at.upgrade(),
            featured: self.featured.upgrade(),
            pinned: self.pinned.upgrade().map(Pinned::upgrade),
            hidden: self.hidden.upgrade(),
            attrs: self.attrs.upgrade(),
            counts: self.counts.upgrade(),
        }
    }
}

#[derive(Deserialize)]
pub enum Change<T> {
    Keep,
    Clear,
    Set(T),
}

impl<T> Change<T> {
    fn upgrade(self) -> model::Change<T> {
        match self {
            Self::Keep => model::Change::Keep,
            Self::Clear => model::Change::Clear,
            Self::Set(value) => model::Change::Set(value),
        }
    }
}

#[derive(Deserialize)]
pub enum Pinned {
    Nowhere,
    Everywhere,
    In(Vec<OwnedId>),
}

impl Pinned {
    pub fn upgrade(self) -> model::Pinned {
        match self {
            Self::Nowhere => model::Pinned::Nowhere,
            Self::Everywhere => model::Pinned::Everywhere,
            Self::In(channels) => model::Pinned::In(channels),
        }
    }
}

/// What a receipt holds.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Accepted { accepted: u64, blocked: u64 },
    Queue(queues::Outcome),
}

impl Outcome {
    pub fn upgrade(self) -> engine::Outcome {
        match self {
            Self::Done => engine::Outcome::Done,
            Self::Accepted { accepted, blocked } => engine::Outcome::Accepted(Accepted { accepted, blocked }),
            Self::Queue(outcome) => engine::Outcome::Queue(outcome.upgrade()),
        }
    }
}
