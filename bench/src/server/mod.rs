//! A `hotlist serve` that holds the site, and knows what its totals must be.

mod ingest;
mod meter;
mod queue;
mod replies;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use hotlist_testkit::{Hotlist, Postgres};
use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::json;

pub use self::ingest::Load;
pub use self::meter::{Meter, peak_resident_bytes, reset_peak, resident_bytes};
pub use self::queue::Queue;
pub use self::replies::{ITEM_PARTS, Page, Receipt, Status};
use crate::bench::Bench;
use crate::wire::http::{self, Client};
use crate::wire::{Flood, PATIENCE};
use crate::workload::{Format, Shape, Tally, Workload};

/// The boards of [`Shape::ManyBoards`] take these in turn.
const PRESETS: [&str; 10] = [
    "community",
    "news",
    "news-today",
    "reddit",
    "hacker-news",
    "lemmy",
    "mastodon",
    "best",
    "trending",
    "top",
];

/// The memory that [`Server::capped`] has.
pub const CAP_BYTES: u64 = 1 << 30;

pub struct Server<'a> {
    pub process: Hotlist,
    pub address: SocketAddr,
    pub workload: Workload,
    /// Of every event that has been built for this server.
    pub tally: Mutex<Tally>,
    meter: &'a Meter,
    batches_built: AtomicUsize,
    boards_read: Vec<String>,
    /// With `--postgres`, the one that was started for it.
    database: Option<Postgres>,
}

/// The `hotlist` beside this program.
pub fn binary() -> Result<PathBuf> {
    let binary = std::env::current_exe()?.with_file_name("hotlist");
    ensure!(binary.exists(), "{} is missing; bench/run builds it", binary.display());
    Ok(binary)
}

impl<'a> Server<'a> {
    /// A server with default settings that holds the bench's items and blocklist.
    pub fn start(bench: &'a Bench) -> Result<Self> {
        let mut server = Self::empty(bench, &[])?;
        server.fill()?;
        Ok(server)
    }

    /// A server that has been sent nothing. Change its `workload` now, if at all.
    pub fn empty(bench: &'a Bench, arguments: &[&str]) -> Result<Self> {
        let database = (bench.is_on_postgres() && arguments.is_empty()).then(Postgres::start);
        let on_database = database.iter().flat_map(|database| ["--database".into(), database.url()]);
        let process = Hotlist::builder(binary()?).args(arguments).args(on_database).try_start();
        Ok(Self { database, ..Self::adopt(bench, process.map_err(|log| anyhow!(log))?)? })
    }

    /// An empty server on SQLite whose allocations fail past [`CAP_BYTES`], after a restart too.
    pub fn capped(bench: &'a Bench, config: &str) -> Result<Self> {
        let capped = Hotlist::builder(binary()?).under(["prlimit", &format!("--data={CAP_BYTES}")]);
        Self::adopt(bench, capped.config(config).try_start().map_err(|log| anyhow!(log))?)
    }

    /// The flags that name its store.
    pub fn store_arguments(&self) -> [OsString; 2] {
        match &self.database {
            Some(database) => ["--database".into(), database.url().into()],
            None => ["--data".into(), self.process.data().into()],
        }
    }

    /// Takes over a server that was started in some other way, such as with a configuration.
    pub fn adopt(bench: &'a Bench, process: Hotlist) -> Result<Self> {
        eprintln!("  hotlist has pid {}", process.pid());
        Ok(Self {
            address: address(&process)?,
            process,
            workload: bench.workload.clone(),
            tally: Mutex::new(Tally::new(&bench.workload)),
            meter: &bench.meter,
            batches_built: AtomicUsize::new(0),
            boards_read: vec!["hot".into(), "news".into()],
            database: None,
        })
    }

    /// Sends the items and the blocklist, and waits for the work that they cause to end.
    pub fn fill(&mut self) -> Result<()> {
        self.send_items(Format::Ndjson)?;
        self.block_actors()?;
        if self.workload.shape == Shape::ManyBoards {
            for (n, preset) in PRESETS.iter().cycle().take(50).enumerate() {
                self.client()?.put(&format!("/v1/boards/board{n}"), &json!({ "preset": preset }))?;
                self.boards_read.push(format!("board{n}"));
            }
        }
        self.read_boards(&mut self.client()?)?;
        self.wait_until(|status| !status.checkpointing)
    }

