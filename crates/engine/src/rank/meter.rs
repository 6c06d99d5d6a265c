//! Limits on ordering.
//!
//! What ordering costs is hard to tell beforehand: it depends on ties, and on how far down the items
//! that keep to the caps are. So it reports its work and its memory to a [`Meter`] as it goes, and is
//! interrupted when it passes a limit. It changes nothing until it has finished, so it can then simply
//! start again, on another thread or with more memory.

use crate::turn::Quota;

/// Ordering has passed a limit, or its client has gone.
pub struct Interrupted;

pub type Metered<T> = Result<T, Interrupted>;

pub struct Meter<'a> {
    pub quota: Quota,
    bytes_max: usize,
    /// The most memory that was asked for, be it granted or not.
    pub bytes_wanted: usize,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Meter<'a> {
    pub fn new(quota: Quota, bytes_max: usize, is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { quota, bytes_max, bytes_wanted: 0, is_cancelled }
    }

    /// Counts work. Call it every millisecond or so.
    pub fn spend(&mut self, work: usize) -> Metered<()> {
        self.quota.spend(work);
        if self.quota.is_spent() || (self.is_cancelled)() { Err(Interrupted) } else { Ok(()) }
    }

    /// Asks to hold `bytes` in all, before they are allocated.
    pub fn reserve(&mut self, bytes: usize) -> Metered<()> {
        self.bytes_wanted = self.bytes_wanted.max(bytes);
        if bytes > self.bytes_max { Err(Interrupted) } else { Ok(()) }
    }
}
