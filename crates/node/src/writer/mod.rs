//! The way into the log that every write takes.
//!
//! A [`Draft`] collects the commands of one write. This is where the one check for a full state is made:
//! each command says how it can grow the state, and the draft reserves that much memory or refuses it.
//! The reservation lasts until the command has been applied and the state's new size is known. `apply`
//! itself refuses nothing for want of room, so a command that is in the log always replays.

mod draft;
mod gather;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hotlist_engine::{Command, Idempotency, Outcome};
use hotlist_model::{Code, Error, Result};

pub use self::draft::{Draft, Encoded};
pub use self::gather::GATHERED_BYTES_MAX;
use self::gather::LatestGathering;
use crate::log::Log;
use crate::memory::Memory;
use crate::replica::Replica;

/// A handle for writing. Clones share it.
#[derive(Clone)]
pub struct Writer(Arc<Shared>);

struct Shared {
    log: Log,
    replica: Replica,
    memory: Memory,
    gathering: LatestGathering,
    disk_is_low: AtomicBool,
}

impl Writer {
    pub(crate) fn new(log: &Log, replica: &Replica, memory: &Memory) -> Self {
        let (log, replica, memory) = (log.clone(), replica.clone(), memory.clone());
        Self(Arc::new(Shared { log, replica, memory, gathering: <_>::default(), disk_is_low: false.into() }))
    }

    /// Logs `commands` as one write, and gives the outcome of the last.
    pub async fn write(
        &self,
        commands: impl IntoIterator<Item = Command>,
        idempotency: Option<Idempotency>,
    ) -> Result<Outcome> {
        let mut draft = self.draft();
        for command in commands {
            draft.push(Encoded::new(command)).await?;
        }
        draft.commit(idempotency).await
    }

    /// Says whether a write that adds to the state would be taken now, so that a caller can spare itself
    /// reading a large one.
    pub fn check_can_add(&self) -> Result<()> {
        self.0.replica.progress().check()?;
        self.check_not_full()
    }

    pub(crate) fn check_not_full(&self) -> Result<()> {
        self.0.memory.check_state_can_grow()?;
        self.check_disk()
    }

    fn check_disk(&self) -> Result<()> {
        match self.0.disk_is_low.load(Relaxed) {
            true => Err(Code::StorageFull.error("the disk is nearly full: free some of it")),
            false => Ok(()),
        }
    }

    pub(crate) fn set_disk_is_low(&self, is_low: bool) {
        self.0.disk_is_low.store(is_low, Relaxed);
    }
}

/// For an outcome of the wrong sort, which only a receipt can hold.
pub fn another_kind_of_write() -> Error {
    Code::IdempotencyKeyReused.error("this Idempotency-Key came with another kind of write before")
}