    /// Says how many went in a second.
    pub fn send_items(&self, format: Format) -> Result<f64> {
        let request = |body: Vec<u8>| http::request("POST", "/v1/items", format.content_type(), &body);
        let requests = self.workload.item_bodies(format).map(request).collect();
        Load { requests, rows: self.workload.site.items as usize, blocked: 0 }
            .send(Flood::new(self.address, 4))
    }

    pub fn block_actors(&self) -> Result<()> {
        self.block("actors", self.workload.blocked_actors().map(u64::from))
    }

    /// Puts the ids with these numbers on a blocklist.
    pub fn block(&self, list: &str, numbers: impl Iterator<Item = u64>) -> Result<()> {
        for numbers in numbers.collect::<Vec<_>>().chunks(200_000) {
            let ids: Vec<_> = numbers.iter().map(|&n| self.workload.naming.text(n)).collect();
            self.client()?.post(&format!("/v1/blocklists/{list}"), &json!({ "add": ids }))?;
        }
        Ok(())
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address)
    }

    pub fn status(&self) -> Result<Status> {
        self.client()?.get("/v1/status")
    }

    pub fn wait_until(&self, holds: impl Fn(&Status) -> bool) -> Result<()> {
        let (mut client, start) = (self.client()?, Instant::now());
        while !holds(&client.get("/v1/status")?) {
            ensure!(start.elapsed() < PATIENCE, "the status did not change as expected in {PATIENCE:?}");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Asks for a checkpoint, and waits until one is complete.
    pub fn checkpoint(&self) -> Result<()> {
        let before = self.status()?.checkpoints;
        self.client()?.post("/v1/checkpoint", &json!({}))?;
        self.wait_until(|status| status.checkpoints > before)
    }

    pub fn read_boards(&self, client: &mut Client) -> Result<()> {
        self.boards_read
            .iter()
            .try_for_each(|board| client.get_bytes(&format!("/v1/boards/{board}/items")).map(drop))
    }

    /// Runs the timed part of a row: under the meter, and with one client reading the boards ten
    /// times a second.
    pub fn timed<T>(&self, row: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let read = |working: &Flag| {
            let mut client = self.client()?;
            while working.is_up() {
                let next = Instant::now() + Duration::from_millis(100);
                self.read_boards(&mut client)?;
                thread::sleep(next.saturating_duration_since(Instant::now()));
            }
            Ok(())
        };
        self.metered(row, || alongside(work, read)).map(|(value, ())| value)
    }

    /// Runs `work` under the meter. An error gains the end of the server's log.
    pub fn metered<T>(&self, row: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.meter.measure(row, self.process.pid(), work);
        let log = || {
            self.process
                .log()
                .lines()
                .rev()
                .take(10)
                .fold(String::new(), |tail, line| format!("\n{line}{tail}"))
        };
        result.map_err(|error| anyhow!("{error:#}\nThe end of hotlist's log:{}", log()))
    }

    /// Starts it again on the same data, after `kill -9`.
    pub fn restart(&mut self) -> Result<()> {
        self.process.try_restart().map_err(|log| anyhow!(log))?;
        self.address = address(&self.process)?;
        Ok(())
    }
}

fn address(process: &Hotlist) -> Result<SocketAddr> {
    Ok(process.url().trim_start_matches("http://").parse()?)
}

/// Up while the main work of [`alongside`] lasts.
pub struct Flag(AtomicBool);

impl Flag {
    pub fn is_up(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Runs `work` on this thread and `side` on another, and waits for both.
pub fn alongside<T, S: Send>(
    work: impl FnOnce() -> Result<T>,
    side: impl FnOnce(&Flag) -> Result<S> + Send,
) -> Result<(T, S)> {
    let working = Flag(AtomicBool::new(true));
    thread::scope(|scope| {
        let side = scope.spawn(|| side(&working));
        let done = work();
        working.0.store(false, Ordering::Relaxed);
        let side = side.join().map_err(|_| anyhow!("a thread panicked"))?;
        Ok((done?, side?))
    })
}
