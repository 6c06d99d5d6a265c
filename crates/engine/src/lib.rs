//! The state of hotlist, as a pure function of its log.
//!
//! [`prepare`] turns a batch of events into a [`Command`], on any thread. The [`Sequencer`] takes
//! logged commands in order and answers them. It hands their work on to the queues and to [`Items`],
//! which ranks what they add up to. [`State`] is all three on one thread. Nothing here reads a clock,
//! does I/O or depends on the order of a hash map, so replaying a log gives the same state.

mod blocklist;
mod by_shard;
mod catalog;
mod column;
mod command;
mod copy_on_write;
mod digest;
mod growth;
mod item;
mod items;
pub mod jobs;
mod names;
mod pieces;
mod prepare;
mod rank;
mod sequencer;
mod shard;
mod stamp;
mod state;
mod statistics;
pub mod stored;
mod turn;

pub use blocklist::{ACTORS, AUTHORS, Blocklist, BlocklistChange, Blocklists, Merge, Merged, PreparedChange};
pub use by_shard::PreparedItems;
pub use catalog::{Board, BoardSpec, Catalog, Origin, Settings};
pub use command::{Accepted, Command, Entry, Outcome, Write};
pub use growth::{Growth, GrowthKind};
pub use hotlist_model::Idempotency;
pub use item::{Activity, Item};
pub use items::{EncodedShard, ItemWork, Items};
pub use names::NewNames;
pub use pieces::Pieces;
pub use prepare::{PreparedEvents, prepare, prepare_together};
pub use rank::{Explanation, ListQuery, Page, Row, Selection, Start, Thresholds};
pub use sequencer::{OpenEntry, QueueWrite, Sequenced, Sequencer, Snapshot};
pub use stamp::Stamp;
pub use state::State;
pub use statistics::{Expiring, Memory, Statistics};
pub use turn::Turn;
