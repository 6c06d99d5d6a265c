//! What a node can read of the time: the wall clock, which may be set wrong, and a steady one.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use hotlist_model::{Duration, Timestamp};
use rustix::time::{ClockId, Timespec, clock_gettime};

/// The one that goes on while the machine sleeps.
#[cfg(target_os = "linux")]
const STEADY: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const STEADY: ClockId = ClockId::Monotonic;

/// The system's clock, or for tests one that moves only when it is told to. Clones share it.
#[derive(Clone, Debug)]
pub struct Clock {
    manual: bool,
    /// What is added to the system's two clocks, or for a manual clock their readings.
    wall: Arc<AtomicI64>,
    steady: Arc<AtomicI64>,
}

/// Finer than a [`Timestamp`], so that two clocks which agree also round alike.
pub(crate) type Microseconds = i64;

impl Clock {
    pub fn system() -> Self {
        Self { manual: false, wall: Arc::default(), steady: Arc::default() }
    }

    pub fn manual(start: Timestamp) -> Self {
        Self { manual: true, wall: Arc::new((start.0 * 1000).into()), steady: Arc::default() }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.wall().div_euclid(1000))
    }

    /// Lets time pass.
    pub fn advance(&self, by: Duration) {
        self.steady.fetch_add(by.0 * 1000, Relaxed);
        self.step(by);
    }

    /// Sets the wall clock forward or back, while no time passes.
    pub fn step(&self, by: Duration) {
        self.wall.fetch_add(by.0 * 1000, Relaxed);
    }

    pub(crate) fn wall(&self) -> Microseconds {
        self.read(ClockId::Realtime) + self.wall.load(Relaxed)
    }

    pub(crate) fn steady(&self) -> Microseconds {
        self.read(STEADY) + self.steady.load(Relaxed)
    }

    fn read(&self, clock: ClockId) -> Microseconds {
        let time = if self.manual { Timespec::default() } else { clock_gettime(clock) };
        time.tv_sec * 1_000_000 + time.tv_nsec / 1000
    }
}
