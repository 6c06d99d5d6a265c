//! Sources and sinks, against real servers.

mod amqp;
mod forum;
mod jobs;
mod news;
mod outage;
mod rabbitmq;
mod receiver;
mod redis;
mod search;
mod sql_sink;
mod sql_source;
mod sql_tables;
mod tls;
mod webhook;

use std::process::Command;

use hotlist_testkit::{Client, Home, MySql, Postgres, wait_for, wait_until};
use serde_json::Value;

/// What MySQL and PostgreSQL are both put through.
trait Database {
    fn url(&self) -> String;
    fn sql(&self, sql: &str) -> String;
    fn client(&self) -> Command;
    /// Whether a query of `table` is waiting for a lock.
    fn has_waiter(&self, table: &str) -> bool;
    fn stop(&mut self);
    fn restart(&mut self);
}

impl Database for MySql {
    fn url(&self) -> String {
        self.url()
    }
    fn sql(&self, sql: &str) -> String {
        self.sql(sql)
    }
    fn client(&self) -> Command {
        self.client()
    }
    fn has_waiter(&self, table: &str) -> bool {
        let slow = format!("time >= 2 AND info LIKE '%`{table}`%' AND id <> CONNECTION_ID()");
        self.sql(&format!("SELECT COUNT(*) FROM information_schema.processlist WHERE {slow}")) != "0"
    }
    fn stop(&mut self) {
        self.stop();
    }
    fn restart(&mut self) {
        self.restart();
    }
}

impl Database for Postgres {
    fn url(&self) -> String {
        self.url()
    }
    fn sql(&self, sql: &str) -> String {
        self.sql(&sql.replace("DATETIME", "TIMESTAMP"))
    }
    fn client(&self) -> Command {
        self.client()
    }
    fn has_waiter(&self, table: &str) -> bool {
        let waiting = format!("wait_event_type = 'Lock' AND query LIKE '%\"{table}\"%'");
        self.sql(&format!("SELECT COUNT(*) FROM pg_stat_activity WHERE {waiting}")) != "0"
    }
    fn stop(&mut self) {
        self.stop();
    }
    fn restart(&mut self) {
        self.restart();
    }
}

fn job(server: &Client, name: &str) -> Value {
    server.get(&format!("/v1/jobs/{name}")).ok()
}

/// Runs a job, and gives it as it is once the run has ended.
fn attempt(server: &Client, name: &str) -> Value {
    let reply = server.post_bytes(&format!("/v1/jobs/{name}/run?wait=100s"), "application/json", "");
    assert_eq!(reply.status, 200, "{}", reply.text);
    reply.json
}

/// Runs a job that must succeed, and gives the rows that it wrote, missed and set aside.
#[track_caller]
fn run(server: &Client, name: &str) -> [u64; 3] {
    let job = attempt(server, name);
    let run = job["runs"].as_array().unwrap().iter().find(|run| run["status"] != "running").unwrap();
    assert_eq!(run["status"], "ok", "{run}");
    ["written", "missing", "set_aside"].map(|outcome| run["rows"][outcome].as_u64().unwrap())
}

/// Waits until a job is failing, checks that the metrics say so too, and gives its error.
fn failure(server: &Client, name: &str) -> String {
    let error = wait_for("the job to fail", || job(server, name)["error"].as_str().map(String::from));
    let gauge = format!("hotlist_job_failing{{name=\"{name}\"}} 1");
    wait_until("the failure to show in the metrics", || server.get("/metrics").text.contains(&gauge));
    error
}

/// Waits until item 1, which has been sent, has had at least `views`, and gives how many it has.
fn views_reach(server: &Client, views: u64) -> u64 {
    wait_for("the views to be counted", || {
        crate::counts(server, "1")["view"].as_u64().filter(|&n| n >= views)
    })
}

/// A message that adds so many views to item 1. With a large number it marks the end of a test's messages.
fn views(delta: u64) -> String {
    format!(r#"{{"item": 1, "kind": "view", "delta": {delta}}}"#)
}

/// Runs `hotlist check` on a configuration. If it fails, this gives what it printed.
fn check(config: &str) -> Result<(), String> {
    let home = Home::create();
    let mut command = Command::new(crate::BINARY);
    let output =
        command.args(["check", "--config"]).arg(home.write("hotlist.toml", config)).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(()) } else { Err(printed) }
}

/// Asserts that `hotlist check` refuses a configuration, and names `cause`.
#[track_caller]
fn assert_check_fails(config: &str, cause: &str) {
    let printed = check(config).expect_err(cause);
    assert!(printed.contains(cause), "{printed}");
}

const VIEW: &str = r#"{"item": 1, "kind": "view"}"#;
