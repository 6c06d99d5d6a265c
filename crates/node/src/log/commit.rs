//! The commit task. It appends many writes as one entry, with one sync, while the engine applies
//! the entry before. It also hands the engine what other nodes have appended, so that one task
//! alone keeps the order.

use std::time::Duration;

use bytes::Bytes;
use hotlist_engine::{Entry, Outcome, Write};
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Code, Result};
use hotlist_store::{Append, Position};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::draft::Staging;
use super::reader::Reader;
use super::record::{Record, encode_versioned};
use crate::Node;
use crate::engine::{Logged, Reply, stopped};

/// How often a node looks for the entries of others, when it has none of its own to append.
const FOLLOW_PERIOD: Duration = Duration::from_millis(25);
/// A write of up to this size goes ahead of larger ones.
const URGENT_BYTES_MAX: usize = 16 << 10;

/// A write that waits for the log.
pub struct Pending {
    pub write: Write,
    pub record: Record,
    pub blobs: Vec<(BlobId, Bytes)>,
    pub staging: Staging,
    /// What it adds to the transaction.
    pub bytes: usize,
}

pub enum Request {
    Write(Pending, Reply),
    /// Asks that the engine be handed every entry that is in the log by now.
    Sync(oneshot::Sender<Result<()>>),
    Close(oneshot::Sender<()>),
}

/// The way to the commit task. Each writer waits for its reply, and that bounds the channel.
pub struct Log(mpsc::UnboundedSender<Request>);

impl Log {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (requests, inbox) = mpsc::unbounded_channel();
        (Self(requests), inbox)
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(request(reply)).ok();
        answer.await.map_err(|_| stopped())
    }

    pub async fn submit(&self, pending: Pending) -> Result<Outcome> {
        self.ask(|reply| Request::Write(pending, reply)).await?
    }

    /// Ends the task, once it has finished the writes that came before.
    pub async fn close(&self) {
        self.ask(Request::Close).await.ok();
    }
}

impl Node {
    /// Makes sure that the next query sees every write that any node has acknowledged so far.
    pub async fn sync(&self) -> Result<()> {
        if self.0.store.is_shared() { self.0.log.ask(Request::Sync).await? } else { Ok(()) }
    }
}

pub async fn commit(node: Node, reader: Reader, mut inbox: mpsc::UnboundedReceiver<Request>) {
    let mut task = Committer { in_doubt: false, followed: Instant::now(), node, reader };
    let (mut writes, mut requests, mut closers) = (Vec::new(), Vec::new(), Vec::new());
    while closers.is_empty() || !writes.is_empty() {
        if writes.is_empty() || !inbox.is_empty() {
            let receive = inbox.recv_many(&mut requests, usize::MAX);
            match task.follow_at() {
                Some(deadline) => drop(timeout_at(deadline, receive).await),
                None => drop(receive.await),
            }
        }
        let mut syncs = Vec::new();
        for request in requests.drain(..) {
            match request {
                Request::Write(pending, reply) => writes.push((pending, reply)),
                Request::Sync(reply) => syncs.push(reply),
                Request::Close(reply) => closers.push(reply),
            }
        }
        let synced = if !writes.is_empty() {
            task.commit(next_group(&mut writes)).await
        } else if !syncs.is_empty() || task.follow_at().is_some() {
            task.follow(None).await
        } else {
            continue;
        };
        task.followed = Instant::now();
        syncs.into_iter().for_each(|reply| drop(reply.send(synced.clone())));
    }
    closers.into_iter().for_each(|reply| _ = reply.send(()));
}

/// Takes the oldest write, the small ones, and then as many others as fit one transaction.
fn next_group(writes: &mut Vec<(Pending, Reply)>) -> Vec<(Pending, Reply)> {
    writes[1..].sort_by_key(|(pending, _)| pending.bytes > URGENT_BYTES_MAX);
    let mut bytes = 0;
    let fitting = writes.iter().take_while(|(pending, _)| {
        let before = bytes;
        bytes += pending.bytes;
        before < TRANSACTION_BYTES
    });
    let rest = writes.split_off(fitting.count());
    std::mem::replace(writes, rest)
}

