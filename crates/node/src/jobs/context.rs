//! What the work of a job may use of the node.

use std::sync::Arc;

use hotlist_engine::Catalog;
use hotlist_model::{Limits, Timestamp};

use crate::items::ItemService;
use crate::lists::ListService;
use crate::replica::Replica;
use crate::tasks::Tasks;
use crate::time::Time;
use crate::writer::Writer;

/// A job writes only through its [`Run`](super::Run) or [`Intake`](super::Intake), which fence its writes.
pub struct JobContext {
    pub items: ItemService,
    pub lists: ListService,
    pub(crate) writer: Writer,
    pub(crate) replica: Replica,
    pub(crate) limits: Arc<Limits>,
    pub(crate) time: Arc<Time>,
    pub(crate) tasks: Tasks,
}

impl JobContext {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.replica.catalog()
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn now(&self) -> Timestamp {
        self.time.now()
    }
}
