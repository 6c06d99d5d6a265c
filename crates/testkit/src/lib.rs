//! Real servers on loopback ports, for the tests and benchmarks of hotlist.
//!
//! Each has a temporary directory of its own and stops when it is dropped. Every call blocks, and
//! panics with the server's log when something fails. `scripts/test` installs the programs.

mod browser;
mod client;
mod hotlist;
mod mysql;
mod opensearch;
mod postgres;
mod process;
mod proxy;
mod rabbitmq;
mod redis;
mod server;
mod shared;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use client::{Client, Reply};
pub use hotlist::{Hotlist, HotlistBuilder};
pub use mysql::{Flavor, MySql};
pub use opensearch::OpenSearch;
pub use postgres::{PgBouncer, Postgres};
pub use process::{program, run};
pub use proxy::Proxy;
pub use rabbitmq::RabbitMq;
pub use redis::{Redis, RedisCluster};
pub use server::{Home, Port, Server};

/// Generous, since the machine may be busy. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The seeds of a random test: its own `usual` few, unless `HOTLIST_SEEDS` gives a count, such as
/// `10000`, or a range, such as `17..18`.
pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("HOTLIST_SEEDS") else { return 0..usual };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("HOTLIST_SEEDS is a count or a range");
    number(start)..number(end)
}

/// Polls until `check` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(250)),
        );
    }
}

/// Polls until `check` holds.
#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}
