use hotlist_testkit::{Hotlist, Postgres, Proxy, Redis, wait_until};
use serde_json::{Value, json};

use super::{VIEW, failure, job, run, views_reach};
use crate::{BINARY, ids, server};

fn source(port: u16) -> String {
    format!(
        "auto_create = true\n[sources.in]\ntype = 'redis-list'\nurl = 'redis://127.0.0.1:{port}'\nkey = 'in'"
    )
}

fn push(redis: &Redis, messages: &[&str]) {
    redis.command(&[&["RPUSH", "in"], messages].concat());
}

fn drained(redis: &Redis) {
    wait_until("the list to be empty", || redis.command(&["LLEN", "in"]) == "0");
}

#[test]
fn a_crash_between_counting_and_trimming_doubles_nothing() {
    let redis = Redis::start();
    let mut server = server(&source(redis.port()));
    push(&redis, &[VIEW]);
    drained(&redis);

    redis.command(&["ACL", "SETUSER", "default", "-eval"]);
    push(&redis, &[VIEW, "not JSON", &format!("[{VIEW}, {VIEW}]"), &format!("[{VIEW}, {{}}]")]);
    assert!(failure(&server, "in").contains("eval"));
    assert_eq!((views_reach(&server, 4), redis.command(&["LLEN", "in"])), (4, "4".into()));
    server.kill();
    redis.command(&["ACL", "SETUSER", "default", "+eval"]);
    push(&redis, &[VIEW]);
    server.restart();
    drained(&redis);
    assert_eq!(views_reach(&server, 5), 5);

    assert_eq!(redis.command(&["LRANGE", "in:set-aside", "0", "-1"]), format!("not JSON\n[{VIEW}, {{}}]"));
    let set_aside = &job(&server, "in")["set_aside"];
    assert_eq!((set_aside.as_array().unwrap().len(), &set_aside[1]["content"]), (2, &json!("not JSON")));
    assert!(set_aside[0]["reason"].as_str().unwrap().contains("row 2"), "{set_aside}");
}

#[test]
fn a_list_that_loses_its_data_loses_no_later_message() {
    let mut redis = Redis::start();
    let server = server(&source(redis.port()));
    push(&redis, &[VIEW; 3]);
    drained(&redis);
    redis.restart();
    push(&redis, &[VIEW; 3]);
    drained(&redis);
    assert_eq!(views_reach(&server, 6), 6);

    // As after a failover to a replica that had not seen the last messages.
    redis.command(&["HSET", "in:taken", "taken", "0"]);
    push(&redis, &[r#"{"item": 1, "kind": "view", "delta": 10}"#; 3]);
    drained(&redis);
    assert_eq!(views_reach(&server, 36), 36);
}

#[test]
fn two_nodes_on_one_list_count_each_message_once() {
    let (redis, postgres) = (Redis::start(), Postgres::start());
    let proxy = Proxy::start(redis.port());
    let node = || {
        Hotlist::builder(BINARY).config(&source(proxy.port())).args(["--database", &postgres.url()]).start()
    };
    let mut nodes = [node(), node()];
    for round in 0..20 {
        push(&redis, &[VIEW; 500]);
        match round % 8 {
            2 => proxy.cut_before("EVAL"),
            4 => proxy.cut_after("EVAL"),
            6 => nodes[round / 8 % 2].restart(),
            _ => drained(&redis),
        }
    }
    drained(&redis);
    assert_eq!(nodes.each_ref().map(|node| views_reach(node, 10_000)), [10_000; 2]);
}

#[test]
fn first_pages_are_written_when_they_differ_from_what_redis_holds() {
    let mut redis = Redis::start();
    let server = server(&format!(
        "[sinks.pages]\ntype = 'redis'\nurl = '{}'\nboard = 'top'\nprefix = 'top:'\nevery = '1h'",
        redis.url()
    ));
    let page = |redis: &Redis, key| serde_json::from_str::<Value>(&redis.command(&["GET", key])).unwrap();
    let item = |id, channel| json!({"id": id, "title": "标题", "channel": channel, "counts": {"like": id}});
    server.post("/v1/items", json!([item(1, "a"), item(2, "a"), item(3, "b")])).ok();
    assert_eq!(run(&server, "pages"), [3, 0, 0]);
    assert_eq!(ids(&page(&redis, "top:")), ["3", "2", "1"]);
    assert_eq!(page(&redis, "top:a")["items"], server.get("/v1/boards/top/items?channel=a").ok()["items"]);
    assert_eq!(run(&server, "pages"), [0; 3]);

    server.patch("/v1/items/3", json!({"hidden": true})).ok();
    assert_eq!(run(&server, "pages"), [2, 0, 0]);
    assert_eq!(page(&redis, "top:b"), json!({"items": [], "total": 0}));
    redis.restart();
    assert_eq!(run(&server, "pages"), [3, 0, 0]);
}
