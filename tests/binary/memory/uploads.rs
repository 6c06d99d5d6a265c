//! Writes that take far more memory than their size suggests.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::UInt32Array;
use serde_json::{Value, json};

use super::rows::{ARROW, NDJSON, arrow};
use super::{REFUSALS, assert_restarts, csv, in_parts, limited, load, patiently, size, status};
use crate::{assert_refused, server};

#[test]
fn compressed_arrow_is_charged_for_its_rows() {
    let (mut server, rows) = (limited(256).start(), 200_000);
    let send = |client: usize, part: Range<usize>| {
        // A few ids, over and over, come to a few hundred bytes. The last row is the request's own.
        let last = (client * rows + part.end + 100) as u32;
        let ids = part.skip(1).map(|row| row as u32 % 100).chain([last]);
        let body = arrow(vec![("id", Arc::new(UInt32Array::from_iter_values(ids)))]);
        let reply = server.post_bytes("/v1/items", ARROW, body);
        let is_applied = server.get(&format!("/v1/items/{last}")).status == 200;
        assert!(
            if is_applied { reply.status == 200 } else { REFUSALS.contains(&reply.status) },
            "{}",
            reply.text
        );
        reply
    };
    std::thread::scope(|scope| {
        for client in 1..=4 {
            scope.spawn(move || send(client, 0..rows));
        }
    });
    in_parts(0..rows, &mut |part| send(0, part));
    assert_restarts(&mut server);
}

#[test]
fn items_are_charged_for_their_attributes() {
    let mut server = limited(256).start();
    // Two bytes of text become some fifty of memory.
    let names: Vec<_> = (0..200).map(|name| format!("attrs.a{name}")).collect();
    let (header, values) = (format!("id,{}", names.join(",")), ",1".repeat(names.len()));
    let send = |rows: usize| {
        patiently(|| {
            server.post_bytes("/v1/items", "text/csv", csv(&header, 0..rows, |id| format!("{id}{values}")))
        })
    };
    assert_refused(send(20_000), 413, &["channels and attributes", "in parts"]);
    assert_eq!(server.get("/v1/items/0").status, 404);
    send(200).ok();
    assert_restarts(&mut server);
}

#[test]
fn a_patch_of_many_lines_is_refused_before_they_are_decoded() {
    let mut server = limited(192).start();
    server.post("/v1/items", json!({"id": 1, "title": "Old"})).ok();
    let lines = "{\"title\":\"New\"}\n".repeat(400_000);
    let patch = || server.request("PATCH", "/v1/items/1").header("content-type", NDJSON).body(lines.clone());
    assert_refused(patiently(|| hotlist_testkit::Reply::of(patch()).unwrap()), 400, &["one JSON object"]);
    assert_eq!(server.get("/v1/items/1").ok()["title"], "Old");
    assert_restarts(&mut server);
}

#[test]
fn a_large_request_that_was_taken_once_is_taken_again() {
    let mut server = limited(size(256, 1024)).start();
    // The objects within `data` must not be taken for rows.
    let data = Value::from(vec![json!({"a": 1}); size(3000, 12_500)]);
    let text = data.to_string();
    let rows: Vec<_> = (0..500).map(|id| format!(r#"{{"id":{id},"data":{text}}}"#)).collect();
    let rows = format!("[{}]", rows.join(","));
    for _ in 0..3 {
        patiently(|| server.post_bytes("/v1/items", "application/json", rows.clone())).ok();
    }
    assert_restarts(&mut server);
    assert_eq!(server.get("/v1/items/499").ok()["data"], data);
}

/// An attribute is a column with a row for each item of the shard, up to the last that has it.
#[test]
fn attributes_of_a_few_new_items_are_charged_for_the_columns_that_they_grow() {
    let (mut server, items) = (limited(size(256, 1024)).start(), size(150_000, 1_000_000));
    load(&server, "/v1/items", "id", items, |id| id.to_string());
    let header = (0..256).fold("id".to_owned(), |header, name| format!("{header},attrs.a{name}"));
    let send = |ids| {
        let rows = csv(&header, ids, |id| format!("wide-{id}{}", ",1".repeat(256)));
        patiently(|| server.post_bytes("/v1/items", "text/csv", rows.clone()))
    };
    // This many reach most shards.
    let refusal = send(0..200);
    assert!(REFUSALS.contains(&refusal.status) && refusal.text.contains("less"), "{}", refusal.text);
    assert_eq!(status(&server)["items"], items);

    let (taken, refusal) =
        (0..500).map(|id| (id, send(id..id + 1))).find(|(_, reply)| reply.status != 200).unwrap();
    assert_refused(refusal, 507, &["memory"]);
    assert!(taken > 0);
    assert_restarts(&mut server);
    assert_eq!(status(&server)["items"], items + taken);
}

#[test]
fn state_bytes_limits_neither_requests_nor_replies() {
    let (server, data) = (server("[limits]\nstate_bytes = 1_000_000"), "x".repeat(100_000));
    server.post("/v1/items", (0..50).map(|id| json!({"id": id, "data": data})).collect()).ok();
    assert!(server.get("/v1/boards/new/items?limit=50&fresh=true").text.len() > 5_000_000);
    let views = csv("item,kind", 0..200_000, |row| format!("{},view", row % 50));
    assert_eq!(server.post_bytes("/v1/events", "text/csv", views).ok()["accepted"], 200_000);
}
