//! The `redis-list` source: events from the head of a list, exactly once.
//!
//! Messages are read where they lie, and trimmed off only when they are on disk. A hash beside the
//! list counts how many were ever trimmed, which gives each message a number. The log takes a
//! stretch of numbers together with its events, and only if it follows the last. So a crash before
//! the trim, or a second node reading the same messages, counts nothing twice.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_formats::Mapping;
use hotlist_node::jobs::{Intake, Place, Proof};
use rapidhash::v3::rapidhash_v3;
use redis::aio::MultiplexedConnection;

use super::messages::{Decoded, SET_ASIDE};
use crate::redis::Redis;
use crate::{Connector, Consumer, Mistake, Names, Settings};

/// Redis answers nobody else while it copies a batch out, which at this size is a millisecond or two.
const BATCH_MESSAGES_MAX: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;
/// No command waits for a list to fill without taking from it.
const POLL: Duration = Duration::from_millis(50);
/// A node that loses a batch to another leaves the list to it for a while.
const YIELD: Duration = Duration::from_secs(1);

/// Trims the list up to message `ARGV[2]`, once. The trim comes first, since a full server lets a
/// script go on only after it has written.
const TRIM: &str = "
local place = redis.call('HMGET', KEYS[2], 'epoch', 'taken')
local count = ARGV[2] - (place[2] or 0)
if place[1] == ARGV[1] and count > 0 then
  redis.call('LTRIM', KEYS[1], count, -1)
  redis.call('HSET', KEYS[2], 'taken', ARGV[2])
  for i = 3, #ARGV do redis.call('RPUSH', KEYS[3], ARGV[i]) end
end";

/// Starts a new numbering, unless another node has since the old one was read.
const RENUMBER: &str = "
if (redis.call('HGET', KEYS[1], 'epoch') or '0') == ARGV[1] then
  redis.call('HSET', KEYS[1], 'epoch', ARGV[2], 'taken', 0)
end";

struct ListSource {
    redis: Redis,
    list: String,
    counter: String,
    set_aside: String,
    mapping: Option<Arc<Mapping>>,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["key", "mapping"]])?;
    let (address, redis) = settings.url(crate::redis::SCHEMES, Redis::new)?;
    let (list, mapping) = (settings.name("key")?, settings.optional("mapping", |name| names.mapping(name))?);
    let (counter, set_aside) = (format!("{list}:taken"), format!("{list}:{SET_ASIDE}"));
    let source = ListSource { redis, list, counter, set_aside, mapping };
    Ok(Connector::Consumer(address, Arc::new(source)))
}

impl Consumer for ListSource {
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        async { self.reader().await?.read(0, 1).await.map(drop) }.boxed()
    }

    fn consume<'a>(&'a self, intake: &'a Intake) -> BoxFuture<'a, Result<()>> {
        async {
            let mut reader = self.reader().await?;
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
        Ok(Reader { source: self, connection: self.redis.connect().await?, batch_size: 16 })
    }
}

struct Batch {
    place: Place,
    messages: Arc<[Bytes]>,
}

struct Reader<'a> {
    source: &'a ListSource,
    connection: MultiplexedConnection,
    /// It follows the size of the messages, which is not known until some are read.
    batch_size: usize,
}

impl Reader<'_> {
    /// Takes batches for as long as each follows the last. The next is read while one is written.
    async fn drain(&mut self, intake: &Intake) -> Result<()> {
        let mut last = intake.place().await?;
        let mut batch = self.read(0, self.batch_size).await?;
        if batch.place.epoch == last.epoch && batch.place.from < last.to {
            return self.recover(intake, last, batch.place.from).await;
        }
        if batch.messages.is_empty() {
            intake.working();
            tokio::time::sleep(POLL).await;
            return Ok(());
        }
        if batch.place.epoch == 0 {
            return self.renumber(0).await;
        }
        loop {
            let (next, mapping) = (batch.place, &self.source.mapping);
            let take = async {
                let mut decoded = Decoded::new(intake.node(), mapping, batch.messages.clone()).await;
                Ok(decoded.take(intake, Proof::Follows { last, next }).await?.then_some(decoded))
            };
            // The read goes first, so that Redis is at work while this thread is.
            let (ahead, taken) = tokio::try_join!(self.read(batch.messages.len(), self.batch_size), take)?;
            let Some(decoded) = taken else {
                tokio::time::sleep(YIELD).await;
                return Ok(());
            };
            self.trim(next, &decoded).await?;
            let follows = (ahead.place.epoch, ahead.place.from) == (next.epoch, next.to);
            if !follows || ahead.messages.is_empty() || intake.is_closing() {
                return Ok(());
            }
            (last, batch) = (next, ahead);
        }
    }

    /// The list starts at number `head`, before the end of what is `counted`.
    async fn recover(&mut self, intake: &Intake, counted: Place, head: u64) -> Result<()> {
        let skip = counted.from.saturating_sub(head);
        let batch = self.read(skip as usize, (counted.to - counted.from) as usize).await?;
        if (batch.place.epoch, batch.place.from) != (counted.epoch, head + skip) {
            // Another node has seen to it meanwhile.
            return Ok(());
        }
        if batch.place == counted {
            let decoded = Decoded::new(intake.node(), &self.source.mapping, batch.messages).await;
            return self.trim(counted, &decoded).await;
        }
        tracing::warn!(
            list = self.source.list,
            "the list has lost messages that were counted; counting all that it holds"
        );
        self.renumber(counted.epoch).await
    }

    async fn read(&mut self, skip: usize, count: usize) -> Result<Batch> {
        let ListSource { list, counter, .. } = self.source;
        let mut read = redis::pipe();
        read.atomic().hmget(counter, &["epoch", "taken"]).cmd("LRANGE").arg((list, skip, skip + count - 1));
        let ([epoch, taken], messages): ([Option<u64>; 2], Vec<Vec<u8>>) =
            read.query_async(&mut self.connection).await.with_context(|| format!("reading {list:?}"))?;

        let bytes: usize = messages.iter().map(Vec::len).sum();
        if let Some(size) = bytes.checked_div(messages.len()) {
            self.batch_size =
                (BATCH_BYTES / size.max(1)).clamp(1, BATCH_MESSAGES_MAX.min(messages.len() * 8));
        }
        let digest =
            messages.iter().fold(0_u64, |digest, message| digest.wrapping_mul(31) ^ rapidhash_v3(message));
        let (epoch, from) = (epoch.unwrap_or(0), taken.unwrap_or(0) + skip as u64);
        let place = Place { epoch, from, to: from + messages.len() as u64, digest };
        Ok(Batch { place, messages: messages.into_iter().map(Bytes::from).collect() })
    }

    async fn trim(&mut self, place: Place, decoded: &Decoded) -> Result<()> {
        let ListSource { list, counter, set_aside, .. } = self.source;
        let mut trim = redis::cmd("EVAL");
        trim.arg((TRIM, 3, list, counter, set_aside, place.epoch, place.to));
        decoded.bad.iter().for_each(|(message, _)| _ = trim.arg(&message[..]));
        Ok(trim.exec_async(&mut self.connection).await?)
    }

    async fn renumber(&mut self, old: u64) -> Result<()> {
        let arguments = (RENUMBER, 1, &self.source.counter, old, fastrand::u64(1..));
        Ok(redis::cmd("EVAL").arg(arguments).exec_async(&mut self.connection).await?)
    }
}
