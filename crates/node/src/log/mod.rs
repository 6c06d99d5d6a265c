//! The log: appending writes to it in groups, and reading it back.
//!
//! This part knows nothing of the state. It tells the replica's follower about each entry that it has
//! appended, through a channel of [`Notice`]s, and leaves it the writes of that entry to apply.

mod commit;
mod reader;
mod record;
mod reply;
mod staging;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use hotlist_engine::Write;
use hotlist_model::{BlobId, Error, Result, Timestamp};
use hotlist_store::Store;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{mpsc, oneshot};

pub use self::commit::append_without_time;
pub use self::reader::{EncodedEntry, Reader, blobs, decode_entry, sound_blobs};
pub use self::record::{Part, Record, VERSION, decode_versioned, encode_into, encode_versioned};
pub use self::reply::{Reply, outcome};
pub use self::staging::Staging;
use crate::memory::Reservation;
use crate::metrics::Metrics;
use crate::tasks::stopped;
use crate::time::Time;

/// A write that waits for the log.
pub struct Pending {
    pub write: Write,
    pub record: Record,
    pub blobs: Vec<(BlobId, Bytes)>,
    pub staging: Staging,
    /// What it adds to the transaction.
    pub bytes: usize,
    /// The memory that applying it may take.
    pub growth: Reservation,
    pub reply: Reply,
}

/// The writes of an entry of this node's own, which need not be read back and decoded.
pub struct OwnEntry {
    pub writes: Vec<Write>,
    /// One for each write, unless its outcome needs no state and is sent as soon as it is on disk.
    pub replies: Vec<Option<Reply>>,
    pub growth: Vec<Reservation>,
}

/// What the follower is told, in order.
pub enum Notice {
    /// This node has appended an entry of this weight. It began to at `began`.
    Appended {
        entry: hotlist_store::Entry,
        weight: u64,
        began: Timestamp,
    },
    /// Asks for an answer once the earlier notices are dealt with.
    Barrier(oneshot::Sender<Result<()>>),
    /// Asks for an answer once every entry that is in the log by now has been followed.
    Sync(oneshot::Sender<Result<()>>),
    Closed,
}

enum Request {
    /// It is put together when the commit task takes it, so that others can join it until then.
    Write(Box<dyn FnOnce() -> Pending + Send>),
    Close(oneshot::Sender<()>),
}

/// A handle on the log. Clones share it.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    store: Store,
    /// Each writer waits for its reply, and that bounds the channel.
    requests: mpsc::UnboundedSender<Request>,
    notices: mpsc::UnboundedSender<Notice>,
    /// By the entry's id. An entry is put here before it is appended, since the follower may read it
    /// from the store before it has the notice.
    own_entries: Mutex<HashMap<u64, OwnEntry>>,
    /// The notices of appended entries that the follower has not dealt with.
    unfollowed: AtomicUsize,
    /// Why the last append failed, if it did.
    append_error: Mutex<Option<Error>>,
    commits: Counter,
}

impl Log {
    /// Starts the commit task.
    pub fn start(
        store: Store,
        time: Arc<Time>,
        metrics: &Metrics,
    ) -> (Self, mpsc::UnboundedReceiver<Notice>) {
        let ((requests, inbox), (notices, follower)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let log = Self(Arc::new(Shared {
            store,
            requests,
            notices,
            own_entries: Mutex::default(),
            unfollowed: 0.into(),
            append_error: None.into(),
            commits: metrics.add("commits", "Entries that this node has appended to the log"),
        }));
        tokio::spawn(commit::run(log.clone(), time, inbox));
        (log, follower)
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// Hands the commit task a write. If the task has ended, the write's reply is dropped.
    pub fn submit(&self, pending: impl FnOnce() -> Pending + Send + 'static) {
        self.0.requests.send(Request::Write(Box::new(pending))).ok();
    }

    /// Waits until the follower has every write that this node has acknowledged.
    pub async fn barrier(&self) -> Result<()> {
        if self.0.unfollowed.load(Ordering::Acquire) == 0 { Ok(()) } else { self.ask(Notice::Barrier).await }
    }

    /// Waits until the follower has every entry that is in the log by now.
    pub async fn sync(&self) -> Result<()> {
        self.ask(Notice::Sync).await
    }

    async fn ask(&self, notice: fn(oneshot::Sender<Result<()>>) -> Notice) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.0.notices.send(notice(reply)).ok();
        answer.await.map_err(|_| stopped())?
    }

    pub fn has_own_entry(&self, id: u64) -> bool {
        self.0.own_entries.lock().contains_key(&id)
    }

    /// The writes of the entry with this id, if it is this node's and nobody has taken them.
    pub fn take_own_entry(&self, id: u64) -> Option<OwnEntry> {
        self.0.own_entries.lock().remove(&id)
    }

    /// Notes that the follower has dealt with one [`Notice::Appended`].
    pub fn followed(&self) {
        self.0.unfollowed.fetch_sub(1, Ordering::Release);
    }

    pub fn append_error(&self) -> Option<Error> {
        self.0.append_error.lock().clone()
    }

    /// Ends the commit task, once it has finished the writes that came before.
    pub async fn close(&self) {
        let (reply, closed) = oneshot::channel();
        self.0.requests.send(Request::Close(reply)).ok();
        closed.await.ok();
    }
}
