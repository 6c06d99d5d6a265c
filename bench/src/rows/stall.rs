//! What long work does to small writes.

use std::time::Duration;

use anyhow::Result;

use super::Target::PeerPlus;
use super::{Row, Unit};
use crate::bench::Bench;
use crate::server::{Server, alongside};
use crate::wire::{Flood, Latencies, http};

const INTERVAL: Duration = Duration::from_millis(2);
/// A virtual machine may stall its disk while it hands back memory that was freed a few seconds
/// before. In the idle figure, that would flatter the other.
const SETTLING: Duration = Duration::from_secs(8);

pub const fn row(name: &'static str, work: &'static str) -> Row {
    Row::new(name, work, Unit::Seconds).beside("idle").must(PeerPlus(0.1)).goal(PeerPlus(0.02))
}

/// Times one-event writes while the server is idle, and then for as long as `work` lasts.
pub fn measure(
    bench: &Bench,
    row: &'static Row,
    server: &Server,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let write = |going_on: &dyn Fn(u32) -> bool| -> Result<Latencies> {
        let event =
            |n| http::post_json("/v1/events", &format!(r#"{{"item":"probe","kind":"view","actor":"a{n}"}}"#));
        let events = (0..).take_while(|&n| n == 0 || going_on(n)).map(event);
        Ok(Flood::new(server.address, 64).every(INTERVAL).send(events, http::is_whole)?.latencies)
    };
    server.wait_until(|status| !status.checkpointing)?;
    std::thread::sleep(SETTLING);
    let idle_time = bench.seconds(2);
    let idle = server.timed("idle", || write(&|n| INTERVAL * n < idle_time))?;
    let ((), busy) = server.timed(row.name, || alongside(work, |working| write(&|_| working.is_up())))?;
    bench.ours(row, busy.p99());
    bench.baseline(row, idle.p99());
    bench.remark(row, busy.to_string());
    Ok(())
}
