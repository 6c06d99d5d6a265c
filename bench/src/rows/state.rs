//! A large state: the memory that it takes, and its checkpoint and recovery.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Target::AtMost;
use super::arrow::CONNECTIONS;
use super::rank::BATCHES;
use super::{Family, Row, Unit, stall};
use crate::bench::Bench;
use crate::peers::redis::Redis;
use crate::server::{ITEM_PARTS, Server, Status, resident_bytes};
use crate::wire::{Flood, Socket, resp};
use crate::workload::{ARROW_ROWS, Format, Workload};

pub const FAMILY: Family =
    Family { rows: &[&STALL, &RESTART, &ITEM_MEMORY, &VOTE_MEMORY, &BUCKET_MEMORY], run };

static STALL: Row = stall::row("stall-checkpoint", "p99 of a one-event write during a checkpoint");
static RESTART: Row =
    Row::new("restart", "Restart after `kill -9`, with 1 M items and 20 M votes", Unit::Seconds)
        .must(AtMost(10.0))
        .goal(AtMost(2.0));
static ITEM_MEMORY: Row =
    Row::new("memory-item", "Memory per item, default boards, history aside", Unit::Bytes)
        .beside("Redis, two sorted sets")
        .must(AtMost(200.0))
        .goal(AtMost(120.0));
static VOTE_MEMORY: Row = Row::new("memory-vote", "Memory per once-per-actor event", Unit::Bytes)
    .must(AtMost(40.0))
    .goal(AtMost(20.0));
static BUCKET_MEMORY: Row =
    Row::new("memory-bucket", "Memory per history bucket", Unit::Bytes).must(AtMost(16.0)).goal(AtMost(8.0));

/// With the votes among the 20 M ordinary events before them, these make 20 M different ones.
const VOTE_BATCHES: usize = 292;

fn run(bench: &Bench) -> Result<()> {
    let mut server = Server::empty(bench, &[])?;
    let empty = Footprint::of(&server)?;
    server.fill()?;
    let (filled, items) = (Footprint::of(&server)?, f64::from(bench.workload.site.items));

    // An item's size is taken once it has counts of every kind.
    let counted = ingest(&server, &server.workload, bench.scaled(BATCHES))?;
    bench.ours(&ITEM_MEMORY, counted.status.bytes(ITEM_PARTS) / items);
    bench.remark(&ITEM_MEMORY, counted.by_rss(&empty, ITEM_PARTS, items));
    let buckets = counted.status.history_buckets as f64;
    bench.ours(&BUCKET_MEMORY, counted.status.bytes(&["history"]) / buckets);
    bench.remark(&BUCKET_MEMORY, counted.by_rss(&filled, &["history"], buckets));

    let mut voting = server.workload.clone();
    voting.votes_only = true;
    let votes_before = server.tally.lock().votes() as f64;
    let voted = ingest(&server, &voting, bench.scaled(VOTE_BATCHES))?;
    let votes = server.tally.lock().votes() as f64;
    bench.ours(&VOTE_MEMORY, voted.status.bytes(&["votes"]) / votes);
    bench.remark(&VOTE_MEMORY, voted.by_rss(&counted, &["votes"], votes - votes_before));

    if bench.wants(&RESTART) {
        server.process.kill();
        let start = Instant::now();
        server.restart()?;
        server.read_boards(&mut server.client()?)?;
        bench.ours(&RESTART, start.elapsed().as_secs_f64());
        bench.remark(
            &RESTART,
            format!("{:.1} M votes; then {}", votes / 1e6, Footprint::of(&server)?.totals()),
        );
    }
    server.check_totals()?;
    if bench.wants(&STALL) {
        stall::measure(bench, &STALL, &server, || server.checkpoint())?;
    }
    drop(server);
    bench.peer(&ITEM_MEMORY, || Ok(sorted_sets(&bench.workload)? / items))
}

fn ingest(server: &Server, workload: &Workload, batches: usize) -> Result<Footprint> {
    server
        .load_from(workload, Format::Arrow, batches, ARROW_ROWS)
        .send(Flood::new(server.address, CONNECTIONS))?;
    Footprint::of(server)
}

/// The memory that a server says it uses, and what the system says.
pub struct Footprint {
    pub status: Status,
    resident: f64,
}

impl Footprint {
    /// Reads the default boards first, since a board that nobody reads takes no memory.
    pub fn of(server: &Server) -> Result<Self> {
        for board in ["hot", "news", "new", "trending", "top"] {
            server.client()?.get_bytes(&format!("/v1/boards/{board}/items?fresh=true"))?;
        }
        Ok(Self { status: server.status()?, resident: resident_bytes(server.process.pid())? })
    }

    /// A check on the server's own figure for `parts`, which grew by `units` since `before`. All of
    /// the process's growth that no other part accounts for is charged to them, buffers and caches too.
    pub fn by_rss(&self, before: &Self, parts: &[&str], units: f64) -> String {
        let charged =
            |Self { status, resident }: &Self| resident - (status.all_bytes() - status.bytes(parts));
        format!("{} by RSS; {}", Unit::Bytes.show((charged(self) - charged(before)) / units), self.totals())
    }

    fn totals(&self) -> String {
        format!(
            "state {}, RSS {}",
            Unit::Bytes.show(self.status.all_bytes()),
            Unit::Bytes.show(self.resident)
        )
    }
}

/// The bytes that Redis takes for every item's score in a list over all, and in its channel's.
fn sorted_sets(workload: &Workload) -> Result<f64> {
    let redis = Redis::start()?;
    redis.ask(&["CONFIG", "SET", "appendonly", "no"])?;
    let used = || -> Result<f64> { Ok(redis.info("used_memory")?.parse()?) };
    let before = used()?;
    let mut socket = Socket::connect(redis.address())?;
    for postings in workload.postings().chunks(1000) {
        let mut pipeline = Vec::new();
        for posting in postings {
            let (id, score) = (workload.item_id(posting.item), posting.published_at.0.to_string());
            resp::push(&mut pipeline, &["ZADD", "hot", &score, &id]);
            resp::push(&mut pipeline, &["ZADD", &format!("hot:{}", posting.channel), &score, &id]);
        }
        socket.exchange(&pipeline, resp::lines(2 * postings.len()))?;
    }
    let members = redis.ask(&["ZCARD", "hot"])?;
    ensure!(members == workload.site.items.to_string(), "the set has {members} members");
    Ok(used()? - before)
}
