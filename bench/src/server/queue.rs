//! A client of one queue, which checks each reply. It parses them whole, so it is for setting a queue
//! up and looking into it, and not for measuring a rate of leases.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Receipt, Server};
use crate::wire::PATIENCE;
use crate::wire::http::{self, Client};
use crate::workload::{Format, Workload, message_body};

/// The most that one lease may ask for.
const LEASE_MESSAGES: usize = 10_000;
/// No workload has this key.
const FREE_KEY: &str = "free";

pub struct Queue {
    client: Client,
    path: String,
}

#[derive(Deserialize)]
pub struct Lease {
    #[serde(rename = "lease")]
    pub token: Option<String>,
    pub messages: Vec<Message>,
}

#[derive(Deserialize)]
pub struct Message {
    pub key: String,
    pub body: Value,
    attempt: u32,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Counts {
    pub waiting: usize,
    pub leased: usize,
    pub dead: usize,
}

impl Lease {
    pub fn expect_attempt(&self, attempt: u32) -> Result<()> {
        for Message { key, attempt: found, .. } in &self.messages {
            ensure!(*found == attempt, "key {key}: expected attempt {attempt}, found {found}");
        }
        Ok(())
    }
}

impl Queue {
    /// Declares a queue with default settings.
    pub fn create(server: &Server, name: &str) -> Result<Self> {
        let mut queue = Self::open(server, name)?;
        queue.client.put(&queue.path, &json!({}))?;
        Ok(queue)
    }

    pub fn open(server: &Server, name: &str) -> Result<Self> {
        Ok(Self { client: server.client()?, path: format!("/v1/queues/{name}") })
    }

    /// Calls one of the queue's routes, such as "ack".
    pub fn post(&mut self, route: &str, body: &Value) -> Result<&[u8]> {
        self.client.post(&format!("{}/{route}", self.path), body)
    }

    pub fn send_request(&self, format: Format, body: &[u8]) -> Vec<u8> {
        http::request("POST", &format!("{}/messages", self.path), format.content_type(), body)
    }

    /// A fan-out in Arrow. The same number of keys always gives the same keys.
    pub fn fan_out_request(&self, workload: &Workload, keys: usize) -> Result<Vec<u8>> {
        let path = format!("{}/messages?body={}", self.path, http::escape(&message_body(0)));
        Ok(http::request("POST", &path, Format::Arrow.content_type(), &workload.id_stream("key", keys)?))
    }

    /// Sends a request, which must queue that many `messages`.
    pub fn send(&mut self, request: &[u8], messages: usize) -> Result<()> {
        let receipt: Receipt = http::parse(self.client.send(request)?)?;
        ensure!(
            receipt.accepted == messages,
            "expected {messages} messages to be accepted, found {receipt:?}"
        );
        Ok(())
    }

    /// Leases that many `messages` for an hour, and shows each lease to `each`.
    pub fn lease_all(
        &mut self,
        messages: usize,
        mut each: impl FnMut(&mut Self, &Lease) -> Result<()>,
    ) -> Result<()> {
        let mut left = messages;
        while left > 0 {
            let lease = self.lease(left.min(LEASE_MESSAGES))?;
            left -= lease.messages.len();
            each(self, &lease)?;
        }
        Ok(())
    }

    /// Queues one message behind all the others, for a key that has no other.
    pub fn send_to_free_key(&mut self) -> Result<()> {
        self.post("messages", &json!({ "key": FREE_KEY })).map(drop)
    }

    /// Asks for 100 messages, which must give that one alone, and acknowledges it. So the lease had to
    /// get past all the others, and took none of them.
    pub fn lease_free_key(&mut self) -> Result<()> {
        let Lease { token, messages } = self.lease(100)?;
        let keys: Vec<_> = messages.iter().map(|message| &message.key).collect();
        ensure!(keys == [FREE_KEY], "expected only the key {FREE_KEY:?} to be leased, found {keys:?}");
        self.post("ack", &json!({ "lease": token })).map(drop)
    }

    /// Waits for at least one message.
    fn lease(&mut self, max: usize) -> Result<Lease> {
        let (options, start) = (json!({ "max": max, "wait": "20s", "duration": "1h" }), Instant::now());
        loop {
            let lease: Lease = http::parse(self.post("lease", &options)?)?;
            ensure!(lease.messages.len() <= max, "a lease of {max} has {} messages", lease.messages.len());
            if !lease.messages.is_empty() {
                return Ok(lease);
            }
            ensure!(start.elapsed() < PATIENCE, "no message came in {PATIENCE:?}");
        }
    }

    pub fn counts(&mut self) -> Result<Counts> {
        self.client.get(&self.path)
    }

    pub fn expect(&mut self, waiting: usize, leased: usize) -> Result<()> {
        let (expected, found) = (Counts { waiting, leased, dead: 0 }, self.counts()?);
        ensure!(found == expected, "{}: expected {expected:?}, found {found:?}", self.path);
        Ok(())
    }
}
