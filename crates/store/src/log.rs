//! Appending to the log, and reading it.

use std::time::Duration;

use bytes::Bytes;
use hotlist_model::limits::CLOCK_STEP_MAX;
use hotlist_model::{BlobId, Code, Result, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::blob::{BLOBS_PER_STATEMENT, HEAD_SEQ};
use crate::pool::{Argument, Row, Session};
use crate::{Store, blob, checksum, postgres, verified};

/// How long to keep asking whether a commit landed: enough for a quick restart of the database.
const LOOK_UP_TIME_MAX: Duration = Duration::from_secs(5);
const LOOK_UP_PAUSE: Duration = Duration::from_millis(100);

/// A place in the log. The default is the empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    /// Random, so that two histories differ at the same `seq`.
    pub id: u64,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub position: Position,
    /// The id of the entry before.
    pub previous: u64,
    /// Never less than that of the entry before.
    pub time: Timestamp,
    pub payload: Bytes,
}

#[derive(Clone, Debug)]
pub struct Append {
    /// The id that the entry will have. The default is a random one.
    pub id: u64,
    pub payload: Bytes,
    /// Written in the same transaction, and named by the entry.
    pub blobs: Vec<(BlobId, Bytes)>,
    /// Staged earlier, and named by the entry. The append fails if one is gone.
    pub staged: Vec<BlobId>,
    /// PostgreSQL takes its own clock instead, which all nodes share, if that is a little ahead of this.
    pub now: Timestamp,
}

impl Default for Append {
    fn default() -> Self {
        let (payload, blobs, staged, now) = Default::default();
        Self { id: fastrand::u64(1..), payload, blobs, staged, now }
    }
}

#[derive(Clone, Debug)]
pub struct Tail {
    pub entries: Vec<Entry>,
    /// The end of the log, at or past the last of `entries`.
    pub head: Position,
    /// The database's clock, on PostgreSQL.
    pub now: Option<Timestamp>,
}

impl Store {
    /// Adds an entry, which is durable on `Ok`. A commit whose answer is lost is looked up, so an
    /// error leaves the entry in the log only if the database stays away for that too.
    pub async fn append(&self, append: Append) -> Result<Entry> {
        // In a task of its own, since a caller that gave up would leave the outcome unknown.
        let store = self.clone();
        let task = tokio::spawn(async move { store.append_or_look_up(append).await });
        task.await.map_err(|_| Code::Unavailable.error("the store is closed"))?
    }

    async fn append_or_look_up(&self, append: Append) -> Result<Entry> {
        let mut session = self.0.writer.session().await?;
        let is_one_call =
            !session.is_postgres() && append.staged.is_empty() && append.blobs.len() <= BLOBS_PER_STATEMENT;
        let outcome = if is_one_call {
            commit_in_one_call(&mut session, &append).await
        } else {
            session.begin().await?;
            // Everything bulky is sent before the head is locked.
            blob::insert(&mut session, &append.blobs).await?;
            let row = insert(&mut session, &append).await?;
            let named = append.blobs.iter().map(|(id, _)| *id).chain(append.staged.iter().copied());
            blob::name(&mut session, named.collect()).await?;
            session.commit().await.map(|()| row)
        };
        drop(session);
        let row = match outcome {
            Ok(row) => row,
            Err(error) => Box::pin(self.look_up(append.id)).await.ok_or(error)?,
        };
        self.wrote(append.payload.len() + append.blobs.iter().map(|(_, bytes)| bytes.len()).sum::<usize>());
        entry(&row, append.payload)
    }

    async fn look_up(&self, id: u64) -> Option<Row> {
        let deadline = Instant::now() + LOOK_UP_TIME_MAX;
        loop {
            match self.look_up_once(id).await {
                Ok(row) => return row,
                Err(error) if error.code != Code::Unavailable => return None,
                Err(_) if Instant::now() >= deadline || self.0.writer.is_closed() => return None,
                Err(_) => sleep(LOOK_UP_PAUSE).await,
            }
        }
    }

    async fn look_up_once(&self, id: u64) -> Result<Option<Row>> {
        let mut session = self.0.writer.session().await?;
        session.begin().await?;
        if session.is_postgres() {
            // Taking the lock waits out a commit that is still under way. Writing makes this
            // commit wait for a synchronous standby, which then has that entry too.
            session.execute("UPDATE hotlist_head SET seq = seq").await?;
        }
        let sql = "SELECT seq, id, previous, time FROM hotlist_log
            WHERE seq > (SELECT seq FROM hotlist_head) - 100000 AND id = $1 ORDER BY seq DESC LIMIT 1";
        let row = session.run(sql, &[id.into()]).await?.pop();
        session.commit().await?;
        Ok(row)
    }

