//! Items and events over HTTP, and what is left of them after a crash.

use std::io::Write;

use hotlist_testkit::Reply;
use serde_json::json;

use crate::{assert_refused, counts, ids, server};

#[test]
fn an_item_changes_field_by_field() {
    let server = server("");
    let data = r#"{"b": 1.50, "a": [12345678901234567890123]}"#;
    let item = format!(
        r#"{{"id": 42, "title": "精酿", "channel": "beer", "attrs": {{"price": 3}}, "data": {data}}}"#
    );
    assert_eq!(server.post_bytes("/v1/items", "application/json", item).ok(), json!({"accepted": 1}));
    server.post("/v1/items", json!([{"id": "42", "author": 7, "attrs": {"stock": 2}}])).ok();

    let reply = server.get("/v1/items/42");
    assert!(reply.text.contains(data), "{}", reply.text);
    let item = reply.ok();
    assert_eq!([&item["id"], &item["title"], &item["author"]], ["42", "精酿", "7"]);
    assert_eq!([&item["channels"], &item["attrs"]], [&json!(["beer"]), &json!({"price": 3.0, "stock": 2.0})]);

    let patched = server.patch("/v1/items/42", json!({"title": null, "featured": true})).ok();
    assert_eq!(
        [&patched["title"], &patched["featured"], &patched["author"]],
        [&json!(null), &json!(true), &json!("7")]
    );
    assert_eq!(ids(&server.get("/v1/items?id=9&id=42").ok()), ["42"]);

    assert_eq!(server.delete("/v1/items/42").ok()["id"], "42");
    assert_refused(server.patch("/v1/items/42", json!({"title": "back"})), 404, &["42"]);
    assert_refused(server.delete("/v1/items/42"), 404, &["42"]);
}

#[test]
fn a_request_with_one_bad_row_changes_nothing() {
    let server = server("");
    server.post("/v1/items", json!({"id": 1})).ok();
    let events = json!([{"item": 1, "kind": "view"}, {"item": 1, "kind": "love"}]);
    assert_refused(server.post("/v1/events", events), 400, &["2", "kind", "love", "favorite"]);
    let zoneless = json!([{"id": 2}, {"id": 3, "published_at": "2026-03-01 09:30:00"}]);
    assert_refused(server.post("/v1/items", zoneless), 400, &["published_at", "timezone"]);
    assert_refused(server.post_bytes("/v1/events", "image/png", "x"), 415, &["image/png"]);
    assert_refused(server.post("/v1/events?mapping=none", json!([])), 400, &["mapping", "none"]);
    assert_eq!(counts(&server, "1")["view"], 0);
    assert_eq!(server.get("/v1/items/2").status, 404);
}

#[test]
fn every_format_and_compression_counts_alike() {
    let server = server(
        "[mappings.app]\ncolumns = { item = 'articleId', kind = 'type', delta = 'add' }\nkinds = { VIEWS = 'view' }",
    );
    server.post("/v1/items", json!({"id": 1})).ok();
    let csv = "item,kind,delta\n1,VIEW,10\n";
    server.post_bytes("/v1/events", "text/csv", csv).ok();
    server
        .post_bytes("/v1/events", "application/x-ndjson", "{\"item\":1,\"kind\":\"view\"}\n".repeat(2))
        .ok();
    server.post("/v1/events?mapping=app", json!({"articleId": 1, "type": "VIEWS", "add": 100})).ok();

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(csv.as_bytes()).unwrap();
    for (coding, body) in
        [("gzip", gzip.finish().unwrap()), ("zstd", zstd::encode_all(csv.as_bytes(), 1).unwrap())]
    {
        let client = server.with_header("content-encoding", coding);
        assert_refused(client.post_bytes("/v1/events", "text/csv", &body[..body.len() - 3]), 400, &["body"]);
        client.post_bytes("/v1/events", "text/csv", body).ok();
    }
    assert_eq!(counts(&server, "1")["view"], 132);
}

