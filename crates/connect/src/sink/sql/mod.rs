//! The `sql` sink: totals and scores into the rows of a MySQL or PostgreSQL table.
//!
//! A batch is one transaction, which locks its rows, reads them, and updates those that differ. The
//! table is the application's, so the sink must change only the named columns, and must not make the
//! application's transactions fail. It therefore locks no gaps between rows, and does not wait for one
//! row while it holds another: a batch that meets a lock is divided, and only a single row waits.

mod key;
mod schema;

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_model::OwnedId;
use hotlist_node::jobs::{Changed, Run};

use self::schema::Schema;
use super::columns::{self, Columns};
use super::rows::{Fault, Held, Rows, Table, values};
use crate::database::{self, Database, Row, Session};
use crate::settings::TIMER;
use crate::{Connector, Mistake, Names, Settings, Timed};

/// A batch is sent as many short statements: a `CASE` tries its branches in turn, and a long list
/// of keys makes a planner scan the table.
const STATEMENT_ROWS: usize = 100;
/// The database is the limit, and one connection keeps only one of its cores busy.
const CONNECTIONS: usize = 2;

/// Neither waits long on the application's locks, nor keeps ours for long if this node freezes.
/// MySQL's default isolation would also lock the gap where a missing row would be. The mode makes it
/// refuse a count that is too large instead of clipping it, and accept a zero date that a row already has.
const MYSQL_BEGIN: &str = "SET SESSION wait_timeout = 30, innodb_lock_wait_timeout = 20, \
                           sql_mode = 'STRICT_ALL_TABLES'; \
                           SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN;";
const POSTGRES_BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '20s'; \
                              SET LOCAL idle_in_transaction_session_timeout = '30s';";

struct SqlSink {
    database: Database,
    rows: Rows,
    table_name: String,
    /// These three are quoted.
    table: String,
    id: String,
    columns: Vec<String>,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["table"], columns::KEYS, TIMER])?;
    let (address, database) = settings.url(database::SCHEMES, Database::new)?;
    let (table, columns) = (settings.name("table")?, Columns::new(settings, names)?);
    let id = columns.id.as_ref();
    let id = id.ok_or_else(|| settings.blame("columns", r#"expected the key, such as id = "id""#))?;
    let sink = SqlSink {
        table: database.name(&table),
        id: database.name(id),
        columns: columns.names.iter().map(|column| database.name(column)).collect(),
        rows: Rows::new(columns, database.identity() + &table),
        table_name: table,
        database,
    };
    Ok(Connector::Timed(address, settings.timer()?, Arc::new(sink)))
}

impl SqlSink {
    fn select(&self) -> String {
        format!("SELECT {}, {} FROM {}", self.id, self.columns.join(", "), self.table)
    }

    fn begin(&self) -> &'static str {
        match self.database {
            Database::MySql(_) => MYSQL_BEGIN,
            Database::Postgres(_) => POSTGRES_BEGIN,
        }
    }

    /// Every version of MySQL has `CASE`, and it compares keys in the column's own collation.
    fn update_by_cases(&self, items: &[(&Changed, &str)], schema: &Schema) -> String {
        let Self { table, id, columns, .. } = self;
        let mut branches = vec![String::new(); columns.len()];
        for (item, key) in items {
            for (branches, value) in branches.iter_mut().zip(values(item)) {
                _ = value.map(|value| write!(branches, " WHEN {key} THEN {value}"));
            }
        }
        let cases = columns.iter().zip(branches).filter(|(_, branches)| !branches.is_empty());
        let cases =
            cases.map(|(column, branches)| format!("{column} = CASE {id}{branches} ELSE {column} END"));
        format!(
            "UPDATE {table} SET {} WHERE {id} IN ({});",
            cases.chain(unchanged(&schema.auto_updated)).collect::<Vec<_>>().join(", "),
            key_list(items)
        )
    }

    /// PostgreSQL takes three times as long over a `CASE`. Each array starts with a NULL, which for
    /// the keys is of the column's type, and so gives its type to the rest.
    fn update_from_arrays(&self, items: &[(&Changed, &str)]) -> String {
        let Self { table, id, columns, .. } = self;
        let mut arrays = vec![String::from("NULL"); columns.len()];
        for (item, _) in items {
            for (array, value) in arrays.iter_mut().zip(values(item)) {
                _ = match value {
                    Some(value) => write!(array, ",{value}"),
                    None => write!(array, ",NULL"),
                };
            }
        }
        let arrays: String = arrays.iter().map(|array| format!(", '{{{array}}}'::numeric[]")).collect();
        let sets: Vec<_> =
            columns.iter().map(|column| format!("{column} = COALESCE(v.{column}, t.{column})")).collect();
        let (sets, names, keys) = (sets.join(", "), columns.join(", "), key_list(items));
        format!(
            "UPDATE {table} t SET {sets} FROM unnest(ARRAY[(SELECT {id} FROM {table} LIMIT 0), {keys}]{arrays}) \
             v ({id}, {names}) WHERE t.{id} = v.{id};"
        )
    }
}

/// Assigns each column its own value, which also keeps MySQL from applying its `ON UPDATE`.
fn unchanged(columns: &[String]) -> impl Iterator<Item = String> {
    columns.iter().map(|column| format!("{column} = {column}"))
}

