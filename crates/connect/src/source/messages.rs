//! Messages into events: all that the sources of events share.

use std::sync::Arc;

use hotlist_formats::{Decoder, Mapping};
use hotlist_model::{Events, Result};
use hotlist_node::jobs::{Haul, Intake, Unreadable};
use hotlist_node::offload;

use super::envelope;

/// What is added to the name of a queue or list for the one that takes its unreadable messages.
pub const SET_ASIDE: &str = "set-aside";

/// Makes `messages` ready for the log, and tells the unreadable ones from the rest.
pub async fn read<M>(intake: Intake, mapping: Option<Arc<Mapping>>, messages: Vec<M>) -> Result<Haul>
where
    M: AsRef<[u8]> + Send + 'static,
{
    let (reader, bytes) = (intake.clone(), messages.iter().map(|message| message.as_ref().len()).sum());
    let sorted = offload(bytes, move || {
        let mut sorted = Sorted::default();
        super::decode(reader.context(), mapping.as_deref(), |decoder| sorted.add(decoder, &messages));
        sorted
    });
    let Sorted { events, good, bad } = sorted.await;
    Ok(intake.prepare(events, good, bad).await)
}

#[derive(Default)]
struct Sorted {
    events: Events,
    good: usize,
    bad: Vec<Unreadable>,
}

impl Sorted {
    /// Messages are read many at a time, and a run that holds a bad one is cut down until it is found.
    fn add(&mut self, decoder: Decoder, messages: &[impl AsRef<[u8]>]) {
        let documents: Vec<_> = messages.iter().map(|message| envelope::open(message.as_ref())).collect();
        match (decoder.event_messages(&documents), messages) {
            (Ok(events), _) if self.good == 0 => (self.events, self.good) = (events, messages.len()),
            (Ok(events), _) => {
                events.iter().for_each(|event| self.events.push(event));
                self.good += messages.len();
            }
            (Err(error), [message]) => {
                self.bad.push(Unreadable { body: message.as_ref().into(), reason: error.message })
            }
            (Err(_), _) => {
                messages.chunks(messages.len().div_ceil(16)).for_each(|part| self.add(decoder, part))
            }
        }
    }
}
