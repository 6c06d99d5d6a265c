//! Connections to either database, behind one small interface.
//!
//! sqlx's own pool pings a connection each time it comes back, and its `Any` driver copies every
//! blob once more; both would be paid on each commit.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hotlist_model::{Code, Error, Result};
use parking_lot::Mutex;
use sqlx::postgres::PgRow;
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, Row as _, SqliteConnection};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::{postgres, sqlite};

pub enum Backend {
    Directory(sqlite::Directory),
    /// An SQLite file that is not ours alone, such as one that is being copied.
    File(Box<SqliteConnectOptions>),
    Postgres(postgres::Hosts),
}

/// What a pool makes its connections with.
#[derive(Clone)]
pub struct Connector {
    pub backend: Arc<Backend>,
    #[cfg(feature = "faults")]
    pub faults: Option<crate::Faults>,
}

impl From<Backend> for Connector {
    fn from(backend: Backend) -> Self {
        Self {
            backend: backend.into(),
            #[cfg(feature = "faults")]
            faults: None,
        }
    }
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres { connection: PgConnection, host: usize },
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

pub struct Pool {
    connector: Connector,
    size: usize,
    permits: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

/// The use of one connection. It goes back to the pool only from between two transactions: after
/// an error, a timeout or a cancelled call it is closed, which rolls back whatever was open.
pub struct Session<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
    in_transaction: bool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(connector: Connector, size: usize) -> Self {
        Self { connector, size, permits: Semaphore::new(size), idle: Mutex::default() }
    }

    pub async fn session(&self) -> Result<Session<'_>> {
        let permit = in_time(self.connector.backend.call_time_max(), self.permits.acquire()).await?;
        let permit = permit.map_err(|_| Code::Unavailable.error("the store is closed"))?;
        let connection =
            self.idle.lock().pop().filter(|connection| self.connector.backend.is_current(connection));
        Ok(Session { pool: self, connection, in_transaction: false, _permit: permit })
    }

    pub fn is_closed(&self) -> bool {
        self.permits.is_closed()
    }

    pub async fn close(&self) {
        let _all = self.permits.acquire_many(self.size as u32).await;
        self.permits.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for connection in idle {
            // PostgreSQL needs no farewell, and might not be there to hear one.
            if let Connection::Sqlite(connection) = connection {
                connection.close().await.ok();
            }
        }
    }
}

impl Backend {
    async fn connect(&self) -> Result<Connection> {
        match self {
            Self::Directory(directory) => directory.connect().await.map(Connection::Sqlite),
            Self::File(options) => options.connect().await.map(Connection::Sqlite).map_err(sqlite::error),
            Self::Postgres(hosts) => {
                let (connection, host) = hosts.connect().await?;
                Ok(Connection::Postgres { connection, host })
            }
        }
    }

    /// Once one connection has followed a failover, the others must not stay behind.
    fn is_current(&self, connection: &Connection) -> bool {
        match (self, connection) {
            (Self::Postgres(hosts), Connection::Postgres { host, .. }) => hosts.current() == *host,
            _ => true,
        }
    }

    fn call_time_max(&self) -> Duration {
        match self {
            Self::Directory(_) | Self::File(_) => sqlite::CALL_TIME_MAX,
            Self::Postgres(_) => postgres::CALL_TIME_MAX,
        }
    }
}

async fn in_time<T>(limit: Duration, call: impl Future<Output = T>) -> Result<T> {
    let late = |_| Code::Unavailable.error(format_args!("the database gave no answer in {limit:?}"));
    timeout(limit, call).await.map_err(late)
}

