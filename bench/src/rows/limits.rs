//! Input just past each default limit, sent to a server that has 1 GiB of memory.

use std::io::{Read, repeat};
use std::time::Instant;

use anyhow::{Result, ensure};
use hotlist_testkit::Reply;
use serde_json::{Map, Value, json};

use super::Target::AtMost;
use super::{Family, Row, Unit};
use crate::bench::Bench;
use crate::server::Server;
use crate::workload::Format::{self, Csv, Json, Ndjson};

pub const FAMILY: Family = Family { rows: &[&LIMITS], run };

static LIMITS: Row =
    Row::new("limits", "The slowest refusal of a request past a limit", Unit::Seconds).must(AtMost(1.0));

/// The one limit that is lowered, since no request can name as many channels as the default allows.
const CHANNELS: usize = 1_000_000;
const MESSAGES: &str = "POST /v1/queues/q0/messages";
const BLOCKLIST: &str = "POST /v1/blocklists/actors";

struct Request {
    what: &'static str,
    /// The method and the path.
    line: String,
    format: Format,
    coding: &'static str,
    body: Vec<u8>,
}

fn text(what: &'static str, line: &str, format: Format, body: String) -> Request {
    Request { what, line: line.into(), format, coding: "identity", body: body.into() }
}

fn json(what: &'static str, line: &str, body: Value) -> Request {
    text(what, line, Json, body.to_string())
}

fn bomb(what: &'static str, line: &str, format: Format, plain: impl Read) -> Result<Request> {
    Ok(Request { what, line: line.into(), format, coding: "zstd", body: zstd::encode_all(plain, 1)? })
}

fn requests() -> Result<Vec<Request>> {
    let (events, items, preview) = ("POST /v1/events", "POST /v1/items", "POST /v1/preview");
    let (long, rows) = (|bytes: usize| "x".repeat(bytes + 1), |row: &str| row.repeat(1_000_001));
    let names = |count: usize| (0..=count).map(|n| format!("a{n}"));
    let numbered = |count| Map::from_iter(names(count).map(|name| (name, 1.into())));
    let channelled = |id| json!({ "id": id, "channels": Vec::from_iter(id * 256..(id + 1) * 256) });
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth + 1), "]".repeat(depth + 1));
    let ids =
        |header: &str, id: &str, count: usize| format!("{header}\n{}", format!("{id}\n").repeat(count + 1));
    let fan_out = format!("{MESSAGES}?body=1");
    Ok(vec![
        text("a request", events, Csv, long(64 << 20)),
        bomb("a request, inflated", events, Csv, repeat(b'\n').take(2 << 30))?,
        text("events in NDJSON", events, Ndjson, rows("{\"item\":1,\"kind\":\"view\"}\n")),
        text("events in CSV", events, Csv, format!("item,kind\n{}", rows("1,view\n"))),
        text("items in JSON", items, Json, format!("[{}{{\"id\":1}}]", rows("{\"id\":1},"))),
        text("items in CSV", items, Csv, format!("id,title\n{}", rows("1,a\n"))),
        text("messages", MESSAGES, Ndjson, rows("{\"key\":1,\"body\":1}\n")),
        json("an id", items, json!({ "id": long(256) })),
        json("a title", items, json!({ "id": 1, "title": long(16 << 10) })),
        json("data", items, json!({ "id": 1, "data": long(1 << 20) })),
        json("a message", MESSAGES, json!({ "messages": [{ "body": long(1 << 20) }] })),
        text("depth", items, Json, format!(r#"{{"id":1,"data":{}}}"#, nested(100))),
        text("great depth", items, Json, format!(r#"{{"id":1,"data":{}}}"#, nested(10_000_000))),
        text("columns", items, Csv, format!("id,attrs.{}\n", Vec::from_iter(names(1023)).join(",attrs."))),
        json("a formula", preview, json!({ "formula": "1+".repeat(8 << 10) + "1" })),
        json("a deep formula", preview, json!({ "formula": nested(64).replace('[', "(").replace(']', ")") })),
        json("boards", "PUT /v1/boards/more", json!({ "preset": "top" })),
        json("attribute names", items, json!({ "id": 1, "attrs": numbered(256) })),
        json("channels", items, (0..CHANNELS / 256 + 1).map(channelled).collect()),
        json("an item's channels", items, json!({ "id": 1, "channels": Vec::from_iter(names(256)) })),
        json("queues", "PUT /v1/queues/more", json!({})),
        json("a lease's messages", "POST /v1/queues/q0/lease", json!({ "max": 10_001 })),
        json("a lease's length", "POST /v1/queues/q0/lease", json!({ "duration": "721m" })),
        text("a page", "GET /v1/boards/hot/items?limit=1001", Json, String::new()),
        json("delta", events, json!({ "item": 1, "kind": "view", "delta": 1_000_000_000_001_u64 })),
        bomb("a fan-out's bytes", &fan_out, Csv, ids("key", &long(254), 2 << 30 >> 8).as_bytes())?,
        bomb("a fan-out's keys", &fan_out, Csv, ids("key", "7", 100_000_000).as_bytes())?,
        bomb("a blocklist's ids", BLOCKLIST, Csv, ids("id", "7", 100_000_000).as_bytes())?,
        bomb(
            "the same in JSON",
            BLOCKLIST,
            Json,
            format!(r#"{{"add":[{}7]}}"#, "7,".repeat(100_000_000)).as_bytes(),
        )?,
    ])
}

fn run(bench: &Bench) -> Result<()> {
    let boards = (5..256).map(|n| format!("[boards.b{n}]\npreset = 'top'\n"));
    let config: String = boards.chain((0..10_000).map(|n| format!("[queues.q{n}]\n"))).collect();
    let capped = Server::capped(bench, &format!("[limits]\nchannels = {CHANNELS}\n{config}"))?;
    let server = &capped.process;
    let requests = requests()?;
    let (mut slowest, count) = ((0.0, ""), requests.len());
    for Request { what, line, format, coding, body } in requests {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let request = server.request(method, path).header("content-type", format.content_type());
        let start = Instant::now();
        let Reply { status, text, .. } = Reply::of(request.header("content-encoding", coding).body(body))?;
        let seconds = start.elapsed().as_secs_f64();
        // A stream may run out of the memory before it reaches its own limit.
        ensure!([400, 413, 422, 507].contains(&status), "{what}: status {status}: {text}");
        eprintln!("  {what}: {status} in {}: {text:.150}", Unit::Seconds.show(seconds));
        slowest = if seconds > slowest.0 { (seconds, what) } else { slowest };
    }
    bench.ours(&LIMITS, slowest.0);
    bench.remark(&LIMITS, format!("of {count}, that for {}", slowest.1));
    let status = server.get("/v1/status").ok();
    let is_untouched =
        status["items"] == 0 && status["events"] == 0 && server.get("/v1/queues/q0").ok()["waiting"] == 0;
    ensure!(is_untouched, "part of a refused request was applied: {status}");
    Ok(())
}
