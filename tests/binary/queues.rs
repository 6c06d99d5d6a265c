//! Queues over HTTP.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use hotlist_testkit::{Client, Hotlist, Reply, program, wait_for};
use serde_json::{Value, json};

use crate::{assert_refused, server};

const SEND: &str = "/v1/queues/q/messages";

fn with_queue(settings: Value) -> Hotlist {
    let server = server("");
    server.post("/v1/blocklists/out", json!({"add": ["eve", 7]})).ok();
    server.put("/v1/queues/q", settings).ok();
    server
}

fn lease(server: &Client, max: u32) -> Value {
    server.post("/v1/queues/q/lease", json!({"max": max, "duration": "10m"})).ok()
}

fn settle(server: &Client, verb: &str, lease: &Value) -> Reply {
    server.post(&format!("/v1/queues/q/{verb}"), json!({"lease": lease["lease"]}))
}

fn column(lease: &Value, field: &str) -> Value {
    lease["messages"].as_array().unwrap().iter().map(|message| message[field].clone()).collect()
}

fn counts(server: &Client) -> [u64; 3] {
    let queue = server.get("/v1/queues/q").ok();
    ["waiting", "leased", "dead"].map(|field| queue[field].as_u64().unwrap())
}

fn receipt(sent: Reply) -> [u64; 3] {
    let sent = sent.ok();
    ["accepted", "blocked", "duplicates"].map(|field| sent[field].as_u64().unwrap())
}

fn keys_csv(count: u32) -> String {
    (0..count).fold("key\n".to_owned(), |csv, key| csv + &key.to_string() + "\n")
}

