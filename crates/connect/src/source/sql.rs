//! The `sql` source: items from a query of MySQL or PostgreSQL.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use hotlist_formats::{Decoder, Mapping};
use hotlist_model::{Duration, Error, ItemPatch};
use hotlist_node::jobs::{Run, Timer};

use crate::database::{self, Database, Notation, Row, Session, offset_text};
use crate::settings::TIMER;
use crate::{Connector, Mistake, Names, Settings, Timed};

/// The rows of one write. Each is first held against its item, in one turn of the engine.
const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: usize = 4 << 20;

struct SqlSource {
    database: Database,
    query: String,
    mapping: Option<Arc<Mapping>>,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["query", "mapping"], TIMER])?;
    let (address, database) = settings.url(database::SCHEMES, Database::new)?;
    let query = settings.required("query", |query: String| match query.trim() {
        "" => Err(Error::invalid("expected a SELECT")),
        query => Ok(query.to_owned()),
    })?;
    let mapping = settings.optional("mapping", |name| names.mapping(name))?;
    let timer = Timer { eager: true, ..settings.timer()? };
    Ok(Connector::Timed(address, timer, Arc::new(SqlSource { database, query, mapping })))
}

impl Timed for SqlSource {
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        async {
            let mut session = self.open(&offset_text(Duration::ZERO)).await?;
            session.run(format!("EXPLAIN {}", self.query)).await?;
            close(session).await;
            Ok(())
        }
        .boxed()
    }

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<()>> {
        self.load(run).boxed()
    }
}

impl SqlSource {
    /// A session that can write nothing. It is in our time zone, in which we read the times that have
    /// none, so that `NOW()` in the query agrees with them.
    async fn open(&self, offset: &str) -> Result<Session> {
        let mut session = self.database.connect().await?;
        let begin = match self.database {
            Database::MySql(_) => format!("SET time_zone = '{offset}'; START TRANSACTION READ ONLY"),
            Database::Postgres(_) => {
                format!("BEGIN READ ONLY; SET LOCAL TIME ZONE INTERVAL '{offset}' HOUR TO MINUTE")
            }
        };
        session.run(begin).await?;
        Ok(session)
    }

    /// PostgreSQL's numbers for its types of array. An enum, a domain or an extension adds one, and the
    /// driver knows only those that are built in.
    async fn array_types(&self, session: &mut Session) -> Result<HashSet<u32>> {
        let rows = match self.database {
            Database::MySql(_) => Vec::new(),
            // Every table has a composite type, and no field takes a list of those.
            Database::Postgres(_) => {
                session.run("SELECT typarray FROM pg_catalog.pg_type WHERE typtype <> 'c'").await?
            }
        };
        Ok(rows.iter().filter_map(|row| row.text(0).ok()??.parse().ok()).collect())
    }

    async fn load(&self, run: &Run) -> Result<()> {
        let context = run.context();
        let offset = offset_text(
            context.catalog().timezone().map_or(Duration::ZERO, |zone| zone.offset(context.now())),
        );
        let mut session = self.open(&offset).await?;
        let array_types = self.array_types(&mut session).await?;
        run.reported().iter().for_each(|row| run.retract(row));

        let mut rows = session.stream(self.query.clone());
        let mut reader = Reader { run, offset: &offset, array_types, rows: 0, good: 0, first_error: None };
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                let Some(row) = rows.try_next().await? else { break };
                bytes += row.size();
                batch.push(row);
            }
            if batch.is_empty() {
                break;
            }
            let items =
                super::decode(context, self.mapping.as_deref(), |decoder| reader.read(decoder, &batch))?;
            run.load(&self.database.identity(), items).await?;
        }
        drop(rows);
        close(session).await;
        match reader.first_error.filter(|_| reader.good == 0) {
            Some(error) => Err(error.at("no row could be read").into()),
            None => Ok(()),
        }
    }
}

/// Ends the transaction first. A pooler would otherwise throw its own connection away.
async fn close(mut session: Session) {
    session.run("ROLLBACK").await.ok();
    session.close().await;
}

/// Makes items of rows, and sets aside those that it cannot.
struct Reader<'a> {
    run: &'a Run,
    offset: &'a str,
    array_types: HashSet<u32>,
    rows: usize,
    good: usize,
    first_error: Option<Error>,
}

impl Reader<'_> {
    fn read(&mut self, decoder: Decoder, rows: &[Row]) -> Result<Vec<ItemPatch>> {
        let (names, offset, first) = (rows[0].names(), self.offset, self.rows + 1);
        ensure!(
            rows.iter().all(|row| row.names() == names),
            "expected one SELECT, but the query has several"
        );
        let notations: Vec<Notation> =
            (0..names.len()).map(|column| rows[0].notation(column, &self.array_types)).collect();
        // With no rows, only a fault of the columns themselves can show.
        decoder.item_rows::<&str>(&names, [[None; 0]; 0], first)?;
        let decode = |rows: &[Row], first: usize| {
            let cells = |row| {
                (0..)
                    .zip(&notations)
                    .map(|(column, &notation)| Row::cell(row, column, notation, offset))
                    .collect()
            };
            let cells: sqlx::Result<Vec<Vec<Option<Cow<str>>>>> = rows.iter().map(cells).collect();
            decoder.item_rows(
                &names,
                cells.map_err(|error| Error::invalid(error).at(format_args!("row {first}")))?,
                first,
            )
        };
        let items = decode(rows, first).unwrap_or_else(|_| {
            let each = rows
                .chunks(1)
                .zip(first..)
                .map(|(row, number)| decode(row, number).map_err(|error| self.set_aside(&row[0], error)));
            each.flatten().flatten().collect()
        });
        (self.rows, self.good) = (self.rows + rows.len(), self.good + items.len());
        Ok(items)
    }

    fn set_aside(&mut self, row: &Row, error: Error) {
        let cell = |(column, name)| {
            let text = row.text(column).unwrap_or(Some("?")).unwrap_or("NULL");
            format!("{name}={}", &text[..text.floor_char_boundary(60)])
        };
        let cells: Vec<_> = row.names().into_iter().enumerate().map(cell).collect();
        self.run.set_aside(&cells.join(", "), &error.message);
        self.first_error.get_or_insert(error);
    }
}
