//! Stores of every released format, which must open whole. `tests/fixtures/make` wrote each.

use std::fs::{self, File};

use hotlist_testkit::{Client, Hotlist};
use serde_json::json;

use crate::{BINARY, counts, ids};

#[test]
fn a_store_of_format_1_opens_whole() {
    let directory = tempfile::tempdir().unwrap();
    let database = zstd::decode_all(File::open("tests/fixtures/format-1.db.zst").unwrap()).unwrap();
    fs::write(directory.path().join("hotlist.db"), database).unwrap();
    let server = Hotlist::builder(BINARY).args(["--data".as_ref(), directory.path()]).start();

    // What is called `a` is in a checkpoint, and what is called `b` in the log after it.
    for round in ["a", "b"] {
        check_items(&server, round);
        check_queue(&server, round);
    }
    assert_eq!(server.get("/v1/boards/new/items").ok()["total"], 1002);
    assert_eq!(server.get("/v1/items/777").ok()["title"], "Post 777 of b");
    assert_eq!(
        ["13", "14"].map(|id| server.get(&format!("/v1/blocklists/quiet/{id}")).ok()["blocked"] == true),
        [true, false]
    );
}

fn check_items(server: &Client, round: &str) {
    let expected = json!({
        "id": round, "title": "标题", "channels": ["beer", "7"], "author": "ann", "published_at": "2026-01-02T03:04:05.678Z",
        "featured": true, "pinned": ["beer"], "hidden": false, "attrs": {"price": 2.5}, "data": {"n": [1]},
        "counts": {"view": 5_000_000_100_u64, "like": 1, "dislike": 1, "comment": 0, "favorite": 0, "share": 1},
    });
    let item = server.get(&format!("/v1/items/{round}")).ok();
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&item[field], value, "{field}"));
    let page = server.get(&format!("/v1/boards/{round}/items")).ok();
    assert_eq!((ids(&page), &page["items"][0]["score"]), (vec!["a", "b"], &json!(5.0)));
    for (state, cause) in [("deleted", "deleted"), ("hidden", "hidden"), ("barred", "blocked")] {
        assert!(
            server.get(&format!("/v1/boards/new/items/{state}-{round}")).ok()["reason"]
                .as_str()
                .unwrap()
                .contains(cause)
        );
    }

    // It still knows who voted, who undid, and who is blocked.
    let events = json!([
        {"item": round, "kind": "like", "actor": "bob", "delta": -1},
        {"item": round, "kind": "favorite", "actor": 3, "at": "2026-01-02T12:00:00Z"},
        {"item": round, "kind": "dislike", "actor": 2},
        {"item": round, "kind": "like", "actor": format!("spam-{round}")},
    ]);
    assert_eq!(server.post("/v1/events", events).ok()["blocked"], 1);
    let counts = counts(server, round);
    assert_eq!([&counts["like"], &counts["favorite"], &counts["dislike"]], [0, 0, 1]);
}

fn check_queue(server: &Client, name: &str) {
    let queue = server.get(&format!("/v1/queues/{name}")).ok();
    assert_eq!([&queue["max_attempts"], &queue["waiting"], &queue["dead"]], [3, 12_002, 1]);
    assert_eq!(server.get(&format!("/v1/queues/{name}/dead")).ok()["messages"][0]["body"], "dead");
    let lease =
        || server.post(&format!("/v1/queues/{name}/lease"), json!({"max": 10_000})).ok()["messages"].take();
    let messages: Vec<_> =
        [lease(), lease()].iter().flat_map(|messages| messages.as_array().unwrap().clone()).collect();
    assert_eq!([&messages[0]["body"], &messages[1]["body"]], [&json!({"n": 1}), &json!("fan")]);
    let mut keys: Vec<_> =
        messages[1..].iter().map(|message| message["key"].as_str().unwrap().to_owned()).collect();
    let mut expected: Vec<_> =
        (1..=12_000).filter(|&key| key != 13).map(|key| key.to_string()).chain(["text".into()]).collect();
    keys.sort();
    expected.sort();
    assert_eq!(keys, expected);
}
