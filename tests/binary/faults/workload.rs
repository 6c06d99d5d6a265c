//! Clients that write, read and lease without pause, and check every answer that they get.
//!
//! Each repeats a request on any node, with one idempotency key, until it is acknowledged. So each
//! knows exactly what the nodes must hold, whatever befalls them.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use hotlist_testkit::{Client, Reply, wait_for, wait_until};
use serde_json::{Value, json};

const WRITERS: usize = 2;
/// The keys of the queue. Message `n` has the body `n` and the key `n % KEYS`.
const KEYS: u64 = 5;
/// How long a client waits for a node that may be frozen.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Workload {
    nodes: Vec<Client>,
    /// The rounds that each writer has finished.
    rounds: [AtomicU64; WRITERS],
    sent: AtomicU64,
    acked: AtomicU64,
    /// For each key, how many of its messages have been leased.
    leased: [AtomicU64; KEYS as usize],
    held: Mutex<HashSet<u64>>,
    checkpointing: AtomicBool,
    stopping: AtomicBool,
    drained: AtomicBool,
    failed: AtomicBool,
}

/// Brings the other threads down with one that panics.
struct Alarm<'a>(&'a Workload);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.failed.fetch_or(thread::panicking(), SeqCst);
    }
}

impl Workload {
    /// Runs the clients for as long as `faults` runs, and then checks what the nodes are left with.
    pub fn run(nodes: Vec<Client>, faults: impl FnOnce(&Self)) {
        let load = &Self { nodes, ..Self::default() };
        load.nodes[0].put("/v1/queues/q", json!({})).ok();
        thread::scope(|scope| {
            let spawn = |client: fn(&Self, usize), index| {
                scope.spawn(move || {
                    let _alarm = Alarm(load);
                    client(load, index);
                })
            };
            let _alarm = Alarm(load);
            let sender = spawn(Self::send, 0);
            (0..WRITERS).for_each(|writer| drop(spawn(Self::write, writer)));
            (0..2).for_each(|consumer| drop(spawn(Self::consume, consumer)));
            spawn(Self::checkpoint, 0);

            load.progress();
            faults(load);
            load.stopping.store(true, SeqCst);
            sender.join().unwrap();
            load.wait("every message", || load.acked.load(SeqCst) == load.sent.load(SeqCst));
            load.drained.store(true, SeqCst);
        });
        load.check_totals();
    }

    /// Waits until every writer has had a whole round acknowledged, and some message too.
    pub fn progress(&self) {
        let counters = || self.rounds.iter().chain([&self.acked]).map(|counter| counter.load(SeqCst));
        let before: Vec<_> = counters().collect();
        self.wait("the clients to get on", || counters().zip(&before).all(|(now, before)| now >= before + 2));
    }

    pub fn wait(&self, what: &str, mut check: impl FnMut() -> bool) {
        wait_until(what, || !self.is_over(&self.failed) && check());
    }

    pub fn is_checkpointing(&self) -> bool {
        self.checkpointing.load(SeqCst)
    }

    fn is_over(&self, flag: &AtomicBool) -> bool {
        assert!(!self.failed.load(SeqCst), "another thread has failed");
        flag.load(SeqCst)
    }

    /// Sends a request to any node, and gives the reply unless the node is away.
    fn ask(&self, method: &str, path: &str, key: &str, body: &Value) -> Option<Reply> {
        self.is_over(&self.failed);
        let request = self.nodes[fastrand::usize(..self.nodes.len())].request(method, path).timeout(TIMEOUT);
        let request =
            if body.is_null() { request } else { request.header("idempotency-key", key).json(body) };
        Reply::of(request).ok().filter(|reply| reply.status != 503)
    }

    fn insist(&self, method: &str, path: &str, key: &str, body: Value) -> Value {
        wait_for(path, || self.ask(method, path, key, &body)).ok()
    }

    /// Each round adds an item, and gives the writer's own a view, a like and a new title.
    fn write(&self, writer: usize) {
        let own = format!("w{writer}");
        for round in (1..).take_while(|_| !self.is_over(&self.stopping)) {
            let (name, title) = (format!("{own}-{round}"), format!("round {round}"));
            let items = json!([{"id": own, "channel": own, "title": title}, {"id": name}]);
            self.insist("POST", "/v1/items", &format!("items {name}"), items);
            let events =
                json!([{"item": own, "kind": "view"}, {"item": own, "kind": "like", "actor": round}]);
            self.insist("POST", "/v1/events", &format!("events {name}"), events);

            let page = self.insist(
                "GET",
                &format!("/v1/boards/top/items?channel={own}&fresh=true"),
                "",
                Value::Null,
            );
            let row = &page["items"][0];
            assert_eq!(
                json!([row["title"], row["counts"]["view"], row["counts"]["like"]]),
                json!([title, round, round])
            );
            self.rounds[writer].store(round, SeqCst);
        }
    }

