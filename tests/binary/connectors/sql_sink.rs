use hotlist_testkit::{Client, Flavor, Hotlist, MySql, Postgres, Proxy, wait_until};
use serde_json::json;

use super::{Database, assert_check_fails, attempt, failure, job, run};
use crate::{BINARY, server};

const TABLE: &str = "CREATE TABLE post (id BIGINT PRIMARY KEY, views INT, score DOUBLE PRECISION);";

fn sink(url: &str, more: &str) -> String {
    format!(
        "[boards.b]\nformula = 'view / 4'\n[sinks.out]\ntype = 'sql'\nurl = '{url}'\nevery = '1h'\ntable = 'post'\n\
         board = 'b'\ncolumns = {{ id = 'id', view = 'views', score = 'score' }}\n{more}"
    )
}

fn view(server: &Client, item: &str, delta: i64) {
    server.post("/v1/events", json!({"item": item, "kind": "view", "delta": delta})).ok();
}

fn rows(database: &dyn Database) -> String {
    database.sql("SELECT CONCAT(id, '=', views) FROM post ORDER BY id").replace('\n', " ")
}

#[test]
fn mysql() {
    let mut mysql = MySql::start();
    behaves(&mut mysql);
    mysql.sql("SET GLOBAL binlog_format = STATEMENT");
    assert_check_fails(&sink(&mysql.url(), ""), "BINLOG_FORMAT = STATEMENT");
}

#[test]
fn mariadb() {
    // In this mode the server would clip a count that is too large, and report success.
    let mut mariadb = MySql::start_with(Flavor::MariaDb, &["--sql-mode="]);
    behaves(&mut mariadb);
    super::sql_tables::only_the_named_columns_change(&mariadb);
    super::sql_tables::rows_are_locked_in_any_order(&mariadb);
    mariadb.sql("DROP TABLE post");
    super::sql_source::reads_mysql(&mariadb);
}

#[test]
fn postgres() {
    let mut postgres = Postgres::start();
    behaves(&mut postgres);

    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for key in ["UUID", "CHAR(40)"] {
        postgres.sql(&format!(
            "DROP TABLE post; {} INSERT INTO post VALUES ('{id}', 0, 7)",
            TABLE.replace("BIGINT", key)
        ));
        let server = server(&sink(&postgres.url(), ""));
        [id, "no uuid"].iter().for_each(|item| view(&server, item, 1));
        assert_eq!(run(&server, "out"), [1, 1, 0]);
        assert_eq!(
            postgres.sql("SELECT views, score FROM post"),
            "1|7",
            "an id that was never sent has no score"
        );
    }
}

fn behaves(database: &mut dyn Database) {
    let checks =
        [only_changes_are_written, foreign_totals_are_left_alone, ids_match_exactly, failures_lose_nothing];
    for check in checks {
        database.sql("DROP TABLE IF EXISTS post");
        check(database);
    }
}

fn only_changes_are_written(database: &mut dyn Database) {
    let values: Vec<_> = (1..=5000).map(|id| format!("({id}, NULL, NULL)")).collect();
    database.sql(&format!("{TABLE} INSERT INTO post VALUES {}", values.join(",")));
    let mut server = server(&sink(&database.url(), ""));
    server.post("/v1/items", (1..=5001).map(|id| json!({"id": id, "counts": {"view": id}})).collect()).ok();
    assert_eq!(run(&server, "out"), [5000, 1, 0]);
    assert_eq!(database.sql("SELECT COUNT(*) FROM post WHERE views = id AND score * 4 = id"), "5000");

    database.sql("INSERT INTO post VALUES (5001, 0, 0)");
    server.post_bytes("/v1/events", "text/csv", "item,kind\n".to_owned() + &"7,view\n".repeat(50_000)).ok();
    assert_eq!(run(&server, "out"), [2, 0, 0], "one row that changed, and one that has appeared");
    assert_eq!(database.sql("SELECT views, score FROM post WHERE id = 7"), "50007|12501.75");

    // With nothing to write, it reads no row, and so does not notice these.
    database.sql("UPDATE post SET views = 0 WHERE id <= 3");
    server.restart();
    assert_eq!(run(&server, "out"), [0; 3]);
    let full = server.post_bytes("/v1/jobs/out/run?full=true&wait=100s", "application/json", "").ok();
    assert_eq!(full["runs"][0]["rows"]["written"], 3);

    server.set_config(&sink(&database.url(), "").replace("view / 4", "view * 2"));
    server.restart();
    assert_eq!(run(&server, "out"), [5001, 0, 0]);
}

fn foreign_totals_are_left_alone(database: &mut dyn Database) {
    database.sql(&format!("{TABLE} INSERT INTO post VALUES (1, 0, 0), (2, 500, 0), (3, 500, 0), (4, 2, 0)"));
    let mut server = server(&sink(&database.url(), ""));
    server.post("/v1/items", json!({"id": 3, "counts": {"view": 500}})).ok();
    ["1", "2", "3", "4"].iter().for_each(|item| view(&server, item, 5));
    assert_eq!(run(&server, "out"), [2, 0, 2]);
    assert_eq!(rows(database), "1=5 2=500 3=505 4=2");

    server.post("/v1/items", json!({"id": 2, "counts": {"view": 505}})).ok();
    database.sql("UPDATE post SET views = 900 WHERE id = 1");
    view(&server, "1", 1);
    view(&server, "3", -10);
    assert_eq!(run(&server, "out"), [2, 0, 1]);
    assert_eq!(rows(database), "1=900 2=505 3=495 4=2");
    let reported = job(&server, "out")["set_aside"].take();
    assert_eq!(
        reported.as_array().unwrap().iter().map(|row| &row["content"]).collect::<Vec<_>>(),
        ["1", "4"]
    );

    // Deleting erases the counts, but not in the application's table.
    server.delete("/v1/items/3").ok();
    server.post("/v1/items", json!({"id": 3})).ok();
    assert_eq!(run(&server, "out"), [0, 0, 1]);

    server.set_config(&sink(&database.url(), "overwrite = true"));
    server.restart();
    run(&server, "out");
    assert_eq!(rows(database), "1=6 2=505 3=0 4=5");
}

