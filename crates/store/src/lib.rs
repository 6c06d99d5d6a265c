//! The log and blobs of hotlist, on SQLite or PostgreSQL.
//!
//! The store keeps bytes and checks them; it never interprets them. The two databases share every
//! table and nearly every statement. What differs is in [`sqlite`] and [`postgres`].

mod backup;
mod blob;
mod checkpoint;
#[cfg(feature = "faults")]
mod fault;
mod location;
mod log;
mod pool;
mod postgres;
mod schema;
mod sqlite;
mod trim;
mod upgrade;
pub mod url;

use std::sync::Arc;

use bytes::Bytes;
use hotlist_model::{Code, Result};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, MutexGuard};

pub use crate::backup::{Copied, back_up, restore};
pub use crate::checkpoint::Checkpoint;
#[cfg(feature = "faults")]
pub use crate::fault::{Fault, Faults};
pub use crate::location::Location;
pub use crate::log::{Append, Entry, Position, Tail};
use crate::pool::{Backend, Connector, Pool, Session};
pub use crate::schema::FORMAT;

/// Enough to load bodies while the log is followed, and few enough for many nodes on one server.
const READERS: usize = 4;

/// A handle to the store. Clones share its connections.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    backend: Arc<Backend>,
    /// One connection, handed out in order of arrival.
    writer: Pool,
    readers: Pool,
    /// Held by whichever chore (staging, trimming) is next for the writer, so that an append
    /// never finds more than one ahead of it.
    chore: Mutex<()>,
    /// Tells this process's claim to checkpoint from the others'.
    claimant: i64,
    /// The one that opened it, which outlasts those of its callers.
    runtime: Handle,
}

impl Store {
    /// Opens the store, and creates it if there is none. A directory serves one process at a time.
    pub async fn open(location: &Location) -> Result<Store> {
        let backend = match location {
            Location::Directory(path) => sqlite::Directory::lock(path).map(Backend::Directory),
            Location::Url(url) => postgres::Hosts::parse(url).map(Backend::Postgres),
        };
        async { Self::start(backend?.into()).await }.await.map_err(|error| error.at(location))
    }

    /// Opens the store only to read it, beside any server that is using it. Gives `None` if there is none.
    pub async fn open_read_only(location: &Location) -> Result<Option<Store>> {
        let backend = match location {
            Location::Directory(path) => {
                let file = path.join(sqlite::DATABASE_FILE);
                if !file.try_exists().map_err(sqlite::io_error)? {
                    return Ok(None);
                }
                Backend::File(sqlite::reading(&file).into())
            }
            Location::Url(url) => Backend::Postgres(postgres::Hosts::parse(url)?),
        };
        let store = Self::new(backend.into());
        let mut session = store.0.readers.session().await?;
        if !schema::exists(&mut session).await? {
            return Ok(None);
        }
        schema::format(&mut session).await?;
        drop(session);
        Ok(Some(store))
    }

    /// Waits for as long as the database is down. It does not wait for what only an operator can
    /// mend, such as a wrong password: opening the store reports that.
    pub async fn wait_for_database(location: &Location) {
        if let Location::Url(url) = location
            && let Ok(hosts) = postgres::Hosts::parse(url)
        {
            hosts.wait().await;
        }
    }

    fn new(connector: Connector) -> Store {
        Self(Arc::new(Shared {
            writer: Pool::new(connector.clone(), 1),
            readers: Pool::new(connector.clone(), READERS),
            backend: connector.backend,
            chore: Mutex::new(()),
            claimant: fastrand::i64(1..),
            runtime: Handle::current(),
        }))
    }

    async fn start(connector: Connector) -> Result<Store> {
        let store = Self::new(connector);
        if let Err(error) = store.create_or_check().await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    /// Whether other processes may append too.
    pub fn is_shared(&self) -> bool {
        self.directory().is_none()
    }

    /// Whether it has a clock of its own, which all who use it go by.
    pub fn has_clock(&self) -> bool {
        matches!(*self.0.backend, Backend::Postgres(_))
    }

    /// Whether the store can take more and still have room for a checkpoint of this size. PostgreSQL
    /// does not tell how full its disk is, so there it is always true.
    pub fn has_room(&self, checkpoint_bytes: u64) -> bool {
        self.directory().is_none_or(|directory| directory.has_room(checkpoint_bytes))
    }

    /// Waits for the calls under way, and frees the directory. Later calls fail.
    pub async fn close(&self) {
        self.0.readers.close().await;
        self.0.writer.close().await;
        if let Some(directory) = self.directory() {
            directory.unlock();
        }
    }

    fn directory(&self) -> Option<&sqlite::Directory> {
        match &*self.0.backend {
            Backend::Directory(directory) => Some(directory),
            _ => None,
        }
    }

    /// Begins a transaction that lets waiting appends go first.
    async fn begin_chore(&self) -> Result<(MutexGuard<'_, ()>, Session<'_>)> {
        let turn = self.0.chore.lock().await;
        // PostgreSQL takes many writers, so there a chore need not hold up appends at all.
        let pool = if self.is_shared() { &self.0.readers } else { &self.0.writer };
        let mut session = pool.session().await?;
        session.begin().await?;
        Ok((turn, session))
    }
}

/// Covers the key too, so that sound bytes in the wrong row are noticed.
fn checksum(key: u64, bytes: &[u8]) -> i64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&key.to_le_bytes());
    hasher.update(bytes);
    hasher.finalize().into()
}

fn verified(key: u64, bytes: Bytes, expected: i64) -> Result<Bytes> {
    if checksum(key, &bytes) != expected {
        return Err(Code::Damaged.error("the stored bytes do not match their checksum"));
    }
    Ok(bytes)
}
