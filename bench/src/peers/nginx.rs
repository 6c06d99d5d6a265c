//! nginx serving one file, and `wrk`, which times it and hotlist alike.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hotlist_testkit::{Home, Port, Server};

pub struct Nginx(Server);

impl Nginx {
    pub const PATH: &str = "/page.json";

    /// Serves `page` at [`PATH`](Self::PATH), with a worker for each core.
    pub fn start(page: &str) -> Self {
        let (home, port) = (Home::create(), Port::reserve());
        home.write("page.json", page);
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path tmp;"));
        let settings = format!(
            "daemon off; pid nginx.pid; worker_processes auto; events {{}}
            http {{
                access_log off; sendfile off; open_file_cache max=8; keepalive_requests 1000000000;
                default_type application/json; {}
                server {{ listen 127.0.0.1:{} reuseport; root .; }}
            }}",
            temporary.join(" "),
            port.number(),
        );
        let mut command = home.command("nginx");
        command
            .args(["-e", "stderr", "-p"])
            .arg(home.path())
            .arg("-c")
            .arg(home.write("nginx.conf", &settings));
        Self(Server::spawn(home, port, command, "TERM"))
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0.port()).into()
    }
}

/// The replies in a second to 64 connections. With fewer threads than cores, `wrk` would be the limit.
pub fn wrk(address: SocketAddr, path: &str, duration: Duration) -> Result<f64> {
    let (seconds, url) = (duration.as_secs().to_string(), format!("http://{address}{path}"));
    let threads = rayon::current_num_threads().min(64).to_string();
    let report = super::output(Command::new("wrk").args(["-t", &threads, "-c", "64", "-d", &seconds, &url]))?;
    ensure!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "wrk met errors:\n{report}");
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok());
    rate.with_context(|| format!("wrk gave no rate:\n{report}"))
}
