//! Data of format 1, which must open whole. The scripts in `tests/fixtures` had the released version write it.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use hotlist_testkit::{Client, Hotlist, HotlistBuilder, Postgres, run};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BINARY, counts, ids};

const STOPPED: &str = "tests/fixtures/format-1.db.zst";
const KILLED: &str = "tests/fixtures/format-1-killed";
const UPGRADED: &str = "upgraded the data from format 1";

fn unpack(fixture: &str, to: &Path) {
    fs::write(to, zstd::decode_all(File::open(fixture).unwrap()).unwrap()).unwrap();
}

fn stopped_folder() -> TempDir {
    let data = TempDir::new().unwrap();
    unpack(STOPPED, &data.path().join("hotlist.db"));
    data
}

fn killed_folder() -> TempDir {
    let data = TempDir::new().unwrap();
    for name in ["hotlist.db", "hotlist.db-wal"] {
        unpack(&format!("{KILLED}/{name}.zst"), &data.path().join(name));
    }
    data
}

fn data_flag(data: &TempDir) -> [&str; 2] {
    ["--data", data.path().to_str().unwrap()]
}

fn restore(fixture: &str, place: [&str; 2]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    unpack(fixture, file.path());
    run(Command::new(BINARY).arg("restore").arg(file.path()).args(place));
}

/// A server with the file of the one that was killed. Its webhook is not due, so nothing is ever posted.
fn successor(place: [&str; 2]) -> HotlistBuilder {
    let config = fs::read_to_string(format!("{KILLED}/hotlist.toml")).unwrap();
    let port = hotlist_testkit::Port::reserve();
    let url = format!("http://127.0.0.1:{}", port.number());
    Hotlist::builder(BINARY).args(place).config(&config).env("HOOK_URL", &url)
}

#[test]
fn the_folder_of_a_stopped_server_opens_whole_and_is_upgraded_once() {
    let data = stopped_folder();
    let mut server = Hotlist::builder(BINARY).args(data_flag(&data)).start();
    server.restart();
    check_stopped(&server);
    assert_eq!(server.log().matches(UPGRADED).count(), 1);
}

#[test]
fn the_folder_of_a_killed_server_opens_whole() {
    for restarts in [false, true] {
        let data = killed_folder();
        let mut server = successor(data_flag(&data)).start();
        if restarts {
            server.restart();
        }
        check_killed(&server);
    }
}

#[test]
fn an_old_backup_is_restored_to_a_folder_and_to_postgres() {
    let (data, postgres) = (TempDir::new().unwrap(), Postgres::start());
    for place in [data_flag(&data), ["--database", &postgres.url()]] {
        restore(&format!("{KILLED}/backup.db.zst"), place);
        check_killed(&successor(place).start());
    }
}

#[test]
fn this_version_backs_up_a_folder_that_is_not_yet_upgraded() {
    let (old, new, backups) = (killed_folder(), TempDir::new().unwrap(), TempDir::new().unwrap());
    for (command, data) in [("backup", &old), ("restore", &new)] {
        run(Command::new(BINARY).arg(command).arg(backups.path().join("backup.db")).args(data_flag(data)));
    }
    let server = successor(data_flag(&new)).start();
    assert!(server.log().contains(UPGRADED));
    check_killed(&server);
}

#[test]
fn of_two_nodes_that_start_together_one_upgrades_and_then_old_nodes_cannot_write() {
    let postgres = Postgres::start();
    let place = ["--database", &postgres.url()];
    restore(STOPPED, place);
    // An entry begins with its format.
    let old_append = r"DO $$ BEGIN
            INSERT INTO hotlist_log VALUES (1e9, 1, 1, 0, 0, '\x0100');
            DELETE FROM hotlist_log WHERE seq = 1e9;
        EXCEPTION WHEN check_violation THEN CREATE TABLE refused ();
        END $$; SELECT to_regclass('refused') IS NOT NULL";
    assert_eq!(postgres.sql(old_append), "f");

    let builders = [(); 2].map(|()| Hotlist::builder(BINARY).args(place));
    let nodes =
        builders.map(|builder| std::thread::spawn(|| builder.start())).map(|node| node.join().unwrap());
    assert_eq!(nodes.iter().filter(|node| node.log().contains(UPGRADED)).count(), 1);
    check_stopped(&nodes[0]);
    assert_eq!(counts(&nodes[1], "b"), counts(&nodes[0], "b"));
    assert_eq!(nodes[1].get("/v1/queues/b").ok()["leased"], 12_001);
    assert_eq!(postgres.sql(old_append), "t");
}

