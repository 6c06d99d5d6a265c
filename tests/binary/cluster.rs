//! Several nodes as one service.

use std::thread;

use hotlist_model::Timestamp;
use hotlist_testkit::{Client, Hotlist, PgBouncer, Postgres, Proxy, Reply, wait_for, wait_until};
use serde_json::{Value, json};

use crate::{BINARY, assert_refused, counts, ids};

fn node(database: &str, config: &str) -> Hotlist {
    Hotlist::builder(BINARY).args(["--database", database]).config(config).start()
}

fn view(node: &Client) -> Reply {
    node.post("/v1/events", json!({"item": 1, "kind": "view"}))
}

fn wait_until_ready(node: &Client) {
    wait_until("the node to be ready", || node.get("/readyz").status == 200);
}

fn assert_agree(one: &Client, other: &Client) {
    let [one, other] = wait_for("both nodes to be at one entry", || {
        let statuses = [one, other].map(|node| node.get("/v1/status?digest=true").json);
        (statuses[0]["seq"].is_u64() && statuses[0]["seq"] == statuses[1]["seq"]).then_some(statuses)
    });
    assert_eq!(one["digest"].as_str().unwrap(), other["digest"]);
}

#[test]
fn any_node_takes_any_request_behind_pgbouncer() {
    let postgres = Postgres::start();
    let bouncer = PgBouncer::start(&postgres);
    let [a, b] = thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| node(&bouncer.url(), ""))).map(|start| start.join().unwrap())
    });

    a.post("/v1/items", (1..=4).map(|id| json!({"id": id, "title": format!("Title {id}")})).collect()).ok();
    for round in 1..=10 {
        let (key, board) = (round.to_string(), format!("/v1/boards/b{round}"));
        assert_eq!(
            view(&a.with_header("idempotency-key", &key)).ok(),
            view(&b.with_header("idempotency-key", &key)).ok()
        );
        view(&a).ok();
        assert_eq!(b.get("/v1/boards/news/items?fresh=true").ok()["items"][0]["counts"]["view"], 2 * round);
        a.put(&board, json!({"formula": "view"})).ok();
        assert_eq!(b.get(&format!("{board}/items")).ok()["items"][0]["title"], "Title 1");
    }
    assert_eq!(
        b.with_header("idempotency-key", "1").post("/v1/events", json!({"item": 2, "kind": "view"})).status,
        422
    );

    let first = a.get("/v1/boards/b1/items?limit=2").ok();
    let second =
        b.get(&format!("/v1/boards/b1/items?limit=2&cursor={}", first["next_cursor"].as_str().unwrap())).ok();
    assert_eq!([ids(&first), ids(&second)].concat(), ["1", "2", "3", "4"]);

    a.put("/v1/queues/q", json!({})).ok();
    let lease = thread::scope(|scope| {
        let poll = scope.spawn(|| b.post("/v1/queues/q/lease", json!({"wait": "1m", "max": 9})).ok());
        a.post(
            "/v1/queues/q/messages",
            json!({"messages": [{"key": "k", "body": 1}, {"key": "k", "body": 2}]}),
        )
        .ok();
        poll.join().unwrap()
    });
    assert_eq!(a.post("/v1/queues/q/lease", json!({})).ok()["lease"], Value::Null, "the key is busy");
    a.post("/v1/queues/q/ack", json!({"lease": lease["lease"]})).ok();
    assert_eq!(b.post("/v1/queues/q/lease", json!({})).ok()["messages"][0]["body"], 2);
    assert_agree(&a, &b);
}

