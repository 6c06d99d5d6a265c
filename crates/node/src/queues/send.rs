//! Sending messages and fan-outs.

use std::sync::{LazyLock, mpsc};

use hotlist_engine::{Blocklist, Idempotency, Outcome};
use hotlist_model::{Delivery, Ids, Message, Result, limits};
use hotlist_queue::{self as queue, Action, Audience, LISTED_KEYS_MAX, Sent, Sifted};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::mpsc::channel;

use super::{another_kind, command};
use crate::{Draft, Encoded, Holding, Node};

/// A key is held as it was sifted, and then also as it is queued.
const COPIES: usize = 2;
/// How many encoded parts of a fan-out, of a transaction each, may wait for the store.
const PARTS_AHEAD: usize = 16;

/// Fan-outs have threads of their own, so that the engine never queues behind one for the shared pool.
static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    ThreadPoolBuilder::new().thread_name(|n| format!("fan-out-{n}")).build().expect("threads start")
});

/// The keys of a fan-out, as they come in. Nothing is stored before [`Node::fan_out`], so an upload
/// that breaks off leaves nothing behind.
pub struct Recipients {
    node: Node,
    queue: String,
    blocklist: Option<String>,
    count: usize,
    /// All the keys while they are few, and then a few that wait to make up a piece.
    unsifted: Ids,
    pieces: Vec<mpsc::Receiver<Sifted>>,
    sifted: Vec<Sifted>,
    holding: Holding,
}

impl Recipients {
    /// Takes more keys, of which none may be absent. It may wait for a thread to sift earlier ones.
    pub fn add(&mut self, keys: Ids) -> Result<()> {
        self.count += keys.len();
        limits::check("keys", self.count, self.node.limits().stream_ids)?;
        self.holding.take((keys.len() * size_of::<u64>() + keys.text_bytes()) * COPIES)?;
        if self.unsifted.is_empty() {
            self.unsifted = keys;
        } else {
            keys.iter().for_each(|key| self.unsifted.push(key));
        }
        if self.unsifted.len() > LISTED_KEYS_MAX { self.sift() } else { Ok(()) }
    }

    fn sift(&mut self) -> Result<()> {
        let lists = self.node.0.engine.published.blocklists.load();
        let list = self.blocklist.as_ref().map(|name| lists.read(name, Blocklist::clone)).transpose()?;
        let (keys, now) = (std::mem::take(&mut self.unsifted), self.node.now());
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

impl Node {
    /// Queues `messages`, whose bodies must be JSON, as one batch.
    pub async fn send(
        &self,
        queue: &str,
        messages: Vec<Message>,
        idempotency: Option<Idempotency>,
    ) -> Result<Sent> {
        self.check_room()?;
        self.gate(queue).await?;
        let bytes = messages.iter().map(|message| message.body.len()).sum::<usize>()
            + messages.len() * size_of::<u64>();
        let queue = queue.to_owned();
        let encoded = Self::offload(bytes, move || {
            Action::send(&messages).map(|send| Encoded::of_about(bytes, command(&queue, send)))
        });
        let mut draft = self.draft();
        draft.push(encoded.await?).await?;
        commit(draft, idempotency).await
    }

    /// Starts a fan-out.
    pub async fn recipients(&self, queue: &str) -> Result<Recipients> {
        self.check_room()?;
        let blocklist = self.gate(queue).await?.blocklist();
        let (count, unsifted, pieces, sifted) = Default::default();
        Ok(Recipients {
            node: self.clone(),
            queue: queue.to_owned(),
            blocklist,
            count,
            unsifted,
            pieces,
            sifted,
            holding: self.holding(),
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
        let (queue, now) = (self.queue_copy(&recipients.queue).await?, self.now());
        let bytes = if recipients.count > LISTED_KEYS_MAX {
            usize::MAX
        } else {
            recipients.holding.bytes() + body.len()
        };
        let (commands, mut prepared) = channel(PARTS_AHEAD);
        let preparing = Self::offload(bytes, move || {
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
            let prepare = || queue.fan_out(audience, body.into(), &delivery, now, each);
            if is_listed { prepare() } else { POOL.install(prepare) }
        });
        let staging = async {
            let mut draft = self.draft();
            while let Some(command) = prepared.recv().await {
                draft.push(command).await?;
            }
            Ok(draft)
        };
        let ((), draft) = tokio::try_join!(preparing, staging)?;
        commit(draft, idempotency).await
    }
}

async fn commit(draft: Draft<'_>, idempotency: Option<Idempotency>) -> Result<Sent> {
    match draft.commit(idempotency).await? {
        Outcome::Queue(queue::Outcome::Sent(sent)) => Ok(sent),
        _ => Err(another_kind()),
    }
}
