//! A state that is full, and what must not stay in it.

use std::process::Command;

use hotlist_model::{Duration, Event, Id, ItemPatch, Kind, Timestamp};
use hotlist_node::{Clock, Location, Node, Options};
use hotlist_testkit::{Client, Hotlist, run, wait_for, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_restarts, csv, load, patiently, size, status};
use crate::{BINARY, assert_refused, counts, ids, server};

/// Sends views of ids that were never sent, until the state is full. Gives the number that was taken.
fn fill_with_unsent_ids(server: &Client) -> usize {
    let (mut taken, step) = (0, size(1000, 50_000));
    let refusal = wait_for("the state to be full", || {
        let views = csv("item,kind", taken..taken + step, |id| format!("unsent-{id:0>80},view"));
        let reply = patiently(|| server.post_bytes("/v1/events", "text/csv", views.clone()));
        taken += if reply.status == 200 { step } else { 0 };
        Some(reply).filter(|reply| reply.status != 200)
    });
    assert_refused(refusal, 507, &["retention", "state_bytes"]);
    taken
}

fn small_state() -> String {
    format!("[queues.push]\n[limits]\nstate_bytes = {}", size(2 << 20, 100 << 20))
}

#[test]
fn a_full_state_counts_views_of_its_items_and_takes_undos_hides_and_deletes() {
    let mut server = server(&small_state());
    server.post("/v1/items", json!([{"id": "viewed"}, {"id": "hidden"}, {"id": "deleted"}])).ok();
    server.post("/v1/events", json!({"item": "viewed", "kind": "like", "actor": 1})).ok();
    server.post("/v1/queues/push/messages", json!([{"body": 1}])).ok();
    fill_with_unsent_ids(&server);

    let view = json!({"item": "viewed", "kind": "view", "delta": 5});
    let undos = json!([
        {"item": "viewed", "kind": "like", "actor": 1, "delta": -1}, {"item": "viewed", "kind": "view", "delta": -1},
    ]);
    server.post("/v1/events", view.clone()).ok();
    server.post("/v1/events", undos).ok();
    for growing in
        [json!({"item": "new", "kind": "view"}), json!({"item": "viewed", "kind": "like", "actor": 2})]
    {
        assert_refused(server.post("/v1/events", json!([view, growing])), 507, &["memory"]);
    }
    assert_refused(server.post("/v1/items", json!({"id": "new"})), 507, &["memory"]);
    server.patch("/v1/items/hidden", json!({"hidden": true})).ok();
    server.delete("/v1/items/deleted").ok();
    server.post("/v1/blocklists/actors", json!({"add": ["bot"], "purge": true})).ok();
    let lease = server.post("/v1/queues/push/lease", json!({})).ok();
    assert_eq!(server.post("/v1/queues/push/ack", json!({"lease": lease["lease"]})).ok()["acked"], 1);

    assert_restarts(&mut server);
    let counts = counts(&server, "viewed");
    assert_eq!([&counts["view"], &counts["like"]], [4, 0]);
    assert_eq!(ids(&server.get("/v1/boards/new/items").ok()), ["viewed"]);
}

#[test]
fn ids_that_were_never_sent_are_counted_in_the_status_and_go_with_retention() {
    let mut server = server(&small_state());
    let taken = fill_with_unsent_ids(&server);
    wait_until("the status to count them", || status(&server)["unsent_ids"] == taken);
    assert_eq!(status(&server)["items"], 0);

    server.set_config(&format!("retention = '2s'\n{}", small_state()));
    server.restart();
    wait_until("them to go", || status(&server)["unsent_ids"] == 0);
    wait_until("their memory to be free", || server.post("/v1/items", json!({"id": 1})).status == 200);
}