#[test]
fn nodes_that_are_late_start_from_a_checkpoint() {
    let postgres = Postgres::start();
    let proxy = Proxy::start(postgres.port());
    let (a, cut_off) = (node(&postgres.url(), ""), node(&Postgres::url_at(&[proxy.port()]), ""));
    proxy.refuse();
    for round in 0..4 {
        a.post("/v1/items", json!({"id": 1, "title": format!("Title {round}")})).ok();
        view(&a).ok();
        a.post("/v1/checkpoint", json!({})).ok();
    }
    assert_eq!(postgres.sql("SELECT min(seq) > 5 FROM hotlist_log"), "t");
    proxy.resume();
    for late in [cut_off, node(&postgres.url(), "")] {
        assert_agree(&a, &late);
        let item = late.get("/v1/items/1").ok();
        assert_eq!(json!([item["title"], item["counts"]["view"]]), json!(["Title 3", 4]));
    }
}

#[test]
fn of_two_configurations_the_later_stands() {
    let postgres = Postgres::start();
    let [a, b] =
        ["view", "like"].map(|kind| node(&postgres.url(), &format!("boards.mine.formula = '{kind}'")));
    wait_until("the first node to notice", || a.log().contains("another configuration"));
    a.post("/v1/items", json!({"id": 1})).ok();
    view(&a).ok();
    for node in [&a, &b] {
        assert_eq!(node.get("/v1/boards/mine/items?fresh=true").ok()["items"][0]["score"], 0.0);
    }
    assert!(!b.log().contains("another configuration"));
}

#[test]
fn lists_outlast_the_database() {
    let mut postgres = Postgres::start();
    let (warm, cold) = (node(&postgres.url(), "cache.ttl = '1ms'"), node(&postgres.url(), ""));
    warm.post("/v1/items", json!({"id": 1, "title": "One"})).ok();
    assert_agree(&warm, &cold);
    assert_eq!(warm.get("/v1/boards/hot/items").ok()["items"][0]["title"], "One");

    postgres.stop();
    let gone = Timestamp::now();
    let stale = |node: &Client| node.get("/v1/status").ok()["staleness_seconds"].as_f64() > Some(1.0);
    for (node, title, incomplete) in [(&warm, json!("One"), Value::Null), (&cold, Value::Null, json!(true))] {
        wait_until("the node to notice", || node.get("/readyz").status == 503 && stale(node));
        let page = node.get("/v1/boards/hot/items").ok();
        assert_eq!(
            (ids(&page), &page["items"][0]["title"], &page["incomplete"]),
            (vec!["1"], &title, &incomplete)
        );
        assert!(Timestamp::parse(page["as_of"].as_str().unwrap(), None).unwrap() <= gone);

        assert_eq!(view(node).header("retry-after"), Some("1"));
        assert_refused(view(node), 503, &["PostgreSQL"]);
        assert_eq!(node.get("/v1/boards/hot/items?fresh=true").status, 503);
    }

    postgres.restart();
    for node in [&warm, &cold] {
        wait_until_ready(node);
        view(node).ok();
        wait_until("the title", || node.get("/v1/boards/hot/items").ok()["items"][0]["title"] == "One");
    }
    assert_eq!(counts(&warm, "1")["view"], 2);
}

#[test]
fn a_failover_that_loses_writes_leaves_the_nodes_agreed() {
    let mut primary = Postgres::start();
    let mut first = node(&primary.url(), "");
    first.post("/v1/items", json!({"id": 1})).ok();
    view(&first).ok();
    first.stop();
    let mut standby = primary.standby();
    let url = Postgres::url_at(&[primary.port(), standby.port()]);
    let (a, mut b) = (node(&url, ""), node(&url, ""));

    standby.stop();
    view(&a).ok();
    assert_eq!(counts(&b, "1")["view"], 2);
    // This one wakes to a log that has grown past its own position, with other entries.
    b.pause();
    primary.stop();
    standby.restart();
    standby.promote();
    wait_until("the first node to go back", || a.get("/v1/items/1").json["counts"]["view"] == 1);
    wait_until_ready(&a);
    (0..5).for_each(|_| drop(view(&a).ok()));
    b.resume();
    assert_agree(&a, &b);
    assert_eq!(counts(&b, "1")["view"], 6);
}
