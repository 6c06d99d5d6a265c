//! The `sql` sink as a guest in an application's table.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use hotlist_testkit::{Flavor, Home, Hotlist, MySql, PgBouncer, Postgres, wait_for, wait_until};
use serde_json::json;

use super::{Database, assert_check_fails, attempt, check, failure, job, run};
use crate::{counts, server};

const UUID: &str = "6ccd780c-baba-1026-9564-5b8c656024db";

fn sink(url: &str, table: &str) -> String {
    format!(
        "[sinks.out]\ntype = 'sql'\nurl = '{url}'\nevery = '1h'\ntable = '{table}'\n\
         columns = {{ id = 'id', view = 'views' }}\n"
    )
}

/// A server that has counted one view for each of `items`.
fn viewed(config: &str, items: &[&str]) -> Hotlist {
    let server = server(config);
    server.post("/v1/events", items.iter().map(|item| json!({"item": item, "kind": "view"})).collect()).ok();
    server
}

#[test]
fn a_view_changes_no_other_column() {
    only_the_named_columns_change(&MySql::shared());
}

pub fn only_the_named_columns_change(mysql: &MySql) {
    // Before MySQL 8, the first `TIMESTAMP` of a table gets `ON UPDATE` without asking.
    mysql.sql(
        "SET sql_mode = '';
         CREATE TABLE stamped (id INT PRIMARY KEY, views INT, created_at TIMESTAMP,
                               `updated.at` DATETIME DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP);
         INSERT INTO stamped VALUES (1, 0, '2020-01-01', '2021-01-01'), (2, 0, '2020-01-01', '0000-00-00')",
    );
    let config = sink(&mysql.url(), "stamped");
    check(&config).unwrap();
    assert_eq!(run(&viewed(&config, &["1", "2"]), "out"), [2, 0, 0]);
    assert_eq!(
        mysql.sql("SELECT * FROM stamped"),
        "1|1|2020-01-01 00:00:00|2021-01-01 00:00:00\n2|1|2020-01-01 00:00:00|0000-00-00 00:00:00"
    );
}

/// The application updates row 30 and, once the sink is waiting for that row, runs `then`.
/// Neither of them may fail. Item 20 has no row.
fn meets_a_transaction(database: &dyn Database, table: &str, then: &str) {
    database.sql(&format!(
        "CREATE TABLE {table} (id INT PRIMARY KEY, views INT, edits INT);
         INSERT INTO {table} VALUES (10, 0, 0), (30, 0, 0);
         INSERT INTO {table} VALUES {}",
        (100..200).map(|id| format!("({id}, 0, 0)")).collect::<Vec<_>>().join(",")
    ));
    let server = viewed(&sink(&database.url(), table), &["10", "20", "30"]);
    let mut application = database.client().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = application.stdin.take().unwrap();
    writeln!(input, "BEGIN; UPDATE {table} SET edits = 1 WHERE id = 30; SELECT 'locked';").unwrap();
    let mut output = BufReader::new(application.stdout.take().unwrap()).lines();
    assert_eq!(output.next().unwrap().unwrap(), "locked");

    server.post_bytes("/v1/jobs/out/run", "application/json", "").ok();
    wait_until("the sink to wait for the row", || database.has_waiter(table));
    writeln!(input, "{then}; COMMIT;").unwrap();
    drop(input);
    assert!(application.wait().unwrap().success(), "the application's transaction failed");
    let runs = wait_for("the run to end", || {
        Some(job(&server, "out")["runs"].take()).filter(|runs| runs[0]["ended_at"].is_string())
    });
    assert!(runs.as_array().unwrap().iter().all(|run| run["status"] == "ok"), "{runs}");
    assert_eq!(database.sql(&format!("SELECT views, edits FROM {table} WHERE id = 30")), "1|1");
}

fn inserts_pass(mysql: &MySql) {
    meets_a_transaction(mysql, "gaps", "INSERT INTO gaps VALUES (21, 0, 0)");
}

pub fn rows_are_locked_in_any_order(database: &dyn Database) {
    meets_a_transaction(database, "pairs", "UPDATE pairs SET edits = 1 WHERE id = 10");
}

#[test]
fn an_insert_does_not_deadlock_where_an_item_has_no_row() {
    inserts_pass(&MySql::shared());
}

#[test]
fn a_transaction_that_updates_two_rows_does_not_deadlock() {
    rows_are_locked_in_any_order(&*MySql::shared());
    rows_are_locked_in_any_order(&Postgres::start());
}

#[test]
fn mysql_5_7_keeps_its_creation_times_and_takes_inserts() {
    let mysql = MySql::start_with(Flavor::MySql57, &[]);
    only_the_named_columns_change(&mysql);
    inserts_pass(&mysql);
}