#[test]
fn the_checks_at_start_come_before_the_upgrade_and_change_nothing() {
    let (data, postgres) = (stopped_folder(), Postgres::start());
    let url = postgres.url();
    restore(STOPPED, ["--database", &url]);
    let contents = || {
        let tables = ["store", "head", "log", "blobs", "blob_bytes", "checkpoints"];
        let rows =
            tables.map(|name| format!("SELECT md5(t::text) FROM hotlist_{name} t")).join(" UNION ALL ");
        postgres.sql(&format!("{rows} UNION ALL SELECT conname FROM pg_constraint ORDER BY 1"))
    };
    let (before, config) = (contents(), tempfile::NamedTempFile::new().unwrap());
    let harmful = "retention = '1s'";
    fs::write(&config, harmful).unwrap();

    for place in [data_flag(&data), ["--database", &url]] {
        let check = || {
            let mut check = Command::new(BINARY);
            check.arg("check").args(place);
            check
        };
        let refusals = [
            Hotlist::builder(BINARY).args(place).config(harmful).try_start().err().expect("it started"),
            String::from_utf8(check().arg("--config").arg(config.path()).output().unwrap().stdout).unwrap(),
        ];
        for refusal in refusals {
            assert!(refusal.contains("would delete") && refusal.contains("--force"), "{refusal}");
        }
        run(&mut check());
    }
    assert_eq!(contents(), before);

    // Format 1 does not say whether it was served with keys, so a server with none may open it.
    for place in [data_flag(&data), ["--database", &url]] {
        let server = Hotlist::builder(BINARY).args(place).start();
        assert!(server.log().contains(UPGRADED), "{}", server.log());
        check_stopped(&server);
    }
}

/// What the killed server was asked, and what it answered.
fn exchanges(name: &str) -> Vec<Value> {
    let text = fs::read_to_string(format!("{KILLED}/{name}.ndjson")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn check_killed(server: &Client) {
    let writes = exchanges("writes");
    for write in &writes {
        let [key, path, body] = ["key", "path", "body"].map(|field| write[field].as_str().unwrap());
        let client = server.with_header("idempotency-key", key);
        let reply = client.post_bytes(path, "application/x-www-form-urlencoded", body).ok();
        match ["lease-acked", "lease-dead", "lease-nacked"].iter().any(|settled| key.starts_with(settled)) {
            true => assert_eq!(reply["messages"], json!([]), "{key}"),
            false => assert_eq!(reply, write["reply"], "{key}"),
        }
    }
    // This also shows that none of those repeats was applied.
    for read in exchanges("reads") {
        let reply = server.get(read["path"].as_str().unwrap()).ok();
        let fields = read["reply"].as_object().unwrap().iter();
        for (field, old) in
            fields.filter(|(field, _)| !["as_of", "oldest_age", "target"].contains(&&field[..]))
        {
            assert_eq!(&reply[field], old, "{field} of {}", read["path"]);
        }
    }

    for queue in ["a", "b"] {
        let post = |route: &str, body| server.post(&format!("/v1/queues/{queue}/{route}"), body).ok();
        let lease = || {
            let messages = post("lease", json!({"max": 10}))["messages"].take();
            Value::from_iter(
                messages.as_array().unwrap().iter().map(|m| json!([m["key"], m["body"], m["attempt"]])),
            )
        };
        let token = |name: &str| {
            let write = writes.iter().find(|write| write["key"] == format!("lease-{name}-{queue}"));
            write.unwrap()["reply"]["lease"].clone()
        };
        // The others are leased, delayed, backing off, or behind one of those.
        assert_eq!(lease(), json!([["3", "fan-out", 1]]));
        assert_eq!(post("ack", json!({"lease": token("open")}))["acked"], 1);
        assert_eq!(post("nack", json!({"lease": token("fan-out"), "delay": "0s"}))["nacked"], 2);
        assert_eq!(post("redrive", json!({}))["redriven"], 1);
        let next = json!([
            ["dead", "dead", 1],
            ["open", "behind open", 1],
            ["1", "fan-out", 2],
            ["2", "fan-out", 2]
        ]);
        assert_eq!(lease(), next);
        assert_eq!(post("messages", json!([{"key": "acked", "dedupe_id": "d"}]))["duplicates"], 1);
    }
}

fn check_stopped(server: &Client) {
    // What is called `a` is in a checkpoint, and what is called `b` in the log after it.
    for round in ["a", "b"] {
        check_items(server, round);
        check_queue(server, round);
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
