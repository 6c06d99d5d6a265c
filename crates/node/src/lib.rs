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

mod admission;
mod blocklists;
mod boards;
mod bodies;
mod clock;
mod engine;
mod events;
mod health;
mod holding;
mod items;
pub mod jobs;
mod l2;
mod lists;
mod log;
mod metrics;
mod offload;
mod queues;
mod room;
mod settings;
mod startup;
mod time;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use hotlist_engine::{
    ACTORS, AUTHORS, Accepted, Activity, BlocklistChange, Board, BoardSpec, Catalog, Command, Explanation,
    Idempotency, Item, ListQuery, Origin, Outcome, Page, Row, Selection, Settings, Start, State,
};
pub use hotlist_formula::{Param, Preset, presets};
use hotlist_model::{Limits, Result, Timestamp};
pub use hotlist_queue::{
    Cause, DeadMessage, DeadPage, Key, Lease, Leased, MessageId, Sent, Settings as QueueSettings, Verdict,
};
pub use hotlist_store::Location;
pub use hotlist_store::{Copied, Store, back_up, restore};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::admission::Admission;
pub use self::blocklists::BlocklistSize;
use self::bodies::Bodies;
pub use self::bodies::{CacheOptions, CacheSize};
pub use self::clock::Clock;
use self::engine::Engine;
use self::health::Health;
pub use self::health::Status;
pub use self::holding::Holding;
use self::jobs::Jobs;
use self::l2::L2;
pub use self::l2::probe_redis;
pub use self::lists::Head;
use self::lists::Heads;
use self::log::{Checkpoints, Log};
pub use self::log::{Draft, Encoded};
use self::metrics::Metrics;
use self::queues::QueueMetrics;
pub use self::queues::{LeaseOptions, QueueStatus, Recipients};
use self::room::Room;
pub use self::startup::check_start;
use self::time::Time;

pub struct Options {
    pub location: Location,
    pub settings: Settings,
    /// Keeps the settings that are stored, and takes only `has_keys` from those above.
    pub keep_settings: bool,
    /// Starts even if that would delete many items, or serve without keys what was served with them.
    pub force: bool,
    pub limits: Limits,
    pub cache: CacheOptions,
    /// The URL of a Redis that holds titles and `data` for all nodes.
    pub redis: Option<String>,
    pub clock: Clock,
}

impl Options {
    /// The defaults, with the data at `location`.
    pub fn new(location: Location) -> Self {
        let (settings, limits, cache) = Default::default();
        let (keep_settings, force) = (false, false);
        Self { location, settings, keep_settings, force, limits, cache, redis: None, clock: Clock::system() }
    }
}

/// A handle on a running node. Clones share it, and it runs until it is [closed](Self::close).
///
/// A write that returns `Ok` is on disk, and every read with `fresh` holds it.
#[derive(Clone)]
pub struct Node(Arc<Parts>);

struct Parts {
    store: Store,
    engine: Engine,
    log: Log,
    checkpoints: Checkpoints,
    bodies: Bodies,
    heads: Heads,
    health: Health,
    room: Room,
    jobs: Jobs,
    metrics: Metrics,
    queue_metrics: Mutex<QueueMetrics>,
    /// By every [`Holding`].
    held_bytes: AtomicUsize,
    limits: Limits,
    time: Time,
    closing: CancellationToken,
    /// The tasks that end when `closing` is cancelled, and may write until they have.
    tasks: TaskTracker,
}

impl Node {
    /// Opens the store, recovers the state from it, and logs the settings if they have changed.
    pub async fn open(options: Options) -> Result<Self> {
        Self::open_on(Store::open(&options.location).await?, options).await
    }

    /// The same on a store that is open already, which the node will close.
    pub async fn open_on(store: Store, options: Options) -> Result<Self> {
        let recover = async {
            let l2 = match &options.redis {
                Some(url) => Some(L2::open(url).await?),
                None => None,
            };
            let recovered = startup::recover_and_configure(&store, &options).await;
            Ok((l2, recovered.map_err(|error| error.at(&options.location))?))
        };
        let (l2, recovered) = match recover.await {
            Ok(recovered) => recovered,
            Err(error) => {
                store.close().await;
                return Err(error);
            }
        };
        let Options { settings, keep_settings, mut limits, cache, clock, .. } = options;
        let metrics = Metrics::new();
        let (log, inbox) = Log::new();
        let time = Time::new(clock);
        time.reach(recovered.state.stamp().time());
        let node = Self(Arc::new(Parts {
            engine: Engine::start(recovered.state, recovered.reader.position),
            checkpoints: Checkpoints::new(recovered.progress),
            bodies: Bodies::new(store.clone(), l2, &cache, &metrics),
            heads: Heads::default(),
            queue_metrics: QueueMetrics::new(&metrics).into(),
            held_bytes: AtomicUsize::new(0),
            health: Health::new(time.now(), (!keep_settings).then_some(settings)),
            room: Room::new(&mut limits),
            jobs: Jobs::new(&metrics),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
            store,
            log,
            metrics,
            limits,
            time,
        }));
        node.steer_time();
        tokio::spawn(log::commit(node.clone(), recovered.reader, inbox));
        // Following the log once sets the clock by the database's.
        if let Err(error) = node.sync().await {
            node.close().await;
            return Err(error);
        }
        node.spawn(log::checkpoint_when_due(node.clone()));
        node.spawn(log::squeeze_when_cramped(node.clone()));
        node.spawn(health::watch(node.clone()));
        node.spawn(queues::sweep(node.clone()));
        Ok(node)
    }

    /// Runs `task` until it ends or the node is closed.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn(self.0.closing.clone().run_until_cancelled_owned(task));
    }

    /// Stops the node's tasks, finishes the writes under way and frees the store.
    pub async fn close(&self) {
        self.0.closing.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.checkpoint_before_closing().await;
        self.0.log.close().await;
        self.0.store.close().await;
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The clock's time, but that it never steps back, and is slow to follow a leap ahead.
    pub fn now(&self) -> Timestamp {
        self.0.time.now()
    }

    /// In a cluster that is done by following the log, which reads the database's clock.
    fn steer_time(&self) {
        if !self.0.store.has_clock() {
            self.0.time.follow_wall_clock();
        }
    }

    /// The settings, kinds and boards, as of the last acknowledged write or later.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.engine.published.catalog.load_full()
    }

    /// Runs `read` on the engine thread, between two entries. All else waits meanwhile.
    pub async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        self.0.engine.query(read).await
    }
}
