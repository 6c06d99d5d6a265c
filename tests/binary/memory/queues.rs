//! Queues that back off, and the receipts of leases.

use hotlist_testkit::Client;
use serde_json::{Value, json};

use super::{assert_restarts, csv, limited, patiently, size, status};
use crate::server;

const QUEUE: &str = "[queues.push]";

fn post(server: &Client, route: &str, body: Value) -> Value {
    patiently(|| server.post(&format!("/v1/queues/push/{route}"), body.clone())).ok()
}

fn fan_out(server: &Client, keys: &str) {
    patiently(|| server.post_bytes("/v1/queues/push/messages?body=1", "text/csv", keys)).ok();
}

/// Leases and nacks until nothing can go, as workers do while their provider is down. Gives the count.
fn nack_all(server: &Client) -> usize {
    let nack = || {
        let lease = post(server, "lease", json!({"max": 10_000, "duration": "1h"}))["lease"].take();
        post(server, "nack", json!({"lease": lease.as_str()?, "delay": "1h"}))["nacked"].as_u64()
    };
    std::iter::from_fn(nack).sum::<u64>() as usize
}

#[test]
fn a_whole_fan_out_backs_off() {
    let (mut server, keys) = (limited(size(256, 1024)).config(QUEUE).start(), size(600_000, 10_000_000));
    fan_out(&server, &csv("key", 0..keys, |key| key.to_string()));
    assert_eq!(nack_all(&server), keys);
    assert_restarts(&mut server);
    let queue = server.get("/v1/queues/push").ok();
    assert_eq!([&queue["waiting"], &queue["totals"]["failed"]], [keys, keys]);
}

#[test]
fn a_lease_passes_over_many_fan_outs_to_keys_that_back_off() {
    let (mut server, keys) = (limited(size(256, 1024)).config(QUEUE).start(), size(40_000, 200_000));
    let rows = csv("key", 0..keys, |key| key.to_string());
    fan_out(&server, &rows);
    assert_eq!(nack_all(&server), keys);
    (0..20).for_each(|_| fan_out(&server, &rows));
    post(&server, "messages", json!([{"key": "free"}]));

    let lease = post(&server, "lease", json!({"max": 100, "wait": "1m", "duration": "1h"}));
    assert_eq!(
        Value::from_iter(lease["messages"].as_array().unwrap().iter().map(|m| m["key"].clone())),
        json!(["free"])
    );
    assert_restarts(&mut server);
    assert_eq!(server.get("/v1/queues/push").ok()["waiting"], 21 * keys);
}

#[test]
fn the_receipt_of_a_lease_holds_no_body() {
    let mut server = server(&format!("{QUEUE}\n[limits]\nstate_bytes = 5_000_000"));
    let messages = Value::from(vec![json!({"body": "x".repeat(100_000)}); 10]);
    for round in 0..size(10, 30) {
        post(&server, "messages", messages.clone());
        let lease =
            post(&server.with_header("idempotency-key", &round.to_string()), "lease", json!({"max": 10}));
        assert_eq!(post(&server, "ack", json!({"lease": lease["lease"]}))["acked"], 10);
    }
    assert_restarts(&mut server);
    server.post("/v1/events", json!({"item": 1, "kind": "like", "actor": 1})).ok();
    let memory = status(&server)["memory"].take();
    assert!(memory["receipts"].as_u64().unwrap() + memory["queues"].as_u64().unwrap() < 500_000, "{memory}");
}

#[test]
fn a_repeated_lease_leaves_out_the_messages_that_it_no_longer_holds() {
    let mut server = server(QUEUE);
    post(&server, "messages", json!([{"body": "acked"}, {"body": "nacked"}, {"body": "held"}]));
    let lease = |server: &Client| {
        post(&server.with_header("idempotency-key", "k"), "lease", json!({"max": 3, "duration": "1h"}))
    };
    let first = lease(&server);
    assert_eq!(lease(&server), first);
    for (route, place) in [("ack", 0), ("nack", 1)] {
        post(&server, route, json!({"lease": first["lease"], "ids": [first["messages"][place]["id"]]}));
    }
    assert_restarts(&mut server);
    assert_eq!(lease(&server), json!({"lease": first["lease"], "messages": [first["messages"][2]]}));
    post(&server, "ack", json!({"lease": first["lease"]}));
    assert_eq!(lease(&server)["messages"], json!([]));
}