    /// The entries after `after`, until they come to `bytes_max`: at least one, if there are any.
    /// The caller checks that they follow on from what it has.
    pub async fn read(&self, after: u64, bytes_max: usize) -> Result<Tail> {
        let mut session = self.0.readers.session().await?;
        let (head, now) = head(&mut session).await?;
        let mut entries = Vec::new();
        if head.seq > after {
            session.begin_single().await?;
            entries = select(&mut session, after, head.seq, bytes_max).await?;
            session.commit().await?;
        }
        Ok(Tail { entries, head, now })
    }
}

pub(crate) async fn select(
    session: &mut Session<'_>,
    after: u64,
    last: u64,
    bytes_max: usize,
) -> Result<Vec<Entry>> {
    let sql = format!(
        "SELECT seq, id, previous, time, checksum, payload FROM hotlist_log
        WHERE seq > $1 AND seq <= ({}) ORDER BY seq",
        end_of_run("seq > $1 AND seq <= $2", bytes_max)
    );
    let checked = |row: Row| {
        let Position { seq, id } = position(&row)?;
        let payload = verified(id, row.bytes(5)?, row.int(4)?);
        entry(&row, payload.map_err(|error| error.at(format_args!("log entry {seq}")))?)
    };
    session.run(sql, &[after.into(), last.into()]).await?.into_iter().map(checked).collect()
}

const SQLITE_INSERT: &str = "INSERT INTO hotlist_log VALUES (
        NULL, $1, (SELECT id FROM hotlist_head), max($4, (SELECT time FROM hotlist_head)), $2, $3)
    RETURNING seq, id, previous, time";

fn arguments(append: &Append) -> Vec<Argument<'_>> {
    let checksum = Argument::Int(checksum(append.id, &append.payload));
    vec![append.id.into(), checksum, Argument::Bytes(&append.payload), Argument::Int(append.now.0)]
}

/// A whole append to SQLite. Each call is a trip to the connection's thread and back, and all other
/// writes wait meanwhile. The call stops at its first error, and closing the connection rolls it back.
async fn commit_in_one_call(session: &mut Session<'_>, append: &Append) -> Result<Row> {
    let mut arguments = arguments(append);
    if append.blobs.is_empty() {
        return session.row(SQLITE_INSERT, &arguments).await;
    }
    let blobs = blob::insertion(session, &append.blobs, HEAD_SEQ, &mut arguments);
    session.row(format!("BEGIN IMMEDIATE; {SQLITE_INSERT}; {blobs}; COMMIT"), &arguments).await
}

pub(crate) async fn insert(session: &mut Session<'_>, append: &Append) -> Result<Row> {
    let arguments = arguments(append);
    if session.is_postgres() {
        let sql = format!(
            "WITH head AS (
                UPDATE hotlist_head SET seq = seq + 1, id = $1, previous = id,
                    time = greatest(time, $4, CASE WHEN {now} - $4 <= {step} THEN {now} END)
                RETURNING seq, id, previous, time)
            INSERT INTO hotlist_log SELECT *, $2, $3 FROM head RETURNING seq, id, previous, time",
            now = postgres::NOW,
            step = CLOCK_STEP_MAX.0,
        );
        session.row(sql, &arguments).await
    } else {
        session.row(SQLITE_INSERT, &arguments).await
    }
}

pub(crate) async fn head(session: &mut Session<'_>) -> Result<(Position, Option<Timestamp>)> {
    if !session.is_postgres() {
        return Ok((position(&session.row("SELECT seq, id FROM hotlist_head", &[]).await?)?, None));
    }
    // A proxy can swap the server under an open connection, and a standby's head may be old.
    let sql = format!("SELECT seq, id, {} FROM hotlist_head WHERE NOT pg_is_in_recovery()", postgres::NOW);
    let row = session.execute(sql).await?.pop();
    let row = row.ok_or_else(|| Code::Unavailable.error("the database is a standby"))?;
    Ok((position(&row)?, Some(Timestamp(row.int(2)?))))
}

/// A query for the last `seq` of the first entries that meet `condition` and come to `bytes_max`.
/// Neither database reads a payload to tell its length.
pub(crate) fn end_of_run(condition: &str, bytes_max: usize) -> String {
    let bytes_max = (bytes_max as u64).clamp(1, i64::MAX.cast_unsigned());
    format!(
        "SELECT max(seq) FROM (
            SELECT seq, sum(size) OVER (ORDER BY seq) - size AS earlier FROM (
                SELECT seq, length(payload) AS size FROM hotlist_log WHERE {condition} ORDER BY seq LIMIT 2048
            ) AS sizes
        ) AS sums WHERE earlier < {bytes_max}"
    )
}

fn position(row: &Row) -> Result<Position> {
    Ok(Position { seq: row.unsigned(0)?, id: row.unsigned(1)? })
}

fn entry(row: &Row, payload: Bytes) -> Result<Entry> {
    Ok(Entry { position: position(row)?, previous: row.unsigned(2)?, time: Timestamp(row.int(3)?), payload })
}
