//! Messages into events: all that the sources of events share.

use std::sync::Arc;

use bytes::Bytes;
use hotlist_formats::{Decoder, Mapping};
use hotlist_model::{Events, Result};
use hotlist_node::Node;
use hotlist_node::jobs::{Intake, Proof};

/// What is added to the name of a queue or list for the one that takes its unreadable messages.
pub const SET_ASIDE: &str = "set-aside";

pub struct Decoded {
    events: Events,
    good: usize,
    /// Each unreadable message, and why it is.
    pub bad: Vec<(Bytes, String)>,
}

impl Decoded {
    pub async fn new(node: &Node, mapping: &Option<Arc<Mapping>>, messages: Arc<[Bytes]>) -> Self {
        let (node, mapping, bytes) = (node.clone(), mapping.clone(), messages.iter().map(Bytes::len).sum());
        Node::offload(bytes, move || {
            let mut decoded = Self { events: Events::default(), good: 0, bad: Vec::new() };
            super::decode(&node, mapping.as_deref(), |decoder| decoded.add(decoder, &messages));
            decoded
        })
        .await
    }

    /// Messages are read many at a time, and a run that holds a bad one is cut down until it is found.
    fn add(&mut self, decoder: Decoder, messages: &[Bytes]) {
        match (decoder.event_messages(messages), messages) {
            (Ok(events), _) if self.good == 0 => (self.events, self.good) = (events, messages.len()),
            (Ok(events), _) => {
                events.iter().for_each(|event| self.events.push(event));
                self.good += messages.len();
            }
            (Err(error), [message]) => self.bad.push((message.clone(), error.message)),
            (Err(_), _) => {
                messages.chunks(messages.len().div_ceil(16)).for_each(|part| self.add(decoder, part))
            }
        }
    }

    /// Puts the events on disk, unless `proof` shows that they are there already.
    pub async fn take(&mut self, intake: &Intake, proof: Proof) -> Result<bool> {
        let bad: Vec<_> = self.bad.iter().map(|(message, reason)| (&message[..], reason.as_str())).collect();
        intake.take(proof, std::mem::take(&mut self.events), self.good, &bad).await
    }
}
