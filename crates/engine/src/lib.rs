//! The state of hotlist, as a pure function of its log.
//!
//! [`prepare`] turns a batch of events into a [`Command`], on any thread. [`State::apply`] takes
//! logged commands in order, and [`State::list`] ranks what they add up to. Nothing here reads a
//! clock, does I/O or depends on the order of a hash map, so replaying a log gives the same state.

mod apply;
mod blocklist;
mod catalog;
mod column;
mod command;
mod item;
pub mod jobs;
mod lag;
mod names;
mod pieces;
mod prepare;
mod queues;
mod rank;
mod shard;
mod snapshot;
mod stamp;
mod state;

pub use blocklist::{ACTORS, AUTHORS, Blocklist, BlocklistChange, Blocklists};
pub use catalog::{Board, BoardSpec, Catalog, Origin, Settings};
pub use command::{Accepted, Command, Entry, Outcome, Write};
pub use hotlist_model::Idempotency;
pub use item::{Activity, Item};
pub use names::NewNames;
pub use pieces::Pieces;
pub use prepare::{PreparedEvents, prepare, prepare_together};
pub use rank::{Explanation, ListQuery, Page, Row, Selection, Start};
pub use snapshot::{EncodedShard, Snapshot};
pub use stamp::Stamp;
pub use state::{Expiring, Memory, State, Statistics};