fn ids_match_exactly(database: &mut dyn Database) {
    database.sql(&format!("{TABLE} INSERT INTO post VALUES (0, 0, 0), (7, 0, 0), (9007199254740992, 0, 0), (9007199254740993, 0, 0)"));
    let server = server(&sink(&database.url(), ""));
    ["007", "7up", "zero", "9007199254740993", "99999999999999999999999"]
        .iter()
        .for_each(|item| view(&server, item, 1));
    assert_eq!(run(&server, "out"), [1, 4, 0]);
    assert_eq!(rows(database), "0=0 7=0 9007199254740992=0 9007199254740993=1");

    let table = TABLE.replace("BIGINT", "VARCHAR(40)");
    database.sql(&format!(
        "DROP TABLE post; {table} INSERT INTO post VALUES ('a', 0, 0), ('it''s', 0, 0), ('热🔥', 0, 0)"
    ));
    ["A", "it's", "热🔥", "\\' OR '1'='1", "nul\0"].iter().for_each(|item| view(&server, item, 1));
    assert_eq!(run(&server, "out")[0], 2);
    assert_eq!(rows(database), "a=0 it's=1 热🔥=1");
}

fn failures_lose_nothing(database: &mut dyn Database) {
    database.sql(&format!("{TABLE} INSERT INTO post VALUES (1, 0, 0), (2, 0, 0), (3, 0, 0)"));
    let server = server(&sink(&database.url(), ""));
    [("1", 1), ("2", 3_000_000_000), ("3", 3)].iter().for_each(|&(item, views)| view(&server, item, views));
    attempt(&server, "out");
    assert!(failure(&server, "out").contains("item 2 was refused"));
    assert_eq!(rows(database), "1=1 2=0 3=3");
    view(&server, "2", -2_999_999_998);
    run(&server, "out");

    database.stop();
    view(&server, "1", 10);
    attempt(&server, "out");
    failure(&server, "out");
    database.restart();
    wait_until("the sink to catch up by itself", || job(&server, "out")["state"] == "waiting");
    assert_eq!(rows(database), "1=11 2=2 3=3");
}

#[test]
fn a_connection_that_breaks_at_any_step_of_a_run_doubles_nothing() {
    let mysql = MySql::start();
    let proxy = Proxy::start(mysql.port());
    mysql.sql(&format!("{TABLE} INSERT INTO post VALUES (1, 0, 0)"));
    let server = server(&sink(&(MySql::url_at(proxy.port()) + "?ssl-mode=disabled"), ""));
    let cuts = [Proxy::cut_before, Proxy::cut_after].map(|cut| [(cut, ") FOR UPDATE"), (cut, ";COMMIT")]);
    for ((cut, text), views) in cuts.into_iter().flatten().zip(1..) {
        cut(&proxy, text);
        view(&server, "1", 1);
        attempt(&server, "out");
        assert!(!proxy.is_armed());
        run(&server, "out");
        assert_eq!(rows(&mysql), format!("1={views}"));
    }
}

#[test]
fn scores_that_follow_the_clock_are_written_only_when_they_move() {
    let database = Postgres::start();
    database.sql(&format!("{TABLE} INSERT INTO post VALUES (1, 0, 0), (2, 0, 0)"));
    let server = server(&sink(&database.url(), "").replace("view / 4", "if(featured, now, 1)"));
    server.post("/v1/items", json!([{"id": 1, "featured": true}, {"id": 2}])).ok();
    assert_eq!(run(&server, "out"), [2, 0, 0]);
    database.sql("DELETE FROM post WHERE id = 2");
    assert_eq!(run(&server, "out"), [1, 0, 0], "the row of item 2 is not even looked for");
}

#[test]
fn a_frozen_node_loses_its_run_and_writes_nothing_when_it_wakes() {
    let (database, store) = (Postgres::start(), Postgres::start());
    let proxy = Proxy::start(database.port());
    database.sql(&format!("{TABLE} INSERT INTO post VALUES (1, 0, 0)"));
    let node = |url: &str| {
        Hotlist::builder(BINARY).config(&sink(url, "")).args(["--database", &store.url()]).start()
    };
    let mut frozen = node(&Postgres::url_at(&[proxy.port()]));
    proxy.stall();
    view(&frozen, "1", 1);
    frozen.post_bytes("/v1/jobs/out/run", "application/json", "").ok();
    wait_until("the run to begin", || job(&frozen, "out")["state"] == "running");
    frozen.pause();

    let other = node(&database.url());
    view(&other, "1", 1);
    wait_until("the other node to take over", || job(&other, "out")["runs"][0]["status"] == "ok");
    proxy.resume();
    frozen.resume();
    wait_until("the frozen run to end", || frozen.log().contains("a newer run has taken over"));
    assert_eq!(
        (rows(&database), &job(&frozen, "out")["runs"][1]["status"]),
        ("1=2".into(), &json!("interrupted"))
    );
}
