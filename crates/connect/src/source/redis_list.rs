//! The `redis-list` source: events from a list, exactly once.
//!
//! The source renames the producers' list to a private key and drains that, so it does not matter at
//! which end they push. Messages are read where they lie, and trimmed off only when they are on disk.
//! A hash beside the list counts how many were ever trimmed, which gives each message a number. The
//! log takes a stretch of numbers together with its events, and only if it follows the last. So a
//! crash before the trim, or a second node reading the same messages, counts nothing twice.
//!
//! All of this must work when Redis is at `maxmemory`, since the list may be what has filled it.
//! Redis then refuses `MULTI`, and lets a script add data only after it has run a command that
//! removes some. So reads use no transaction, and each script starts with such a command.

use std::ops::BitXor;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_formats::Mapping;
use hotlist_node::jobs::{Haul, Intake, Place, Proof, Unreadable};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};
use redis::ToRedisArgs;
use redis::aio::MultiplexedConnection;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::messages::{self, SET_ASIDE};
use crate::redis::Redis;
use crate::{Connector, Consumer, Mistake, Names, Settings};

/// Redis answers nobody else while it copies a batch out, which at this size is a millisecond or two.
const BATCH_MESSAGES_MAX: usize = 16_384;
const BATCH_BYTES: usize = 2 << 20;
/// Reading, decoding and writing go on at once, and these many batches can share a write.
const BATCHES_AHEAD: usize = 8;
/// No command waits for a list to fill without taking from it.
const POLL: Duration = Duration::from_millis(50);
/// A node that loses a batch to another leaves the list to it for a while.
const YIELD: Duration = Duration::from_secs(1);

/// Every script starts with these names for its keys.
const KEYS: &str = "local list, taking, counter, set_aside = unpack(KEYS)";

/// Changes nothing, but fails on a replica, a key of another type, or a command that the user may not
/// run. A script that failed halfway would not be undone. Before Redis 7 there is no way to ask.
const CHECK: &str = "
redis.call('LTRIM', taking, 0, -1)
redis.call('LLEN', list)
redis.call('LLEN', set_aside)
for _, command in ipairs({{'RENAME', list, taking}, {'PERSIST', taking}, {'HDEL', counter, 'epoch'},
    {'HSET', counter, 'taken', '0'}, {'RPUSH', set_aside, ''}}) do
  if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM this user may not run ' .. command[1])
  end
end";

/// Takes over what the producers have pushed, if the last such list is used up. An expiry that they
/// set would move with the list.
const TAKE_OVER: &str = "
if redis.call('LLEN', taking) == 0 and redis.call('LLEN', list) > 0 then
  redis.call('RENAME', list, taking)
  redis.call('PERSIST', taking)
end";

/// Trims the private list up to message `ARGV[2]` of epoch `ARGV[1]`, once, and sets the other
/// arguments aside. If their key cannot take them, `LLEN` fails before anything is trimmed.
const TRIM: &str = "
local place = redis.call('HMGET', counter, 'epoch', 'taken')
local count = ARGV[2] - (place[2] or 0)
if place[1] == ARGV[1] and count > 0 then
  redis.call('LLEN', set_aside)
  redis.call('LTRIM', taking, count, -1)
  redis.call('HSET', counter, 'taken', ARGV[2])
  for i = 3, #ARGV do redis.call('RPUSH', set_aside, ARGV[i]) end
end";

/// Starts the numbering `ARGV[2]`, unless another node has replaced `ARGV[1]` since it was read.
const RENUMBER: &str = "
if (redis.call('HGET', counter, 'epoch') or '0') == ARGV[1] then
  redis.call('HDEL', counter, 'epoch')
  redis.call('HSET', counter, 'epoch', ARGV[2], 'taken', 0)
end";

