//! The second level of the body cache: a Redis or Valkey that the nodes share, single or Cluster.
//!
//! A body never changes and its key is never reused, so nothing here is ever invalidated, and any
//! failure is just a miss. The first call that fails or is slow takes Redis out of use; a task in
//! the background puts it back once it answers promptly again.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::future::try_join_all;
use hotlist_model::{BodyId, Code, Error, Result};
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisResult};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

/// A cache that takes longer than this is slower than the database behind it.
const READ_TIME_MAX: Duration = Duration::from_millis(200);
/// For connecting and writing, on which no request waits.
const BACKGROUND_TIME_MAX: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Past this much on its way to Redis, more is dropped.
const WRITING_BYTES_MAX: usize = 64 << 20;
/// How long Redis keeps a body, give or take a quarter, so that a page's do not all expire at once.
const LIFE_SECONDS: u64 = 24 * 60 * 60;

pub struct L2 {
    link: Arc<Link>,
    writing: Arc<Semaphore>,
    _mender: AbortOnDropHandle<()>,
}

struct Link {
    /// The server, or some nodes of a cluster.
    seeds: Vec<Client>,
    connection: ArcSwapOption<Connection>,
    broken: Notify,
}

enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl L2 {
    /// Takes a URL, or several with commas between them. A Redis that is down is no error.
    pub async fn open(urls: &str) -> Result<Self> {
        let link = Arc::new(Link::new(urls)?);
        if let Err(error) = link.connect().await {
            link.report(&error);
        }
        let mender = AbortOnDropHandle::new(tokio::spawn(link.clone().mend()));
        Ok(Self { link, writing: Arc::new(Semaphore::new(WRITING_BYTES_MAX)), _mender: mender })
    }

    pub fn is_up(&self) -> bool {
        self.link.connection.load().is_some()
    }

    /// Those of the bodies that Redis has.
    pub async fn get_many(&self, ids: &[BodyId]) -> impl Iterator<Item = (BodyId, Arc<str>)> {
        let mut values: Vec<Option<Vec<u8>>> = Vec::new();
        if let Some(connection) = self.link.connection.load_full().filter(|_| !ids.is_empty()) {
            let mut command = redis::cmd("MGET");
            command.arg(ids.iter().copied().map(key).collect::<Vec<_>>());
            match within(READ_TIME_MAX, connection.query(command)).await {
                Ok(found) => values = found,
                Err(error) => self.link.fail(&connection, &error),
            }
        }
        ids.iter().zip(values).filter_map(|(&id, value)| Some((id, unseal(id, &value?)?.into())))
    }

    /// Sends the bodies to Redis in the background.
    pub fn put_many(&self, bodies: Vec<(BodyId, Arc<str>)>) {
        let Some(connection) = self.link.connection.load_full().filter(|_| !bodies.is_empty()) else {
            return;
        };
        let bytes = bodies.iter().map(|(_, body)| body.len() + 100).sum::<usize>().min(WRITING_BYTES_MAX);
        let Ok(permit) = self.writing.clone().try_acquire_many_owned(bytes as u32) else { return };
        let link = self.link.clone();
        tokio::spawn(async move {
            // A pipeline may not span the nodes of a cluster, but these share one write all the same.
            let puts = bodies.iter().map(|(id, body)| {
                let life = fastrand::u64(LIFE_SECONDS * 3 / 4..=LIFE_SECONDS * 5 / 4);
                connection.query::<()>(Cmd::set_ex(key(*id), seal(*id, body.as_bytes()), life))
            });
            match within(BACKGROUND_TIME_MAX, try_join_all(puts)).await {
                // A Redis that is full, or read-only, still serves what it has.
                Err(error) if error.code().is_none() => link.fail(&connection, &error),
                _ => drop(permit),
            }
        });
    }
}

/// Connects to the Redis of a cache, and fails if it does not answer.
pub async fn probe_redis(urls: &str) -> Result<()> {
    Link::new(urls)?.connect().await.map_err(|error| Code::Unavailable.error(error))
}

impl Link {
    fn new(urls: &str) -> Result<Self> {
        let seed = |url| Client::open(url).map_err(|error| Error::invalid(error).at("the Redis URL"));
        let seeds = split(urls).map(seed).collect::<Result<_>>()?;
        Ok(Self { seeds, connection: ArcSwapOption::empty(), broken: Notify::new() })
    }

    fn fail(&self, failed: &Arc<Connection>, error: &redis::RedisError) {
        let before = self.connection.compare_and_swap(failed, None);
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, failed)) {
            self.report(error);
        }
    }

    fn report(&self, error: &redis::RedisError) {
        tracing::warn!(%error, "Redis is out of use until it answers again");
        self.broken.notify_one();
    }

    async fn mend(self: Arc<Self>) {
        loop {
            self.broken.notified().await;
            while self.connection.load().is_none() {
                sleep(RETRY_PAUSE).await;
                if self.connect().await.is_ok() {
                    tracing::info!("Redis is in use again");
                }
            }
        }
    }

    async fn connect(&self) -> RedisResult<()> {
        let mut outcome = Ok(());
        for seed in &self.seeds {
            let connection = within(BACKGROUND_TIME_MAX, Connection::open(seed)).await;
            outcome = connection.map(|connection| self.connection.store(Some(connection.into())));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

impl Connection {
    async fn open(seed: &Client) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let mut connection = Self::Single(seed.get_multiplexed_async_connection_with_config(&config).await?);
        // Only a node of a cluster answers this. Managed services often forbid `INFO`.
        if connection.query::<redis::Value>(redis::cmd("CLUSTER").arg("SLOTS").clone()).await.is_ok() {
            let cluster = ClusterClient::new([seed.get_connection_info().clone()])?;
            connection = Self::Cluster(cluster.get_async_connection().await?);
        }
        // In a cluster this goes to every primary.
        within(READ_TIME_MAX, connection.query::<()>(redis::cmd("PING"))).await?;
        Ok(connection)
    }

    async fn query<T: FromRedisValue>(&self, command: Cmd) -> RedisResult<T> {
        match self {
            Self::Single(connection) => command.query_async(&mut connection.clone()).await,
            Self::Cluster(connection) => command.query_async(&mut connection.clone()).await,
        }
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(limit, call).await.map_err(std::io::Error::from)?
}

/// Splits only where another URL begins, since a password may hold a comma.
fn split(urls: &str) -> impl Iterator<Item = &str> {
    let begins_url = |rest: &str| {
        rest.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|b| b.is_ascii_lowercase()))
    };
    let commas = urls.match_indices(',').map(|(at, _)| at).filter(move |at| begins_url(&urls[at + 1..]));
    commas.chain([urls.len()]).scan(0, |start, end| Some(&urls[std::mem::replace(start, end + 1)..end]))
}

fn key(id: BodyId) -> String {
    format!("hotlist:body:{:x}", id.0)
}

/// Bodies go into replies unparsed, so a value that anyone else wrote must read as a miss.
fn seal(id: BodyId, body: &[u8]) -> Vec<u8> {
    [body, &checksum(id, body)].concat()
}

fn unseal(id: BodyId, value: &[u8]) -> Option<&str> {
    let (body, sum) = value.split_last_chunk()?;
    str::from_utf8(body).ok().filter(|_| *sum == checksum(id, body))
}

fn checksum(id: BodyId, body: &[u8]) -> [u8; 8] {
    (rapidhash::v3::rapidhash_v3(body) ^ id.0.get()).to_le_bytes()
}
