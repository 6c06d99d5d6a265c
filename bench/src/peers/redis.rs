//! Redis, with every write on disk before its reply.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result};
use hotlist_testkit::{Home, Port, Server};

use crate::wire::{Socket, resp};

pub struct Redis(Server);

impl Redis {
    pub fn start() -> Result<Self> {
        let (home, port) = (Home::create(), Port::reserve());
        let mut command = Command::new(super::program("redis", "redis-server")?);
        command.current_dir(home.path()).args(["--bind", "127.0.0.1", "--port", &port.number().to_string()]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        // Snapshots and rewrites of the log would only slow it.
        command.args(["--save", "", "--auto-aof-rewrite-percentage", "0"]);
        Ok(Self(Server::spawn(home, port, command, "KILL")))
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0.port()).into()
    }

    /// Runs a command whose reply is a status or an integer, and returns that.
    pub fn ask(&self, words: &[&str]) -> Result<String> {
        let mut socket = Socket::connect(self.address())?;
        let reply = socket.exchange(&resp::command(words), resp::lines(1))?;
        Ok(str::from_utf8(&reply[1..])?.trim_end().to_owned())
    }

    /// One field of `INFO`, such as `redis_version`.
    pub fn info(&self, field: &str) -> Result<String> {
        let mut socket = Socket::connect(self.address())?;
        let both = [resp::command(&["INFO"]), resp::command(&["PING"])].concat();
        let reply = socket.exchange(&both, |reply| Ok(reply.ends_with(b"+PONG\r\n")))?;
        let value =
            str::from_utf8(reply)?.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.map(str::to_owned).with_context(|| format!("INFO has no {field}"))
    }

    /// Such as "Redis 8.8.0".
    pub fn version(&self) -> Result<String> {
        Ok(format!("Redis {}", self.info("redis_version")?))
    }
}
