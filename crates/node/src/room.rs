//! Whether the node has room to grow, in memory and on disk.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;
use hotlist_engine::Statistics;
use hotlist_model::{Code, Duration, Error, Limits, Result, Timestamp};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::{Notify, Semaphore};

use crate::Node;
use crate::admission::GROWTH_MAX;

/// A byte of log can become some tens of bytes of state. So the state is measured again, however
/// soon, once the log has grown by this part of its budget.
const BUDGET_PARTS: u64 = 256;
/// Memory that a burst has freed goes back to the system within this time.
const SETTLING_TIME: Duration = Duration::seconds(3);

pub struct Room {
    state_bytes_max: u64,
    /// The state's own account leaves out requests, caches and the allocator's waste.
    process_bytes_max: u64,
    /// Kept beyond that for the requests under way.
    pub spare_bytes: u64,
    /// A permit for each byte of a request that those are sure to hold.
    pub decoding: Semaphore,
    /// Whether writes that grow the state are refused: a copy of `measured.refusal`, for the hot path.
    is_full: AtomicBool,
    measured: Mutex<Measured>,
    unmeasured_weight: AtomicU64,
    pub outdated: Notify,
}

#[derive(Default)]
struct Measured {
    bytes_left: u64,
    refusal: Option<Error>,
    process_full_since: Option<Timestamp>,
}

impl Room {
    /// Unless `limits` give the state a size, this divides up the memory, and may lower them to fit.
    pub fn new(limits: &mut Limits) -> Self {
        let memory = memory_bytes();
        let (state_bytes_max, process_bytes_max) = match limits.state_bytes {
            Some(bytes) => (bytes, u64::MAX),
            None => {
                let in_flight_max = (memory / 8).max(limits.request_bytes.saturating_mul(2));
                limits.in_flight_bytes = limits.in_flight_bytes.min(in_flight_max);
                (memory / 10 * 6, memory / 10 * 7)
            }
        };
        let spare_bytes = memory / 4;
        Self {
            state_bytes_max,
            process_bytes_max,
            spare_bytes,
            decoding: Semaphore::new((spare_bytes / GROWTH_MAX) as usize),
            is_full: false.into(),
            measured: Measured { bytes_left: state_bytes_max, ..Measured::default() }.into(),
            unmeasured_weight: 0.into(),
            outdated: Notify::new(),
        }
    }

    pub fn logged(&self, weight: u64) {
        if self.unmeasured_weight.fetch_add(weight, Relaxed) + weight > self.state_bytes_max / BUDGET_PARTS {
            self.unmeasured_weight.store(0, Relaxed);
            self.outdated.notify_one();
        }
    }

    pub fn bytes_left(&self) -> u64 {
        self.measured.lock().bytes_left
    }

    pub fn judge(&self, statistics: &Statistics, has_room_on_disk: bool, now: Timestamp) {
        let left = |max: u64, used: u64| max.checked_sub(used + statistics.reserved_bytes as u64);
        let of_state = left(self.state_bytes_max, statistics.memory.total() as u64);
        let of_process = left(self.process_bytes_max, process_bytes());
        let filled = |what, max| {
            let advice = "delete items, set `retention`, or raise `limits.state_bytes`";
            Code::StorageFull
                .error(format_args!("the {what} has filled its {} of memory: {advice}", ByteSize(max)))
        };
        let mut measured = self.measured.lock();
        let process_full_since = of_process.is_none().then(|| measured.process_full_since.unwrap_or(now));
        let refusal = match process_full_since {
            _ if of_state.is_none() => Some(filled("state", self.state_bytes_max)),
            _ if !has_room_on_disk => {
                Some(Code::StorageFull.error("the disk is nearly full: free some of it"))
            }
            Some(since) if now - since > SETTLING_TIME => Some(filled("process", self.process_bytes_max)),
            Some(_) => Some(Code::Overloaded.error("the server is short of memory; try again shortly")),
            None => None,
        };
        self.is_full.store(refusal.is_some(), Relaxed);
        *measured =
            Measured { bytes_left: of_state.min(of_process).unwrap_or(0), refusal, process_full_since };
    }
}

/// The machine's memory, or the limit of the process or of its control groups if that is less.
fn memory_bytes() -> u64 {
    let of_machine = System::new().ok().map(|mut system| {
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    });
    let of_cgroups = with_process(Process::cgroup_limits).flatten().map(|limits| limits.total_memory);
    // This limit also counts the addresses that the allocator holds and does not use.
    let of_process = getrlimit(Resource::Data).current.map(|bytes| bytes / 8 * 7);
    [of_machine, of_cgroups, of_process].into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// The resident set, or 0 where the system does not tell.
fn process_bytes() -> u64 {
    with_process(Process::memory).unwrap_or(0)
}

fn with_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}

impl Node {
    /// Refuses a write that would grow the state, if the memory budget or the disk has run out.
    pub fn check_room(&self) -> Result<()> {
        let room = &self.0.room;
        if room.is_full.load(Relaxed) {
            room.measured.lock().refusal.clone().map_or(Ok(()), Err)
        } else {
            Ok(())
        }
    }

    /// Refuses a write that needs `bytes` of memory, if the budget does not leave that much.
    pub(crate) fn check_room_for(&self, bytes: usize) -> Result<()> {
        let left = self.0.room.bytes_left();
        if bytes as u64 > left {
            return Err(Code::StorageFull.error(format_args!(
                "this needs more than the {} of memory that is left: send or ask for less, or raise `limits.state_bytes`",
                ByteSize(left)
            )));
        }
        Ok(())
    }
}
