//! Redis, alone or as a cluster.

use std::process::Command;

use crate::{Home, Port, Server, program, run, wait_until};

/// A Redis server. Unless it is told to, it keeps nothing across a restart.
pub struct Redis(Server);

impl Redis {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts it with more arguments, such as `["--appendonly", "yes"]`.
    pub fn start_with(arguments: &[&str]) -> Self {
        let (home, port) = (Home::create(), Port::reserve());
        let mut command = home.command("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--port", &port.number().to_string(), "--save", ""])
            .args(arguments);
        Self(Server::spawn(home, port, command, "KILL"))
    }

    pub fn port(&self) -> u16 {
        self.0.port()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// Runs one command, and returns its reply as `redis-cli` prints it.
    #[track_caller]
    pub fn command(&self, words: &[&str]) -> String {
        run(Command::new(program("redis-cli")).args(["-e", "-u", &self.url()]).args(words))
    }

    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops it if it is running, and starts it on the same port.
    pub fn restart(&mut self) {
        self.0.restart();
    }

    /// Freezes it: connections stay open, and nothing is answered.
    pub fn pause(&mut self) {
        self.0.signal("STOP");
    }

    pub fn resume(&mut self) {
        self.0.signal("CONT");
    }
}

/// A Redis Cluster of three primaries.
pub struct RedisCluster {
    pub nodes: Vec<Redis>,
    _buses: [Port; 3],
}

impl RedisCluster {
    pub fn start() -> Self {
        let buses = [(); 3].map(|()| Port::reserve());
        let mut nodes: Vec<Redis> = Vec::new();
        for (bus, [first, last]) in buses.iter().zip([["0", "5460"], ["5461", "10922"], ["10923", "16383"]]) {
            let node =
                Redis::start_with(&["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()]);
            node.command(&["cluster", "addslotsrange", first, last]);
            for other in &nodes {
                other.command(&[
                    "cluster",
                    "meet",
                    "127.0.0.1",
                    &node.port().to_string(),
                    &bus.number().to_string(),
                ]);
            }
            nodes.push(node);
        }
        let cluster = Self { nodes, _buses: buses };
        cluster.wait_until_ready();
        cluster
    }

    pub fn wait_until_ready(&self) {
        let ready = |node: &Redis| node.command(&["cluster", "info"]).contains("cluster_state:ok");
        wait_until("the Redis Cluster to form", || self.nodes.iter().all(ready));
    }

    /// The URL of one node, which knows of the others.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }
}