    fn send(&self, _: usize) {
        while !self.is_over(&self.stopping) {
            let next = self.sent.load(SeqCst);
            let message = json!({"messages": [{"key": next % KEYS, "body": next}]});
            self.insist("POST", "/v1/queues/q/messages", &format!("send {next}"), message);
            self.sent.store(next + 1, SeqCst);
        }
    }

    fn consume(&self, consumer: usize) {
        let mut leases = 0;
        while !self.is_over(&self.drained) {
            // The key stays until it brings a lease, which a request that was given up on may yet take.
            let key = format!("lease {consumer} {leases}");
            let lease = self.insist(
                "POST",
                "/v1/queues/q/lease",
                &key,
                json!({"max": 3, "wait": "100ms", "duration": "1h"}),
            );
            let bodies: Vec<_> = lease["messages"]
                .as_array()
                .unwrap()
                .iter()
                .map(|message| message["body"].as_u64().unwrap())
                .collect();
            if bodies.is_empty() {
                continue;
            }
            for body in &bodies {
                assert!(self.held.lock().unwrap().insert(body % KEYS), "key {} is leased twice", body % KEYS);
                assert_eq!(
                    self.leased[(body % KEYS) as usize].fetch_add(1, SeqCst),
                    body / KEYS,
                    "message {body}"
                );
            }
            // The work, during which the other consumer must not get these keys.
            self.insist("GET", "/v1/boards/hot/items?limit=3", "", Value::Null);
            self.held.lock().unwrap().retain(|key| bodies.iter().all(|body| body % KEYS != *key));
            self.insist("POST", "/v1/queues/q/ack", &format!("ack {key}"), json!({"lease": lease["lease"]}));
            self.acked.fetch_add(bodies.len() as u64, SeqCst);
            leases += 1;
        }
    }

    /// One after every few rounds, so that faults often find one under way.
    fn checkpoint(&self, _: usize) {
        while !self.is_over(&self.stopping) {
            self.checkpointing.store(true, SeqCst);
            let reply = self.ask("POST", "/v1/checkpoint", "", &Value::Null);
            self.checkpointing.store(false, SeqCst);
            reply.filter(|reply| reply.status != 409).map(Reply::ok);
            let round = self.rounds[0].load(SeqCst) + fastrand::u64(..6);
            self.wait("some rounds", || self.stopping.load(SeqCst) || self.rounds[0].load(SeqCst) > round);
        }
    }

    fn check_totals(&self) {
        let (rounds, sent) =
            (self.rounds.iter().map(|rounds| rounds.load(SeqCst)).sum::<u64>(), self.sent.load(SeqCst));
        // Nodes write by themselves now and then, so it may take some tries to catch all at one entry.
        let statuses = wait_for("the nodes to be at one entry", || {
            let status = |node: &Client| {
                Some(node.get("/v1/status?digest=true")).filter(|reply| reply.status != 503).map(Reply::ok)
            };
            let statuses: Vec<_> = self.nodes.iter().map(status).collect::<Option<_>>()?;
            statuses.iter().all(|status| status["seq"] == statuses[0]["seq"]).then_some(statuses)
        });
        assert!(
            statuses.iter().all(|status| status["digest"].as_str().unwrap() == statuses[0]["digest"]),
            "{statuses:?}"
        );
        let total = self.insist("GET", "/v1/boards/new/items?fresh=true", "", Value::Null)["total"].take();
        assert_eq!(total, rounds + WRITERS as u64);
        assert_eq!(self.insist("GET", "/v1/status", "", Value::Null)["events"], 2 * rounds);
        let queue = self.insist("GET", "/v1/queues/q", "", Value::Null);
        assert_eq!(
            json!([queue["waiting"], queue["leased"], queue["totals"]["accepted"], queue["totals"]["acked"]]),
            json!([0, 0, sent, sent])
        );
        println!("{rounds} rounds of writes and {sent} messages");
    }
}