struct ListSource {
    redis: Redis,
    /// The producers' list.
    list: String,
    /// The private list that is being drained.
    taking: String,
    counter: String,
    set_aside: String,
    mapping: Option<Arc<Mapping>>,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["key", "mapping"]])?;
    let (address, redis) = settings.url(crate::redis::SCHEMES, Redis::new)?;
    let (list, mapping) = (settings.name("key")?, settings.optional("mapping", |name| names.mapping(name))?);
    let [taking, counter, set_aside] =
        ["taking", "taken", SET_ASIDE].map(|suffix| format!("{list}:{suffix}"));
    let source = ListSource { redis, list, taking, counter, set_aside, mapping };
    Ok(Connector::Consumer(address, Arc::new(source)))
}

impl Consumer for ListSource {
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        async { self.reader().await?.read(0, 1).await.map(drop) }.boxed()
    }

    fn consume<'a>(&'a self, intake: &'a Intake) -> BoxFuture<'a, Result<()>> {
        async {
            let reader = self.reader().await?;
            while !intake.is_closing() {
                reader.drain(intake).await?;
            }
            Ok(())
        }
        .boxed()
    }
}

impl ListSource {
    async fn reader(&self) -> Result<Reader<'_>> {
        let (connection, batch_size) = (self.redis.connect().await?, AtomicUsize::new(16));
        let reader = Reader { source: self, connection, batch_size };
        reader.run(CHECK, &[""; 0]).await?;
        Ok(reader)
    }
}

struct Batch {
    place: Place,
    messages: Vec<Vec<u8>>,
}

/// The fields `epoch` and `taken` of the hash beside the list.
type Counter = [Option<u64>; 2];

/// A batch that is being decoded.
type Decoding = (Place, JoinHandle<hotlist_model::Result<Haul>>);

struct Reader<'a> {
    source: &'a ListSource,
    connection: MultiplexedConnection,
    /// It follows the size of the messages, which is not known until some are read.
    batch_size: AtomicUsize,
}

