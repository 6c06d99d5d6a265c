//! What needs no server: settings, and the routes.

use hotlist_testkit::{Hotlist, Port, Redis, wait_until};
use serde_json::json;

use super::{assert_check_fails, attempt, failure, job};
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
fn a_url_parameter_that_would_be_ignored_is_refused() {
    let sql = "type = 'sql', query = 'SELECT 1', every = '1h'";
    let cases = [
        (
            sql,
            "mysql://127.0.0.1:1/app?sslMode=VERIFY_IDENTITY",
            r#"parameter "sslMode"; expected one of ssl-mode"#,
        ),
        (sql, "mysql://127.0.0.1:1/app?ssl-ca=ca.pem", "add `ssl-mode=verify_identity`"),
        (sql, "mysql://127.0.0.1:1/app?charset=latin1", "charset=utf8mb4"),
        (sql, "postgres://127.0.0.1:1/app?ssl=true", r#"parameter "ssl""#),
        (sql, "postgres://127.0.0.1:1/app?sslmode=require&sslrootcert=ca.pem", "add `sslmode=verify-full`"),
        ("type = 'rabbitmq', queue = 'q'", "amqps://127.0.0.1:1?verify=verify_peer", r#"parameter "verify""#),
        ("type = 'redis-list', key = 'k'", "redis://127.0.0.1:1?db=3", r#"parameter "db""#),
    ];
    for (keys, url, cause) in cases {
        assert_check_fails(&format!("sources.in = {{ {keys}, url = '{url}' }}"), cause);
    }
}

#[test]
fn a_quartz_expression_fires_as_in_quartz_or_is_refused_with_the_cause() {
    let config = |cron| {
        format!(
            "sinks.out = {{ type = 'redis', url = 'redis://127.0.0.1:1', board = 'hot', cron = '{cron}' }}"
        )
    };
    let cases = [
        ("0 0 22-2 1 1 ? 2090", ["01-01T00", "01-01T01", "01-01T02", "01-01T22", "01-01T23"]),
        ("0 0 0 1 NOV-FEB ? 2090-2091", ["01-01T00", "02-01T00", "11-01T00", "12-01T00", "01-01T00"]),
        ("0 0 0 L-3 * ? 2090", ["01-28T00", "02-25T00", "03-28T00", "04-27T00", "05-28T00"]),
        ("0 0 0 ? * L 2090", ["01-07T00", "01-14T00", "01-21T00", "01-28T00", "02-04T00"]),
    ];
    for (cron, expected) in cases {
        let firings = job(&server(&config(cron)), "out")["next_firings"].take();
        let firings: Vec<_> =
            firings.as_array().unwrap().iter().map(|at| &at.as_str().unwrap()[5..13]).collect();
        assert_eq!(firings, expected, "{cron}");
    }
    assert_check_fails(&config("0 0 0 31W 3-5 ?"), "APR can lack the day of `31W`");
    assert_check_fails(&config("0 0 0 L-3W * ?"), "neither `W` nor a list");
    assert_check_fails(&config("0 0 0 1 * MON"), "`?` for the other");
}

#[test]
fn a_sink_with_nothing_to_write_still_fails_while_its_server_is_down() {
    let closed = Port::reserve();
    let (at, columns) = (format!("127.0.0.1:{}", closed.number()), "columns = { id = 'id', like = 'n' }");
    let server = server(&format!(
        "sinks.mysql = {{ type = 'sql', url = 'mysql://{at}/app', table = 't', every = '1h', {columns} }}
         sinks.postgres = {{ type = 'sql', url = 'postgres://{at}/app', table = 't', every = '50ms', {columns} }}
         sinks.search = {{ type = 'elasticsearch', url = 'http://{at}', index = 'i', every = '1h', {columns} }}
         sinks.hook = {{ type = 'webhook', url = 'http://{at}', board = 'hot', secret = 'c2VjcmV0', every = '1h' }}"
    ));
    for name in ["mysql", "postgres", "search", "hook"] {
        let job = attempt(&server, name);
        assert!(
            job["last_success_at"].is_null() && job["error"].as_str().unwrap().contains("refused"),
            "{job}"
        );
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
