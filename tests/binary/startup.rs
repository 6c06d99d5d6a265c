//! Starting safely: what a start refuses to lose, and what it finds out about its surroundings.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use hotlist_model::{Change, Duration, Event, Id, ItemPatch, Kind, Timestamp};
use hotlist_node::{Clock, Location, Node, Options};
use hotlist_testkit::{Client, Hotlist, HotlistBuilder, Postgres, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BINARY, assert_refused, counts};

const KEYS: &str = "[keys.app]\nscope = 'admin'\nsecret = 's3cret'";

fn on(data: &TempDir) -> HotlistBuilder {
    Hotlist::builder(BINARY).args(["--data".as_ref(), data.path()])
}

fn on_database(postgres: &Postgres) -> HotlistBuilder {
    Hotlist::builder(BINARY).args(["--database", &postgres.url()])
}

/// What `hotlist check` prints if it fails, given this file and these flags.
fn check_failure(config: &str, flags: [&str; 2]) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config).unwrap();
    let output =
        Command::new(BINARY).arg("check").args(flags).arg("--config").arg(file.path()).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8(output.stdout).unwrap())
}

fn data_flag(data: &TempDir) -> [&str; 2] {
    ["--data", data.path().to_str().unwrap()]
}

/// Both `check` and `serve` must refuse `config`, with all these words.
#[track_caller]
fn assert_start_refused(data: &TempDir, config: &str, words: &[&str]) {
    let refusal = on(data).config(config).try_start().err().expect("the server started");
    for message in [refusal, check_failure(config, data_flag(data)).expect("the check passed")] {
        assert!(words.iter().chain(&["--force"]).all(|word| message.contains(word)), "{message}");
    }
}

/// Sends 100 items, which are from 0 to 99 days and a half old.
fn send_a_hundred_days(server: &Client) {
    let published = |days| Timestamp::now() - Duration::days(days) - Duration::hours(12);
    let items = (0..100).map(|days| json!({"id": days, "published_at": published(days)}));
    server.post("/v1/items", items.collect::<Value>()).ok();
}

fn items(server: &Client) -> Value {
    server.get("/v1/status").ok()["items"].take()
}

#[test]
fn a_retention_that_would_delete_over_a_tenth_of_the_items_needs_force() {
    let data = TempDir::new().unwrap();
    let server = on(&data).config("retention = '150d'").start();
    send_a_hundred_days(&server);
    assert!(check_failure("retention = '5m'", data_flag(&data)).unwrap().contains("100 of the 100 items"));
    drop(server);

    assert_start_refused(
        &data,
        "retention = '5m'",
        &["was 150d", "now 5m", "minutes", "100 of the 100 items"],
    );
    assert_start_refused(&data, "retention = '89d'", &["11 of the 100 items"]);
    assert_eq!(check_failure("retention = '90d'", data_flag(&data)), None);
    assert_eq!(items(&on(&data).start()), 100);

    let server = on(&data).config("retention = '10s'").args(["--force"]).start();
    wait_until("the items to go", || items(&server) == 0);
    assert!(server.log().contains("retention changed from 150d to 10s"), "{}", server.log());
}

#[test]
fn a_first_retention_is_checked_against_the_database_too() {
    let postgres = Postgres::start();
    let (url, config) = (postgres.url(), "retention = '30d'");
    assert_eq!(check_failure(config, ["--database", &url]), None);
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'hotlist%'"), "0");
    let server = on_database(&postgres).start();
    send_a_hundred_days(&server);
    assert!(check_failure(config, ["--database", &url]).unwrap().contains("70 of the 100 items"));
    assert!(on_database(&postgres).config(config).try_start().err().unwrap().contains("was not set"));
    assert_eq!(items(&server), 100);
}

/// Does `write` as a server would have 400 days ago.
fn long_ago(data: &Path, configure: fn(&mut Options), write: impl AsyncFnOnce(&Node, Timestamp)) {
    let then = Timestamp::now() - Duration::days(400);
    let mut options =
        Options { clock: Clock::manual(then), ..Options::new(Location::Directory(data.into())) };
    configure(&mut options);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let node = Node::open(options).await.unwrap();
        write(&node, then).await;
        node.close().await;
    });
}

