//! Ingest in the background, at half of the top rate.

use std::time::Duration;

use anyhow::Result;

use super::Row;
use super::arrow::{ARROW, CONNECTIONS, FEWER_REQUESTS};
use crate::bench::Bench;
use crate::server::{Flag, Server, alongside};
use crate::wire::Flood;
use crate::workload::{ARROW_ROWS, Format};

pub struct HalfLoad<'a> {
    server: &'a Server<'a>,
    events_a_second: f64,
}

impl<'a> HalfLoad<'a> {
    /// The top rate is that of the Arrow row. If that has not run, it is that of a short burst.
    pub fn new(bench: &Bench, server: &'a Server) -> Result<Self> {
        let burst = || {
            let load = server.load(Format::Arrow, bench.scaled(FEWER_REQUESTS), ARROW_ROWS);
            load.send(Flood::new(server.address, CONNECTIONS))
        };
        Ok(Self::of(bench.latest(&ARROW).map_or_else(burst, Ok)?, server))
    }

    pub fn of(top_rate: f64, server: &'a Server) -> Self {
        Self { server, events_a_second: top_rate / 2.0 }
    }

    /// Runs `probe` beside so long a spell of ingest, during which its flag is up. Returns its result,
    /// and a remark with the rate that the server kept up.
    pub fn run<T: Send>(
        &self,
        row: &Row,
        duration: Duration,
        probe: impl FnOnce(&Flag) -> Result<T> + Send,
    ) -> Result<(T, String)> {
        let interval = Duration::from_secs_f64(ARROW_ROWS as f64 / self.events_a_second);
        // The first goes at once, and the last at the end of the spell.
        let requests = duration.div_duration_f64(interval).ceil() as usize + 1;
        let load = self.server.load(Format::Arrow, requests, ARROW_ROWS);
        let flood = Flood::new(self.server.address, CONNECTIONS).every(interval);
        let (rate, value) = self.server.timed(row.name, || alongside(|| load.send(flood), probe))?;
        Ok((value, format!("under {}", ARROW.unit.show(rate))))
    }
}
