//! `hotlist serve`.

use std::io::{IsTerminal, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hotlist_node::{Location, Node, Options, Store};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::config::Config;

/// Run the server
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Beyond loopback, the configuration must have keys
    #[arg(long, env = "HOTLIST_LISTEN", default_value = "127.0.0.1:7480", value_name = "ADDRESS", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    storage: Storage,
    /// A Redis or Valkey, single or Cluster, in which the nodes share titles and data
    #[arg(long, env = "HOTLIST_REDIS", hide_env_values = true, value_name = "URL")]
    redis: Option<String>,
    /// A TOML file with boards, kinds, keys, queues, sources and sinks. Without it, the stored settings stay
    #[arg(long, env = "HOTLIST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Start even if that deletes many items, or serves without keys what was served with them
    #[arg(long)]
    force: bool,
    /// Make up a lively forum, in a store that is thrown away afterwards
    #[arg(long, env = "HOTLIST_DEMO", conflicts_with_all = ["data", "database"])]
    demo: bool,
    /// How to write the log to standard error. HOTLIST_LOG sets its level
    #[arg(long, env = "HOTLIST_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

/// Where the data is.
#[derive(Clone, clap::Args)]
pub struct Storage {
    /// The directory of the SQLite store [default: hotlist-data]
    #[arg(long, env = "HOTLIST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// A PostgreSQL database, which several nodes may share
    #[arg(
        long,
        env = "HOTLIST_DATABASE",
        hide_env_values = true,
        value_name = "URL",
        conflicts_with = "data"
    )]
    database: Option<String>,
}

impl Storage {
    pub fn is_given(&self) -> bool {
        self.data.is_some() || self.database.is_some()
    }

    pub fn location(self) -> Location {
        let directory = || Location::Directory(self.data.unwrap_or_else(|| "hotlist-data".into()));
        self.database.map_or_else(directory, Location::Url)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()?.next().context("this name has no address")
}

impl Serve {
    pub fn run(self) -> Result<()> {
        start_logging(self.log_format);
        // Each connection takes a file descriptor, and the usual soft limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "the limit on open files could not be raised");
        }
        let config = Config::load(self.config.as_deref())?;
        config.http.keys.check_address(self.listen)?;
        tokio::runtime::Runtime::new()?.block_on(self.serve(config))
    }

    async fn serve(self, config: Config) -> Result<()> {
        let throwaway = self.demo.then(|| tempfile::TempDir::with_prefix("hotlist-demo-")).transpose()?;
        let location = throwaway
            .as_ref()
            .map_or(self.storage.location(), |directory| Location::Directory(directory.path().into()));
        // Not listening meanwhile lets clients and load balancers turn to another node at once.
        Store::wait_for_database(&location).await;
        let listener = listen(self.listen).with_context(|| format!("cannot listen on {}", self.listen))?;
        tracing::info!(%location, "opening the store");
        let options = Options { redis: self.redis, force: self.force, ..config.node_options(location) };
        let node = Node::open(options).await?;
        node.spawn(crate::allocator::return_freed_memory());
        if self.demo {
            crate::demo::start(&node).await?;
        }
        config.connectors.start(&node).await?;

        let closing = closing_on_signal()?;
        // Whoever reads this may have gone, and the server should outlive them.
        writeln!(std::io::stdout(), "hotlist is listening on http://{}", listener.local_addr()?).ok();
        let served = hotlist_http::serve(listener, node.clone(), config.http, closing).await;
        node.close().await;
        tracing::info!("stopped");
        Ok(served?)
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    /// Room for a thousand clients that connect at once, as they do after a restart.
    const BACKLOG: u32 = 4096;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn closing_on_signal() -> Result<CancellationToken> {
    use tokio::signal::unix::{SignalKind, signal};
    let closing = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signal, closing) = (signal(kind)?, closing.clone());
        tokio::spawn(async move {
            signal.recv().await;
            tracing::info!("shutting down");
            closing.cancel();
        });
    }
    Ok(closing)
}

fn start_logging(format: LogFormat) {
    // The RabbitMQ client logs an error for each probe that the broker refuses. A source reports those that matter.
    let filter =
        EnvFilter::try_from_env("HOTLIST_LOG").unwrap_or_else(|_| "error,hotlist=info,lapin=off".into());
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}
