//! A long, mixed load, to show what grows with time.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use hotlist_testkit::Hotlist;
use serde_json::json;

use crate::bench::Bench;
use crate::options::Site;
use crate::rows::{Unit, queue};
use crate::server::{self, Flag, ITEM_PARTS, Server, alongside, resident_bytes};
use crate::wire::Flood;
use crate::workload::{Format, Tally, Workload};

/// The load is built and sent in slices of this many seconds, with ten requests in each second.
const SLICE_SECONDS: usize = 10;
/// New items come each minute, and `retention` drops them after this many.
const LIFE_MINUTES: u32 = 4;

#[derive(Args)]
pub struct Soak {
    /// How long to go on
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..=1440))]
    minutes: u32,
    /// Events a second, in Arrow
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(10..=10_000_000))]
    rate: u32,
    /// Keep the same items throughout, so that their votes and history only add up
    #[arg(long)]
    same_items: bool,
}

impl Soak {
    pub fn run(&self, bench: &Bench) -> Result<()> {
        let config = if self.same_items { String::new() } else { format!("retention = '{LIFE_MINUTES}m'") };
        let mut server = Server::adopt(bench, Hotlist::builder(server::binary()?).config(&config).start())?;
        if !self.same_items {
            let site =
                Site { items: (bench.workload.site.items / LIFE_MINUTES).max(1000), ..bench.workload.site };
            server.workload = Workload::new(site, bench.workload.shape);
        }
        server.block_actors()?;
        server.client()?.put("/v1/queues/bench", &json!({}))?;
        println!(
            "| Minute | Events | Live items | Checkpoints | Items | Votes | History | Queues | RSS | Disk |"
        );
        println!("|{}", "---|".repeat(10));
        let start = Instant::now();
        for minute in 1..=self.minutes {
            if !self.same_items {
                server.workload.renew();
                server.tally = Tally::new(&server.workload).into();
            }
            if minute == 1 || !self.same_items {
                server.send_items(Format::Ndjson)?;
            }
            while start.elapsed() < Duration::from_secs(60) * minute {
                let load = server.load(Format::Arrow, 10 * SLICE_SECONDS, self.rate as usize / 10);
                let flood = Flood::new(server.address, 4).every(Duration::from_millis(100));
                server.timed("soak", || {
                    alongside(|| load.send(flood), |loaded| everything_else(&server, loaded))
                })?;
            }
            server.check_totals()?;
            let status = server.status()?;
            let files = server.process.data().read_dir()?;
            let disk = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len() as f64)).sum();
            let parts = [ITEM_PARTS, &["votes"], &["history"], &["queues"]].map(|parts| status.bytes(parts));
            let sizes = parts.into_iter().chain([resident_bytes(server.process.pid())?, disk]);
            let sizes: Vec<_> = sizes.map(|bytes| Unit::Bytes.show(bytes)).collect();
            println!(
                "| {minute} | {} | {} | {} | {} |",
                status.events,
                status.items,
                status.checkpoints,
                sizes.join(" | ")
            );
        }
        println!("\nThe totals were right each minute.");
        Ok(())
    }
}

/// Up to ten times a second: NDJSON, new titles, a thousand messages, and lists that are not cached.
fn everything_else(server: &Server, loaded: &Flag) -> Result<()> {
    let (workload, sends, mut client) = (&server.workload, queue::sends(server, 1), server.client()?);
    while loaded.is_up() {
        server.load(Format::Ndjson, 1, 1000).send(Flood::new(server.address, 1))?;
        let retitle = |_| {
            let id = workload.item_id(fastrand::u32(..workload.site.items));
            json!({ "id": id, "title": format!("Edited, for the {}th time", fastrand::u32(..)) })
        };
        client.post("/v1/items", &(0..100).map(retitle).collect())?;
        queue::round_trip(server, &sends)?;
        let (channel, author) = (fastrand::u32(..workload.channels), fastrand::u32(..workload.authors()));
        client.get_bytes(&format!("/v1/boards/trending/items?channel=c{channel}&offset=30"))?;
        client.get_bytes(&format!("/v1/boards/hot/items?author={author}"))?;
        sleep(Duration::from_millis(100));
    }
    Ok(())
}
