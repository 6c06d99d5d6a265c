//! Connections to RabbitMQ.

use anyhow::Result;
use hotlist_model::Error;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties, ErrorKind};

use crate::address::Address;
use crate::timeout::{CONNECT, within};

const PARAMETERS: &[&str] =
    &["heartbeat", "connection_timeout", "frame_max", "channel_max", "auth_mechanism"];
/// With the broker's own 60, a dead connection would go unnoticed for minutes.
const HEARTBEAT_SECONDS: u16 = 15;

pub struct Broker(AMQPUri);

impl Broker {
    pub fn new(address: &Address) -> Result<Self, Error> {
        address.allow_parameters(PARAMETERS)?;
        let mut uri: AMQPUri = address.expose().as_str().parse().map_err(Error::invalid)?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        // `amqp://host/` strictly names the virtual host "", but nobody means that.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        Ok(Self(uri))
    }

    pub async fn connect(&self) -> Result<Connection> {
        let properties = ConnectionProperties::default().with_connection_name("hotlist".into());
        within(CONNECT, Connection::connect_uri(self.0.clone(), properties)).await
    }
}

/// Closes a connection, without waiting if the broker has blocked it and so would not answer.
pub async fn close(connection: Connection) -> Result<()> {
    tokio::select! {
        closed = connection.close(200, "done".into()) => Ok(closed?),
        () = blocked(&connection) => Ok(()),
    }
}

/// Waits until the broker stops reading from `connection`. It does so to every connection that
/// publishes during a memory or disk alarm.
pub async fn blocked(connection: &Connection) {
    while !connection.status().blocked() {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

/// Whether the broker refused a request for this reason. A refusal also closes the request's channel.
pub fn is_refusal(error: &lapin::Error, reason: AMQPSoftError) -> bool {
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(reason))
}

/// Whether the connection ended because the broker passed on something that the client cannot parse.
pub fn is_malformed_frame(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref().map(lapin::Error::kind), Some(ErrorKind::ParsingError(_)))
}
