//! Three nodes at work, while everything around them fails in an order that the seed decides.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use hotlist_testkit::{Hotlist, Port, Postgres, Proxy, Redis, seeds};

use super::workload::Workload;
use crate::BINARY;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    CutInMidCommit,
    Stall,
    FlushRedis,
    StopRedis,
    RestartPostgres,
}

#[test]
fn three_nodes_lose_and_double_nothing() {
    seeds(1).for_each(run);
}

fn run(seed: u64) {
    println!("HOTLIST_SEEDS={seed}..{}", seed + 1);
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut primary, mut redis, hook) = (Postgres::start(), Redis::start(), Hook::start());
    let mut standby = Some(primary.synchronous_standby());
    let ports = [(); 3].map(|()| Port::reserve());
    // Each node has its own way to each database.
    let mut proxies =
        [(); 3].map(|()| [&primary, standby.as_ref().unwrap()].map(|to| Proxy::start(to.port())));
    let config = format!(
        "cache.ttl = '50ms'
        sinks.hook = {{ type = 'webhook', url = 'http://127.0.0.1:{}', board = 'new', secret = 'c2VjcmV0', every = '50ms' }}",
        hook.port
    );
    let mut nodes = [0, 1, 2].map(|node| {
        let database = Postgres::url_at(&proxies[node].each_ref().map(Proxy::port));
        let arguments = ["--database", &database, "--redis", &redis.url()];
        Hotlist::builder(BINARY).port(&ports[node]).config(&config).args(arguments).start()
    });

    use Fault::*;
    let mut faults =
        [Kill, Kill, Pause, Pause, CutInMidCommit, Stall, FlushRedis, StopRedis, RestartPostgres];
    rng.shuffle(&mut faults);
    let fails_over_after = rng.usize(..faults.len());
    // Its port stays reserved, as the nodes will go on trying it.
    let mut _former = None;
    Workload::run(nodes.iter().map(Hotlist::client).collect(), |load| {
        for (step, fault) in faults.into_iter().enumerate() {
            let victim = rng.usize(..3);
            println!("{fault:?}, node {victim}");
            let (node, proxy) = (&mut nodes[victim], &proxies[victim][0]);
            match fault {
                Kill => {
                    node.kill();
                    // Its claim to checkpoint would otherwise take a minute to lapse.
                    primary.sql("UPDATE hotlist_store SET claimed_at = 0");
                    load.progress();
                    node.restart();
                }
                Pause => {
                    node.pause();
                    load.progress();
                    node.resume();
                }
                CutInMidCommit => {
                    for _ in 0..20 {
                        if rng.bool() {
                            proxy.cut_after("COMMIT\0")
                        } else {
                            proxy.cut_before("COMMIT\0")
                        }
                        load.wait("a commit", || !proxy.is_armed());
                    }
                }
                Stall => {
                    proxy.stall();
                    load.progress();
                    proxy.resume();
                }
                FlushRedis => drop(redis.command(&["flushall"])),
                StopRedis => {
                    redis.stop();
                    load.progress();
                    redis.restart();
                }
                RestartPostgres => primary.restart(),
            }
            load.progress();
            if let Some(standby) = standby.take_if(|_| step == fails_over_after) {
                println!("Failover");
                primary.stop();
                standby.promote();
                _former = Some(std::mem::replace(&mut primary, standby));
                proxies.iter_mut().for_each(|ways| ways.reverse());
                load.progress();
            }
        }
        let posts = hook.counts.posts.load(SeqCst);
        load.wait("the job to run again", || hook.counts.posts.load(SeqCst) > posts);
    });
    assert_eq!(hook.counts.overlaps.load(SeqCst), 0, "the job has overlapped itself");
    println!("{} posts of the job", hook.counts.posts.load(SeqCst));
}

/// A webhook's receiver. It takes longer over a post than the job's period, and counts the posts
/// that come meanwhile.
struct Hook {
    port: u16,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    posts: AtomicU64,
    open: AtomicU64,
    overlaps: AtomicU64,
}

impl Hook {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hook = Self { port: listener.local_addr().unwrap().port(), counts: Arc::default() };
        let counts = hook.counts.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let counts = counts.clone();
                thread::spawn(move || counts.answer(stream));
            }
        });
        hook
    }
}

impl Counts {
    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        stream.read_exact(&mut [0])?;
        self.overlaps.fetch_add(self.open.fetch_add(1, SeqCst), SeqCst);
        thread::sleep(Duration::from_millis(100));
        self.open.fetch_sub(1, SeqCst);
        self.posts.fetch_add(1, SeqCst);
        stream.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")?;
        stream.read_to_end(&mut Vec::new()).map(drop)
    }
}
