//! `hotlist backup` and `hotlist restore`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use assert_cmd::Command;
use hotlist_testkit::{Hotlist, Postgres};
use serde_json::json;
use tempfile::TempDir;

use crate::{BINARY, counts, server};

/// Gives the standard error, as `Err` if the command has failed.
fn hotlist(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(BINARY).args(arguments).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    if output.status.success() { Ok(said) } else { Err(said) }
}

#[test]
fn a_running_server_moves_to_postgres_and_back() {
    let (directory, postgres, first) = (TempDir::new().unwrap(), Postgres::start(), server("[kinds.share]"));
    let path = |name| directory.path().join(name).to_str().unwrap().to_owned();
    let (file, data, url) = (path("backup.db"), path("data"), postgres.url());
    first.post("/v1/items", json!([{"id": 1, "title": "One", "data": {"a": [1]}}, {"id": 2}])).ok();
    first.put("/v1/boards/shared", json!({"formula": "share"})).ok();
    first.put("/v1/queues/q", json!({})).ok();
    first.post("/v1/queues/q/messages", json!({"keys": ["ann"], "body": "hello"})).ok();
    let share =
        || first.post("/v1/events", json!([{"item": 1, "kind": "share"}, {"item": 2, "kind": "share"}])).ok();
    share();

    // Writes, checkpoints and trimming all go on meanwhile.
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                share();
                first.post("/v1/checkpoint", json!({})).ok();
            }
        });
        let outcome = hotlist(&["backup", &file, "--data", first.data().to_str().unwrap()]);
        done.store(true, SeqCst);
        outcome.unwrap();
    });

    let mut shares = None;
    for place in [["--database", &url], ["--data", &data]] {
        let restore = [&["restore", &file][..], &place].concat();
        hotlist(&restore).unwrap();
        assert!(hotlist(&restore).unwrap_err().contains("--overwrite"));

        let server = Hotlist::builder(BINARY).config("[kinds.share]").args(place).start();
        let row = server.get("/v1/boards/shared/items").ok()["items"][0].take();
        assert_eq!(json!([row["title"], row["data"]]), json!(["One", {"a": [1]}]));
        assert_eq!(row["counts"], counts(&server, "2"), "a request is in the backup whole");
        assert!(
            row["score"].as_f64() >= Some(1.0) && *shares.get_or_insert(row["score"].clone()) == row["score"]
        );
        assert_eq!(server.get("/v1/queues/q").ok()["waiting"], 1);

        let backup = [&["backup", &file][..], &place].concat();
        assert!(hotlist(&backup).unwrap_err().contains("--overwrite"));
        hotlist(&[&backup[..], &["--overwrite"]].concat()).unwrap();
    }
}

#[test]
fn data_from_a_newer_version_is_left_alone() {
    let (directory, postgres) = (TempDir::new().unwrap(), Postgres::start());
    let url = postgres.url().replace("postgres@", "postgres:hunter2@");
    let mut server = Hotlist::builder(BINARY).args(["--database", &url]).start();
    server.stop();
    postgres.sql("UPDATE hotlist_store SET format = 3");
    let file = directory.path().join("backup.db");
    for said in
        [server.try_restart(), hotlist(&["backup", file.to_str().unwrap(), "--database", &url]).map(drop)]
    {
        let said = said.unwrap_err();
        assert!(
            said.contains("format 3") && said.contains("newer version") && !said.contains("hunter2"),
            "{said}"
        );
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}