#[test]
fn a_repeated_write_is_applied_once_and_gets_the_first_reply() {
    let mut server = server("");
    server.post("/v1/items", json!([{"id": 1}, {"id": 2}])).ok();
    let events = json!([{"item": 1, "kind": "view", "actor": "ann"}, {"item": 1, "kind": "view"}]);
    let first = server.with_header("idempotency-key", "a").post("/v1/events", events.clone()).ok();
    server.post("/v1/blocklists/actors", json!({"add": ["ann"]})).ok();
    server.restart();

    let again = server.with_header("idempotency-key", "a");
    assert_eq!(again.post("/v1/events", events.clone()).ok(), first);
    assert_refused(again.post("/v1/events", json!({"item": 1, "kind": "like"})), 422, &["Idempotency-Key"]);
    assert_eq!(server.post("/v1/events", events).ok(), json!({"accepted": 1, "blocked": 1}));
    assert_eq!(counts(&server, "1")["view"], 3);

    let deleting = server.with_header("idempotency-key", "b");
    assert_eq!([deleting.delete("/v1/items/2").status, deleting.delete("/v1/items/2").status], [200, 204]);
}

#[test]
fn acknowledged_writes_survive_a_kill_with_and_without_checkpoints() {
    let mut server = server("[kinds.share]");
    // Large enough that both the titles and the command are staged.
    let items: String = (0..60_000)
        .map(|n| format!("{n},The title of the post that has the number {n},c{}\n", n % 7))
        .collect();
    server.post_bytes("/v1/items", "text/csv", format!("id,title,channel\n{items}")).ok();
    for round in 1..=4 {
        std::thread::scope(|scope| {
            for actor in 0..8 {
                let client = server.client();
                let events =
                    json!([{"item": 5, "kind": "share"}, {"item": 5, "kind": "like", "actor": actor}]);
                scope.spawn(move || {
                    (0..10).for_each(|_| drop(client.post("/v1/events", events.clone()).ok()))
                });
            }
            if round > 1 {
                server.post("/v1/checkpoint", json!(null)).ok();
            }
        });
        server.restart();
        let item = server.get("/v1/items/5").ok();
        assert_eq!([&item["counts"]["share"], &item["counts"]["like"]], [80 * round, 8]);
        assert_eq!(item["title"], "The title of the post that has the number 5");
    }
    assert_eq!(server.get("/v1/boards/top/items?channel=c5").ok()["total"], 8571);
    assert!(server.stop().success());
}

#[test]
fn a_blocklist_is_loaded_in_bulk_and_answers_exactly() {
    let server = server("");
    let blocked = |id: &str| server.get(&format!("/v1/blocklists/sms/{id}")).ok()["blocked"] == true;
    assert_refused(server.get("/v1/blocklists/sms/1"), 404, &["sms"]);
    let rows: String = (0..200_000).map(|n| format!("+86{n}\n")).collect();
    assert_eq!(
        server.post_bytes("/v1/blocklists/sms", "text/csv", format!("id\n{rows}")).ok()["accepted"],
        200_000
    );
    server.post("/v1/blocklists/sms", json!({"add": [7], "remove": ["+865"]})).ok();
    server.post("/v1/blocklists/sms?remove=true", json!(["+866"])).ok();
    assert_eq!(
        ["+864", "+865", "+866", "+86199999", "+86200000", "7"].map(blocked),
        [true, false, false, true, false, true]
    );

    assert_refused(server.post("/v1/blocklists/sms", json!({"add": [8, 1.5]})), 400, &["add: row 2"]);
    assert_refused(server.post("/v1/blocklists/sms", json!({"add": [8], "purge": true})), 400, &["purge"]);
    assert!(!blocked("8"));
}

#[test]
fn routes_that_do_not_exist_answer_in_json() {
    let server = server("");
    assert_refused(server.get("/v1/nothing"), 404, &["/v1/nothing"]);
    assert_refused(Reply::of(server.request("PUT", "/v1/events")).unwrap(), 405, &["PUT"]);
    assert_refused(server.get("/v1/items/%FF"), 400, &["UTF-8"]);
    assert!(server.get("/metrics").text.contains("hotlist_events_total 0"));
}