fn key_list(items: &[(&Changed, &str)]) -> String {
    items.iter().map(|&(_, key)| key).collect::<Vec<_>>().join(",")
}

impl Timed for SqlSink {
    /// An update of no row meets what a real one would: a missing right, a replica, or a binary log
    /// of statements, which MySQL cannot keep at this isolation.
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        async {
            let mut link = Link::new(self);
            let (session, schema) = link.open().await?;
            let sets: Vec<_> = unchanged(&self.columns).chain(unchanged(&schema.auto_updated)).collect();
            let update = format!("UPDATE {} SET {} WHERE FALSE", self.table, sets.join(", "));
            session.run(format!("{}{update}; ROLLBACK", self.begin())).await?;
            link.close().await;
            Ok(())
        }
        .boxed()
    }

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, anyhow::Result<()>> {
        async {
            let mut links = [(); CONNECTIONS].map(|()| Link::new(self));
            // A run with nothing to write must still show whether the table can be reached.
            links[0].open().await?;
            self.rows.write(run, &mut links).await?;
            for link in links {
                link.close().await;
            }
            Ok(())
        }
        .boxed()
    }
}

/// Connects when it is first needed.
struct Link<'a> {
    sink: &'a SqlSink,
    open: Option<(Session, Schema)>,
    /// The key of each row that was last read, as SQL.
    keys: HashMap<OwnedId, String>,
}

impl<'a> Link<'a> {
    fn new(sink: &'a SqlSink) -> Self {
        Self { sink, open: None, keys: HashMap::new() }
    }

    async fn open(&mut self) -> anyhow::Result<&mut (Session, Schema)> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let mut session = self.sink.database.connect().await?;
                let schema = Schema::read(self.sink, &mut session).await?;
                (session, schema)
            }
        };
        Ok(self.open.insert(open))
    }

    async fn close(self) {
        if let Some((session, _)) = self.open {
            session.close().await;
        }
    }

    /// Runs a part of a transaction. If it does not `wait` for locks, a locked row is that row's fault.
    async fn run(&mut self, sql: String, wait: bool) -> Result<Vec<Row>, Fault> {
        let (session, _) = self.open().await?;
        match session.run(sql).await {
            Err(error)
                if database::blames_a_value(&error) || (!wait && database::is_lock_conflict(&error)) =>
            {
                session.run("ROLLBACK").await?;
                Err(Fault::Row(error))
            }
            rows => Ok(rows?),
        }
    }
}

impl Table for Link<'_> {
    const LOCKS: bool = true;

    async fn read(&mut self, items: &[&Changed]) -> Result<Vec<Option<Held>>, Fault> {
        let (sink, Schema { key, has_nowait, .. }) = (self.sink, &self.open().await?.1);
        let (key, wait) = (*key, items.len() == 1 || !has_nowait);
        let lock = match sink.database {
            Database::MySql(_) => "FOR UPDATE",
            // The weaker lock lets the application go on inserting rows that refer to these.
            Database::Postgres(_) => "FOR NO KEY UPDATE",
        };
        let (mut sql, nowait) = (sink.begin().to_owned(), if wait { "" } else { " NOWAIT" });
        let candidates: Vec<_> = items.iter().map(|item| key.candidates(item.id.id())).collect();
        let constants: Vec<_> =
            candidates.iter().flatten().map(|it| key.constant(it, &sink.database)).collect();
        for part in constants.chunks(STATEMENT_ROWS) {
            _ = write!(sql, "{} WHERE {} IN ({}) {lock}{nowait};", sink.select(), sink.id, part.join(","));
        }
        let mut rows = HashMap::<Vec<u8>, Held>::new();
        for row in self.run(sql, wait).await? {
            let Some(key) = key.read(&row) else { continue };
            let held = rows.entry(key).or_insert_with(|| vec![None; sink.columns.len()]);
            for (column, held) in held.iter_mut().enumerate() {
                let number = row.text(column + 1)?.map(|text| text.parse().unwrap_or(f64::INFINITY));
                // Rows that share a key are updated together, so the most that any holds counts.
                if number > *held {
                    *held = number;
                }
            }
        }
        self.keys.clear();
        let pair = |(item, candidates): (&&Changed, &Vec<_>)| {
            let (found, held) = candidates.iter().find_map(|candidate| rows.remove_entry(candidate))?;
            self.keys.insert(item.id.clone(), key.constant(&found, &sink.database));
            Some(held)
        };
        Ok(items.iter().zip(&candidates).map(pair).collect())
    }

    async fn write(&mut self, items: &[&Changed]) -> Result<(), Fault> {
        let (sink, keys) = (self.sink, std::mem::take(&mut self.keys));
        let keyed: Option<Vec<_>> =
            items.iter().map(|&item| Some((item, keys.get(&item.id)?.as_str()))).collect();
        let keyed = keyed.context("a row was not read before it was written")?;
        let (_, schema) = self.open().await?;
        let update = |part| match sink.database {
            Database::MySql(_) => sink.update_by_cases(part, schema),
            Database::Postgres(_) => sink.update_from_arrays(part),
        };
        let sql: String = keyed.chunks(STATEMENT_ROWS).map(update).collect();
        self.run(sql + "COMMIT", true).await.map(drop)
    }
}
