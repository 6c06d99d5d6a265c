//! A server with little memory.
//!
//! The right result is always the same. A request succeeds in bounded memory, or is refused with advice
//! that works. Nothing is half applied, the process lives, and a restart finds the same state.
//!
//! Each case and its memory are scaled down together, so that the debug binary takes seconds. With
//! `HOTLIST_FULL_SIZE=1` they run at the size at which they were first seen, which suits a release build.

mod full;
mod queues;
mod random;
mod reads;
mod replay;
mod rows;
mod uploads;

use std::io::Write;
use std::net::TcpStream;
use std::ops::Range;

use hotlist_testkit::{Client, Hotlist, HotlistBuilder, Reply, wait_for};
use serde_json::{Value, json};

use crate::BINARY;

/// The statuses with which a request may be refused for its size.
const REFUSALS: [u16; 4] = [413, 422, 429, 507];

fn size(scaled_down: usize, full: usize) -> usize {
    if std::env::var_os("HOTLIST_FULL_SIZE").is_some() { full } else { scaled_down }
}

/// A server with this many MiB in all. An allocation beyond them aborts it.
pub fn limited(mebibytes: usize) -> HotlistBuilder {
    let builder = Hotlist::builder(BINARY).under(["prlimit".into(), format!("--data={}", mebibytes << 20)]);
    // Each thread's stack counts toward the limit.
    builder.env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2")
}

fn status(server: &Client) -> Value {
    server.get("/v1/status").ok()
}

fn resident_bytes(server: &Hotlist) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
        << 10
}

/// The last log entry, and the digest of the state at it.
fn digest(server: &Client) -> (u64, String) {
    let status = patiently(|| server.get("/v1/status?digest=true")).ok();
    (status["seq"].as_u64().unwrap(), status["digest"].as_str().unwrap().into())
}

/// Kills the server, which must be alive, and starts it: first from its log, and then from a checkpoint.
fn assert_restarts(server: &mut Hotlist) {
    for checkpoints in [false, true] {
        if checkpoints {
            patiently(|| server.post("/v1/checkpoint", json!({}))).ok();
        }
        let before = digest(server);
        server.restart();
        let after = digest(server);
        // An idle server logs the passing of each minute.
        assert!(after == before || after.0 > before.0, "{before:?} became {after:?}");
    }
}

/// Follows the advice of a 429, which is to try again.
fn patiently(mut request: impl FnMut() -> Reply) -> Reply {
    wait_for("a reply other than 429", || Some(request()).filter(|reply| reply.status != 429))
}

/// Sends `rows` in one request, and in halves for as long as a refusal advises that.
fn in_parts(rows: Range<usize>, send: &mut impl FnMut(Range<usize>) -> Reply) {
    let reply = patiently(|| send(rows.clone()));
    if reply.status != 200 {
        let advises_less = ["in parts", "less"].iter().any(|advice| reply.text.contains(advice));
        assert!(
            REFUSALS.contains(&reply.status) && advises_less && rows.len() > 1,
            "{rows:?}: {}",
            reply.text
        );
        let middle = rows.start.midpoint(rows.end);
        in_parts(rows.start..middle, send);
        in_parts(middle..rows.end, send);
    }
}

fn csv(header: &str, rows: Range<usize>, row: impl Fn(usize) -> String) -> String {
    rows.fold(format!("{header}\n"), |text, number| text + &row(number) + "\n")
}

/// Sends CSV rows in requests of an ordinary size, all of which must be taken.
fn load(server: &Client, path: &str, header: &str, rows: usize, row: impl Fn(usize) -> String) {
    let step = ((1 << 20) / row(rows).len()).clamp(1, 10_000);
    for start in (0..rows).step_by(step) {
        let text = csv(header, start..rows.min(start + step), &row);
        patiently(|| server.post_bytes(path, "text/csv", text.clone())).ok();
    }
}

/// Asks for `path`, and reads nothing.
fn stalled_reader(server: &Client, path: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    socket
}