impl Reader<'_> {
    /// Takes messages until the private list is empty, or another node comes between.
    async fn drain(&self, intake: &Intake) -> Result<()> {
        let last = intake.place();
        self.run(TAKE_OVER, &[""; 0]).await?;
        let first = self.read(0, self.batch_size.load(Relaxed)).await?;
        if first.place.epoch == last.epoch && first.place.from < last.to {
            return self.recover(intake, last, first.place.from).await;
        }
        if first.messages.is_empty() {
            intake.working();
            tokio::time::sleep(POLL).await;
            return Ok(());
        }
        if first.place.epoch == 0 {
            return self.renumber(0).await;
        }
        let (head, (ahead, behind)) = (AtomicU64::new(first.place.from), mpsc::channel(BATCHES_AHEAD));
        tokio::try_join!(
            self.read_ahead(intake, first, &head, ahead),
            self.write_behind(intake, last, &head, behind)
        )?;
        Ok(())
    }

    /// Reads on from `batch`, and has other threads decode. `head` is the number of the list's first message.
    async fn read_ahead(
        &self,
        intake: &Intake,
        mut batch: Batch,
        head: &AtomicU64,
        ahead: mpsc::Sender<Decoding>,
    ) -> Result<()> {
        while !batch.messages.is_empty() && !intake.is_closing() {
            let (place, mapping) = (batch.place, self.source.mapping.clone());
            let Ok(room) = ahead.reserve().await else { break };
            room.send((place, tokio::spawn(messages::read(intake.clone(), mapping, batch.messages))));
            batch =
                self.read((place.to - head.load(Relaxed)) as usize, self.batch_size.load(Relaxed)).await?;
            if (batch.place.epoch, batch.place.from) != (place.epoch, place.to) {
                break;
            }
        }
        Ok(())
    }

    /// Logs all the batches that are waiting as one, and trims them off before it logs more.
    async fn write_behind(
        &self,
        intake: &Intake,
        mut last: Place,
        head: &AtomicU64,
        mut behind: mpsc::Receiver<Decoding>,
    ) -> Result<()> {
        let mut waiting = Vec::new();
        while behind.recv_many(&mut waiting, BATCHES_AHEAD).await > 0 {
            let (mut next, mut haul) = (Place { digest: 0, ..waiting[0].0 }, Haul::default());
            for (place, decoding) in waiting.drain(..) {
                (next.to, next.digest) = (place.to, next.digest ^ place.digest);
                haul.append(decoding.await??);
            }
            let Some(bad) = intake.take(Proof::Follows { last, next }, haul).await? else {
                behind.close();
                tokio::time::sleep(YIELD).await;
                break;
            };
            // Commands reach Redis in order, so every read from here on comes after the trim.
            head.store(next.to, Relaxed);
            self.trim(next, &bad).await?;
            last = next;
        }
        Ok(())
    }

    /// The list starts at number `head`, before the end of what is `counted`.
    async fn recover(&self, intake: &Intake, counted: Place, head: u64) -> Result<()> {
        let skip = counted.from.saturating_sub(head);
        let batch = self.read(skip as usize, (counted.to - counted.from) as usize).await?;
        if (batch.place.epoch, batch.place.from) != (counted.epoch, head + skip) {
            // Another node has seen to it meanwhile.
            return Ok(());
        }
        if batch.place == counted {
            let haul = messages::read(intake.clone(), self.source.mapping.clone(), batch.messages).await?;
            return self.trim(counted, &haul.bad).await;
        }
        let list = &self.source.list;
        tracing::warn!(list, "the list has lost messages that were counted; counting all that it holds");
        self.renumber(counted.epoch).await
    }

    async fn read(&self, skip: usize, count: usize) -> Result<Batch> {
        let ListSource { taking, counter, .. } = self.source;
        let (mut read, fields) = (redis::pipe(), &["epoch", "taken"]);
        read.hmget(counter, fields)
            .cmd("LRANGE")
            .arg((taking, skip, skip + count - 1))
            .hmget(counter, fields);
        let ([epoch, taken], messages) = loop {
            let reply = read.query_async(&mut self.connection.clone()).await;
            let (before, messages, after): (Counter, Vec<Vec<u8>>, Counter) =
                reply.with_context(|| format!("reading {taking:?}"))?;
            // They differ if another node trimmed the list between these commands.
            if before == after {
                break (before, messages);
            }
        };

        let bytes: usize = messages.iter().map(Vec::len).sum();
        if let Some(size) = bytes.checked_div(messages.len()) {
            let most = BATCH_MESSAGES_MAX.min(messages.len() * 8);
            self.batch_size.store((BATCH_BYTES / size.max(1)).clamp(1, most), Relaxed);
        }
        let (epoch, from) = (epoch.unwrap_or(0), taken.unwrap_or(0) + skip as u64);
        // Each message is hashed with its number, so the digests of stretches combine in any grouping.
        let hash =
            |(message, number): (&Vec<u8>, _)| rapidhash_v3_seeded(message, &RapidSecrets::seed_cpp(number));
        let digest = messages.iter().zip(from..).map(hash).fold(0, BitXor::bitxor);
        Ok(Batch { place: Place { epoch, from, to: from + messages.len() as u64, digest }, messages })
    }

    async fn trim(&self, place: Place, bad: &[Unreadable]) -> Result<()> {
        let bad: Vec<_> = bad.iter().map(|message| &message.body[..]).collect();
        self.run(TRIM, (place.epoch, place.to, bad)).await
    }

    async fn renumber(&self, old: u64) -> Result<()> {
        self.run(RENUMBER, (old, fastrand::u64(1..))).await
    }

    async fn run(&self, script: &str, arguments: impl ToRedisArgs) -> Result<()> {
        let ListSource { list, taking, counter, set_aside, .. } = self.source;
        let mut eval = redis::cmd("EVAL");
        eval.arg((format!("{KEYS}{script}"), 4, list, taking, counter, set_aside)).arg(arguments);
        let reply = eval.exec_async(&mut self.connection.clone()).await;
        reply.with_context(|| format!("running a script on {list:?} and the keys beside it"))
    }
}