#[test]
fn the_old_tls_of_mysql_5_7_is_explained() {
    let keys = Home::create();
    let openssl = |words: &str| hotlist_testkit::run(keys.command("openssl").args(words.split(' ')));
    // It reads only this older format of key, and with any other would start without TLS.
    openssl("genrsa -traditional -out key.pem 2048");
    openssl("req -x509 -key key.pem -subj /CN=server -days 2 -out cert.pem");
    let files = ["key", "cert"].map(|name| format!("--ssl-{name}={}/{name}.pem", keys.path().display()));
    let mysql = MySql::start_with(Flavor::MySql57, &files.each_ref().map(String::as_str));
    mysql.sql("CREATE TABLE post (id INT PRIMARY KEY, views INT)");
    assert_check_fails(&sink(&mysql.url(), "post"), "`ssl-mode=disabled`");
    check(&sink(&(mysql.url() + "?ssl-mode=disabled"), "post")).unwrap();
}

#[test]
fn uuids_are_found_in_a_binary_key() {
    let mysql = MySql::shared();
    let (swapped, digits) = ("7dde891d-cbcb-1137-a675-6c9d767135ec", "8EEF9A2EDCDC1248B7867DAE878246FD");
    mysql.sql(&format!(
        "CREATE TABLE packed (id BINARY(16) PRIMARY KEY, views INT DEFAULT 0);
         INSERT INTO packed (id) VALUES (UUID_TO_BIN('{UUID}')), (UUID_TO_BIN('{swapped}', 1)), (X'{digits}'), ('slug')"
    ));
    let absent = UUID.replace('6', "5");
    let server = viewed(&sink(&mysql.url(), "packed"), &[UUID, swapped, digits, "slug", &absent, "slu"]);
    assert_eq!(run(&server, "out"), [4, 2, 0]);
    assert_eq!(mysql.sql("SELECT COUNT(*) FROM packed WHERE views = 1"), "4");

    let query = "SELECT id, views AS `counts.view` FROM packed";
    let server = crate::server(&format!(
        "sources.in = {{ type = 'sql', url = '{}', every = '1h', query = '{query}' }}",
        mysql.url()
    ));
    run(&server, "in");
    [UUID, "slug"].iter().for_each(|id| assert_eq!(counts(&server, id)["view"], 1));
}

#[test]
fn other_keys_are_found_however_they_print() {
    let (mysql, postgres) = (MySql::shared(), Postgres::start());
    let cases: [(&dyn Database, _, _, _); 4] = [
        (&postgres, "UUID", UUID, &*UUID.to_uppercase()),
        (&postgres, "NUMERIC(10, 2)", "7", "7"),
        (&*mysql, "CHAR(8) COLLATE utf8mb4_bin", "热", "热"),
        (&*mysql, "VARBINARY(40)", UUID, UUID),
    ];
    for (database, r#type, key, id) in cases {
        database.sql(&format!(
            "DROP TABLE IF EXISTS keyed; CREATE TABLE keyed (id {type} PRIMARY KEY, views INT);
             INSERT INTO keyed VALUES ('{key}', 0)"
        ));
        assert_eq!(run(&viewed(&sink(&database.url(), "keyed"), &[id]), "out"), [1, 0, 0], "{type}");
        assert_eq!(database.sql("SELECT views FROM keyed"), "1", "{type}");
    }
}

#[test]
fn a_table_that_cannot_be_written_safely_is_refused() {
    let mysql = MySql::shared();
    mysql.sql(
        "CREATE TABLE guarded (id INT PRIMARY KEY, views INT, edited TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP);
         CREATE VIEW narrow AS SELECT id, views FROM guarded;
         CREATE TABLE unlocked (id INT PRIMARY KEY, views INT) ENGINE = MyISAM;
         CREATE USER reader, blinkered;
         GRANT SELECT ON guarded TO reader;
         GRANT SELECT (id, views), UPDATE (views) ON guarded TO blinkered",
    );
    let cases = [
        ("root", "narrow", "is a view"),
        ("root", "app.unlocked", "MyISAM"),
        ("reader", "guarded", "command denied"),
        ("blinkered", "guarded", "SELECT on the whole table"),
    ];
    for (user, table, cause) in cases {
        assert_check_fails(&sink(&mysql.url().replace("root", user), table), cause);
    }
    let server = server(&sink(&mysql.url(), "narrow"));
    attempt(&server, "out");
    assert!(failure(&server, "out").contains("is a view"));
}

#[test]
fn a_source_and_a_sink_work_through_pgbouncer() {
    let postgres = Postgres::start();
    let pooler = PgBouncer::start(&postgres);
    postgres.sql("CREATE TABLE post (id INT PRIMARY KEY, views INT); INSERT INTO post VALUES (1, 40)");
    let query = r#"SELECT id, views AS "counts.view" FROM post"#;
    let config = format!(
        "sources.in = {{ type = 'sql', url = '{}', every = '1h', query = '{query}' }}\n{}",
        pooler.url(),
        sink(&pooler.url(), "post")
    );
    check(&config).unwrap();
    let server = viewed(&config, &["1", "1"]);
    run(&server, "in");
    assert_eq!((run(&server, "out"), postgres.sql("SELECT views FROM post")), ([1, 0, 0], "42".into()));
}
