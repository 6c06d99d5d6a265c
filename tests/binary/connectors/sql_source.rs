use hotlist_testkit::{Client, Hotlist, MySql, Postgres, wait_until};
use serde_json::json;

use super::{Database, failure, job, run};
use crate::{counts, server};

fn source(database: &dyn Database, query: &str) -> String {
    format!(
        "timezone = 'Asia/Shanghai'\n[mappings.m]\ncolumns = {{ 'counts.like' = 'likes' }}\n\
         [sources.in]\ntype = 'sql'\nurl = '{}'\nevery = '1h'\nmapping = 'm'\nquery = '''{query} '''\n",
        database.url()
    )
}

/// A server whose source has had the run that it starts with.
fn loaded(config: &str) -> Hotlist {
    let server = server(config);
    wait_until("the first load", || job(&server, "in")["runs"][0]["ended_at"].is_string());
    server
}

fn like(server: &Client, item: u32, delta: i64) {
    server.post("/v1/events", json!({"item": item, "kind": "like", "delta": delta})).ok();
}

#[test]
fn mysql() {
    reads_mysql(&MySql::shared());
}

pub fn reads_mysql(mysql: &MySql) {
    mysql.sql(
        "CREATE TABLE typed (id BIGINT UNSIGNED, title TEXT, featured BIT(1), channels TEXT, published_at TIMESTAMP, price DECIMAL(5, 2));
         SET time_zone = '+00:00';
         INSERT INTO typed VALUES (18446744073709551615, '热🔥', 1, 'a|b', '2026-03-01 01:30:00', 9.50)",
    );
    types_are_read(mysql, "SELECT *, price AS `attrs.price` FROM typed");
    counts_are_taken_once(mysql);
    bad_rows_block_nothing(mysql);
}

