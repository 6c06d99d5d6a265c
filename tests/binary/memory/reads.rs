//! Reads that need much memory, or hold it for long.

use std::io::Read;

use hotlist_testkit::{PATIENCE, wait_until};
use serde_json::json;

use super::{assert_restarts, limited, load, patiently, resident_bytes, size, stalled_reader, status};
use crate::ids;

#[test]
fn a_preview_with_a_hundred_decays_of_every_kind_is_answered() {
    let keys =
        "[keys.app]\nscope = 'write'\nsecret = 'app'\n[keys.reader]\nscope = 'read'\nsecret = 'reader'";
    let (mut server, items) = (limited(size(256, 3072)).config(keys).start(), size(80_000, 1_000_000));
    let app = server.with_header("authorization", "Bearer app");
    load(&app, "/v1/items", "id", items, |id| id.to_string());
    for kind in ["view", "like", "dislike", "comment", "favorite"] {
        // Each kind has events on items that are spread over all the slots.
        load(&app, "/v1/events", "item,kind", items / 20, |row| format!("{},{kind}", row * 20));
    }
    app.post("/v1/events", json!({"item": 7, "kind": "view", "delta": 1000})).ok();

    let terms: Vec<_> = (1..=100).map(|hours| format!("decayed(events,{hours}h)")).collect();
    let preview = |server: &hotlist_testkit::Client| {
        let reader = server.with_header("authorization", "Bearer reader");
        let page =
            patiently(|| reader.post("/v1/preview?fresh=true", json!({"formula": terms.join(" + ")}))).ok();
        assert_eq!((ids(&page)[0], &page["total"]), ("7", &json!(items)));
        assert!(
            (page["items"][0]["score"].as_f64().unwrap() - 100_000.0).abs() < 2000.0,
            "{}",
            page["items"][0]
        );
    };
    preview(&server);
    server.restart();
    assert_eq!(status(&server.with_header("authorization", "Bearer reader"))["items"], items);
}

#[test]
fn large_data_is_charged_before_it_is_loaded() {
    let mut server = limited(256).start();
    let data = "x".repeat(1_000_000);
    load(&server, "/v1/items", "id,data", 128, |id| format!("{id},{data}"));
    std::thread::scope(|scope| {
        for first in [0, 32, 64, 96] {
            let ids: Vec<_> = (first..first + 32).map(|id| format!("id={id}")).collect();
            let client = server.client();
            scope.spawn(move || {
                let reply = client.get(&format!("/v1/items?{}", ids.join("&")));
                assert!([429, 507].contains(&reply.status), "{}", reply.status);
            });
        }
    });
    assert_eq!(patiently(|| server.get("/v1/items/0")).ok()["data"], data);
    assert_restarts(&mut server);
}

#[test]
fn clients_that_stop_reading_large_replies_hold_only_what_the_budget_allows() {
    let mut server = limited(size(256, 1024)).start();
    let data = "x".repeat(8000);
    load(&server, "/v1/items", "id,data", 1000, |id| format!("{id},{data}"));
    let batch: Vec<_> = (0..1000).map(|id| format!("id={id}")).collect();
    let paths =
        ["/v1/boards/new/items?limit=1000&fresh=true".into(), format!("/v1/items?{}", batch.join("&"))];

    let mut readers = Vec::new();
    for path in paths.iter().cycle().take(size(40, 80)) {
        readers.push(stalled_reader(&server, path));
        // Readers that come one after another cannot share any work.
        server.get("/v1/boards/new/items?limit=3&fresh=true").ok();
    }
    for reader in &mut readers {
        let mut line = [0; 12];
        reader.set_read_timeout(Some(PATIENCE)).unwrap();
        reader.read_exact(&mut line).unwrap();
        assert!([b"HTTP/1.1 200", b"HTTP/1.1 429"].contains(&&line), "{}", line.escape_ascii());
    }
    server.post("/v1/events", json!({"item": 1, "kind": "view"})).ok();
    server.get("/v1/items/1").ok();

    drop(readers);
    for path in &paths {
        assert_eq!(ids(&patiently(|| server.get(path)).ok()).len(), 1000);
    }
    wait_until("the memory to be given back", || {
        status(&server)["budget"]["reserved"].as_u64() < Some(1 << 20)
    });
    assert_restarts(&mut server);
}

#[test]
fn queries_with_many_excluded_authors_leave_no_memory_behind() {
    let mut server = limited(256).config("[boards.slow]\npreset = 'new'\nrefresh = '1h'").start();
    server.post("/v1/items", json!([{"id": "kept", "author": "ann"}, {"id": "excluded", "author": 0}])).ok();
    // Long names make a key as large as 2,500 short ones do, and are parsed more quickly.
    let (authors, width) = (size(220, 2500), size(250, 4));
    let excluded: String = (1..authors).map(|author| format!("&exclude_author=a{author:0width$}")).collect();
    let read = |request| {
        let path = format!("/v1/boards/slow/items?exclude_author=0&exclude_author=b{request}{excluded}");
        assert_eq!(ids(&server.get(&path).ok()), ["kept"]);
    };
    // The first 200 bring the allocator to its usual size. The keys of the rest come to 30 MB.
    (0..200).for_each(read);
    let before = resident_bytes(&server);
    (200..700).for_each(read);
    let growth = resident_bytes(&server).saturating_sub(before);
    assert!(growth < 15 << 20, "it grew by {growth} bytes");
    assert_restarts(&mut server);
}
