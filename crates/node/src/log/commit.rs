//! Group commit. One task appends all the writes that are waiting as one entry, with one sync.
//!
//! The task never waits for the state. A write whose outcome needs no state, such as events with no
//! idempotency key, is answered here as soon as it is on disk. So no read, and no large write of
//! another node, can delay it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hotlist_engine::Command;
use hotlist_model::limits::TRANSACTION_BYTES;
use hotlist_model::{Error, Result};
use hotlist_store::{Append, Store};
use tokio::sync::{mpsc, oneshot};

use super::record::{Part, Record, encode_into, encode_versioned, weight};
use super::{Log, Notice, OwnEntry, Pending, Request};
use crate::time::Time;

/// A write of up to this size goes ahead of larger ones.
const URGENT_BYTES_MAX: usize = 16 << 10;

/// The requests that the commit task has taken in.
#[derive(Default)]
struct Inbox {
    writes: Vec<Pending>,
    closers: Vec<oneshot::Sender<()>>,
}

impl Inbox {
    fn extend(&mut self, requests: impl Iterator<Item = Request>) {
        for request in requests {
            match request {
                Request::Write(pending) => self.writes.push(pending()),
                Request::Close(reply) => self.closers.push(reply),
            }
        }
    }

    /// Takes the oldest write, the small ones, and then as many others as fit one transaction.
    fn next_group(&mut self) -> Vec<Pending> {
        self.writes[1..].sort_by_key(|pending| pending.bytes > URGENT_BYTES_MAX);
        let mut bytes = 0;
        let fitting = self.writes.iter().take_while(|pending| {
            let before = bytes;
            bytes += pending.bytes;
            before < TRANSACTION_BYTES
        });
        let rest = self.writes.split_off(fitting.count());
        std::mem::replace(&mut self.writes, rest)
    }
}

pub async fn run(log: Log, time: Arc<Time>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let (mut inbox, mut received) = (Inbox::default(), Vec::new());
    while inbox.closers.is_empty() || !inbox.writes.is_empty() {
        if inbox.writes.is_empty() || !requests.is_empty() {
            requests.recv_many(&mut received, usize::MAX).await;
        }
        inbox.extend(received.drain(..));
        // An append that has failed may have landed all the same, so the follower must look.
        if !inbox.writes.is_empty()
            && append(&log, &time, inbox.next_group()).await.is_err()
            && let Err(error) = log.sync().await
        {
            // Each group would otherwise sit through a timeout of its own.
            inbox.extend(std::iter::from_fn(|| requests.try_recv().ok()));
            inbox.writes.drain(..).for_each(|pending| pending.reply.send(Err(error.clone())));
        }
    }
    log.barrier().await.ok();
    log.0.notices.send(Notice::Closed).ok();
    inbox.closers.into_iter().for_each(|reply| _ = reply.send(()));
}

async fn append(log: &Log, time: &Time, group: Vec<Pending>) -> Result<()> {
    time.follow_wall_clock();
    let mut append = Append { now: time.now(), ..Append::default() };
    let mut own = OwnEntry { writes: Vec::new(), replies: Vec::new(), growth: Vec::new() };
    let (mut records, mut stagings, mut known_outcomes) = (Vec::new(), Vec::new(), Vec::new());
    let bytes = group.iter().map(|pending| pending.bytes + 64).sum();
    for Pending { write, record, blobs, staging, growth, reply, .. } in group {
        append.blobs.extend(blobs);
        append.staged.extend(&staging.ids);
        own.replies.push(match write.outcome_without_state() {
            Some(outcome) => {
                known_outcomes.push((reply, outcome));
                None
            }
            None => Some(reply),
        });
        own.writes.push(write);
        own.growth.push(growth);
        records.push(record);
        stagings.push(staging);
    }
    append.payload = encode_versioned(&records, bytes);
    let (id, began, weight) = (append.id, append.now, weight(&append.payload, &records));
    log.0.own_entries.lock().insert(id, own);

    let appended = log.0.store.append(append).await;
    log.note_append(appended.as_ref().err());
    match appended {
        Ok(entry) => {
            stagings.iter_mut().for_each(|staging| staging.ids.clear());
            time.reach(entry.time);
            log.0.commits.inc();
            // The notice goes first, so that a read which follows a reply finds it ahead of its barrier.
            log.0.unfollowed.fetch_add(1, Ordering::AcqRel);
            log.0.notices.send(Notice::Appended { entry, weight, began }).ok();
            known_outcomes.into_iter().for_each(|(reply, outcome)| reply.send(Ok(outcome)));
            Ok(())
        }
        Err(error) => {
            let others = log.take_own_entry(id).into_iter().flat_map(|own| own.replies).flatten();
            let replies = known_outcomes.into_iter().map(|(reply, _)| reply).chain(others);
            replies.for_each(|reply| reply.send(Err(error.clone())));
            Err(error)
        }
    }
}

impl Log {
    fn note_append(&self, error: Option<&Error>) {
        match (std::mem::replace(&mut *self.0.append_error.lock(), error.cloned()), error) {
            (None, Some(error)) => tracing::warn!(%error, "a write has failed"),
            (Some(_), None) => tracing::info!("writes succeed again"),
            _ => {}
        }
    }
}

/// Appends `command` at the time of the previous entry, so that nothing expires before it is applied.
pub async fn append_without_time(store: &Store, command: Command) -> Result<()> {
    let record =
        Record { idempotency: None, commands: vec![Part::Inline(encode_into(&command, Vec::new()))] };
    store.append(Append { payload: encode_versioned(&vec![record], 0), ..Append::default() }).await.map(drop)
}
