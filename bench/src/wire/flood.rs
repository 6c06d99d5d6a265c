//! Many connections on one thread.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::{Latencies, PATIENCE};

/// Sends requests over connections that each have one out at a time.
#[derive(Clone, Copy)]
pub struct Flood {
    pub address: SocketAddr,
    pub connections: usize,
    /// With an interval, requests fall due on a schedule, and latency runs from then: a stall counts
    /// against every request that it held up. Without one, they go as fast as they are answered.
    pub interval: Option<Duration>,
}

pub struct Sent {
    pub elapsed: Duration,
    /// Only of requests on a schedule.
    pub latencies: Latencies,
}

impl Flood {
    pub fn new(address: SocketAddr, connections: usize) -> Self {
        Self { address, connections, interval: None }
    }

    pub fn every(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    /// Sends all of `requests`. `is_whole` is shown each reply as it grows, and checks it.
    pub fn send(
        self,
        requests: impl IntoIterator<Item = impl AsRef<[u8]>>,
        is_whole: impl Fn(&[u8]) -> Result<bool>,
    ) -> Result<Sent> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let streams =
                try_join_all((0..self.connections).map(|_| TcpStream::connect(self.address))).await?;
            let (requests, taken) = (Mutex::new(requests.into_iter().fuse()), Cell::new(0));
            let latencies = RefCell::new(Latencies::default());
            let start = Instant::now();
            let converse = async |mut stream: TcpStream| {
                stream.set_nodelay(true)?;
                let mut reply = Vec::with_capacity(4096);
                loop {
                    // Only one connection at a time waits for its request to fall due.
                    let mut turn = requests.lock().await;
                    let Some(request) = turn.next() else { return Ok(()) };
                    let due = self.interval.map(|interval| start + interval * taken.get());
                    taken.update(|taken| taken + 1);
                    if let Some(due) = due {
                        tokio::time::sleep_until(due.into()).await;
                    }
                    drop(turn);

                    stream.write_all(request.as_ref()).await?;
                    reply.clear();
                    while reply.is_empty() || !is_whole(&reply)? {
                        ensure!(stream.read_buf(&mut reply).await? > 0, "the server closed the connection");
                    }
                    if let Some(due) = due {
                        latencies.borrow_mut().push(due.elapsed());
                    }
                }
            };
            // One timer for all, since one for each request would show in the small ones.
            let watchdog = async {
                let mut seen = None;
                while seen.replace(taken.get()) != Some(taken.get()) {
                    tokio::time::sleep(PATIENCE).await;
                }
            };
            tokio::select! {
                done = try_join_all(streams.into_iter().map(&converse)) => done?,
                () = watchdog => bail!("no reply in {PATIENCE:?}"),
            };
            Ok(Sent { elapsed: start.elapsed(), latencies: latencies.take() })
        })
    }
}