#[test]
fn a_deleted_item_keeps_no_votes() {
    let mut server = server("");
    server.post("/v1/items", json!({"id": 1})).ok();
    server.delete("/v1/items/1").ok();
    load(&server, "/v1/events", "item,kind,actor", 2000, |actor| format!("1,like,{actor}"));
    // A fresh list holds every event so far.
    server.get("/v1/boards/top/items?fresh=true").ok();
    assert_eq!(status(&server)["votes"], 0);
    assert_restarts(&mut server);
    server.post("/v1/items", json!({"id": 1})).ok();
    assert_eq!(counts(&server, "1")["like"], 0);
}

/// Deletes the items 1 and 2 as of 60 days ago. Item 1 gets its last event 32 days ago, and item 2 30 days ago.
fn delete_long_ago(data: &TempDir, auto_create: bool) {
    let clock = Clock::manual(Timestamp::now() - Duration::days(60));
    let mut options =
        Options { clock: clock.clone(), ..Options::new(Location::Directory(data.path().into())) };
    options.settings.auto_create = auto_create;
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let node = Node::open(options).await.unwrap();
        for id in [1, 2] {
            node.items(vec![ItemPatch::new(id.into())], None).await.unwrap();
            node.items.delete(&id.into(), None).await.unwrap();
        }
        for (id, days) in [(1, 28), (2, 2)] {
            clock.advance(Duration::days(days));
            node.events([Event::new(Id::Int(id), Kind::VIEW)].into_iter().collect(), None).await.unwrap();
        }
        node.close().await;
    });
}

#[test]
fn a_tombstone_goes_31_days_after_its_last_event_but_not_under_auto_create() {
    for auto_create in [false, true] {
        let data = TempDir::new().unwrap();
        delete_long_ago(&data, auto_create);
        let server = Hotlist::builder(BINARY).args(["--data".as_ref(), data.path()]).start();
        // What has run out goes when an entry is logged. An id with no tombstone then counts events again.
        server.post("/v1/items", json!({"id": 3})).ok();
        server.post("/v1/events", json!([{"item": 1, "kind": "view"}, {"item": 2, "kind": "view"}])).ok();
        assert_eq!(ids(&server.get("/v1/boards/new/items?fresh=true").ok()), ["3"]);
        server.post("/v1/items", json!([{"id": 1}, {"id": 2}])).ok();
        assert_eq!(["1", "2"].map(|id| counts(&server, id)["view"].take()), [u8::from(!auto_create), 0]);
    }
}

#[test]
fn a_channel_is_freed_with_its_last_item() {
    let items = size(8, 4000);
    let mut server = server(&format!("[limits]\nchannels = {}", items * 250));
    let channels = |id: usize| (0..250).map(|place| format!("c{id}-{place}")).collect::<Vec<_>>().join("|");
    load(&server, "/v1/items", "id,channels", items, |id| format!("{id},{}", channels(id)));
    let new = json!({"id": "new", "channel": "new"});
    assert_refused(server.post("/v1/items", new.clone()), 422, &["channels"]);

    (0..items).for_each(|id| drop(server.delete(&format!("/v1/items/{id}")).ok()));
    wait_until("a new channel to be taken", || server.post("/v1/items", new.clone()).status == 200);
    assert_restarts(&mut server);
    assert_eq!(server.get("/v1/channels").ok()["channels"], json!(["new"]));
}

#[test]
fn the_author_and_channel_of_a_deleted_item_leave_the_backups() {
    let (server, names) = (server(""), ["author-to-forget", "channel-to-forget"]);
    let backup_holds = || {
        // The log is kept as far back as the older of two checkpoints.
        for _ in 0..2 {
            server.post("/v1/items", json!({"id": 2, "author": "ann"})).ok();
            server.post("/v1/checkpoint", Value::Null).ok();
        }
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("backup.db");
        run(Command::new(BINARY).arg("backup").arg(&file).arg("--data").arg(server.data()));
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        names.map(|name| text.contains(name))
    };
    server.post("/v1/items", json!({"id": 1, "author": names[0], "channel": names[1]})).ok();
    assert_eq!(backup_holds(), [true, true]);
    server.delete("/v1/items/1").ok();
    assert_eq!(backup_holds(), [false, false]);
}