/// Sends the head of a request and `body`, which may be less than the `length` promised.
fn begin(server: &Hotlist, path: &str, content_type: &str, length: usize, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    let head = format!("host: localhost\r\ncontent-type: {content_type}\r\ncontent-length: {length}");
    write!(socket, "POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    socket
}

/// Stops sending, and waits for the server to be done with the connection.
fn hang_up(mut socket: TcpStream) {
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn a_message_is_sent_leased_retried_buried_and_redriven() {
    let server = with_queue(json!({"blocklist": "out", "max_attempts": 2, "backoff": "0s"}));
    let body = r#"{"messages": [{"key": 42, "body": {"n": 1.50}}, {"key": "eve"}, {"body": "now", "priority": "high"}]}"#;
    assert_eq!(receipt(server.post_bytes(SEND, "application/json", body)), [2, 1, 0]);
    assert_eq!(
        server.get("/v1/queues").ok()["queues"][0]["depth"],
        json!({"critical": 0, "high": 1, "normal": 1, "low": 0})
    );

    let reply = server.post("/v1/queues/q/lease", json!({"max": 5}));
    assert!(
        reply.text.contains(r#""key":"42","body":{"n": 1.50},"priority":"normal","attempt":1"#),
        "{}",
        reply.text
    );
    let first = reply.ok();
    assert_refused(settle(&server, "ack?ids=1", &first), 400, &["no query parameters"]);
    let ack = json!({"lease": first["lease"], "ids": [first["messages"][0]["id"]]});
    assert_eq!([0, 1].map(|_| server.post("/v1/queues/q/ack", ack.clone()).ok()["acked"].take()), [1, 0]);
    assert_eq!(settle(&server, "extend", &first).ok()["extended"], 1);
    assert_eq!(settle(&server, "nack", &first).ok()["nacked"], 1);

    let second = server.post("/v1/queues/q/lease", json!({"duration": "1ms"})).ok();
    assert_eq!(column(&second, "attempt"), json!([2]));
    wait_for("the lease to run out", || (counts(&server) == [0, 0, 1]).then_some(()));
    assert_refused(settle(&server, "ack", &second), 409, &["run out"]);
    let dead = server.get("/v1/queues/q/dead").ok();
    assert_eq!(
        (column(&dead, "cause"), column(&dead, "body")),
        (json!(["lease_expired"]), json!([{"n": 1.5}]))
    );
    assert!(server.get("/metrics").text.contains("hotlist_queue_dead{queue=\"q\"} 1"));

    assert_eq!(server.post_bytes("/v1/queues/q/redrive", "", "").ok()["redriven"], 1);
    server.post("/v1/queues/q/nack", json!({"lease": lease(&server, 1)["lease"], "dead": true})).ok();
    assert_eq!(server.delete("/v1/queues/q/dead").ok()["deleted"], 1);
    assert_eq!(lease(&server, 1), json!({"lease": null, "messages": []}));
}

#[test]
fn fan_outs_skip_blocked_and_repeated_keys_and_can_be_recalled() {
    let server = with_queue(json!({"blocklist": "out"}));
    assert_eq!(
        receipt(server.post(SEND, json!({"keys": ["bob", 1, "eve", "1", "ann"], "body": 1}))),
        [3, 1, 1]
    );
    server.post("/v1/blocklists/out", json!({"add": ["bob"]})).ok();
    assert_eq!(column(&lease(&server, 9), "key"), json!(["1", "ann"]));

    let large = format!("{SEND}?body=hello&priority=low&dedupe_id=a");
    assert_eq!(receipt(server.post_bytes(&large, "text/csv", keys_csv(20_000) + "5\n")), [19_999, 1, 1]);
    let again = server
        .post(SEND, json!({"dedupe_id": "a", "keys": (0..250_000).collect::<Value>(), "boost": 1}))
        .ok();
    assert_eq!(again["accepted"], 230_000);
    assert_eq!(column(&lease(&server, 1), "body"), json!([null]));
    let recall = format!("/v1/queues/q/batches/{}", again["batch"].as_str().unwrap());
    assert_eq!([0, 1].map(|_| server.delete(&recall).ok()["recalled"].take()), [229_999, 0]);
    assert_eq!(column(&lease(&server, 1), "body"), json!(["hello"]));
}

#[test]
fn a_send_with_an_idempotency_key_is_queued_once() {
    let server = with_queue(json!({}));
    for (key, count) in [("small", 10), ("streamed", 300_000)] {
        let send = |csv: String| server.with_header("idempotency-key", key).post_bytes(SEND, "text/csv", csv);
        assert_eq!(send(keys_csv(count)).ok(), send(keys_csv(count)).ok());
        assert_refused(send(keys_csv(count + 1)), 422, &["Idempotency-Key"]);
    }
    assert_eq!(counts(&server), [300_010, 0, 0]);
}

#[test]
fn bad_input_queues_nothing() {
    let server =
        server("[limits]\nstream_ids = 50_000\nqueues = 2\n[queues.q]\n[queues.typo]\nblocklist = \"none\"");
    let post = |path: &str, body| server.post(&format!("/v1/queues/{path}"), body);
    assert_refused(post("other/messages", json!({"keys": [1]})), 404, &["other"]);
    assert_refused(post("other/lease", json!({})), 404, &["other"]);
    assert_refused(post("typo/messages", json!({"keys": [1]})), 404, &["blocklist", "none"]);
    assert_refused(post("hotlist%2Fjobs/lease", json!({})), 400, &["slash"]);
    assert_refused(
        post("q/messages", json!({"messages": [{"key": 1}, {"priority": "top"}]})),
        400,
        &["row 2", "priority"],
    );
    assert_refused(post("q/messages", json!({"keys": [1], "delay": "1h", "ttl": "1m"})), 400, &["ttl"]);
    assert_refused(post("q/messages", json!({"keys": [1], "body": "x".repeat(1 << 20)})), 422, &["body"]);
    assert_refused(post("q/messages?prority=high", json!({"keys": [1]})), 400, &["prority"]);
    assert_refused(server.post_bytes(SEND, "text/csv", keys_csv(30_000) + "1,2\n"), 400, &["row 30002"]);
    assert_refused(server.post_bytes(SEND, "text/csv", keys_csv(50_001)), 422, &["50000"]);
    assert_refused(post("q/lease", json!({"max": 10_001})), 422, &["max"]);
    assert_refused(post("q/lease", json!({"max": 0})), 400, &["max"]);
    assert_refused(post("q/lease", json!({"duration": "13h"})), 422, &["duration", "12h"]);
    assert_refused(post("q/ack", json!({"lease": "1-2-3"})), 404, &["lease"]);
    assert_refused(server.delete("/v1/queues/q/batches/x"), 404, &["batch"]);
    assert_refused(server.put("/v1/queues/q", json!({"paused": true})), 409, &["configuration"]);
    assert_refused(server.delete("/v1/queues/q"), 409, &["configuration"]);
    assert_refused(server.put("/v1/queues/third", json!({})), 422, &["2 queues"]);
    assert_eq!(counts(&server), [0, 0, 0]);

    let server = with_queue(json!({}));
    assert_refused(server.put("/v1/queues/q", json!({"blocklist": "none"})), 404, &["none"]);
    assert_refused(server.put("/v1/queues/q", json!({"rate": 0})), 400, &["rate"]);
}

#[test]
fn a_full_state_refuses_sends_until_consumers_have_made_room() {
    let server = server("[limits]\nstate_bytes = 200_000\n[queues.q]");
    let send = || {
        let message = |n| json!({"key": format!("{n:x>200}"), "body": n});
        server.post(SEND, json!({"messages": (0..1500).map(message).collect::<Vec<_>>()}))
    };
    let refusal = wait_for("the state to be measured", || Some(send()).filter(|reply| reply.status != 200));
    assert_refused(refusal, 507, &["state_bytes"]);
    while counts(&server) != [0, 0, 0] {
        settle(&server, "ack", &lease(&server, 100)).ok();
    }
    wait_for("the room to be seen", || (send().status == 200).then_some(()));
}

#[test]
fn a_long_poll_comes_back_empty_at_shutdown() {
    let mut server = with_queue(json!({}));
    // The two share a connection, so the poll has been read by the time the first is answered.
    let poll =
        "POST /v1/queues/q/lease HTTP/1.1\r\nhost: localhost\r\ncontent-length: 14\r\n\r\n{\"wait\":\"10m\"}";
    let mut socket = begin(&server, "/v1/queues/q/lease", "application/json", 0, poll);
    socket.read_exact(&mut [0]).unwrap();
    counts(&server);
    assert!(server.stop().success());
    let mut replies = String::new();
    socket.read_to_string(&mut replies).unwrap();
    assert_eq!(replies.matches(r#"{"lease":null,"messages":[]}"#).count(), 2, "{replies}");
}

#[test]
fn an_upload_that_breaks_off_and_a_poller_that_has_gone_take_no_effect() {
    let server = with_queue(json!({}));
    let csv = keys_csv(400_000);
    hang_up(begin(&server, SEND, "text/csv", csv.len() + 1, &csv));
    assert_eq!(counts(&server), [0, 0, 0]);

    let poll = r#"{"wait": "10m", "duration": "10m"}"#;
    hang_up(begin(&server, "/v1/queues/q/lease", "application/json", poll.len(), poll));
    server.post(SEND, json!({"body": 1})).ok();
    assert_eq!(column(&lease(&server, 1), "attempt"), json!([1]));
}

#[test]
fn sends_leases_and_acks_survive_kill_9() {
    let mut server = with_queue(json!({"backoff": "0s"}));
    let rows = [("a", "a1"), ("b", "b1"), ("a", "a2"), ("b", "b2")];
    server.post(SEND, rows.map(|(key, body)| json!({"key": key, "body": body, "boost": 1})).into()).ok();
    server.post_bytes(SEND, "text/csv", keys_csv(100_000)).ok();
    let (acked, held) = (lease(&server, 1), lease(&server, 1));
    settle(&server, "ack", &acked).ok();

    server.restart();
    assert_eq!(counts(&server), [100_002, 1, 0]);
    assert_eq!(column(&lease(&server, 2), "body"), json!(["a2", null]));
    settle(&server, "ack", &acked).ok();
    settle(&server, "nack", &held).ok();

    server.restart();
    let again = lease(&server, 1);
    assert_eq!((column(&again, "body"), column(&again, "attempt")), (json!(["b1"]), json!([2])));
}

/// What the consumers have seen of one key.
#[derive(Default)]
struct Seen {
    held: bool,
    next: u64,
}

async fn consume(http: reqwest::Client, queue: String, seen: Arc<Mutex<HashMap<String, Seen>>>) {
    let post = async |verb: &str, body: Value| -> Value {
        let reply = http.post(format!("{queue}/{verb}")).json(&body).send().await.unwrap();
        reply.error_for_status().unwrap().json().await.unwrap()
    };
    loop {
        let lease = post("lease", json!({"wait": "10m", "duration": "10m"})).await;
        let (message, fails) = (&lease["messages"][0], fastrand::u8(..10) == 0);
        let key = message["key"].as_str().unwrap();
        {
            let mut seen = seen.lock().unwrap();
            let seen = seen.entry(key.to_owned()).or_default();
            assert!(!std::mem::replace(&mut seen.held, true), "key {key} is held twice");
            assert_eq!(message["body"], seen.next, "key {key} is out of order");
        }
        // The work takes a round trip, in which another consumer could be given the key.
        post("extend", json!({"lease": lease["lease"]})).await;
        seen.lock().unwrap().entry(key.to_owned()).and_modify(|seen| {
            *seen = Seen { held: false, next: seen.next + u64::from(!fails) };
        });
        post(if fails { "nack" } else { "ack" }, json!({"lease": lease["lease"]})).await;
    }
}

#[test]
fn a_thousand_consumers_on_a_hundred_keys_keep_each_key_apart_and_in_order() {
    const ROUNDS: u64 = 15;
    let server = with_queue(json!({"backoff": "1ms", "max_attempts": 100}));
    let (runtime, http, seen) =
        (tokio::runtime::Runtime::new().unwrap(), reqwest::Client::new(), Arc::default());
    let consumer = || consume(http.clone(), format!("{}/v1/queues/q", server.url()), Arc::clone(&seen));
    let consumers: Vec<_> = (0..1000).map(|_| runtime.spawn(consumer())).collect();
    for round in 0..ROUNDS {
        server.post(SEND, (0..100).map(|key| json!({"key": key, "body": round})).collect()).ok();
    }
    wait_for("every message to be acknowledged", || {
        assert!(consumers.iter().all(|consumer| !consumer.is_finished()), "a consumer has failed");
        (counts(&server) == [0, 0, 0]).then_some(())
    });
    assert_eq!(seen.lock().unwrap().values().map(|seen| seen.next).collect::<Vec<_>>(), [ROUNDS; 100]);
}

#[test]
fn the_push_example_delivers_to_all_who_have_not_opted_out() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/push");
    let server = server(&std::fs::read_to_string(format!("{example}/hotlist.toml")).unwrap());
    let run = |script: &str, option: &str| {
        let mut python = Command::new(program("python3"));
        let output = python
            .args(["-B", script, option])
            .current_dir(example)
            .env("HOTLIST_URL", server.url())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    run("send.py", "--subscribers=500");
    let printed = run("work.py", "--quiet=1s");
    assert!(printed.contains("login code") && printed.ends_with("delivered: 491\n"), "{printed}");
}
