//! Random legal requests of all sorts and sizes, from several clients at once, on 512 MiB.
//!
//! The server may refuse any of them for its size. It must answer each, apply each write whole or not at
//! all, and restart with all that it took. A seed fixes each client's requests, but not how they interleave.

mod reads;
mod writes;

use std::net::TcpStream;

use fastrand::Rng;
use hotlist_testkit::{Client, Reply, seeds};
use serde_json::json;

use super::rows::compress;
use super::{REFUSALS, assert_restarts, limited, patiently, size, status};
use crate::counts;

const CONFIG: &str =
    "[kinds.share]\nonce_per = '1h'\n[kinds.sent]\n[queues.q0]\n[queues.q1]\nmax_attempts = 2";
const CLIENTS: u64 = 4;
const QUEUES: usize = 2;

type Action = fn(&mut User);

const ACTIONS: [Action; 16] = [
    User::plain_items,
    User::wide_items,
    User::large_items,
    User::events,
    User::moderate,
    User::blocklist,
    User::send,
    User::fan_out,
    User::lease,
    User::dead_messages,
    User::checkpoint,
    User::page,
    User::preview,
    User::look_up,
    User::stop_reading,
    User::leave,
];

/// One client, and its record of what the server took.
struct User {
    server: Client,
    random: Rng,
    /// Connections whose replies it does not read.
    stalled: Vec<TcpStream>,
    /// An item for each request of items, and whether it must exist.
    marks: Vec<(String, bool)>,
    /// Each request of events begins and ends with a `sent` event for the item `tally`.
    tally: u64,
    queued: [u64; QUEUES],
}

impl User {
    /// From 1 to `most`, with each order of magnitude as likely as any other, but the largest more so.
    fn up_to(&mut self, most: usize) -> usize {
        (most as f64).powf((self.random.f64() * 1.2).min(1.0)) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// A way to name things by number: as integers, as short text or as long text.
    fn naming(&mut self) -> impl Fn(usize) -> String + use<> {
        let (width, first) =
            (self.pick(&[0, 0, 8, 36, 200]), self.pick(&[0, 0, 1, 2, 3]) * self.up_to(1 << 30));
        move |number| {
            if width == 0 { (first + number).to_string() } else { format!("t{:0width$}", first + number) }
        }
    }

    /// Sends a write, maybe compressed, and maybe twice under one key. Gives the reply if it was taken.
    fn write(&mut self, path: &str, media_type: &str, body: Vec<u8>) -> Option<Reply> {
        // The tests' own gzip is slow in a debug build.
        let coding = self.pick(&["identity", "zstd", if body.len() < 1 << 20 { "gzip" } else { "identity" }]);
        let (mut client, body) =
            (self.server.with_header("content-encoding", coding), compress(coding, body));
        let (key, repeats) = (self.random.u64(..), self.random.u8(..4) == 0);
        if repeats || self.random.bool() {
            client = client.with_header("idempotency-key", &key.to_string());
        }
        let send = || taken(path, client.post_bytes(path, media_type, body.clone()));
        let first = send();
        if repeats { send().or(first) } else { first }
    }

    fn write_json(&mut self, path: &str, body: serde_json::Value) -> Option<Reply> {
        self.write(path, "application/json", body.to_string().into())
    }
}

/// The reply, unless it is a refusal. Since clients race, an item may be gone or a lease may have run out.
fn taken(path: &str, reply: Reply) -> Option<Reply> {
    let is_refusal = REFUSALS.contains(&reply.status) || [404, 409].contains(&reply.status);
    assert!(reply.status < 300 || is_refusal, "{:.200}: {} {}", path, reply.status, reply.text);
    Some(reply).filter(|_| !is_refusal)
}

fn assert_holds_what_it_took(server: &Client, users: &[User]) {
    assert_eq!(counts(server, "tally")["sent"], users.iter().map(|user| user.tally).sum::<u64>());
    for (id, exists) in users.iter().flat_map(|user| &user.marks) {
        let reply = patiently(|| server.get(&format!("/v1/items/{id}")));
        assert_eq!(reply.status, if *exists { 200 } else { 404 }, "{id}");
    }
    for queue in 0..QUEUES {
        let accepted = server.get(&format!("/v1/queues/q{queue}")).ok()["totals"]["accepted"].take();
        assert_eq!(accepted, users.iter().map(|user| user.queued[queue]).sum::<u64>());
    }
}

#[test]
fn random_requests_never_abort_the_server_or_keep_it_from_restarting() {
    for seed in seeds(2) {
        eprintln!("seed {seed}");
        let mut server = limited(512).config(CONFIG).start();
        server.post("/v1/items", json!({"id": "tally"})).ok();
        // Each seed has favourites, so that some fill the state and others the room for requests.
        let mut random = Rng::with_seed(seed);
        let favourites = [(); 3].map(|()| ACTIONS[random.usize(..ACTIONS.len())]);
        let actions = [&ACTIONS[..], &favourites.repeat(5)].concat();

        let run = |client: u64| {
            let mut user = User {
                server: server.client(),
                random: Rng::with_seed(seed * CLIENTS + client),
                stalled: Vec::new(),
                marks: Vec::new(),
                tally: 0,
                queued: [0; QUEUES],
            };
            (0..size(20, 100)).for_each(|_| user.pick(&actions)(&mut user));
            user.stalled.clear();
            user
        };
        let users: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..CLIENTS).map(|client| scope.spawn(move || run(client))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_holds_what_it_took(&server, &users);
        eprintln!("its budget at the end: {}", status(&server)["budget"]);
        assert_restarts(&mut server);
        assert_holds_what_it_took(&server, &users);
    }
}
