//! This node's copy of the state, and the threads that keep it up to date.
//!
//! ```text
//! log -> follower task -> sequencer --> item thread   (the shards)
//!                                   \-> queue thread  (the queues)
//! ```
//!
//! The follower applies each entry to the sequencer, which is quick. That gives every write its outcome,
//! except the writes to queues, and passes the rest of the work on to the two threads. So no write waits
//! for a list, and no lease waits for counting.
//!
//! Invariant: work is handed to the threads under the sequencer's lock, and before the writes that it
//! came from are answered. A thread takes its messages in order. So a read that is sent after a
//! [`barrier`](Replica::barrier) holds every write that this node has acknowledged.

mod backlog;
mod checkpoint;
mod follow;
mod item_thread;
mod long_poll;
mod progress;
mod queue_thread;
mod recover;
mod upkeep;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use hotlist_engine::{Blocklists, Catalog, Idempotency, Items, Outcome, Sequencer, State, Statistics, Turn};
use hotlist_model::{Result, Timestamp};
use hotlist_queue::Queues;
use hotlist_store::{Position, Store};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use self::backlog::Backlog;
pub use self::checkpoint::{CheckpointWriter, Checkpoints, LogSize, Manifest};
use self::item_thread::ItemThread;
pub use self::long_poll::{Demand, LongPoll, LongPolls};
pub use self::progress::Progress;
use self::queue_thread::QueueThread;
pub use self::recover::{Recovered, recover, sections, with_fallback};
use self::worker::Worker;
use crate::log::{Log, Notice};
use crate::memory::{Memory, StatePart};
use crate::offload::in_background;
use crate::tasks::Tasks;
use crate::time::Time;

/// A handle on the replica. Clones share it, and its threads end when the last is dropped.
#[derive(Clone)]
pub struct Replica(Arc<Shared>);

struct Shared {
    log: Log,
    memory: Memory,
    time: Arc<Time>,
    sequenced: Mutex<Sequenced>,
    /// What the sequencer has published, so that the hot paths need not take its lock.
    definitions: ArcSwap<Definitions>,
    /// Goes up whenever all cached lists are outdated.
    epoch: AtomicU64,
    items: Worker<ItemThread>,
    queues: Worker<QueueThread>,
    long_polls: Arc<LongPolls>,
    backlog: Arc<Backlog>,
    progress: Progress,
    log_size: LogSize,
}

/// The sequencer, and how far it has come.
struct Sequenced {
    sequencer: Sequencer,
    position: Position,
    /// Goes up whenever the state is replaced by one loaded afresh.
    generation: u64,
}

/// What is needed to prepare a write.
pub struct Definitions {
    pub catalog: Arc<Catalog>,
    pub blocklists: Blocklists,
}

impl Definitions {
    fn of(sequencer: &Sequencer) -> Arc<Self> {
        Arc::new(Self { catalog: sequencer.catalog().clone(), blocklists: sequencer.blocklists().clone() })
    }
}

impl Replica {
    pub fn start(
        recovered: Recovered,
        (log, notices): (Log, mpsc::UnboundedReceiver<Notice>),
        memory: &Memory,
        time: &Arc<Time>,
    ) -> Self {
        let Recovered { state, reader, log_size, .. } = recovered;
        let State { sequencer, items, queues } = *state;
        let long_polls = Arc::new(LongPolls::default());
        memory.report(StatePart::Sequencer, sequencer.memory().total());
        let logged_at = sequencer.stamp().time();
        let replica = Self(Arc::new(Shared {
            definitions: Definitions::of(&sequencer).into(),
            epoch: 0.into(),
            items: Worker::start("items", ItemThread::new(items, memory.clone()), time),
            queues: Worker::start(
                "queues",
                QueueThread::new(queues, logged_at, long_polls.clone(), memory.clone()),
                time,
            ),
            sequenced: Sequenced { sequencer, position: reader.position, generation: 0 }.into(),
            backlog: Arc::default(),
            progress: Progress::new(time.now()),
            memory: memory.clone(),
            time: time.clone(),
            long_polls,
            log_size,
            log,
        }));
        tokio::spawn(follow::run(replica.clone(), reader, notices));
        replica
    }

    pub fn start_upkeep(&self, tasks: &Tasks) {
        tasks.spawn(upkeep::measure(self.clone()));
        tasks.spawn(upkeep::merge_blocklists(self.clone()));
    }

    pub fn store(&self) -> &Store {
        self.0.log.store()
    }

    /// As of the last acknowledged write, or later.
    pub fn definitions(&self) -> arc_swap::Guard<Arc<Definitions>> {
        self.0.definitions.load()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.definitions().catalog.clone()
    }

    pub fn epoch(&self) -> u64 {
        self.0.epoch.load(Ordering::Acquire)
    }

    pub fn long_polls(&self) -> &LongPolls {
        &self.0.long_polls
    }

    pub fn progress(&self) -> &Progress {
        &self.0.progress
    }

    /// The last entry that has been applied to the sequencer.
    pub fn position(&self) -> Position {
        self.0.sequenced.lock().position
    }

    /// The time up to which this node has every node's writes.
    pub fn complete_until(&self) -> Timestamp {
        if self.store().is_shared() { self.0.progress.complete_until() } else { Timestamp::MAX }
    }

    /// The time from which some write or read has been waiting, here or in the log.
    pub fn behind_since(&self) -> Timestamp {
        self.complete_until().min(self.0.items.behind_since()).min(self.0.queues.behind_since())
    }

