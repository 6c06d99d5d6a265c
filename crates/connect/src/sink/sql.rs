//! The `sql` sink: totals and scores into the rows of a MySQL or PostgreSQL table.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_model::{Id, OwnedId};
use hotlist_node::jobs::{Changed, Run};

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
const MYSQL_BEGIN: &str = "SET SESSION wait_timeout = 30, innodb_lock_wait_timeout = 20; BEGIN;";
const POSTGRES_BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '20s'; \
                              SET LOCAL idle_in_transaction_session_timeout = '30s';";

struct SqlSink {
    database: Database,
    rows: Rows,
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
        database,
    };
    Ok(Connector::Timed(address, settings.timer()?, Arc::new(sink)))
}

impl SqlSink {
    fn select(&self) -> String {
        format!("SELECT {}, {} FROM {}", self.id, self.columns.join(", "), self.table)
    }

    /// Every version of MySQL has `CASE`, and it compares keys in the column's own collation.
    fn update_by_cases(&self, items: &[(&Changed, String)]) -> String {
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
            cases.collect::<Vec<_>>().join(", "),
            key_list(items)
        )
    }

    /// PostgreSQL takes three times as long over a `CASE`. Each array starts with a NULL, which for
    /// the keys is of the column's type, and so gives its type to the rest.
    fn update_from_arrays(&self, items: &[(&Changed, String)]) -> String {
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

impl Timed for SqlSink {
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        async { Link { sink: self, open: None }.open().await.map(drop) }.boxed()
    }

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, anyhow::Result<()>> {
        async {
            let mut links = [(); CONNECTIONS].map(|()| Link { sink: self, open: None });
            self.rows.write(run, &mut links).await?;
            for (session, _) in links.into_iter().filter_map(|link| link.open) {
                session.close().await;
            }
            Ok(())
        }
        .boxed()
    }
}

/// The type of the key column. MySQL would take the ids `007` and `7up` for the number 7.
#[derive(Clone, Copy, PartialEq)]
enum Key {
    Integer,
    Text,
    /// The table is empty.
    Unknown,
}

impl Key {
    fn of(row: &Row) -> Self {
        let name = row.type_name(0);
        if name.contains("INT") || ["DECIMAL", "NUMERIC"].contains(&name) {
            Self::Integer
        } else {
            Self::Text
        }
    }

    /// The SQL for `id`, unless no row can have it.
    fn constant(self, id: Id, database: &Database) -> Option<String> {
        id.with_text(|text| match self {
            Self::Integer => text.parse::<i128>().ok().map(|n| n.to_string()).filter(|plain| plain == text),
            Self::Text => (!text.contains('\0')).then(|| database.text(text)),
            Self::Unknown => None,
        })
    }

    fn read(self, row: &Row) -> Option<OwnedId> {
        let text = row.text(0).ok()??;
        match self {
            // `ZEROFILL` pads with zeros, and `CHAR` with spaces.
            Self::Integer => text.parse::<i128>().ok()?.to_string().parse().ok(),
            _ if row.type_name(0) == "CHAR" => text.trim_end_matches(' ').parse().ok(),
            _ => text.parse().ok(),
        }
    }
}

/// Connects when it is first needed.
struct Link<'a> {
    sink: &'a SqlSink,
    open: Option<(Session, Key)>,
}

impl Link<'_> {
    async fn open(&mut self) -> anyhow::Result<&mut (Session, Key)> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let mut session = self.sink.database.connect().await?;
                let sample = session.run(self.sink.select() + " LIMIT 1").await?;
                (session, sample.first().map_or(Key::Unknown, Key::of))
            }
        };
        Ok(self.open.insert(open))
    }

    async fn run(&mut self, sql: String) -> Result<Vec<Row>, Fault> {
        let (session, _) = self.open().await?;
        match session.run(sql).await {
            Err(error) if database::blames_a_value(&error) => {
                session.run("ROLLBACK").await?;
                Err(Fault::Row(error))
            }
            rows => Ok(rows?),
        }
    }

    /// The items that can have a row, each with its key as SQL.
    async fn keyed<'a>(&mut self, items: &[&'a Changed]) -> anyhow::Result<Vec<(&'a Changed, String)>> {
        let (database, key) = (&self.sink.database, self.open().await?.1);
        Ok(items.iter().filter_map(|&item| Some((item, key.constant(item.id.id(), database)?))).collect())
    }
}

fn key_list(items: &[(&Changed, String)]) -> String {
    items.iter().map(|(_, key)| key.as_str()).collect::<Vec<_>>().join(",")
}

impl Table for Link<'_> {
    const LOCKS: bool = true;

    async fn read(&mut self, items: &[&Changed]) -> Result<Vec<Option<Held>>, Fault> {
        let sink = self.sink;
        let (begin, lock) = match sink.database {
            Database::MySql(_) => (MYSQL_BEGIN, "FOR UPDATE"),
            // The weaker lock lets the application go on inserting rows that refer to these.
            Database::Postgres(_) => (POSTGRES_BEGIN, "FOR NO KEY UPDATE"),
        };
        let mut sql = begin.to_owned();
        for part in self.keyed(items).await?.chunks(STATEMENT_ROWS) {
            _ = write!(sql, "{} WHERE {} IN ({}) {lock};", sink.select(), sink.id, key_list(part));
        }
        let key = self.open().await?.1;
        // A collation may match `A` with `a`, so rows are paired with items here, exactly.
        let mut rows = HashMap::<OwnedId, Held>::new();
        for row in self.run(sql).await? {
            let Some(id) = key.read(&row) else { continue };
            let held = rows.entry(id).or_insert_with(|| vec![None; sink.columns.len()]);
            for (column, held) in held.iter_mut().enumerate() {
                let number = row.text(column + 1)?.map(|text| text.parse().unwrap_or(f64::INFINITY));
                // Rows that share a key are updated together, so the most that any holds counts.
                if number > *held {
                    *held = number;
                }
            }
        }
        Ok(items.iter().map(|item| rows.remove(&item.id)).collect())
    }

    async fn write(&mut self, items: &[&Changed]) -> Result<(), Fault> {
        let sink = self.sink;
        let update = |part| match sink.database {
            Database::MySql(_) => sink.update_by_cases(part),
            Database::Postgres(_) => sink.update_from_arrays(part),
        };
        let sql: String = self.keyed(items).await?.chunks(STATEMENT_ROWS).map(update).collect();
        self.run(sql + "COMMIT").await.map(drop)
    }
}