impl Session<'_> {
    pub fn is_postgres(&self) -> bool {
        matches!(*self.pool.connector.backend, Backend::Postgres(_))
    }

    /// Begins a transaction that writes.
    pub async fn begin(&mut self) -> Result<()> {
        self.begin_with(if self.is_postgres() { postgres::BEGIN } else { "BEGIN IMMEDIATE" }).await
    }

    /// Begins a transaction that sees the store as it is now, however long it takes.
    pub async fn begin_snapshot(&mut self) -> Result<()> {
        self.begin_with(if self.is_postgres() { postgres::BEGIN_SNAPSHOT } else { "BEGIN" }).await
    }

    async fn begin_with(&mut self, sql: &'static str) -> Result<()> {
        self.execute(sql).await?;
        self.in_transaction = true;
        Ok(())
    }

    /// Makes ready for one statement with arguments, to be followed by [`Self::commit`]. PostgreSQL
    /// parses and runs it in two exchanges, which only a transaction keeps together in PgBouncer.
    pub async fn begin_single(&mut self) -> Result<()> {
        if self.is_postgres() { self.begin().await } else { Ok(()) }
    }

    pub async fn commit(&mut self) -> Result<()> {
        if self.in_transaction {
            self.execute("COMMIT").await?;
            self.in_transaction = false;
        }
        Ok(())
    }

    /// Runs statements that have no arguments. Only numbers are ever formatted into them.
    pub async fn execute(&mut self, sql: impl Into<Cow<'static, str>>) -> Result<Vec<Row>> {
        self.run(sql, &[]).await
    }

    pub async fn row(
        &mut self,
        sql: impl Into<Cow<'static, str>>,
        arguments: &[Argument<'_>],
    ) -> Result<Row> {
        let row = self.run(sql, arguments).await?.pop();
        row.ok_or_else(|| Code::Damaged.error("a row that the store must have is missing"))
    }

    pub async fn run(
        &mut self,
        sql: impl Into<Cow<'static, str>>,
        arguments: &[Argument<'_>],
    ) -> Result<Vec<Row>> {
        let (sql, backend) = (sql.into(), &self.pool.connector.backend);
        // A connection may have died while it was idle. Outside a transaction PostgreSQL is only
        // read, so the statement can be repeated on a new one.
        let mut may_repeat = self.connection.is_some() && self.is_postgres() && !self.in_transaction;
        loop {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None if self.in_transaction => {
                    return Err(Code::Unavailable.error("the transaction was lost"));
                }
                None => Box::pin(backend.connect()).await?,
            };
            let statement = connection.run(&sql, arguments);
            #[cfg(feature = "faults")]
            let statement = crate::fault::inflict(self.pool.connector.faults.as_ref(), statement);
            let limit = if may_repeat { postgres::WAKE_TIME_MAX } else { backend.call_time_max() };
            match in_time(limit, statement).await.flatten() {
                Ok(rows) => {
                    self.connection = Some(connection);
                    return Ok(rows);
                }
                Err(_) if std::mem::take(&mut may_repeat) => self.pool.idle.lock().clear(),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.in_transaction {
            self.pool.idle.lock().extend(self.connection.take());
        }
    }
}

impl Connection {
    #[expect(clippy::ptr_arg, reason = "a constant statement is worth keeping prepared")]
    async fn run(&mut self, sql: &Cow<'static, str>, arguments: &[Argument<'_>]) -> Result<Vec<Row>> {
        macro_rules! query {
            () => {
                arguments.iter().fold(sqlx::query(AssertSqlSafe(sql.clone())), |query, argument| {
                    match *argument {
                        Argument::Int(value) => query.bind(value),
                        Argument::Bytes(value) => query.bind(value),
                    }
                })
            };
        }
        match self {
            Self::Sqlite(connection) => {
                let comes_again = matches!(sql, Cow::Borrowed(_)) || !arguments.is_empty();
                let rows = query!().persistent(comes_again).fetch_all(connection).await;
                Ok(rows.map_err(sqlite::error)?.into_iter().map(Row::Sqlite).collect())
            }
            Self::Postgres { connection, .. } => {
                let rows = match arguments {
                    [] => sqlx::raw_sql(AssertSqlSafe(sql.clone())).fetch_all(connection).await,
                    // PgBouncer would lose a named statement between transactions.
                    _ => query!().persistent(false).fetch_all(connection).await,
                };
                Ok(rows.map_err(postgres::error)?.into_iter().map(Row::Postgres).collect())
            }
        }
    }
}

impl Row {
    pub fn int(&self, column: usize) -> Result<i64> {
        match self {
            Self::Sqlite(row) => row.try_get(column),
            Self::Postgres(row) => row.try_get(column),
        }
        .map_err(unreadable)
    }

    /// Both databases have only signed integers, so these are stored bit for bit.
    pub fn unsigned(&self, column: usize) -> Result<u64> {
        self.int(column).map(i64::cast_unsigned)
    }

    pub fn bytes(&self, column: usize) -> Result<Bytes> {
        match self {
            Self::Sqlite(row) => row.try_get::<Vec<u8>, _>(column),
            Self::Postgres(row) => row.try_get(column),
        }
        .map(Bytes::from)
        .map_err(unreadable)
    }
}

impl From<u64> for Argument<'_> {
    fn from(value: u64) -> Self {
        Self::Int(value.cast_signed())
    }
}

fn unreadable(error: sqlx::Error) -> Error {
    Code::Damaged.error(format_args!("a stored row is unreadable: {error}"))
}
