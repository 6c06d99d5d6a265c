//! Input past a limit, overload, and clients that stall.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use hotlist_testkit::{Hotlist, wait_for};
use serde_json::{Value, json};

use crate::{BINARY, assert_refused, server};

/// Sends the head of a request for `length` bytes of events, and only `sent` of them.
fn begin_upload(server: &Hotlist, length: usize, sent: usize) -> TcpStream {
    let mut socket = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    write!(
        socket,
        "POST /v1/events HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n{}",
        " ".repeat(sent)
    )
    .unwrap();
    socket
}

#[test]
fn an_oversized_request_is_refused_before_it_is_read_or_inflated() {
    let server = server("[limits]\nrequest_bytes = 100_000");
    let mut status = [0; 12];
    begin_upload(&server, 1 << 40, 0).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    assert_refused(
        server.post_bytes("/v1/events", "text/csv", vec![b'\n'; 20 << 20]),
        413,
        &["100000 bytes"],
    );
    let bomb = zstd::encode_all(std::io::repeat(b'\n').take(100 << 20), 1).unwrap();
    assert_refused(
        server.with_header("content-encoding", "zstd").post_bytes("/v1/events", "text/csv", bomb),
        413,
        &["100000 bytes"],
    );
}

#[test]
fn what_adds_up_across_requests_has_a_limit_too() {
    let server = server("[limits]\nchannels = 2\nattribute_names = 1\nboards = 6\nopen_streams = 1");
    server.post("/v1/items", json!({"id": 1, "channels": ["a", "b"], "attrs": {"x": 1}})).ok();
    assert_refused(
        server.post("/v1/items", json!([{"id": 2, "channel": "a"}, {"id": 3, "channel": "c"}])),
        422,
        &["2 channels"],
    );
    assert_refused(server.patch("/v1/items/1", json!({"attrs": {"y": 1}})), 422, &["1 attribute names"]);
    assert_eq!(server.get("/v1/items/2").status, 404);

    let board = json!({"preset": "top"});
    assert_eq!(
        ["six", "six", "seven"].map(|name| server.put(&format!("/v1/boards/{name}"), board.clone()).status),
        [200, 200, 422]
    );
    let _open = server.request("GET", "/v1/boards/hot/stream").send().unwrap();
    assert_refused(server.get("/v1/boards/hot/stream"), 429, &["open streams"]);
}

#[test]
fn too_many_bytes_in_flight_get_429_while_reads_go_on() {
    let server = server("[limits]\nin_flight_bytes = 10_000");
    let send = || server.post_bytes("/v1/events", "application/json", format!("[{}]", " ".repeat(5000)));
    // A promise of bytes holds nothing. Bytes that have come do.
    let _promised = begin_upload(&server, 9000, 0);
    send().ok();
    let mut stalled = Vec::new();
    let refusal = wait_for("an upload to hold its bytes", || {
        stalled.push(begin_upload(&server, 9000, 3000));
        Some(send()).filter(|reply| reply.status == 429)
    });
    assert_eq!(refusal.header("retry-after"), Some("1"));
    server.get("/v1/boards/hot/items").ok();
    drop(stalled);
    wait_for("the bytes to be given back", || (send().status == 200).then_some(()));
}

#[test]
fn a_full_state_refuses_growth_and_still_reads_hides_and_deletes() {
    let server = server("[limits]\nstate_bytes = 200_000");
    server.post("/v1/items", (0..10_000).map(|id| json!({"id": id})).collect::<Value>()).ok();
    let refusal = wait_for("the state to be measured", || {
        Some(server.post("/v1/items", json!({"id": 1}))).filter(|reply| reply.status != 200)
    });
    assert_refused(refusal, 507, &["state_bytes"]);
    assert_refused(server.post("/v1/events", json!({"item": "new", "kind": "view"})), 507, &["memory"]);
    server.post("/v1/events", json!({"item": 1, "kind": "view"})).ok();
    server.patch("/v1/items/1", json!({"hidden": true})).ok();
    server.delete("/v1/items/2").ok();
    assert_eq!(server.get("/v1/boards/hot/items").ok()["total"], 9998);
}

#[test]
fn an_upload_that_would_outgrow_the_memory_is_refused_as_it_comes() {
    let server = server("[limits]\nstate_bytes = 2_000_000\n[queues.push]");
    let ids = Value::from_iter(0..400_000);
    let needs = ["memory that is left"];
    assert_refused(server.post("/v1/blocklists/actors", json!({"add": ids})), 507, &needs);
    assert_refused(server.post("/v1/queues/push/messages", json!({"keys": ids, "body": 1})), 507, &needs);
    server.post("/v1/blocklists/actors", json!({"remove": ids})).ok();
    server.post("/v1/blocklists/actors", json!({"remove": [2], "ttl": "1h", "add": [1, 2]})).ok();
    assert_eq!(server.get("/v1/blocklists").ok()["blocklists"][0], json!({"name": "actors", "size": 1}));
}

/// A server that has 384 MiB in all.
fn small_server() -> Hotlist {
    let builder = Hotlist::builder(BINARY).under(["prlimit", "--data=402653184"]);
    // Each thread's stack counts toward the limit.
    builder.env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2").config("[queues.push]").start()
}

#[test]
fn a_queue_that_fills_the_memory_is_checkpointed_and_loaded_again() {
    let mut server = small_server();
    // Bodies go to disk, so it takes long keys to fill the memory.
    let rows = format!("key,body\n{}", (0..10_000).map(|n| format!("{n:x>250},1\n")).collect::<String>());
    let mut sent = 0;
    let refusal = loop {
        let reply = server.post_bytes("/v1/queues/push/messages", "text/csv", rows.clone());
        match reply.status {
            200 => sent += 10_000,
            429 => std::thread::sleep(Duration::from_millis(100)),
            _ => break reply,
        }
    };
    assert_eq!(refusal.header("connection"), Some("close"));
    assert_refused(refusal, 507, &["memory"]);
    assert!(sent > 400_000, "only {sent} fitted");
    assert_eq!(server.post("/v1/checkpoint", json!({})).status, 204);
    server.restart();
    assert_eq!(server.get("/v1/queues/push").ok()["waiting"], sent);
}

#[test]
fn rows_and_pages_that_would_outgrow_the_memory_are_refused() {
    let server = small_server();
    let tiny_rows = format!("id\n{}", "1\n".repeat(999_999));
    assert_refused(server.post_bytes("/v1/items", "text/csv", tiny_rows), 413, &["memory", "in parts"]);
    for id in 0..130 {
        server.post("/v1/items", json!({"id": id, "data": "x".repeat(600_000)})).ok();
    }
    assert_refused(server.get("/v1/boards/new/items?limit=130"), 507, &["ask for less"]);
    assert_eq!(server.get("/v1/boards/new/items?limit=3").ok()["total"], 130);
}
