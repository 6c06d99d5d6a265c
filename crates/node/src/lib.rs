//! A running hotlist, to embed in a Rust program.
//!
//! ```
//! # #[tokio::main] async fn main() -> hotlist_model::Result<()> {
//! use hotlist_model::{Event, Id, ItemPatch, Kind};
//! use hotlist_node::{ListQuery, Location, Node, Options};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! let node = Node::open(Options::new(Location::Directory(directory.path().into()))).await?;
//! node.items(vec![ItemPatch::new(1.into()), ItemPatch::new(2.into())], None).await?;
//! node.events([Event::new(Id::Int(2), Kind::LIKE)].into_iter().collect(), None).await?;
//!
//! let top = node.list("top", ListQuery::default()).await?;
//! assert_eq!(top.page.items[0].item.id, 2.into());
//! node.close().await;
//! # Ok(()) }
//! ```
//!
//! A node is made of parts. Each owns its data, and is given only parts from the rows below its own:
//!
//! | Parts | Own |
//! |---|---|
//! | `jobs`, `health` | Timers and sources; readiness and status |
//! | `items`, `lists`, `boards`, `blocklists`, `queues` | One feature each, through typed requests |
//! | `writer`, `bodies` | Putting a write together, with the one check for a full state; titles and `data` |
//! | `replica` | The state machines and their threads, following the log, and checkpoints |
//! | `log` | Group commit, and reading |
//! | `memory` | The one budget |

mod blocklists;
mod boards;
mod bodies;
mod clock;
mod health;
mod items;
pub mod jobs;
mod lists;
mod log;
mod memory;
mod metrics;
mod node;
mod offload;
mod options;
mod queues;
mod replica;
mod settings;
mod startup;
mod tasks;
mod time;
mod upgrade;
mod writer;

pub use hotlist_engine::{
    ACTORS, AUTHORS, Accepted, Activity, BlocklistChange, Board, BoardSpec, Catalog, Command, Explanation,
    Idempotency, Item, ListQuery, Origin, Outcome, Page, Row, Selection, Settings, Start,
};
pub use hotlist_formula::{Param, Preset, presets};
pub use hotlist_queue::{
    Cause, DeadMessage, DeadPage, Key, Lease, Leased, MessageId, Sent, Settings as QueueSettings, Verdict,
};
pub use hotlist_store::{Copied, Location, Store, back_up, restore, url};

pub use self::blocklists::{BlocklistService, BlocklistSize};
pub use self::boards::BoardService;
pub use self::bodies::{CacheOptions, CacheSize, probe_redis};
pub use self::clock::Clock;
pub use self::health::{Health, Status};
pub use self::items::ItemService;
pub use self::lists::{ListService, RenderedPage};
pub use self::memory::{Memory, Reservation, Reserved, RowSize};
pub use self::metrics::Metrics;
pub use self::node::{Node, Parts};
pub use self::offload::offload;
pub use self::options::Options;
pub use self::queues::{LeaseOptions, QueueService, QueueStatus, Recipients};
pub use self::replica::Checkpoints;
pub use self::startup::check_start;
pub use self::writer::Writer;
