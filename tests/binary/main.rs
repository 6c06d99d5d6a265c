//! The `hotlist` binary, as its users run it.

mod access;
mod backup;
mod cli;
mod cluster;
mod connectors;
mod console;
mod faults;
mod ingest;
mod limits;
mod lists;
mod memory;
mod queues;
mod startup;
mod upgrade;

use hotlist_testkit::{Client, Hotlist, Reply};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_hotlist");

fn server(config: &str) -> Hotlist {
    Hotlist::builder(BINARY).config(config).start()
}

/// The ids on a page.
fn ids(page: &Value) -> Vec<&str> {
    page["items"].as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect()
}

fn counts(server: &Client, id: &str) -> Value {
    server.get(&format!("/v1/items/{id}")).ok()["counts"].take()
}

/// Checks that a reply is an error with this status, whose message has all of these words.
#[track_caller]
fn assert_refused(reply: Reply, status: u16, words: &[&str]) {
    let message = reply.json["error"]["message"].as_str().unwrap_or_default();
    let fits = reply.status == status && reply.json["error"]["code"].is_string();
    assert!(fits && words.iter().all(|word| message.contains(word)), "{}: {}", reply.status, reply.text);
}
