//! Sending messages and fan-outs.

use std::sync::{LazyLock, mpsc};

use hotlist_engine::{Idempotency, Outcome};
use hotlist_model::{Delivery, Ids, Message, Result, limits};
use hotlist_queue::{self as queue, Action, Audience, Body, LISTED_KEYS_MAX, Sent, Sifted};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::mpsc::channel;

use super::{QueueService, command};
use crate::memory::Reservation;
use crate::offload::offload;
use crate::writer::{Draft, Encoded, another_kind_of_write};

/// How many encoded parts of a fan-out, of a transaction each, may wait for the store.
const PARTS_AHEAD: usize = 16;

/// Fan-outs have threads of their own, so that the item thread never queues behind one for the shared pool.
static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    ThreadPoolBuilder::new().thread_name(|n| format!("fan-out-{n}")).build().expect("threads start")
});

/// The keys of a fan-out, as they come in. Nothing is stored before [`QueueService::fan_out`], so an upload
/// that breaks off leaves nothing behind.
pub struct Recipients {
    queues: QueueService,
    queue: String,
    blocklist: Option<String>,
    count: usize,
    /// All the keys while they are few, and then a few that wait to make up a piece.
    unsifted: Ids,
    pieces: Vec<mpsc::Receiver<Sifted>>,
    sifted: Vec<Sifted>,
    reservation: Reservation,
}

impl Recipients {
    /// Takes more keys, of which none may be absent. It may wait for a thread to sift earlier ones.
    pub fn add(&mut self, keys: Ids) -> Result<()> {
        self.count += keys.len();
        limits::check("keys", self.count, self.queues.limits.stream_ids)?;
        self.reservation.grow_stream(keys.len() * size_of::<u64>() + keys.text_bytes())?;
        self.queues.memory.check_state_has(self.reservation.bytes())?;
        if self.unsifted.is_empty() {
            self.unsifted = keys;
        } else {
            keys.iter().for_each(|key| self.unsifted.push(key));
        }
        if self.unsifted.len() > LISTED_KEYS_MAX { self.sift() } else { Ok(()) }
    }

    fn sift(&mut self) -> Result<()> {
        let lists = &self.queues.replica.definitions().blocklists;
        let list = self.blocklist.as_ref().map(|name| lists.get(name).cloned()).transpose()?;
        let (keys, now) = (std::mem::take(&mut self.unsifted), self.queues.time.now());
        let (done, piece) = mpsc::sync_channel(1);
        POOL.spawn(move || {
            let blocked = list.map(|list| list.find(&keys, now)).unwrap_or_default();
            done.send(Sifted::new(&keys, &blocked)).ok();
        });
        self.pieces.push(piece);
        self.collect(2 * POOL.current_num_threads());
        Ok(())
    }

    /// Waits until no more than `pending` pieces are left to sift.
    fn collect(&mut self, pending: usize) {
        let oldest = self.pieces.drain(..self.pieces.len().saturating_sub(pending));
        self.sifted.extend(oldest.map(|piece| piece.recv().expect("sifting does not fail")));
    }

    fn audience(&mut self) -> Result<Audience> {
        if self.count <= LISTED_KEYS_MAX {
            return Ok(Audience::Listed(std::mem::take(&mut self.unsifted)));
        }
        self.sift()?;
        self.collect(0);
        Ok(Audience::Sifted(std::mem::take(&mut self.sifted)))
    }
}

impl QueueService {
    /// Queues `messages`, whose bodies must be JSON, as one batch.
    pub async fn send(
        &self,
        queue: &str,
        messages: Vec<Message>,
        idempotency: Option<Idempotency>,
    ) -> Result<Sent> {
        self.writer.check_can_add()?;
        self.long_poll(queue).await?;
        let bytes = messages.iter().map(|message| message.body.len()).sum::<usize>()
            + messages.len() * size_of::<u64>();
        let queue = queue.to_owned();
        let packing = offload(bytes, move || {
            Action::send(&messages).map(|(send, blobs)| (Encoded::new(command(&queue, send)), blobs))
        });
        let ((encoded, blobs), mut draft) = (packing.await?, self.writer.draft());
        draft.push(encoded).await?;
        self.bodies.remember(&blobs);
        draft.attach(blobs).await?;
        commit(draft, idempotency).await
    }

    /// Starts a fan-out.
    pub async fn recipients(&self, queue: &str) -> Result<Recipients> {
        self.writer.check_can_add()?;
        let blocklist = self.long_poll(queue).await?.blocklist();
        let (count, unsifted, pieces, sifted) = Default::default();
        Ok(Recipients {
            queues: self.clone(),
            queue: queue.to_owned(),
            blocklist,
            count,
            unsifted,
            pieces,
            sifted,
            reservation: self.memory.reservation(),
        })
    }

    /// Queues `body`, which must be JSON, once for each of `recipients`, as one batch.
    pub async fn fan_out(
        &self,
        mut recipients: Recipients,
        body: String,
        delivery: Delivery,
        idempotency: Option<Idempotency>,
    ) -> Result<Sent> {
        let (queue, now) = (self.copy(&recipients.queue).await?, self.time.now());
        let (body, blob) = Body::pack_one(body.into());
        self.bodies.remember(blob.as_slice());
        let bytes =
            if recipients.count > LISTED_KEYS_MAX { usize::MAX } else { recipients.reservation.bytes() };
        let (commands, mut prepared) = channel(PARTS_AHEAD);
        let preparing = offload(bytes, move || {
            let audience = recipients.audience()?;
            let is_listed = matches!(audience, Audience::Listed(_));
            let each = |action| {
                // A short list is one command, which may be made on an async thread.
                let encoded = Encoded::new(command(&recipients.queue, action));
                if is_listed {
                    drop(commands.try_send(encoded))
                } else {
                    drop(commands.blocking_send(encoded))
                }
            };
            let prepare = || queue.fan_out(audience, body, &delivery, now, each);
            if is_listed { prepare() } else { POOL.install(prepare) }
        });
        let staging = async {
            let mut draft = self.writer.draft();
            while let Some(command) = prepared.recv().await {
                draft.push(command).await?;
            }
            draft.attach(blob).await.map(|()| draft)
        };
        let ((), draft) = tokio::try_join!(preparing, staging)?;
        commit(draft, idempotency).await
    }
}

async fn commit(draft: Draft<'_>, idempotency: Option<Idempotency>) -> Result<Sent> {
    match draft.commit(idempotency).await? {
        Outcome::Queue(queue::Outcome::Sent(sent)) => Ok(sent),
        _ => Err(another_kind_of_write()),
    }
}