    /// Makes sure that the next read holds every write that this node has acknowledged.
    pub async fn barrier(&self) -> Result<()> {
        self.0.log.barrier().await
    }

    /// Makes sure that the next read holds every write that any node has acknowledged.
    pub async fn sync(&self) -> Result<()> {
        if !self.store().is_shared() {
            return self.barrier().await;
        }
        self.0.progress.check()?;
        self.0.log.sync().await
    }

    /// Waits until the item thread is near enough to the log for a write of `bytes` to be added.
    pub async fn backpressure(&self, bytes: usize) {
        self.0.backlog.wait_for_room(bytes).await;
    }

    /// Reads the sequencer. The log is not followed meanwhile, so be brief.
    pub fn sequencer<T>(&self, read: impl FnOnce(&Sequencer) -> T) -> T {
        read(&self.0.sequenced.lock().sequencer)
    }

    /// The answer that a write got before, if it is a repeat. A queue keeps the receipts of its own writes.
    pub async fn receipt(&self, write: Idempotency, queue: Option<&str>) -> Result<Option<Outcome>> {
        self.sync().await?;
        let receipt = match (self.sequencer(|sequencer| sequencer.receipt(write)), queue) {
            (None, Some(queue)) => {
                let (queue, now) = (queue.to_owned(), self.0.time.now());
                self.queues(move |queues| queues.receipt(&queue, write, now))
                    .await?
                    .map(|old| old.map(Outcome::Queue))
            }
            (receipt, _) => receipt,
        };
        receipt.transpose()
    }

    /// Reads the queues on their thread.
    pub async fn queues<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Queues) -> T + Send + 'static,
    ) -> Result<T> {
        self.0.progress.check_loaded()?;
        self.0.queues.ask(move |thread| read(&thread.queues)).await
    }

    /// Reads the items in one short turn of their thread. A read may build caches and catch up with
    /// pending tasks, which is why it is mutable, but only the log changes what it finds.
    pub async fn items<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Items) -> T + Send + 'static,
    ) -> Result<T> {
        self.0.progress.check_loaded()?;
        self.0.items.ask(move |thread| read(&mut thread.items)).await
    }

    /// The same, but it lets all other reads go first.
    pub async fn items_in_background<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Items) -> T + Send + 'static,
    ) -> Result<T> {
        self.0.progress.check_loaded()?;
        self.0.items.ask_later(move |thread| read(&mut thread.items)).await
    }

    /// Runs a read that may take many turns. It stops when this future is dropped.
    pub async fn items_in_turns<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Items) -> Result<Turn<T>> + Send + 'static,
    ) -> Result<T> {
        self.finish(self.items(read).await??).await
    }

    async fn finish<T: Send + 'static>(&self, mut turn: Turn<T>) -> Result<T> {
        loop {
            turn = match turn {
                Turn::Done(value) => return Ok(value),
                Turn::Again(read) => self.items(read).await??,
                Turn::Aside { bytes, shared_bytes, work } => {
                    // On the item thread the work holds up other reads, but no shard can change meanwhile.
                    let can_copy = bytes + shared_bytes <= self.0.memory.request_free();
                    let bytes = if can_copy { bytes + shared_bytes } else { bytes };
                    let reservation = self.0.memory.reserve(bytes).await?;
                    // The channel closes when this future is dropped.
                    let (client, _waiting) = tokio::sync::oneshot::channel::<()>();
                    let work = move || (work(&|| client.is_closed()), reservation).0;
                    if can_copy { in_background(work).await? } else { self.items(|_| work()).await?? }
                }
            }
        }
    }

    /// The size of the state. Unless writes keep the item thread busy, it holds all that were acknowledged.
    pub async fn statistics(&self) -> Result<Statistics> {
        const CATCH_UP_TURNS_MAX: usize = 10;
        self.barrier().await?;
        for _ in 0..CATCH_UP_TURNS_MAX {
            if self.items(Items::catch_up).await? {
                break;
            }
        }
        let mut statistics = self.0.items.ask(ItemThread::report_size).await?;
        statistics.memory.queues = self.queues(Queues::memory_bytes).await?;
        let (events, memory) = self.sequencer(|sequencer| (sequencer.events(), sequencer.memory()));
        (statistics.memory.blocklists, statistics.memory.receipts) = (memory.blocklists, memory.receipts);
        Ok(Statistics { events, ..statistics })
    }

    /// The last entry applied, and a hash that is equal on all nodes which have come that far.
    pub async fn digest(&self) -> Result<(u64, u64)> {
        self.sync().await?;
        self.0.progress.check_loaded()?;
        // Under the lock, all three parts are asked at one position.
        let (seq, sequencer, queues, items) = {
            let Sequenced { sequencer, position, .. } = &*self.0.sequenced.lock();
            let queues = self.0.queues.ask(|thread| thread.queues.snapshot());
            (position.seq, sequencer.snapshot(), queues, self.0.items.ask(|thread| thread.items.digest()))
        };
        let (queues, items) = (queues.await?, self.finish(items.await??).await?);
        let parts = in_background(move || [sequencer.digest(), queues.digest(), items]).await;
        Ok((seq, rapidhash::v3::rapidhash_v3(parts.map(u64::to_le_bytes).as_flattened())))
    }

    /// Holds up the item thread for as long as `stall` runs.
    #[cfg(feature = "faults")]
    pub fn stall_items(&self, stall: impl FnOnce() + Send + 'static) {
        self.0.items.send(|_| stall());
    }
}
