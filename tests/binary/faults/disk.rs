//! What the server asks of its disk, and what it does when that is full. These need Linux.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};

use hotlist_testkit::{Client, Hotlist, Reply, program, wait_for, wait_until};
use serde_json::json;
use tempfile::TempDir;

use crate::{BINARY, assert_refused, counts};

/// `kill -9` leaves the page cache alone, so only the order of system calls can show this.
#[test]
fn no_reply_leaves_before_its_sync() {
    let directory = TempDir::new().unwrap();
    let trace = directory.path().join("trace");
    let strace = program("strace");
    let calls = "trace=pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg";
    let under = [strace.to_str().unwrap(), "-Dfy", "-s", "20000", "-e", calls, "-o", trace.to_str().unwrap()];
    let mut server = Hotlist::builder(BINARY).under(under).start();

    // Each write carries a mark, and so does its reply.
    server.put("/v1/queues/q", json!({})).ok();
    let marks: Vec<_> = (0..24).map(|n| format!("~{n}~")).collect();
    std::thread::scope(|scope| {
        for (marks, client) in marks.chunks(6).map(|marks| (marks, server.client())) {
            scope.spawn(move || {
                for mark in marks {
                    client.post("/v1/items", json!({"id": mark.trim_matches('~')})).ok();
                    client
                        .patch(&format!("/v1/items/{}", mark.trim_matches('~')), json!({"author": mark}))
                        .ok();
                }
            });
        }
    });
    server.stop();
    let trace = wait_for("the trace to end", || {
        fs::read_to_string(&trace).ok().filter(|text| text.contains("+++ exited"))
    });

    let (mut written, mut synced, mut answered) = (HashSet::new(), HashSet::new(), HashSet::new());
    // A sync that is under way, by its thread, with what was written before it began.
    let mut syncing = HashMap::new();
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let marked = marks.iter().filter(|mark| call.contains(*mark));
        match (call.trim_start().split('(').next().unwrap(), call.contains("hotlist.db-wal>")) {
            ("pwrite64", true) => written.extend(marked),
            ("fsync" | "fdatasync", true) => drop(syncing.insert(thread, written.clone())),
            _ if call.contains("HTTP/1.1 200") => {
                for mark in marked {
                    assert!(synced.contains(mark), "{mark} was acknowledged before it was synced");
                    answered.insert(mark);
                }
            }
            _ => {}
        }
        if call.ends_with("= 0") {
            synced.extend(syncing.remove(thread).unwrap_or_default());
        }
    }
    assert_eq!(answered.len(), marks.len());
}

fn view(server: &Client) -> Reply {
    server.post("/v1/events", json!({"item": "kept", "kind": "view"}))
}

#[test]
fn a_full_disk_refuses_growth_and_loses_nothing() {
    // The server gets a small disk in a namespace of its own, which we reach through /proc.
    let (disk, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let disk = disk.path().to_str().unwrap();
    let script = r#"mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@""#;
    let under = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk];
    let mut server = Hotlist::builder(BINARY).under(under).args(["--data", disk]).start();
    let disk = format!("/proc/{}/root{disk}", server.pid());
    server.post("/v1/items", json!([{"id": "kept", "title": "Kept"}, {"id": "spam"}])).ok();
    let mut views = 0;
    let mut view_until = |status: u16| {
        wait_for("the status to change", || {
            let reply = view(&server);
            assert!([200, 507].contains(&reply.status), "{}", reply.text);
            views += u64::from(reply.status == 200);
            Some(reply).filter(|reply| reply.status == status)
        })
    };

    // Nearly full: growth is refused, and all else goes on.
    let mut filler = File::create(format!("{disk}/filler")).unwrap();
    io::copy(&mut io::repeat(0).take(50 << 20), &mut filler).unwrap();
    assert_refused(view_until(507), 507, &["disk"]);
    assert!(server.get("/metrics").text.contains("hotlist_full 1\n"));
    server.delete("/v1/items/spam").ok();

    // Quite full: even a small write may fail, but whole, and reads go on.
    io::copy(&mut io::repeat(0), &mut filler).unwrap_err();
    let mut title = "Kept".to_owned();
    wait_until("a write to fail", || {
        let longer = format!("{title}{}", "!".repeat(100));
        let reply = server.patch("/v1/items/kept", json!({"title": longer}));
        assert!([200, 507].contains(&reply.status), "{}", reply.text);
        if reply.status == 200 {
            title = longer;
        }
        reply.status == 507
    });
    assert_eq!(server.get("/v1/boards/new/items?fresh=true").ok()["items"][0]["title"], title);

    filler.set_len(0).unwrap();
    view_until(200);
    assert_eq!(counts(&server, "kept")["view"], views);

    // The disk goes with the process, so its files are taken as a crash would leave them.
    server.pause();
    for name in ["hotlist.db", "hotlist.db-wal"] {
        fs::copy(format!("{disk}/{name}"), copy.path().join(name)).unwrap();
    }
    let server = Hotlist::builder(BINARY).args(["--data", copy.path().to_str().unwrap()]).start();
    let items = server.get("/v1/items?id=kept&id=spam").ok()["items"].take();
    assert_eq!(json!([items[0]["title"], items[0]["counts"]["view"], items[1]]), json!([title, views, null]));
}

#[test]
fn a_second_server_on_one_directory_refuses_to_start() {
    let server = Hotlist::start(BINARY);
    let second = Hotlist::builder(BINARY).args(["--data", server.data().to_str().unwrap()]).try_start();
    assert!(second.err().unwrap().contains("another hotlist process is using this directory"));
    view(&server).ok();
}
