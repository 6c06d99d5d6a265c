//! The commands that talk to a server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use hotlist_testkit::wait_until;
use serde_json::{Value, json};

use super::Desk;
use crate::{counts, server};

#[test]
fn an_import_that_was_killed_is_finished_by_a_rerun_and_equal_chunks_all_count() {
    let server = server("[limits]\nrequest_rows = 100");
    let events = format!("item,kind\n{}", "1,view\n".repeat(20_000));
    let desk = Desk::beside(&server, &[("items.csv", "id,counts.view\n1,5\n"), ("events.csv", &events)]);
    let import = "exec hotlist import --items items.csv --events events.csv";
    let mut first = desk.shell(import).stdout(Stdio::null()).spawn().unwrap();
    wait_until("some events", || server.get("/v1/items/1").json["counts"]["view"].as_i64() > Some(5));
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(desk.printed(import), "items.csv: 1 items imported\nevents.csv: 20,000 events imported\n");
    desk.printed("cat events.csv | hotlist import --events -");
    assert_eq!(counts(&server, "1")["view"], 20_005);
}

#[test]
fn files_that_only_begin_alike_are_no_repeats_nor_are_labelled_ones() {
    let server = server("auto_create = true\n[limits]\nrequest_rows = 1");
    let desk =
        Desk::beside(&server, &[("a.csv", "item,kind\n1,view\n"), ("b.csv", "item,kind\n1,view\n1,view\n")]);
    desk.printed("hotlist import --events a.csv a.csv; hotlist import --events b.csv");
    desk.printed("hotlist import --events a.csv --label again");
    assert_eq!(counts(&server, "1")["view"], 5);
}

#[test]
fn items_can_be_imported_again_to_put_them_back() {
    let server = server("");
    let desk = Desk::beside(&server, &[("old.csv", "id,title\n1,old\n"), ("new.csv", "id,title\n1,new\n")]);
    desk.printed("for version in old new old; do hotlist import --items $version.csv; done");
    assert_eq!(server.get("/v1/items/1").ok()["title"], "old");
}

#[test]
fn an_import_reads_by_the_servers_settings_and_sends_nothing_if_a_row_is_bad() {
    let server = server("timezone = '+08:00'\n[kinds.share]\n[mappings.app]\ncolumns = { item = 'post' }");
    let files = [
        ("items.csv", "id,published_at\n1,2026-03-01 08:00\n"),
        ("good.csv", "post,kind\n1,share\n"),
        ("bad.csv", "post,kind\n1,share\n1,poke\n"),
    ];
    let (desk, import) =
        (Desk::beside(&server, &files), "hotlist import --mapping app --items items.csv --events");
    desk.assert_fails(&format!("{import} good.csv bad.csv"), 1, &["bad.csv, row 3", "poke"]);
    desk.printed(&format!("{import} good.csv --dry-run"));
    assert_eq!(server.get("/v1/items/1").status, 404);
    desk.printed(&format!("{import} good.csv"));
    let item = server.get("/v1/items/1").ok();
    assert_eq!(
        (&item["published_at"], &item["counts"]["share"]),
        (&json!("2026-03-01T00:00:00Z"), &json!(1))
    );
}

#[test]
fn top_and_explain_show_a_list_and_its_reasons_to_those_with_a_key() {
    let mut server = server("[keys.app]\nsecret = 'a-long-enough-secret-for-a-test'\nscope = 'write'");
    let app = server.with_header("authorization", "Bearer a-long-enough-secret-for-a-test");
    app.post(
        "/v1/items",
        json!([{"id": "a/b?", "title": "Stout", "counts": {"like": 3}}, {"id": 2, "hidden": true}]),
    )
    .ok();
    let desk = Desk::beside(&server, &[]);
    desk.assert_fails("hotlist top", 1, &["HOTLIST_KEY"]);
    let printed =
        |command| desk.printed(&format!("HOTLIST_KEY=a-long-enough-secret-for-a-test hotlist {command}"));
    assert!(printed("top top").contains("1      3  a/b?  Stout"));
    let explained = printed("explain 'a/b?' --board top");
    assert!(
        explained.starts_with("a/b? is number 1 on top\n") && explained.contains("3  like"),
        "{explained}"
    );
    assert!(printed("explain 2").contains("hidden"));
    server.kill();
    desk.assert_fails("hotlist top", 1, &["hotlist serve"]);
}

#[test]
fn watching_prints_each_change_and_ends_quietly_with_its_reader() {
    let server = server("");
    let desk = Desk::beside(&server, &[]);
    let mut watcher =
        desk.shell("exec hotlist top new --watch --format json").stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut totals = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["total"].take());
    assert_eq!(totals.next(), Some(json!(0)));
    server.post("/v1/items", json!({"id": 1})).ok();
    assert_eq!(totals.next(), Some(json!(1)));
    drop(totals);
    wait_until("the watcher to end", || {
        server.post("/v1/events", json!({"item": 1, "kind": "view"})).ok();
        watcher.try_wait().unwrap().is_some()
    });
    assert!(watcher.wait().unwrap().success());
}

#[test]
fn the_java_and_python_examples_run() {
    for command in ["java examples/java/Forum.java", "python3 examples/python/forum.py"] {
        let server = server("");
        let command = command.replace("examples", concat!("'", env!("CARGO_MANIFEST_DIR"), "'/examples"));
        let printed = Desk::beside(&server, &[]).printed(&command);
        assert!(printed.contains("Which hops for a first IPA?"), "{command}: {printed}");
        assert_eq!((&counts(&server, "1")["like"], &counts(&server, "1")["view"]), (&json!(2), &json!(1)));
    }
}
