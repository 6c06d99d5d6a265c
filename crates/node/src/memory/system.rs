//! What the operating system says about memory.

use rustix::process::{Resource, getrlimit};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The process's own limit also counts addresses that are mapped and never touched: the stacks of threads,
/// the allocator's pages for each thread and size, and the gaps between them. They come to this much,
/// and a quarter of the rest.
const UNUSED_ADDRESS_BYTES: u64 = 96 << 20;

/// The machine's memory, or the limit of the process or of its control groups if that is less.
pub fn memory_limit() -> usize {
    let of_machine = System::new().ok().map(|mut system| {
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    });
    let of_cgroups = with_process(Process::cgroup_limits).flatten().map(|limits| limits.total_memory);
    let usable = |bytes: u64| bytes.saturating_sub(UNUSED_ADDRESS_BYTES).max(bytes / 4) / 4 * 3;
    let of_process = getrlimit(Resource::Data).current.map(usable);
    let least = [of_machine, of_cgroups, of_process].into_iter().flatten().min();
    least.map_or(usize::MAX, |bytes| bytes as usize)
}

/// The resident set, or 0 where the system does not tell. Linux tells it without the program's code, which
/// the budget leaves room for already.
pub fn resident_bytes() -> usize {
    let anonymous = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let kibibytes: u64 = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes << 10)
    };
    anonymous().or_else(|| with_process(Process::memory)).unwrap_or(0) as usize
}

fn with_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}
