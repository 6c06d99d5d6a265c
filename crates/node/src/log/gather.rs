//! Small requests of events, which go into the log together as one write.
//!
//! Preparing, encoding and applying a batch of one event costs nearly as much as one of a hundred.

use std::sync::{Arc, Weak};

use hotlist_engine::{Outcome, prepare_together};
use hotlist_model::{Events, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::commit::{Pending, Request};
use super::{Encoded, Reply};
use crate::Node;

/// A request of up to this size is gathered. Larger ones are better prepared side by side.
pub const GATHERED_BYTES_MAX: usize = 16 << 10;
/// A gathering is closed at this size, so that it fits one transaction.
const GATHERING_BYTES_MAX: usize = 256 << 10;

/// Events that are on their way to the commit task, and that others may join until it takes them.
pub struct Gathering(Mutex<Option<Gathered>>);

#[derive(Default)]
struct Gathered {
    events: Events,
    /// Where the rows of each request end.
    ends: Vec<usize>,
    writers: Vec<oneshot::Sender<Result<Outcome>>>,
    bytes: usize,
}

/// The gathering that was begun last.
#[derive(Default)]
pub struct Latest(Mutex<Weak<Gathering>>);

impl Latest {
    /// Adds the `events` of a request of `bytes`. If that begins a gathering, gives the request for it.
    pub fn join(
        &self,
        events: &Events,
        bytes: usize,
        writer: oneshot::Sender<Result<Outcome>>,
    ) -> Option<Request> {
        let add = |gathered: &mut Gathered| {
            events.iter().for_each(|event| gathered.events.push(event));
            gathered.ends.push(gathered.events.len());
            gathered.writers.push(writer);
            gathered.bytes += bytes;
        };
        let mut latest = self.0.lock();
        if let Some(gathering) = latest.upgrade()
            && let Some(gathered) =
                gathering.0.lock().as_mut().filter(|gathered| gathered.bytes < GATHERING_BYTES_MAX)
        {
            add(gathered);
            return None;
        }
        let mut gathered = Gathered::default();
        add(&mut gathered);
        let gathering = Arc::new(Gathering(Mutex::new(Some(gathered))));
        *latest = Arc::downgrade(&gathering);
        Some(Request::Gathered(gathering))
    }
}

impl Gathering {
    pub fn close(&self, node: &Node) -> (Pending, Reply) {
        let Gathered { events, ends, writers, .. } = self.0.lock().take().unwrap_or_default();
        let published = &node.0.engine.published;
        let (command, shares) = prepare_together(
            events,
            &ends,
            published.catalog.load().kinds(),
            &published.blocklists.load(),
            node.now(),
        );
        let mut draft = node.draft();
        draft.push_inline(Encoded::new(command));
        (draft.finish(None), Reply::Shared(writers.into_iter().zip(shares).collect()))
    }
}
