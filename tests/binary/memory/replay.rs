//! One log gives one state, on any host and in any batches.

use std::fs;
use std::path::Path;

use hotlist_model::{Duration, Timestamp};
use hotlist_testkit::{Hotlist, wait_for};
use serde_json::json;
use tempfile::TempDir;

use super::digest;
use crate::{BINARY, counts, server};

#[test]
fn an_attribute_that_is_first_null_gives_the_same_digest_after_a_restart() {
    let [live, replayed] = wait_for("a restart in which no minute passes", || {
        let mut server = server("");
        for item in [json!({"id": 1, "attrs": {"x": null}}), json!({"id": 2, "attrs": {"x": 1}})] {
            server.post("/v1/items", item).ok();
            // A read makes the server apply each write by itself. A restart applies them together.
            server.get("/v1/boards/new/items?fresh=true").ok();
        }
        let live = digest(&server);
        server.restart();
        Some([live, digest(&server)]).filter(|[live, replayed]| live.0 == replayed.0)
    });
    assert_eq!(live, replayed);
}

/// Writes a TZif file in which Almaty is always this many hours ahead of UTC.
fn set_almaty(zones: &Path, hours: u32) {
    // The counts in the header, which end with one offset and four bytes of abbreviations, and that offset.
    let numbers = [0, 0, 0, 0, 1, 4, hours * 3600].map(u32::to_be_bytes);
    fs::create_dir_all(zones.join("Asia")).unwrap();
    let file = [&b"TZif"[..], &[0; 16], numbers.as_flattened(), b"\0\0ALM\0"].concat();
    fs::write(zones.join("Asia/Almaty"), file).unwrap();
}

#[test]
fn a_host_with_other_zone_rules_replays_the_same_counts() {
    let zones = TempDir::new().unwrap();
    set_almaty(zones.path(), 5);
    let builder = Hotlist::builder(BINARY).env("TZDIR", zones.path().to_str().unwrap());
    let mut server = builder.config("timezone = 'Asia/Almaty'\n[kinds.view]\nonce_per = '1d'").start();

    // Midnight lies between these two views at +05:00, and before both at +06:00.
    let day = Duration::days(1).0;
    let start = Timestamp((Timestamp::now().0 / day - 2) * day);
    let view_twice = |server: &Hotlist, item: &str| {
        let view = |hours| start + Duration::hours(hours) + Duration::minutes(30);
        let views =
            [18, 19].map(|hours| json!({"item": item, "kind": "view", "actor": 1, "at": view(hours)}));
        server.post("/v1/items", json!({"id": item})).ok();
        server.post("/v1/events", json!(views)).ok();
    };
    view_twice(&server, "before");
    assert_eq!(counts(&server, "before")["view"], 2);

    // The new rules are logged at the start, and apply to the events that follow.
    set_almaty(zones.path(), 6);
    server.restart();
    view_twice(&server, "after");
    for hours in [5, 6] {
        assert_eq!(["before", "after"].map(|item| counts(&server, item)["view"].take()), [2, 1]);
        set_almaty(zones.path(), hours);
        server.restart();
    }
}
