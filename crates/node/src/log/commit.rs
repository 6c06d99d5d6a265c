//! The commit task. It appends many writes as one entry, with one sync, while the engine applies
//! the entry before. It also hands the engine what other nodes have appended, so that one task
//! alone keeps the order.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_engine::{Command, Entry, Outcome, Write};
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{BlobId, Events, Result};
use hotlist_store::{Append, Store};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout_at;

use super::Reply;
use super::draft::Staging;
use super::follow::Follower;
use super::gather::{Gathering, Latest};
use super::reader::Reader;
use super::record::{Part, Record, encode_into, encode_versioned};
use crate::Node;
use crate::engine::stopped;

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
    Gathered(Arc<Gathering>),
    /// Asks that the engine be handed every entry that is in the log by now.
    Sync(oneshot::Sender<Result<()>>),
    Close(oneshot::Sender<()>),
}

/// The requests that the commit task has taken in.
#[derive(Default)]
struct Waiting {
    writes: Vec<(Pending, Reply)>,
    syncs: Vec<oneshot::Sender<Result<()>>>,
    closers: Vec<oneshot::Sender<()>>,
}

impl Waiting {
    fn extend(&mut self, requests: impl Iterator<Item = Request>, node: &Node) {
        for request in requests {
            match request {
                Request::Write(pending, reply) => self.writes.push((pending, reply)),
                Request::Gathered(gathering) => self.writes.push(gathering.close(node)),
                Request::Sync(reply) => self.syncs.push(reply),
                Request::Close(reply) => self.closers.push(reply),
            }
        }
    }
}

/// The way to the commit task. Each writer waits for its reply, and that bounds the channel.
pub struct Log {
    requests: mpsc::UnboundedSender<Request>,
    gathering: Latest,
}

impl Log {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (requests, inbox) = mpsc::unbounded_channel();
        (Self { requests, gathering: Latest::default() }, inbox)
    }

    async fn ask<T, R: Into<Option<Request>>>(
        &self,
        request: impl FnOnce(oneshot::Sender<T>) -> R,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        request(reply).into().and_then(|request| self.requests.send(request).ok());
        answer.await.map_err(|_| stopped())
    }

    pub async fn submit(&self, pending: Pending) -> Result<Outcome> {
        self.ask(|reply| Request::Write(pending, Reply::Own(reply))).await?
    }

    /// Logs the `events` of a request of `bytes` together with those of others.
    pub async fn gather(&self, events: Events, bytes: usize) -> Result<Outcome> {
        self.ask(move |reply| self.gathering.join(&events, bytes, reply)).await?
    }

    /// Ends the task, once it has finished the writes that came before.
    pub async fn close(&self) {
        self.ask(Request::Close).await.ok();
    }
}

impl Node {
    /// Makes sure that the next query sees every write that any node has acknowledged so far.
    pub async fn sync(&self) -> Result<()> {
        if self.0.store.is_shared() {
            self.check_log()?;
            self.0.log.ask(Request::Sync).await??;
        }
        Ok(())
    }
}

pub async fn commit(node: Node, reader: Reader, mut inbox: mpsc::UnboundedReceiver<Request>) {
    let mut follower = Follower::new(node.clone(), reader);
    let (mut waiting, mut requests) = (Waiting::default(), Vec::new());
    while waiting.closers.is_empty() || !waiting.writes.is_empty() {
        if waiting.writes.is_empty() || !inbox.is_empty() {
            let receive = inbox.recv_many(&mut requests, usize::MAX);
            match follower.due_at() {
                Some(deadline) => drop(timeout_at(deadline, receive).await),
                None => drop(receive.await),
            }
        }
        waiting.extend(requests.drain(..), &node);
        let synced = if !waiting.writes.is_empty() {
            append(&node, &mut follower, next_group(&mut waiting.writes)).await
        } else if waiting.closers.is_empty() {
            follower.follow(None).await
        } else {
            Err(stopped())
        };
        if let Err(error) = &synced {
            // Each group would otherwise sit through a timeout of its own.
            waiting.extend(std::iter::from_fn(|| inbox.try_recv().ok()), &node);
            waiting.writes.drain(..).for_each(|(_, reply)| reply.send(Err(error.clone())));
        }
        waiting.syncs.drain(..).for_each(|reply| drop(reply.send(synced.clone())));
    }
    waiting.closers.into_iter().for_each(|reply| _ = reply.send(()));
}

/// Appends `command` at the time of the previous entry, so that nothing expires before it is applied.
pub async fn append_without_time(store: &Store, command: Command) -> Result<()> {
    let record =
        Record { idempotency: None, commands: vec![Part::Inline(encode_into(&command, Vec::new()))] };
    store.append(Append { payload: encode_versioned(&vec![record], 0), ..Append::default() }).await.map(drop)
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

/// Gives `Ok` if the engine has been handed every entry that was in the log before this call.
async fn append(node: &Node, follower: &mut Follower, group: Vec<(Pending, Reply)>) -> Result<()> {
    node.steer_time();
    let mut append = Append { now: node.now(), ..Append::default() };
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

    let (began, weight) = (append.now, super::checkpoint::weight(&append.payload, &records));
    let logged = match node.0.store.append(append).await {
        Ok(logged) => logged,
        Err(error) => {
            node.0.health.append_failed(&error);
            replies.into_iter().for_each(|reply| reply.send(Err(error.clone())));
            // It may have landed all the same.
            return follower.follow(None).await;
        }
    };
    stagings.iter_mut().for_each(|staging| staging.ids.clear());
    node.0.time.reach(logged.time);
    node.0.metrics.commits.inc();
    node.0.health.appended();
    if !follower.step_over(&logged) {
        return follower.follow(Some((logged.position, replies))).await;
    }
    let entry = Entry { time: logged.time, seed: logged.position.id, writes };
    node.0.engine.apply(logged.position, entry, replies, weight);
    node.0.checkpoints.logged(weight);
    node.0.room.logged(weight);
    node.0.health.log_seen(began);
    Ok(())
}
