//! Wiring the parts into a node, and opening and closing it.

use std::ops::Deref;
use std::sync::Arc;

use hotlist_engine::{Accepted, Catalog, Idempotency, ListQuery};
use hotlist_model::{Events, ItemPatch, Limits, Result, Timestamp};
use hotlist_store::Store;

use crate::blocklists::BlocklistService;
use crate::boards::BoardService;
use crate::bodies::{Bodies, L2};
use crate::health::{Gauges, Health};
use crate::items::ItemService;
use crate::jobs::{JobContext, JobService};
use crate::lists::{ListService, RenderedPage};
use crate::log::Log;
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::queues::{MessageBodies, QueueMetrics, QueueService};
use crate::replica::{Checkpoints, Recovered, Replica};
use crate::startup;
use crate::tasks::Tasks;
use crate::time::Time;
use crate::writer::Writer;

/// A handle on a running node, and through `Deref` on its [`Parts`]. Clones share it, and it runs until
/// it is [closed](Self::close).
///
/// A write that returns `Ok` is on disk, and every read with `fresh` holds it.
#[derive(Clone)]
pub struct Node(Arc<Parts>);

pub struct Parts {
    pub items: ItemService,
    pub lists: ListService,
    pub boards: BoardService,
    pub blocklists: BlocklistService,
    pub queues: QueueService,
    pub jobs: JobService,
    pub health: Health,
    pub checkpoints: Checkpoints,
    pub writer: Writer,
    pub memory: Memory,
    pub metrics: Metrics,
    /// Its lock keeps one scrape from emptying the metrics of another.
    gauges: tokio::sync::Mutex<(Gauges, QueueMetrics)>,
    replica: Replica,
    log: Log,
    limits: Arc<Limits>,
    time: Arc<Time>,
    tasks: Tasks,
}

impl Parts {
    fn start(store: Store, recovered: Recovered, l2: Option<L2>, options: Options) -> Self {
        let Options { settings, keep_settings, limits, cache, clock, .. } = options;
        let (memory, metrics, tasks) = (Memory::new(&limits), Metrics::new(), Tasks::default());
        let (limits, time) = (Arc::new(limits), Arc::new(Time::new(clock, !store.has_clock())));
        time.reach(recovered.state.sequencer.stamp().time());
        time.follow_wall_clock();

        let (log, notices) = Log::start(store.clone(), time.clone(), &metrics);
        let replica = Replica::start(recovered, (log.clone(), notices), &memory, &time);
        let checkpoints = Checkpoints::new(&replica, &metrics);
        let writer = Writer::new(&log, &replica, &memory);
        let bodies = Bodies::new(&replica, l2, &cache, &memory, &metrics);

        let lists = ListService::new(&replica, &bodies, &memory, &limits, &time);
        let items = ItemService {
            writer: writer.clone(),
            replica: replica.clone(),
            bodies: bodies.clone(),
            memory: memory.clone(),
            limits: limits.clone(),
            time: time.clone(),
        };
        let queues = QueueService {
            writer: writer.clone(),
            replica: replica.clone(),
            bodies: MessageBodies::new(&store, &memory),
            memory: memory.clone(),
            limits: limits.clone(),
            time: time.clone(),
            tasks: tasks.clone(),
        };
        let context = JobContext {
            items: items.clone(),
            lists: lists.clone(),
            writer: writer.clone(),
            replica: replica.clone(),
            limits: limits.clone(),
            time: time.clone(),
            tasks: tasks.clone(),
        };
        let health = Health {
            log: log.clone(),
            replica: replica.clone(),
            checkpoints: checkpoints.clone(),
            writer: writer.clone(),
            bodies,
            memory: memory.clone(),
            time: time.clone(),
            tasks: tasks.clone(),
            own_settings: (!keep_settings).then(|| settings.into()),
            last_statistics: Arc::default(),
        };
        Self {
            boards: BoardService { writer: writer.clone(), replica: replica.clone(), limits: limits.clone() },
            blocklists: BlocklistService {
                writer: writer.clone(),
                replica: replica.clone(),
                memory: memory.clone(),
                time: time.clone(),
            },
            jobs: JobService::new(context, &metrics),
            gauges: (Gauges::new(&metrics), QueueMetrics::new(&metrics)).into(),
            items,
            lists,
            queues,
            health,
            checkpoints,
            writer,
            memory,
            metrics,
            replica,
            log,
            limits,
            time,
            tasks,
        }
    }
}

impl Deref for Node {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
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
            let recovered = Box::pin(startup::recover_and_configure(&store, &options)).await;
            Ok((l2, recovered.map_err(|error| error.at(&options.location))?))
        };
        let node = match recover.await {
            Ok((l2, recovered)) => Self(Parts::start(store, recovered, l2, options).into()),
            Err(error) => {
                store.close().await;
                return Err(error);
            }
        };
        // Following the log once sets the clock by the database's.
        if let Err(error) = node.replica.sync().await {
            node.close().await;
            return Err(error);
        }
        node.replica.start_upkeep(&node.tasks);
        node.health.start_watching();
        node.spawn(node.checkpoints.clone().write_when_due());
        node.spawn(node.queues.clone().tick_when_overdue());
        Ok(node)
    }

    /// Runs `task` until it ends or the node is closed.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Stops the node's tasks, finishes the writes under way and frees the store.
    pub async fn close(&self) {
        self.tasks.close().await;
        self.checkpoints.write_before_closing().await;
        self.log.close().await;
        self.log.store().close().await;
    }

    /// Short for [`ItemService::put`].
    pub async fn items(&self, patches: Vec<ItemPatch>, idempotency: Option<Idempotency>) -> Result<u64> {
        self.items.put(patches, idempotency).await
    }

    /// Short for [`ItemService::count`].
    pub async fn events(&self, events: Events, idempotency: Option<Idempotency>) -> Result<Accepted> {
        self.items.count(events, idempotency).await
    }

    /// Short for [`ListService::page`].
    pub async fn list(&self, board: &str, query: ListQuery) -> Result<Arc<RenderedPage>> {
        self.lists.page(board, query).await
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The clock's time, but that it never steps back, and is slow to follow a leap ahead.
    pub fn now(&self) -> Timestamp {
        self.time.now()
    }

    /// The settings, kinds and boards, as of the last acknowledged write or later.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.replica.catalog()
    }

    /// All metrics, in the OpenMetrics text format.
    pub async fn scrape(&self) -> String {
        let (gauges, queue_metrics) = &mut *self.gauges.lock().await;
        tokio::join!(gauges.update(&self.health), queue_metrics.update(&self.queues));
        self.metrics.encode()
    }

    /// Holds up the item thread for as long as `stall` runs.
    #[cfg(feature = "faults")]
    pub fn stall_items(&self, stall: impl FnOnce() + Send + 'static) {
        self.replica.stall_items(stall);
    }
}
