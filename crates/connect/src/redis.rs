//! Connections to Redis or Valkey.

use hotlist_model::Error;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client};

use crate::address::Address;
use crate::timeout::{CONNECT, REPLY};

pub const SCHEMES: &[&str] = &["redis", "rediss", "valkey", "valkeys"];

pub struct Redis(Client);

impl Redis {
    pub fn new(address: &Address) -> Result<Self, Error> {
        address.allow_parameters(&["protocol"])?;
        Client::open(address.expose().as_str()).map(Self).map_err(Error::invalid)
    }

    /// A connection that nobody else has, so it may `WATCH`.
    pub async fn connect(&self) -> redis::RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT.into()));
        self.0
            .get_multiplexed_async_connection_with_config(&config.set_response_timeout(Some(REPLY.into())))
            .await
    }
}