/// Writes one item under a `retention` of 365 days.
fn write_long_ago(data: &Path) {
    let configure = |options: &mut Options| options.settings.retention = Some(Duration::days(365));
    long_ago(data, configure, async |node, then| {
        let item = ItemPatch { published_at: Change::Set(then), ..ItemPatch::new(1.into()) };
        node.items(vec![item], None).await.unwrap();
    });
}

#[test]
fn turning_auto_create_off_needs_force_if_it_would_delete_the_quiet_items() {
    let data = TempDir::new().unwrap();
    let configure = |options: &mut Options| options.settings.auto_create = true;
    long_ago(data.path(), configure, async |node, _| {
        node.events([Event::new(Id::Int(1), Kind::VIEW)].into_iter().collect(), None).await.unwrap();
    });
    assert_start_refused(&data, "auto_create = false", &["auto_create", "1 of the 1 items"]);
    assert_eq!(items(&on(&data).config("auto_create = true").start()), 1);
}

#[test]
fn a_clock_far_past_the_log_deletes_nothing_without_force() {
    let [data, forced] = [(); 2].map(|()| TempDir::new().unwrap());
    [&data, &forced].into_iter().for_each(|data| write_long_ago(data.path()));
    assert_start_refused(&data, "retention = '365d'", &["400 days past", "1 of the 1 items", "clock"]);
    assert!(on(&data).try_start().err().unwrap().contains("400 days past"));

    // The old retention must not strike in the moment before the new one is logged.
    let server = on(&data).config("retention = '500d'").start();
    server.post("/v1/items", json!({"id": 2})).ok();
    assert_eq!(server.get("/v1/items/1").status, 200);

    let server = on(&forced).args(["--force"]).start();
    wait_until("the item to go", || items(&server) == 0);
}

#[test]
fn a_node_with_no_file_keeps_the_settings_and_one_with_another_file_shows() {
    let postgres = Postgres::start();
    let config = "timezone = 'Asia/Shanghai'\n[kinds.view]\nonce_per = '30d'\n[boards.mine]\npreset = 'top'";
    let first = on_database(&postgres).config(config).start();
    let bare = on_database(&postgres).start();
    let view = json!({"item": 1, "kind": "view", "actor": 7, "at": Timestamp::now() - Duration::minutes(1)});
    first.post("/v1/items", json!({"id": 1})).ok();
    for server in [&first, &bare] {
        server.post("/v1/events", view.clone()).ok();
        server.get("/v1/boards/mine/items?fresh=true").ok();
        assert_eq!(counts(server, "1")["view"], 1);
        assert_eq!(server.get("/v1/status").ok()["problem"], Value::Null);
    }

    let other = on_database(&postgres).config(&config.replace("Shanghai", "Tokyo")).start();
    let change = "timezone changed from Asia/Shanghai to Asia/Tokyo";
    wait_until("all to log the change", || {
        [&first, &bare, &other].iter().all(|node| node.log().contains(change))
    });
    let status = first.get("/v1/status").ok();
    let difference = "timezone is Asia/Shanghai here and Asia/Tokyo in the cluster";
    assert_eq!(status["settings_differences"], json!([difference]));
    assert!(status["problem"].as_str().unwrap().contains(difference));
    assert_eq!(bare.get("/v1/status").ok()["settings_differences"], json!([]));
}

#[test]
fn data_that_was_served_with_keys_is_not_served_without() {
    let data = TempDir::new().unwrap();
    drop(on(&data).config(KEYS).start());
    assert!(on(&data).try_start().err().expect("the server started").contains("served with keys"));
    assert_start_refused(&data, "auto_create = true", &["served with keys"]);
    drop(on(&data).args(["--force"]).start());
    on(&data).start().get("/v1/boards/hot/items").ok();
}

#[test]
fn the_server_waits_for_a_database_that_is_down_but_not_for_a_wrong_url() {
    let mut postgres = Postgres::start();
    let misspelt = Hotlist::builder(BINARY).args(["--database", &format!("{}s", postgres.url())]);
    assert!(misspelt.try_start().err().unwrap().contains("does not exist"));

    let unverified =
        Hotlist::builder(BINARY).args(["--database", &format!("{}?sslMode=verify-full", postgres.url())]);
    assert!(unverified.try_start().err().unwrap().contains("unknown parameter \"sslMode\""));

    postgres.stop();
    let (builder, stand_in) =
        (on_database(&postgres), TcpListener::bind(("127.0.0.1", postgres.port())).unwrap());
    stand_in.set_nonblocking(true).unwrap();
    let starting = std::thread::spawn(|| builder.start());
    for _ in 0..2 {
        wait_until("an attempt to connect", || stand_in.accept().is_ok() || starting.is_finished());
    }
    drop(stand_in);
    postgres.restart();
    let server = starting.join().unwrap();
    server.post("/v1/items", json!({"id": 1})).ok();
    assert!(server.log().contains("waiting for the database"));
}

