//! `examples/forum`, and with it the `elasticsearch` sink.

use hotlist_testkit::{Client, Hotlist, MySql, OpenSearch, wait_until};
use serde_json::json;

use super::{attempt, failure, job, run};
use crate::{BINARY, ids, server};

const CONFIG: &str = include_str!("../../../examples/forum/hotlist.toml");

/// The forum's own formula: a post's weight, and the whole days since the site opened.
fn score(featured: bool, comments: u32, likes: u32, days: u32) -> f64 {
    f64::from((75 * u32::from(featured) + 10 * comments + 2 * likes).max(1)).log10() + f64::from(days)
}

#[track_caller]
fn assert_scores(mysql: &MySql, search: &Client, id: u32, expected: f64) {
    let table: f64 = mysql.sql(&format!("SELECT score FROM post WHERE id = {id}")).parse().unwrap();
    let document = &search.get(&format!("/post/_doc/{id}")).ok()["_source"];
    assert!((table - expected).abs() < 1e-9 && document["score"] == table, "{table}, {document}, {expected}");
    assert!(document["title"].is_string());
}

#[test]
fn scores_reach_the_table_and_the_index_through_every_restart() {
    let (mut mysql, mut search) = (MySql::start(), OpenSearch::start());
    mysql.sql(include_str!("../../../examples/forum/schema.sql"));
    search.put("/post", include_str!("../../../examples/forum/index.json").parse().unwrap()).ok();
    search
        .post_bytes("/post/_bulk", "application/json", include_str!("../../../examples/forum/posts.ndjson"))
        .ok();
    // A firing between two steps of the test would take the rows that it counts.
    assert!(CONFIG.contains(r#"cron = "0 0/5 * * * ?""#));
    let builder =
        Hotlist::builder(BINARY).config(&CONFIG.replace(r#"cron = "0 0/5 * * * ?""#, "every = '1h'"));
    let mut server = builder.env("MYSQL_URL", &mysql.url()).env("ELASTICSEARCH_URL", search.url()).start();

    run(&server, "posts");
    let list = |server: &Client, path: &str| ids(&server.get(&format!("/v1/boards/{path}")).ok()).join(" ");
    assert_eq!(list(&server, "hot/items"), "1 3 2 4");
    assert_eq!(list(&server, "new/items"), "1 4 3 2");
    assert_eq!(list(&server, "new/items?author=7"), "4 2");
    assert_eq!((run(&server, "table"), run(&server, "search")), ([5, 0, 0], [4, 1, 0]));
    assert_scores(&mysql, &search, 2, score(true, 18, 60, 1734));
    assert_eq!(search.get("/post/_doc/5").status, 404, "no document is made");

    // A reload that finds nothing new leaves the sinks nothing to do.
    assert_eq!([run(&server, "posts"), run(&server, "table")], [[0; 3]; 2]);
    assert_eq!(run(&server, "search")[0], 0);

    search.stop();
    mysql.stop();
    let likes = (0..300).map(|actor| json!({"item": 4, "kind": "like", "actor": actor % 100}));
    server.post("/v1/events", likes.chain([json!({"item": 2, "kind": "comment"})]).collect()).ok();
    assert_eq!(list(&server, "hot/items?fresh=true"), "1 4 3 2");
    for name in ["table", "search"] {
        attempt(&server, name);
        failure(&server, name);
    }
    server.kill();
    mysql.restart();
    search.restart();
    server.restart();
    wait_until("both sinks to catch up", || {
        ["table", "search"].iter().all(|name| job(&server, name)["state"] == "waiting")
    });
    assert_scores(&mysql, &search, 4, score(false, 0, 100, 1735));
    assert_scores(&mysql, &search, 2, score(true, 19, 60, 1734));
    assert_eq!(mysql.sql("SELECT like_count, comment_count FROM post"), "12|0\n60|19\n5|4\n100|0\n0|0");
    assert_eq!(search.get("/post/_doc/1").ok()["_version"], 2, "it was indexed, and scored once");

    counts_go_into_documents(&search);
}

fn counts_go_into_documents(search: &Client) {
    let mut server = server(&format!(
        "[sinks.out]\ntype = 'elasticsearch'\nurl = '{}'\nindex = 'tags'\nevery = '1h'\ncolumns = {{ view = 'stats.views' }}",
        search.url()
    ));
    let views = [("a/\"b\"", 5), ("old", 5), ("big", 500)];
    server
        .post("/v1/events", views.map(|(item, n)| json!({"item": item, "kind": "view", "delta": n})).into())
        .ok();
    attempt(&server, "out");
    assert!(failure(&server, "out").contains("no such index"));

    server.kill();
    search.put("/tags", json!({"mappings": {"properties": {"stats.views": {"type": "byte"}}}})).ok();
    for (id, views) in [("a%2F%22b%22", 0), ("old", 70), ("big", 0)] {
        search.put(&format!("/tags/_doc/{id}"), json!({"stats": {"views": views, "shares": 1}})).ok();
    }
    server.restart();
    let job = attempt(&server, "out");
    assert!(job["error"].as_str().unwrap().contains("item big was refused"), "{job}");
    assert_eq!(job["set_aside"][0]["content"], "old");
    let stats = |id: &str| search.get(&format!("/tags/_doc/{id}")).ok()["_source"]["stats"].take();
    assert_eq!(
        [stats("a%2F%22b%22"), stats("old")],
        [5, 70].map(|views| json!({"views": views, "shares": 1}))
    );
}
