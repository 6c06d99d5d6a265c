//! Boards and their lists over HTTP.

use std::io::{BufRead, BufReader};

use hotlist_testkit::Hotlist;
use serde_json::{Value, json};

use crate::{assert_refused, ids, server};

/// Items 1 to 5, where item N has N likes. The board `slow` is refreshed only by moderation.
fn forum() -> Hotlist {
    let server = server("[boards.slow]\npreset = 'top'\nrefresh = '1h'");
    let item =
        |n| json!({"id": n, "title": format!("Post {n}"), "author": n % 2, "channel": format!("c{}", n % 3)});
    server.post("/v1/items", (1..=5).map(item).collect()).ok();
    let likes = (1..=5)
        .flat_map(|item| (0..item).map(move |actor| json!({"item": item, "kind": "like", "actor": actor})));
    server.post("/v1/events", likes.collect()).ok();
    server
}

#[test]
fn a_row_has_the_item_its_place_and_the_readers_own_votes() {
    let server = forum();
    let page = server.get("/v1/boards/top/items?channel=c1&channel=c2&actor=3&limit=3").ok();
    assert_eq!((ids(&page), &page["total"]), (vec!["5", "4", "2"], &json!(4)));
    let row = &page["items"][1];
    let expected = json!({"rank": 2, "score": 4.0, "board": "top", "title": "Post 4", "channels": ["c1"], "author": "0", "mine": ["like"]});
    expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&row[field], value, "{field}"));
    assert_eq!(page["items"][2]["mine"], json!([]));
}

#[test]
fn a_page_is_cached_but_moderation_and_fresh_reads_are_not() {
    let server = forum();
    let slow = |query: &str| ids(&server.get(&format!("/v1/boards/slow/items{query}")).ok()).concat();
    assert_eq!(slow(""), "54321");
    server.post("/v1/events", json!({"item": 1, "kind": "like", "delta": 9})).ok();
    assert_eq!([slow(""), slow("?fresh=true")], ["54321", "15432"]);

    server.post("/v1/items", json!({"id": 1, "hidden": true})).ok();
    assert_eq!(slow(""), "5432");
    server.delete("/v1/items/4").ok();
    assert_eq!(slow(""), "532");
    server.post("/v1/blocklists/authors", json!({"add": [0]})).ok();
    assert_eq!(slow(""), "53");
    server.post("/v1/blocklists/actors", json!({"add": [3, 4], "purge": true})).ok();
    assert_eq!(slow(""), "35");
}

#[test]
fn an_unchanged_page_is_not_sent_again() {
    let server = forum();
    let tag = server.get("/v1/boards/top/items").header("etag").unwrap().to_owned();
    let client = server.with_header("if-none-match", &tag);
    assert_eq!(client.get("/v1/boards/top/items?fresh=true").status, 304);
    server.patch("/v1/items/1", json!({"title": "Another"})).ok();
    assert_eq!(client.get("/v1/boards/top/items").status, 200);
}

#[test]
fn a_cursor_survives_a_restart() {
    let mut server = forum();
    let first = server.get("/v1/boards/top/items?limit=2").ok();
    server.post("/v1/events", json!({"item": 1, "kind": "like", "delta": 9})).ok();
    server.restart();
    let rest =
        server.get(&format!("/v1/boards/top/items?cursor={}", first["next_cursor"].as_str().unwrap())).ok();
    assert_eq!(
        (ids(&first), ids(&rest), &rest["next_cursor"]),
        (vec!["5", "4"], vec!["1", "3", "2"], &Value::Null)
    );
}

#[test]
fn a_board_is_previewed_saved_explained_and_deleted() {
    let mut server = forum();
    let board = json!({"formula": "weight * like[1h]", "where": "like < 4", "params": {"weight": -2}});
    assert_eq!(ids(&server.post("/v1/preview", board.clone()).ok()), ["1", "2", "3"]);
    assert_refused(server.get("/v1/boards/least/items"), 404, &["least", "hot"]);
    server.put("/v1/boards/least", board).ok();
    server.restart();
    assert_eq!(ids(&server.get("/v1/boards/least/items").ok()), ["1", "2", "3"]);

    let listed = server.get("/v1/boards/least/items/2").ok();
    assert_eq!(
        [&listed["listed"], &listed["rank"], &listed["score"]],
        [&json!(true), &json!(2), &json!(-4.0)]
    );
    assert!(listed["terms"].as_array().unwrap().contains(&json!({"term": "like[1h]", "value": 2.0})));
    assert!(server.get("/v1/boards/least/items/5").ok()["reason"].as_str().unwrap().contains("like < 4"));

    server.delete("/v1/boards/least").ok();
    assert_eq!(server.get("/v1/boards").ok()["boards"].as_array().unwrap().len(), 6);
}

#[test]
fn a_bad_request_says_what_is_wrong() {
    let server = forum();
    assert_refused(server.put("/v1/boards/top", json!({"formula": "like + lik"})), 400, &["column 8", "lik"]);
    assert_refused(server.put("/v1/boards/top", json!({"preset": "top", "size": 0})), 400, &["size"]);
    assert_refused(server.put("/v1/boards/top", json!({"preset": "top", "then": "top"})), 400, &["cycle"]);
    assert_refused(server.put("/v1/boards/slow", json!({"preset": "top"})), 409, &["configuration"]);
    for (query, status, word) in [
        ("cursor=abc", 400, "damaged"),
        ("chanel=c1", 400, "channel"),
        ("limit=-1", 400, "limit"),
        ("limit=1001", 422, "1000"),
    ] {
        assert_refused(server.get(&format!("/v1/boards/top/items?{query}")), status, &[word]);
    }
    assert_eq!(ids(&server.get("/v1/boards/top/items?offset=3").ok()), ["2", "1"]);
    assert!(ids(&server.get(&format!("/v1/boards/top/items?offset={}", u64::MAX)).ok()).is_empty());
}

#[test]
fn a_stream_sends_each_change_and_waits_for_no_other_listener() {
    let mut server = forum();
    let listen = || server.request("GET", "/v1/boards/top/stream").send().unwrap();
    let (_never_read, listener) = (listen(), listen());
    let mut pages = BufReader::new(listener)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.ok()?.strip_prefix("data: ")?).ok());
    assert_eq!(ids(&pages.next().unwrap())[0], "5");
    // These pages are more than the socket of the other listener holds.
    for round in 1..=12 {
        server
            .post(
                "/v1/items",
                json!({"id": 1, "counts": {"like": 10 + round}, "data": "x".repeat(1_000_000)}),
            )
            .ok();
        assert_eq!(pages.next().unwrap()["items"][0]["score"], f64::from(10 + round));
    }
    drop(_never_read);
    assert!(server.stop().success());
    assert!(pages.next().is_none());
}
