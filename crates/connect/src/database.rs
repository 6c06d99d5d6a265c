//! MySQL and PostgreSQL behind one face.
//!
//! Statements and results travel as text. That reads every type of column alike, lets many
//! statements share a round trip, and leaves nothing prepared for a connection pooler to lose.

use std::borrow::Cow;
use std::fmt::Write;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hotlist_model::{Duration, Error};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection, Row as _, TypeInfo};

use crate::address::Address;
use crate::patience::{CONNECT, within};

pub const SCHEMES: &[&str] = &["mysql", "mariadb", "postgres", "postgresql"];

pub enum Database {
    MySql(Box<MySqlConnectOptions>),
    Postgres(Box<PgConnectOptions>),
}

impl Database {
    pub fn new(address: &Address) -> Result<Self, Error> {
        let url = address.expose();
        if url.scheme().starts_with("postgres") {
            let options = PgConnectOptions::from_url(url).map_err(Error::invalid)?;
            return Ok(Self::Postgres(
                options.application_name("hotlist").disable_statement_logging().into(),
            ));
        }
        // The driver would put the session in UTC, and so would every `ON UPDATE CURRENT_TIMESTAMP`.
        let options = MySqlConnectOptions::from_url(url).map_err(Error::invalid)?.timezone(None);
        Ok(Self::MySql(options.pipes_as_concat(false).disable_statement_logging().into()))
    }

    /// What stands for this database whichever host serves it, as a replica does.
    pub fn identity(&self) -> String {
        match self {
            Self::MySql(options) => format!("mysql/{}/", options.get_database().unwrap_or_default()),
            Self::Postgres(options) => {
                format!("postgres/{}/", options.get_database().unwrap_or(options.get_username()))
            }
        }
    }

    /// A connection lasts for one run, so there is never a broken one to mend.
    pub async fn connect(&self) -> anyhow::Result<Session> {
        Ok(match self {
            Self::MySql(options) => Session::MySql(within(CONNECT, options.connect()).await?),
            Self::Postgres(options) => Session::Postgres(within(CONNECT, options.connect()).await?),
        })
    }

    /// The name of a table or a column, perhaps after its schema and a dot, as SQL.
    pub fn name(&self, name: &str) -> String {
        let quote = if matches!(self, Self::MySql(_)) { "`" } else { "\"" };
        let part = |part: &str| format!("{quote}{}{quote}", part.replace(quote, &quote.repeat(2)));
        name.split('.').map(part).collect::<Vec<_>>().join(".")
    }

    /// `text` as an SQL constant. Both forms mean the same under every setting of the server.
    pub fn text(&self, text: &str) -> String {
        match self {
            Self::MySql(_) => {
                let mut constant = String::from("_utf8mb4 X'");
                text.bytes().for_each(|byte| _ = write!(constant, "{byte:02x}"));
                constant + "'"
            }
            Self::Postgres(_) => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
        }
    }
}

pub enum Session {
    MySql(MySqlConnection),
    Postgres(PgConnection),
}

impl Session {
    /// Runs the statements in `sql`, and gives the rows of them all.
    pub fn stream(&mut self, sql: String) -> BoxStream<'_, sqlx::Result<Row>> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::MySql(connection) => sql.fetch(connection).map_ok(Row::MySql).boxed(),
            Self::Postgres(connection) => sql.fetch(connection).map_ok(Row::Postgres).boxed(),
        }
    }

    pub async fn run(&mut self, sql: impl Into<String>) -> anyhow::Result<Vec<Row>> {
        within(crate::patience::REPLY, self.stream(sql.into()).try_collect()).await
    }

    pub async fn close(self) {
        // Only the server's log is the worse for a connection that is dropped instead.
        _ = match self {
            Self::MySql(connection) => within(CONNECT, connection.close()).await,
            Self::Postgres(connection) => within(CONNECT, connection.close()).await,
        };
    }
}

pub enum Row {
    MySql(MySqlRow),
    Postgres(PgRow),
}

impl Row {
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::MySql(row) => row.columns().iter().map(Column::name).collect(),
            Self::Postgres(row) => row.columns().iter().map(Column::name).collect(),
        }
    }

    /// The database's own name for the type of a column, such as `BIGINT UNSIGNED` or `UUID`.
    pub fn type_name(&self, column: usize) -> &str {
        match self {
            Self::MySql(row) => row.column(column).type_info().name(),
            Self::Postgres(row) => row.column(column).type_info().name(),
        }
    }

    /// A cell as the database prints it, or `None` for NULL.
    pub fn text(&self, column: usize) -> sqlx::Result<Option<&str>> {
        match self {
            Self::MySql(row) => row.try_get_unchecked(column),
            Self::Postgres(row) => row.try_get_unchecked(column),
        }
    }

    pub fn bytes(&self) -> usize {
        let columns = match self {
            Self::MySql(row) => row.len(),
            Self::Postgres(row) => row.len(),
        };
        (0..columns).filter_map(|column| self.text(column).ok()?).map(str::len).sum()
    }

    /// A cell as a CSV file would have it. `offset` is that of the session's time zone.
    pub fn cell(&self, column: usize, offset: &str) -> sqlx::Result<Option<Cow<'_, str>>> {
        Ok(match (self, self.type_name(column)) {
            (Self::MySql(row), "BIT") => {
                let bits: Option<&[u8]> = row.try_get_unchecked(column)?;
                let number = |bits: &[u8]| bits.iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
                bits.map(|bits| number(bits).to_string().into())
            }
            (Self::MySql(_), "TIMESTAMP") => self.text(column)?.map(|time| format!("{time}{offset}").into()),
            (Self::Postgres(_), "BOOL") => self.text(column)?.map(|flag| (flag == "t").to_string().into()),
            (Self::Postgres(row), array) if array.ends_with("[]") => {
                let list: Option<Vec<Option<String>>> = row.try_get_unchecked(column)?;
                list.map(|list| serde_json::Value::from_iter(list.into_iter().flatten()).to_string().into())
            }
            _ => self.text(column)?.map(Cow::Borrowed),
        })
    }
}

/// An offset from UTC as both databases write it, such as `+08:00`.
pub fn offset_text(offset: Duration) -> String {
    let minutes = offset.0.abs() / 60_000;
    format!("{}{:02}:{:02}", if offset.0 < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
}

/// Whether the database refused a value in the statement, and might take the others without it.
pub fn blames_a_value(error: &anyhow::Error) -> bool {
    /// Data, constraints, and what a trigger raises in MySQL and in PostgreSQL.
    const CLASSES: [&str; 4] = ["22", "23", "45", "P0"];
    /// MySQL files these under no class: truncation, text outside the column's character set, `CHECK`.
    const NUMBERS: [u16; 7] = [1265, 1267, 1270, 1271, 1366, 3819, 3988];

    let Some(sqlx::Error::Database(error)) = error.downcast_ref() else { return false };
    error.code().is_some_and(|state| CLASSES.iter().any(|class| state.starts_with(class)))
        || error
            .try_downcast_ref::<MySqlDatabaseError>()
            .is_some_and(|error| NUMBERS.contains(&error.number()))
}