#[test]
fn postgres() {
    let postgres = Postgres::start();
    postgres.sql(
        "CREATE TABLE typed (id NUMERIC, title TEXT, featured BOOLEAN, channels TEXT[], published_at TIMESTAMPTZ, price NUMERIC);
         INSERT INTO typed VALUES (18446744073709551615, '热🔥', true, '{a,b}', '2026-03-01 01:30:00Z', 9.50)",
    );
    types_are_read(&postgres, r#"SELECT *, price AS "attrs.price" FROM typed"#);
    counts_are_taken_once(&postgres);
    bad_rows_block_nothing(&postgres);

    postgres
        .sql("CREATE TABLE tagged AS SELECT 1 AS id, '{a|b}'::text[] AS channels, '{1}'::int[] AS pinned");
    let server = loaded(&source(&postgres, "SELECT * FROM tagged"));
    let lists = || json!(["channels", "pinned"].map(|field| server.get("/v1/items/1").ok()[field].take()));
    assert_eq!(lists(), json!([["a|b"], ["1"]]));
    postgres.sql("UPDATE tagged SET channels = '{NULL}', pinned = '{}'");
    assert_eq!((run(&server, "in"), lists()), ([1, 0, 0], json!([[], false])));

    let rows = "SELECT n AS id, now() - n * interval '1 day' AS published_at, n = 9 AS pinned FROM generate_series(1, 9) n";
    let server = loaded(&format!("retention = '60h'\n{}", source(&postgres, rows)));
    assert_eq!(crate::ids(&server.get("/v1/boards/new/items").ok()), ["9", "1", "2"]);
}

#[test]
fn an_array_of_any_type_is_a_list() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TYPE topic AS ENUM ('tech', 'news'); CREATE EXTENSION citext; CREATE DOMAIN tag AS text; CREATE DOMAIN tags AS topic[]");
    let rows = ["topic[]", "citext[]", "tag[]", "tags"]
        .map(|r#type| format!("SELECT 1 AS id, '{{tech,news}}'::{type} AS channels"));
    for query in rows {
        let server = loaded(&source(&postgres, &query));
        assert_eq!(server.get("/v1/items/1").ok()["channels"], json!(["tech", "news"]), "{query}");
    }
    let nested = loaded(&source(&postgres, "SELECT 1 AS id, '{{a},{b}}'::text[] AS channels"));
    assert!(failure(&nested, "in").contains("one dimension"));
}

#[test]
fn a_set_is_a_list() {
    let mysql = MySql::shared();
    mysql.sql("CREATE TABLE topics (id INT, channels SET('tech', 'news'), title CHAR(9)); INSERT INTO topics VALUES (1, 'tech,news', 'a,b')");
    let server = loaded(&source(&*mysql, "SELECT * FROM topics ORDER BY title"));
    let item = server.get("/v1/items/1").ok();
    assert_eq!(json!([item["channels"], item["title"]]), json!([["tech", "news"], "a,b"]));
    mysql.sql("UPDATE topics SET channels = ''");
    run(&server, "in");
    assert_eq!(server.get("/v1/items/1").ok()["channels"], json!([]));
}

fn types_are_read(database: &dyn Database, query: &str) {
    let server = loaded(&source(database, query));
    let item = server.get("/v1/items/18446744073709551615").ok();
    let fields = ["title", "featured", "channels", "published_at", "attrs"].map(|field| &item[field]);
    assert_eq!(json!(fields), json!(["热🔥", true, ["a", "b"], "2026-03-01T01:30:00Z", {"price": 9.5}]));
    assert_eq!(run(&server, "in"), [0; 3], "nothing has changed");
    database.sql("UPDATE typed SET title = NULL");
    assert_eq!(run(&server, "in"), [1, 0, 0]);
    assert_eq!(server.get("/v1/items/18446744073709551615").ok()["title"], json!(null));
}

fn counts_are_taken_once(database: &dyn Database) {
    database.sql("CREATE TABLE post (id INT PRIMARY KEY, likes INT, ready INT); INSERT INTO post VALUES (1, 100, 0), (2, 0, 0), (3, 50, 0)");
    let sink = format!(
        "[sinks.out]\ntype = 'sql'\nurl = '{}'\nevery = '1h'\ntable = 'post'\ncolumns = {{ id = 'id', like = 'likes' }}",
        database.url()
    );
    let mut server = loaded(&(source(database, "SELECT id, likes FROM post WHERE ready = 1") + &sink));
    let table = || database.sql("SELECT likes FROM post ORDER BY id").replace('\n', " ");
    let totals = |server: &Client| json!(["1", "2", "3"].map(|id| counts(server, id)["like"].take()));

    // Before the load: item 1 has events that the table lacks, item 2 has them written there, and
    // item 3 has been given its total by hand.
    server.post("/v1/items", json!({"id": 3, "counts": {"like": 50}})).ok();
    (1..=3).for_each(|item| like(&server, item, 5));
    run(&server, "out");
    assert_eq!(table(), "100 5 55");
    like(&server, 2, 1);
    database.sql("UPDATE post SET ready = 1");
    run(&server, "in");
    assert_eq!(totals(&server), json!([105, 6, 55]));

    assert!(server.stop().success());
    server.restart();
    like(&server, 1, 1);
    for name in ["in", "out", "in"] {
        run(&server, name);
    }
    assert_eq!((totals(&server), table()), (json!([106, 6, 55]), "106 6 55".into()));

    server.delete("/v1/items/1").ok();
    run(&server, "in");
    assert_eq!(totals(&server), json!([106, 6, 55]), "an item that was erased takes its total again");
}

fn bad_rows_block_nothing(database: &dyn Database) {
    let rows = "SELECT 1 AS id, '2026-03-01 09:30:00' AS published_at UNION ALL SELECT 2, 'soon' UNION ALL SELECT 3, NULL";
    let server = loaded(&source(database, rows));
    assert_eq!(server.get("/v1/items/1").ok()["published_at"], "2026-03-01T01:30:00Z");
    assert_eq!(run(&server, "in"), [0, 0, 1]);
    assert_eq!(job(&server, "in")["set_aside"][0]["content"], "id=2, published_at=soon");

    let faults = [
        ("SELECT 1 AS di", "a column \"id\""),
        ("SELECT '' AS id", "no row could be read"),
        ("SELECT 1 AS id, 'a' AS title; SELECT 2 AS id", "one select"),
        ("DELETE FROM post", "only"),
    ];
    for (query, cause) in faults {
        let error = failure(&loaded(&source(database, query)), "in");
        assert!(error.to_lowercase().contains(cause), "{error}");
    }
}
