//! What long work does to small writes.
//!
//! While the work lasts, a one-event write falls due every 2 ms and is timed from then. There are two
//! kinds of row. [`measure`] gives the p99 beside that of an idle server, for work that is routine.
//! [`longest`] gives the longest wait, for the heaviest requests that are legal, which are in the
//! modules below.

pub mod blocklists;
pub mod lists;
pub mod queues;

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Target::{AtMost, PeerPlus};
use super::{Row, Unit};
use crate::bench::Bench;
use crate::server::{Flag, Server, alongside, peak_resident_bytes, reset_peak, resident_bytes};
use crate::wire::{Flood, Latencies, http};

const INTERVAL: Duration = Duration::from_millis(2);
/// A virtual machine may stall its disk while it hands back memory that was freed a few seconds
/// before. In the idle figure, that would flatter the other.
const SETTLING: Duration = Duration::from_secs(8);
/// The probes start this long before a request, and go on this long after its reply.
const MARGIN: Duration = Duration::from_millis(250);
/// A list that no cache can answer, and that holds every write before it.
const FRESH_LIST: &str = "/v1/boards/top/items?fresh=true";
const READ_PAUSE: Duration = Duration::from_millis(50);

pub const fn row(name: &'static str, work: &'static str) -> Row {
    Row::new(name, work, Unit::Seconds).beside("idle").must(PeerPlus(0.1)).goal(PeerPlus(0.02))
}

const fn longest_row(name: &'static str, work: &'static str) -> Row {
    Row::new(name, work, Unit::Seconds).must(AtMost(0.25)).goal(AtMost(0.025))
}

/// Times one-event writes while the server is idle, and then for as long as `work` lasts.
pub fn measure(
    bench: &Bench,
    row: &'static Row,
    server: &Server,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    server.wait_until(|status| !status.checkpointing)?;
    sleep(SETTLING);
    let (address, idle_time) = (server.address, bench.seconds(2));
    let idle = server.timed("idle", || write(address, None, |n| INTERVAL * n < idle_time))?;
    let busy = |working: &Flag| write(address, None, |_| working.is_up());
    let ((), busy) = server.timed(row.name, || alongside(work, busy))?;
    bench.ours(row, busy.p99());
    bench.baseline(row, idle.p99());
    bench.remark(row, busy.to_string());
    Ok(())
}

/// Records the longest wait of a write while `work` lasts, once the server has settled.
fn longest<T>(
    bench: &Bench,
    row: &'static Row,
    server: &Server,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    settle(bench, server)?;
    longest_from_now(bench, row, server, work)
}

/// Lets the work that a row's set-up caused come to an end.
fn settle(bench: &Bench, server: &Server) -> Result<()> {
    server.client()?.get_bytes(FRESH_LIST)?;
    sleep(bench.seconds(3));
    server.wait_until(|status| !status.checkpointing)
}

/// Plain writes, writes with an `Idempotency-Key` and list reads each have a thread and connections
/// of their own, so that one sort cannot hold up another in this program.
fn longest_from_now<T>(
    bench: &Bench,
    row: &'static Row,
    server: &Server,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (address, pid) = (server.address, server.process.pid());
    let writes = |keys| move |working: &Flag| write(address, keys, |_| working.is_up());
    let reads = |working: &Flag| {
        let (mut client, mut latencies) = (server.client()?, Latencies::default());
        while working.is_up() {
            let start = Instant::now();
            client.get_bytes(FRESH_LIST)?;
            latencies.push(start.elapsed());
            sleep(READ_PAUSE);
        }
        Ok(latencies)
    };
    let work = || {
        sleep(MARGIN);
        let start = Instant::now();
        let done = (work()?, start.elapsed().as_secs_f64());
        sleep(MARGIN);
        Ok(done)
    };

    reset_peak(pid)?;
    let before = resident_bytes(pid)?;
    let with_plain = || alongside(work, writes(None));
    let with_keyed = || alongside(with_plain, writes(Some(row.name)));
    let ((((value, seconds), plain), keyed), reads) =
        server.metered(row.name, || alongside(with_keyed, reads))?;
    let growth = Unit::Bytes.show((peak_resident_bytes(pid)? - before).max(0.0));

    bench.ours(row, plain.longest().max(keyed.longest()));
    let [plain, keyed, read, own] =
        [plain.longest(), keyed.longest(), reads.longest(), seconds].map(|time| Unit::Seconds.show(time));
    bench.remark(
        row,
        format!("plain {plain}, with a key {keyed}, a list {read}; it took {own}; RSS +{growth}"),
    );
    Ok(value)
}

/// Sends one-event writes on a schedule. With a `key_prefix`, each has an `Idempotency-Key` of its own.
fn write(address: SocketAddr, key_prefix: Option<&str>, going_on: impl Fn(u32) -> bool) -> Result<Latencies> {
    let event = |n| {
        let plain =
            http::post_json("/v1/events", &format!(r#"{{"item":"probe","kind":"view","actor":"a{n}"}}"#));
        match key_prefix {
            Some(prefix) => http::with_idempotency_key(&plain, &format!("{prefix}-{n}")),
            None => plain,
        }
    };
    let events = (0..).take_while(|&n| n == 0 || going_on(n)).map(event);
    Ok(Flood::new(address, 64).every(INTERVAL).send(events, http::is_whole)?.latencies)
}
