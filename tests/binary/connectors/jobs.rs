//! What needs no server: settings, and the routes.

use hotlist_testkit::{Hotlist, Port, Redis, wait_until};
use serde_json::json;

use super::{failure, job};
use crate::{BINARY, assert_refused, server};

#[test]
fn a_wrong_setting_stops_start_up_with_its_line_and_cause() {
    let sink = "[sinks.out]\ntype = 'sql'\nurl = 'mysql://app:hunter2@127.0.0.1:1/app'\ntable = 'post'\nevery = '10s'\n\
                columns = { id = 'id', like = 'likes' }";
    let cases = [
        ("'sql'", "'kafka'", 2, "one of sql, elasticsearch, redis, webhook"),
        ("mysql:", "jdbc:mysql:", 3, "starts with mysql://"),
        ("hunter2@", "hunter2#@", 3, "malformed"),
        ("table =", "tabel =", 4, "`tabel`: unknown here"),
        ("table = 'post'", "", 1, "`table`: missing"),
        ("'10s'", "10", 5, "a duration"),
        ("'10s'", "'0s'", 5, "at least"),
        ("every = '10s'", "cron = '0 0 25 * * ?'", 5, "a cron expression"),
        ("every = '10s'", "every = '10s'\ncron = '* * * * *'", 6, "not both"),
        ("every = '10s'", "", 1, "`every`: missing"),
        ("like =", "liek =", 6, "a declared kind"),
        ("like =", "score =", 6, "needs a `board`"),
        ("id = 'id', ", "", 6, "the key"),
        ("'likes' }", "'id' }", 6, "two values"),
        ("'likes' }", "'likes' }\nboard = 'warm'", 7, "warm"),
        (
            sink,
            "[sources.in]\ntype = 'redis-list'\nurl = 'redis://127.0.0.1:1'\nkey = 'k'\nmapping = 'm'",
            5,
            "[mappings.m]",
        ),
        (
            sink,
            "[sinks.w]\ntype = 'webhook'\nurl = 'http://127.0.0.1:1'\nboard = 'hot'\nsecret = 'hunter2!'",
            5,
            "base64",
        ),
    ];
    for (right, wrong, line, cause) in cases {
        let log =
            Hotlist::builder(BINARY).config(&sink.replace(right, wrong)).try_start().err().expect(wrong);
        let fits = log.contains(&format!("line {line}: ")) && log.contains(cause);
        assert!(fits && !log.contains("hunter2"), "{wrong}: {log}");
    }
}

#[test]
fn jobs_show_their_schedules_and_failures_but_no_password() {
    let closed = Port::reserve();
    let at = format!("app:hunter2@127.0.0.1:{}", closed.number());
    let server = server(&format!(
        "timezone = 'Asia/Shanghai'
         sources.db = {{ type = 'sql', url = 'postgres://{at}/app', query = 'SELECT 1', cron = '0 0 1 * * ?' }}
         sources.queue = {{ type = 'rabbitmq', url = 'amqp://{at}', queue = 'q' }}
         sources.list = {{ type = 'redis-list', url = 'redis://{at}', key = 'k' }}
         sinks.db = {{ type = 'sql', url = 'mysql://{at}/app', table = 't', every = '50ms', columns = {{ id = 'id', like = 'n' }} }}
         sinks.search = {{ type = 'elasticsearch', url = 'http://{at}', index = 'i', every = '50ms', columns = {{ like = 'n' }} }}"
    ));
    server.post("/v1/items", json!({"id": 1})).ok();
    for name in ["sources.db", "queue", "list", "sinks.db", "search"] {
        let error = failure(&server, name);
        assert!(error.contains("refused"), "{name}: {error}");
    }
    assert_eq!(server.get("/v1/boards/new/items").ok()["total"], 1);
    assert!(
        !(server.get("/v1/jobs").text + &server.get("/metrics").text + &server.log()).contains("hunter2")
    );

    let nightly = job(&server, "sources.db");
    assert_eq!(nightly["target"], format!("postgres://127.0.0.1:{}", closed.number()));
    assert_eq!(nightly["schedule"], "0 0 1 * * ?");
    let firings = nightly["next_firings"].as_array().unwrap();
    assert!(firings.len() == 5 && firings.iter().all(|at| at.as_str().unwrap().ends_with("T17:00:00Z")));
    let run = |name: &str| server.post_bytes(&format!("/v1/jobs/{name}/run"), "application/json", "");
    assert_eq!(run("sources.db").status, 202);
    assert_refused(run("queue"), 409, &["all the time"]);
    assert_refused(run("nothing"), 404, &["no job"]);
}

#[test]
fn only_an_admin_reads_what_was_set_aside() {
    let redis = Redis::start();
    redis.command(&["RPUSH", "in", "private"]);
    let server = server(&format!(
        "keys.page = {{ secret = 'a-key-that-reads', scope = 'read' }}
         keys.operator = {{ secret = 'a-key-that-rules', scope = 'admin' }}
         sources.in = {{ type = 'redis-list', url = '{}', key = 'in' }}",
        redis.url()
    ));
    let [page, operator] = ["reads", "rules"]
        .map(|key| server.with_header("authorization", &format!("Bearer a-key-that-{key}")));
    wait_until("the message to be set aside", || operator.get("/v1/jobs").text.contains("private"));
    assert!(!page.get("/v1/jobs").ok().to_string().contains("private"));
    assert_eq!(page.post("/v1/jobs/in/run", json!({})).status, 403);
}