#[test]
fn writes_work_in_a_database_that_publishes_all_its_tables() {
    let postgres = Postgres::start();
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    let mut server = on_database(&postgres).start();
    for _ in 0..2 {
        server.post("/v1/items", json!({"id": 1, "title": "Published"})).ok();
        assert_eq!(server.post("/v1/checkpoint", json!({})).status, 204);
        // A store of format 1 has its tables like this.
        postgres.sql("ALTER TABLE hotlist_head REPLICA IDENTITY DEFAULT");
        postgres.sql("ALTER TABLE hotlist_store REPLICA IDENTITY DEFAULT");
        server.restart();
    }
}

#[test]
fn a_node_is_not_ready_for_as_long_as_its_writes_fail() {
    let postgres = Postgres::start();
    let server = on_database(&postgres).start();
    postgres.sql("ALTER TABLE hotlist_log ADD CONSTRAINT frozen CHECK (false) NOT VALID");
    assert_refused(server.post("/v1/items", json!({"id": 1})), 503, &["frozen"]);
    assert_refused(server.get("/readyz"), 503, &["frozen"]);
    postgres.sql("ALTER TABLE hotlist_log DROP CONSTRAINT frozen");
    wait_until("the node to be ready with no client's write", || server.get("/readyz").status == 200);
}

#[test]
fn idle_connections_past_the_soft_limit_on_files_lock_nobody_out() {
    assert!(
        rlimit::increase_nofile_limit(4096).unwrap() >= 4096,
        "this test needs a hard limit of 4,096 files"
    );
    let server = Hotlist::builder(BINARY).under(["prlimit", "--nofile=1024:"]).start();
    let address = server.url().trim_start_matches("http://");
    let _idle: Vec<_> = (0..1100).map(|_| TcpStream::connect(address).unwrap()).collect();
    Client::new(server.url()).get("/healthz").ok();
    assert!(!server.log().contains("could not be accepted"));
}

/// Making a real control group takes privileges, so the server is shown the files of one, in a mount
/// namespace of its own. The limit is on the slice above it, and the root has none, as under systemd.
#[test]
fn the_memory_limit_of_a_systemd_unit_is_seen() {
    let root = TempDir::new().unwrap();
    let write = |path: &str, text: &str| fs::write(root.path().join(path), text).unwrap();
    fs::create_dir_all(root.path().join("system.slice/hotlist.service")).unwrap();
    write("cgroup.controllers", "memory\n");
    for (group, limit) in [("system.slice", "67108864\n"), ("system.slice/hotlist.service", "max\n")] {
        write(&format!("{group}/memory.max"), limit);
        write(&format!("{group}/memory.current"), "1048576\n");
        write(&format!("{group}/memory.stat"), "anon 1048576\n");
    }
    write("cgroup", "0::/system.slice/hotlist.service\n");
    write("mountinfo", &format!("30 20 0:26 / {} rw - cgroup2 cgroup2 rw\n", root.path().display()));
    let script = r#"for f in cgroup mountinfo; do mount --bind "$0/$f" /proc/$$/$f || exit; done; exec "$@""#;
    let under = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, root.path().to_str().unwrap()];
    let server = Hotlist::builder(BINARY).under(under).start();

    // These would come to some hundreds of megabytes.
    let mut batches = (0..1000).map(|batch| {
        let ids: String = (0..1000).map(|row| format!("{batch:0>200}-{row}\n")).collect();
        server.post_bytes("/v1/items", "text/csv", format!("id\n{ids}"))
    });
    let refusal = batches.find(|reply| reply.status != 200).expect("all of them fitted");
    // Which refusal comes first depends on how much the allocator holds at that moment.
    assert!([413, 429, 507].contains(&refusal.status) && refusal.text.contains("memory"), "{}", refusal.text);
}
