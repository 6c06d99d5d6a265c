//! Clients that cost little, since they share the cores with what they time: bytes built
//! beforehand go out on kept-alive sockets, and replies are only framed and checked.

mod flood;
pub mod http;
mod latencies;
pub mod resp;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use self::flood::Flood;
pub use self::latencies::Latencies;

/// How long a reply may take before the row fails.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A blocking connection that has one request out at a time.
pub struct Socket {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Socket {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).with_context(|| format!("connecting to {address}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { stream, buffer: vec![0; 4096] })
    }

    /// Sends a request, and reads until `is_whole` says that the reply is.
    pub fn exchange(&mut self, request: &[u8], is_whole: impl Fn(&[u8]) -> Result<bool>) -> Result<&[u8]> {
        self.stream.write_all(request)?;
        let mut filled = 0;
        loop {
            if filled == self.buffer.len() {
                self.buffer.resize(2 * filled, 0);
            }
            let read = self.stream.read(&mut self.buffer[filled..])?;
            ensure!(read > 0, "the server closed the connection");
            filled += read;
            if is_whole(&self.buffer[..filled])? {
                return Ok(&self.buffer[..filled]);
            }
        }
    }
}
