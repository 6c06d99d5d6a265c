use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use hotlist_testkit::{Hotlist, Port, Postgres, Proxy, Redis, wait_until};
use serde_json::{Value, json};

use super::{VIEW, assert_check_fails, check, failure, job, run, views, views_reach};
use crate::{BINARY, counts, ids, server};

fn source(port: u16) -> String {
    format!(
        "auto_create = true\n[sources.in]\ntype = 'redis-list'\nurl = 'redis://127.0.0.1:{port}'\nkey = 'in'"
    )
}

fn push(redis: &Redis, messages: &[&str]) {
    redis.command(&[&["RPUSH", "in"], messages].concat());
}

fn drained(redis: &Redis) {
    wait_until("the list to be empty", || redis.command(&["EXISTS", "in", "in:taking"]) == "0");
}

#[test]
fn a_crash_between_counting_and_trimming_doubles_nothing() {
    let redis = Redis::start();
    let mut server = server(&source(redis.port()));
    push(&redis, &[VIEW]);
    drained(&redis);

    redis.command(&["ACL", "SETUSER", "default", "-ltrim"]);
    push(&redis, &[VIEW, "not JSON", &format!("[{VIEW}, {VIEW}]"), &format!("[{VIEW}, {{}}]")]);
    assert!(failure(&server, "in").contains("run this command"));
    assert_eq!((views_reach(&server, 4), redis.command(&["LLEN", "in:taking"])), (4, "4".into()));
    server.kill();
    redis.command(&["ACL", "SETUSER", "default", "+ltrim"]);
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
fn a_stretch_that_an_older_version_counted_but_did_not_trim_counts_once() {
    let redis = Redis::start();
    let mut server = server(&source(redis.port()));
    push(&redis, &[VIEW]);
    drained(&redis);
    redis.command(&["ACL", "SETUSER", "default", "-ltrim"]);
    push(&redis, &[&views(10), &views(100)]);
    views_reach(&server, 111);
    server.kill();
    // Version 0.1 kept the same numbers, but read the messages at the head of the producers' list.
    redis.command(&["RENAME", "in:taking", "in"]);
    redis.command(&["ACL", "SETUSER", "default", "+ltrim"]);
    push(&redis, &[&views(1000)]);
    server.restart();
    drained(&redis);
    assert_eq!(views_reach(&server, 1111), 1111);
}

#[test]
fn each_message_counts_once_at_whichever_end_it_is_pushed() {
    let redis = Redis::start();
    let server = server(&source(redis.port()));
    let mut producer = TcpStream::connect(("127.0.0.1", redis.port())).unwrap();
    let mut replies = BufReader::new(producer.try_clone().unwrap()).lines();
    for item in 0..3000 {
        let command = if item % 10 == 0 { "RPUSH" } else { "LPUSH" };
        let line = format!("{command} in '{}'\r\n", json!({"item": item, "kind": "view"}));
        producer.write_all(line.as_bytes()).unwrap();
        assert!(replies.next().unwrap().unwrap().starts_with(':'));
        std::thread::sleep(Duration::from_millis(1));
    }
    drained(&redis);
    server.put("/v1/boards/once", json!({"formula": "view", "where": "view == 1"})).ok();
    assert_eq!(server.get("/v1/boards/once/items?fresh=true").ok()["total"], 3000);
}

#[test]
fn a_list_that_has_filled_redis_is_drained() {
    let redis = Redis::start();
    (0..5).for_each(|_| push(&redis, &[VIEW; 2000]));
    push(&redis, &["bad"]);
    // It stays over its limit to the end, so every step meets a full server.
    redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
    check(&source(redis.port())).unwrap();
    let server = server(&source(redis.port()));
    drained(&redis);
    assert_eq!(views_reach(&server, 10_000), 10_000);
    assert_eq!(redis.command(&["LRANGE", "in:set-aside", "0", "-1"]), "bad");
}

#[test]
fn a_bad_message_that_cannot_be_kept_is_not_trimmed_or_left_to_expire() {
    let redis = Redis::start();
    let server = server(&source(redis.port()));
    push(&redis, &[VIEW]);
    drained(&redis);
    redis.command(&["SET", "in:set-aside", "not a list"]);
    redis.command(&["EVAL", "redis.call('RPUSH', 'in', 'bad') redis.call('EXPIRE', 'in', 1000)", "0"]);
    assert!(failure(&server, "in").contains("WRONGTYPE"));
    assert_eq!(redis.command(&["TTL", "in:taking"]), "-1");
    redis.command(&["DEL", "in:set-aside"]);
    drained(&redis);
    assert_eq!(redis.command(&["LRANGE", "in:set-aside", "0", "-1"]), "bad");
}

#[test]
fn check_refuses_a_redis_that_could_not_be_written() {
    let (redis, closed) = (Redis::start(), Port::reserve());
    let source = source(redis.port());
    let sink =
        format!("sinks.out = {{ type = 'redis', url = '{}', board = 'hot', every = '1h' }}", redis.url());
    check(&format!("{sink}\n{source}")).unwrap();
    assert_eq!(redis.command(&["DBSIZE"]), "0");
    redis.command(&["ACL", "SETUSER", "default", "-rename"]);
    assert_check_fails(&source, "may not run RENAME");
    redis.command(&["REPLICAOF", "127.0.0.1", &closed.number().to_string()]);
    [source, sink].iter().for_each(|config| assert_check_fails(config, "read only replica"));
}

#[test]
fn an_event_inside_a_string_is_counted() {
    let redis = Redis::start();
    let server = server(&source(redis.port()));
    let [one, two, neither] =
        [VIEW, &format!("[{VIEW}, {VIEW}]"), "no event"].map(|text| json!(text).to_string());
    push(&redis, &[&one, &two, &neither]);
    let java = "redis.call('RPUSH', 'in', '\\172\\237\\0\\5t\\0' .. string.char(#ARGV[1]) .. ARGV[1])";
    redis.command(&["EVAL", java, "0", VIEW]);
    drained(&redis);
    assert_eq!(redis.command(&["LRANGE", "in:set-aside", "0", "-1"]), neither);
    assert_eq!(counts(&server, "1")["view"], 4);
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
        // The first is in the script that trims, and the second in the one that takes the list over.
        let text = if round < 10 { "'LTRIM', taking, count" } else { "redis.call('RENAME'" };
        match round % 8 {
            2 => proxy.cut_before(text),
            4 => proxy.cut_after(text),
            _ => {}
        }
        push(&redis, &[VIEW; 500]);
        match round % 8 {
            2 | 4 => wait_until("the cut", || !proxy.is_armed()),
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

    server.post("/v1/items", json!([item(1, "c"), item(2, "c")])).ok();
    run(&server, "pages");
    assert_eq!(page(&redis, "top:a"), json!({"items": [], "total": 0}));
}
