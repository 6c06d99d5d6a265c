//! MySQL and PostgreSQL behind one interface.
//!
//! Statements and results travel as text. That reads every type of column alike, lets many
//! statements share a round trip, and leaves nothing prepared for a connection pooler to lose.

mod options;
mod row;
pub mod uuid;

use std::fmt::Write;
use std::io::ErrorKind;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hotlist_model::{Duration, Error};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError};
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};

pub use self::row::{Notation, Row};
use crate::address::Address;
use crate::timeout::{CONNECT, REPLY, within};

pub const SCHEMES: &[&str] = &["mysql", "mariadb", "postgres", "postgresql"];

pub enum Database {
    MySql(Box<MySqlConnectOptions>),
    Postgres(Box<PgConnectOptions>),
}

impl Database {
    pub fn new(address: &Address) -> Result<Self, Error> {
        Ok(match address.expose().scheme().starts_with("postgres") {
            true => Self::Postgres(hotlist_node::url::postgres_options(address.expose())?.into()),
            false => Self::MySql(options::mysql(address)?.into()),
        })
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
            Self::MySql(options) => {
                Session::MySql(within(CONNECT, options.connect()).await.map_err(explain_old_tls)?)
            }
            Self::Postgres(options) => Session::Postgres(within(CONNECT, options.connect()).await?),
        })
    }

    /// The name of a table or a column, perhaps after its schema and a dot, as SQL.
    pub fn name(&self, name: &str) -> String {
        name.split('.').map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// One identifier as SQL.
    pub fn quote(&self, identifier: &str) -> String {
        let quote = if matches!(self, Self::MySql(_)) { "`" } else { "\"" };
        format!("{quote}{}{quote}", identifier.replace(quote, &quote.repeat(2)))
    }

    /// `text` as an SQL constant. Both forms mean the same under every setting of the server.
    pub fn text(&self, text: &str) -> String {
        match self {
            Self::MySql(_) => format!("_utf8mb4 {}", hex_constant(text.as_bytes())),
            Self::Postgres(_) => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
        }
    }
}

/// `bytes` as a constant of MySQL.
pub fn hex_constant(bytes: &[u8]) -> String {
    let mut constant = String::from("X'");
    bytes.iter().for_each(|byte| _ = write!(constant, "{byte:02x}"));
    constant + "'"
}

/// Many builds of MySQL 5.7 offer only versions of TLS, or ciphers, that rustls does not have.
/// Going on without encryption is for the operator to decide.
fn explain_old_tls(error: anyhow::Error) -> anyhow::Error {
    use rustls::Error::{AlertReceived, InvalidMessage, PeerIncompatible};

    let cause = match error.downcast_ref() {
        Some(sqlx::Error::Io(io)) if io.kind() == ErrorKind::InvalidData => io.get_ref(),
        _ => None,
    };
    match cause.and_then(|cause| cause.downcast_ref()) {
        Some(AlertReceived(_) | InvalidMessage(_) | PeerIncompatible(_)) => error.context(
            "TLS could not be agreed with the server. MySQL 5.7 often lacks TLS 1.2 with a current cipher: \
             upgrade it, or add `ssl-mode=disabled` to the URL to connect without encryption",
        ),
        _ => error,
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
        within(REPLY, self.stream(sql.into()).try_collect()).await
    }

    pub async fn close(self) {
        // Only the server's log is the worse for a connection that is dropped instead.
        _ = match self {
            Self::MySql(connection) => within(CONNECT, connection.close()).await,
            Self::Postgres(connection) => within(CONNECT, connection.close()).await,
        };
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

    has_code(error, &CLASSES, &NUMBERS)
}

/// Whether a row was locked by someone else for longer than the statement would wait.
pub fn is_lock_conflict(error: &anyhow::Error) -> bool {
    has_code(error, &["55P03"], &[1205, 3572])
}

pub fn is_syntax_error(error: &anyhow::Error) -> bool {
    has_code(error, &["42601"], &[1064])
}

/// Whether the database gave an SQLSTATE that starts with one of `states`, or one of MySQL's `numbers`.
fn has_code(error: &anyhow::Error, states: &[&str], numbers: &[u16]) -> bool {
    let Some(sqlx::Error::Database(error)) = error.downcast_ref() else { return false };
    error.code().is_some_and(|state| states.iter().any(|start| state.starts_with(start)))
        || error
            .try_downcast_ref::<MySqlDatabaseError>()
            .is_some_and(|error| numbers.contains(&error.number()))
}
