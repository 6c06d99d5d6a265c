//! What a sink must know of its table before it writes there. It is read anew on each connection,
//! since the application may alter the table at any time.

use anyhow::{Context, Result, bail};

use super::SqlSink;
use super::key::Key;
use crate::database::{self, Database, Session};

pub struct Schema {
    pub key: Key,
    /// The other columns that MySQL would set to the time of an update, quoted.
    pub auto_updated: Vec<String>,
    /// Whether the server has `NOWAIT`. MySQL 5.7 does not.
    pub has_nowait: bool,
}

impl Schema {
    pub async fn read(sink: &SqlSink, session: &mut Session) -> Result<Self> {
        let sample = session.run(format!("{} WHERE {} IS NOT NULL LIMIT 1", sink.select(), sink.id)).await?;
        let key = sample.first().map_or(Key::Unknown, Key::of);
        if let Database::Postgres(_) = sink.database {
            return Ok(Self { key, auto_updated: Vec::new(), has_nowait: true });
        }
        check_engine(sink, session).await?;
        let has_nowait = match session.run(sink.select() + " LIMIT 0 FOR UPDATE NOWAIT").await {
            Err(error) if database::is_syntax_error(&error) => false,
            answer => answer.map(|_| true)?,
        };
        Ok(Self { key, auto_updated: auto_updated(sink, session).await?, has_nowait })
    }
}

/// Refuses a view, which hides columns that an update can change, and a table that cannot lock its rows.
async fn check_engine(sink: &SqlSink, session: &mut Session) -> Result<()> {
    let (database, name) = (&sink.database, &sink.table_name);
    let (schema, table) = match name.split_once('.') {
        Some((schema, table)) => (database.text(schema), database.text(table)),
        None => ("DATABASE()".into(), database.text(name)),
    };
    let sql = format!(
        "SELECT t.ENGINE, e.TRANSACTIONS FROM information_schema.TABLES t \
         LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE \
         WHERE t.TABLE_SCHEMA = {schema} AND t.TABLE_NAME = {table}"
    );
    for row in session.run(sql).await? {
        match (row.text(0)?, row.text(1)?) {
            (None, _) => {
                bail!("{name:?} is a view, so an update could change columns that it hides: name its table")
            }
            (Some(engine), Some("NO")) => bail!(
                "{name:?} is a {engine} table, which has no transactions, so a stalled run could overwrite \
                 newer counts: convert it to InnoDB"
            ),
            _ => {}
        }
    }
    Ok(())
}

async fn auto_updated(sink: &SqlSink, session: &mut Session) -> Result<Vec<String>> {
    /// The place of `Extra` among the columns of the answer.
    const EXTRA: usize = 5;

    // `SHOW COLUMNS` leaves out those that the user has no right to. `SELECT *` fails instead.
    let table = &sink.table;
    let columns = session.run(format!("SELECT * FROM {table} LIMIT 0; SHOW COLUMNS FROM {table}")).await;
    let mut names = Vec::new();
    for column in
        columns.context("looking for columns that have `ON UPDATE` needs SELECT on the whole table")?
    {
        if column.text(EXTRA)?.is_some_and(|extra| extra.to_lowercase().contains("on update")) {
            names.extend(column.text(0)?.map(|name| sink.database.quote(name)));
        }
    }
    Ok(names)
}
