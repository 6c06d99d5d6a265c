//! The SQL sink, beside one `UPDATE` for each row.

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use hotlist_testkit::{Flavor, Hotlist, MySql, Postgres};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tokio::runtime::Runtime;

use super::Target::Times;
use super::{Family, Row, Unit};
use crate::bench::Bench;
use crate::server::{Server, binary};
use crate::wire::http;
use crate::workload::scramble;

pub const MYSQL_FAMILY: Family = Family { rows: &[&MYSQL], run: mysql };
pub const POSTGRES_FAMILY: Family = Family { rows: &[&POSTGRES], run: postgres };

const ROWS: Unit = Unit::PerSecond("rows");
const PEER: &str = "One UPDATE a row";

static MYSQL: Row =
    Row::new("sink-mysql", "Write four counts and a score to MariaDB", ROWS).beside(PEER).must(Times(10.0));
static POSTGRES: Row =
    Row::new("sink-postgres", "The same to PostgreSQL", ROWS).beside(PEER).must(Times(10.0));

const TABLE: &str = "CREATE TABLE post (id BIGINT PRIMARY KEY, title VARCHAR(200), views BIGINT, likes BIGINT, \
                     comments BIGINT, favorites BIGINT, score DOUBLE PRECISION)";
const COLUMNS: &str = "{ id = 'id', view = 'views', like = 'likes', comment = 'comments', favorite = 'favorites', score = 'score' }";

fn mysql(bench: &Bench) -> Result<()> {
    let update = "UPDATE post SET views = ?, likes = ?, comments = ?, favorites = ?, score = ? WHERE id = ?";
    let mariadb = MySql::start_with(Flavor::MariaDb, &[]);
    compare(bench, &MYSQL, &mariadb.url(), update)
}

fn postgres(bench: &Bench) -> Result<()> {
    let update =
        "UPDATE post SET views = $1, likes = $2, comments = $3, favorites = $4, score = $5 WHERE id = $6";
    let postgres = Postgres::start();
    compare(bench, &POSTGRES, &postgres.url(), update)
}

fn compare(bench: &Bench, row: &'static Row, url: &str, update: &'static str) -> Result<()> {
    sqlx::any::install_default_drivers();
    let ids: Vec<_> = (0..bench.scaled(200_000) as u32).map(|item| scramble(item) as i64).collect();
    let runtime = Runtime::new()?;
    let mut database = runtime.block_on(AnyConnection::connect(url))?;
    runtime.block_on(database.execute(TABLE))?;
    for ids in ids.chunks(5000) {
        let rows: Vec<_> =
            ids.iter().map(|id| format!("({id}, 'What we learned from post {id}', 0, 0, 0, 0, 0)")).collect();
        runtime.block_on(
            database.execute(AssertSqlSafe(format!("INSERT INTO post VALUES {}", rows.join(",")))),
        )?;
    }
    runtime.block_on(database.execute(if url.starts_with("mysql") {
        "ANALYZE TABLE post"
    } else {
        "ANALYZE post"
    }))?;

    let config = format!(
        "[sinks.out]\ntype = 'sql'\nurl = '{url}'\nevery = '1d'\ntable = 'post'\nboard = 'hot'\ncolumns = {COLUMNS}"
    );
    let server = Server::adopt(
        bench,
        Hotlist::builder(binary()?).config(&config).try_start().map_err(|log| anyhow!(log))?,
    )?;
    let mut client = server.client()?;
    for ids in ids.chunks(5000) {
        let kinds = ["view", "like", "comment", "favorite"];
        let events = ids
            .iter()
            .flat_map(|id| kinds.map(|kind| json!({"item": id, "kind": kind, "delta": 1 + id % 1000})));
        client.post("/v1/items", &ids.iter().map(|id| json!({ "id": id })).collect())?;
        client.post("/v1/events", &events.collect())?;
    }
    let rate = server.timed(row.name, || {
        let start = Instant::now();
        let job: Value = http::parse(client.post("/v1/jobs/out/run?wait=5m", &json!({}))?)?;
        ensure!(job["runs"][0]["rows"]["written"] == ids.len(), "not every row was written: {job}");
        Ok(ids.len() as f64 / start.elapsed().as_secs_f64())
    })?;
    let right = "SELECT COUNT(*) FROM post WHERE views = 1 + id % 1000 AND favorites = views AND score > 0";
    let right: i64 = runtime.block_on(sqlx::query_scalar(right).fetch_one(&mut database))?;
    ensure!(right == ids.len() as i64, "{right} rows of {} are right", ids.len());
    bench.ours(row, rate);

    bench.peer(row, || {
        let sample = &ids[..ids.len().div_ceil(20)];
        runtime.block_on(database.execute("BEGIN"))?;
        let together = runtime.block_on(one_by_one(&mut database, update, sample, 2000))?;
        runtime.block_on(database.execute("COMMIT"))?;
        bench.remark(
            row,
            format!("With all its updates in one transaction, the peer does {}", ROWS.show(together)),
        );
        runtime.block_on(one_by_one(&mut database, update, sample, 3000))
    })
}

/// Runs the prepared `update` for each id, and says how many it did in a second.
async fn one_by_one(
    database: &mut AnyConnection,
    update: &'static str,
    ids: &[i64],
    total: i64,
) -> Result<f64> {
    let start = Instant::now();
    for id in ids {
        let counts = (0..4).fold(sqlx::query(update), |query, _| query.bind(total));
        ensure!(
            counts.bind(total as f64).bind(id).execute(&mut *database).await?.rows_affected() == 1,
            "no row {id}"
        );
    }
    Ok(ids.len() as f64 / start.elapsed().as_secs_f64())
}
