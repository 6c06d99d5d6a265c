//! Reads that take more than one turn of the item thread.
//!
//! One thread owns the items, so a slow read would hold up every other read and all counting.
//! Instead, a read does a bounded amount of work and then returns a [`Turn`] that says how to go on.
//! The engine reads no clock, so work is counted, not timed: see [`Quota`].
//!
//! Invariant: a `Turn` may be dropped at any point. That frees all that the read holds.

use hotlist_model::Result;

use crate::Items;

type Continuation<T> = Box<dyn FnOnce(&mut Items) -> Result<Turn<T>> + Send>;
type Job<T> = Box<dyn FnOnce(&(dyn Fn() -> bool + Sync)) -> Result<Turn<T>> + Send>;

/// A read, as far as it has come. The node drops it when its client has gone.
pub enum Turn<T> {
    Done(T),
    /// To be continued on the item thread, after those who are waiting. Writes may come in between.
    Again(Continuation<T>),
    /// To be continued on another thread, once `bytes` of memory are reserved. The argument of
    /// `work` says whether the client has gone. The result may be another `Aside`, with more bytes.
    Aside {
        bytes: usize,
        /// What the shards would copy, if they changed while `work` runs.
        shared_bytes: usize,
        work: Job<T>,
    },
}

impl<T> Turn<T> {
    /// Does the rest of the read on this thread.
    pub fn finish(mut self, items: &mut Items) -> Result<T> {
        loop {
            self = match self {
                Self::Done(result) => return Ok(result),
                Self::Again(next) => next(items)?,
                Self::Aside { work, .. } => work(&|| false)?,
            };
        }
    }

    pub(crate) fn again(next: impl FnOnce(&mut Items) -> Result<Self> + Send + 'static) -> Result<Self> {
        Ok(Self::Again(Box::new(next)))
    }
}

/// The work that one turn may do. A unit takes about a nanosecond of one core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    limit: usize,
    spent: usize,
}

impl Quota {
    pub const UNLIMITED: Self = Self::new(usize::MAX);

    pub const fn new(limit: usize) -> Self {
        Self { limit, spent: 0 }
    }

    pub fn spend(&mut self, work: usize) {
        self.spent = self.spent.saturating_add(work);
    }

    pub fn spent(self) -> usize {
        self.spent
    }

    pub fn left(self) -> usize {
        self.limit.saturating_sub(self.spent)
    }

    pub fn is_spent(self) -> bool {
        self.left() == 0
    }
}