struct Committer {
    node: Node,
    reader: Reader,
    /// An append has failed, and so may have left an entry that the engine has not seen.
    in_doubt: bool,
    followed: Instant,
}

impl Committer {
    /// When to look for entries that this task did not hand to the engine, if there can be any.
    fn follow_at(&self) -> Option<Instant> {
        (self.in_doubt || self.node.0.store.is_shared()).then(|| self.followed + FOLLOW_PERIOD)
    }

    async fn commit(&mut self, group: Vec<(Pending, Reply)>) -> Result<()> {
        let mut append = Append { now: self.node.now(), ..Append::default() };
        let (mut writes, mut records, mut stagings, mut replies) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let bytes = group.iter().map(|(pending, _)| pending.bytes + 64).sum();
        for (Pending { write, record, blobs, staging, .. }, reply) in group {
            append.blobs.extend(blobs);
            append.staged.extend(&staging.ids);
            writes.push(write);
            records.push(record);
            stagings.push(staging);
            replies.push(reply);
        }
        append.payload = encode_versioned(&records, bytes);

        let (began, size) = (append.now, super::checkpoint::weight(&append.payload, &records));
        let logged = match self.node.0.store.append(append).await {
            Ok(logged) => logged,
            Err(error) => {
                self.in_doubt = true;
                self.node.0.health.log_failed(&error);
                replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
                return Err(error);
            }
        };
        stagings.iter_mut().for_each(|staging| staging.ids.clear());
        self.node.0.metrics.commits.inc();
        if !self.reader.is_next(&logged) {
            return self.follow(Some((logged.position, replies))).await;
        }
        let entry = Entry { time: logged.time, seed: logged.position.id, writes };
        self.reader.position = logged.position;
        self.in_doubt = false;
        self.node.0.engine.apply(Logged { position: logged.position, entry, replies });
        self.node.0.checkpoints.logged(size);
        self.node.0.health.log_seen(began);
        Ok(())
    }

    /// Hands the engine all that is in the log. `own` is an entry there whose writers are waiting.
    async fn follow(&mut self, mut own: Option<(Position, Vec<Reply>)>) -> Result<()> {
        let began = self.node.now();
        let followed = self.read_to_head(&mut own).await;
        match &followed {
            Ok(()) => self.node.0.health.log_seen(began),
            Err(error) => self.node.0.health.log_failed(error),
        }
        self.in_doubt = followed.is_err();
        let unknown = "the write may have been applied; send it again with the same Idempotency-Key";
        own.into_iter()
            .flat_map(|own| own.1)
            .for_each(|reply| drop(reply.send(Err(Code::Unavailable.error(unknown)))));
        followed
    }

    async fn read_to_head(&mut self, own: &mut Option<(Position, Vec<Reply>)>) -> Result<()> {
        let node = &self.node.0;
        loop {
            let Some(run) = self.reader.next().await? else {
                tracing::warn!("the log no longer follows on from this node's state; loading it afresh");
                node.health.set_reloading(true);
                let recovered = super::recover(&node.store).await?;
                node.engine.replace(recovered.state, recovered.reader.position);
                node.checkpoints.restart(recovered.progress);
                node.health.set_reloading(false);
                self.reader = recovered.reader;
                return Ok(());
            };
            run.database_time.inspect(|&time| node.clock.follow(time));
            node.checkpoints.logged(run.weight);
            for (position, entry) in run.entries {
                let replies = own.take_if(|own| own.0 == position).map(|own| own.1).unwrap_or_default();
                node.engine.apply(Logged { position, entry, replies });
            }
            if run.reaches_head {
                return Ok(());
            }
            // Read no further ahead of the engine than one run.
            node.engine.query(|_| ()).await?;
        }
    }
}
