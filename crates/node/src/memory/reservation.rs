//! Reservations: memory that is charged to the budget for as long as a value lives.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use hotlist_model::{Code, Error, Result};
use tokio::time::{Instant, timeout};

use super::{Memory, RELEASE_TIME, SMALL_BYTES};

/// How long a request waits for others to give their memory back, before it gets 429.
const WAIT_TIME_MAX: Duration = Duration::from_secs(10);
/// Memory also comes free with no notice, when the allocator returns it or the state shrinks.
const RECHECK_PERIOD: Duration = Duration::from_millis(100);

/// Some of the budget. Dropping it gives that back.
pub struct Reservation {
    memory: Memory,
    bytes: usize,
    /// The part of `bytes` that also counts toward `limits.in_flight_bytes`.
    upload_bytes: usize,
}

impl Memory {
    /// A reservation of nothing, to grow.
    pub fn reservation(&self) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0, upload_bytes: 0 }
    }

    /// A request that does not fit beside a small state is too large (413). Otherwise the server is full (507).
    pub(super) fn blame_request(&self, error: Error) -> Error {
        let is_request = error.code == Code::StorageFull && self.state_bytes() < self.0.state_limit / 2;
        if is_request { Code::TooLarge.error(error) } else { error }
    }

    /// One reservation in place of several.
    pub(crate) fn join(&self, parts: Vec<Reservation>) -> Reservation {
        let mut whole = self.reservation();
        for mut part in parts {
            whole.bytes += std::mem::take(&mut part.bytes);
            whole.upload_bytes += std::mem::take(&mut part.upload_bytes);
        }
        whole
    }

    /// Reserves `bytes`. If others hold them, a large reservation waits in line for a while.
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.reservation();
        reservation.wait_to_grow(bytes, true).await.map(|()| reservation)
    }

    /// The same for a request that holds some already. It does not join the line.
    pub async fn reserve_more(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.reservation();
        reservation.grow_or_wait(bytes).await.map(|()| reservation)
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more. It fails with 507 if the whole could not fit even alone, and with 429 if
    /// others are in the way.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let (budget, wanted) = (&self.memory.0, self.bytes.saturating_add(bytes));
        if wanted > SMALL_BYTES && wanted > budget.request_max() {
            return Err(no_room(budget.request_max()));
        }
        if budget.reserved.fetch_add(bytes, Relaxed) + bytes > budget.reserved_max(wanted) {
            budget.reserved.fetch_sub(bytes, Relaxed);
            return Err(busy());
        }
        self.bytes = wanted;
        Ok(())
    }

    /// The same, but it waits for a while. It goes ahead of new requests that are in line, since they may
    /// be waiting for the memory that its request already holds.
    pub(crate) async fn grow_or_wait(&mut self, bytes: usize) -> Result<()> {
        self.wait_to_grow(bytes, false).await
    }

    async fn wait_to_grow(&mut self, bytes: usize, in_line: bool) -> Result<()> {
        if self.bytes.saturating_add(bytes) <= SMALL_BYTES {
            return self.grow(bytes);
        }
        let (memory, began) = (self.memory.clone(), Instant::now());
        let waiting = async {
            let _first = if in_line { Some(memory.0.line.lock().await) } else { None };
            loop {
                let released = memory.0.released.notified();
                match self.grow(bytes) {
                    Err(error) if error.code == Code::Overloaded => {}
                    outcome => return outcome,
                }
                // If the process has not shrunk by now, it is not other requests that are in the way.
                let free = memory.0.reserved_max(usize::MAX);
                if self.bytes + bytes > free && began.elapsed() > RELEASE_TIME.into() {
                    return Err(no_room(free));
                }
                timeout(RECHECK_PERIOD, released).await.ok();
            }
        };
        Box::pin(timeout(WAIT_TIME_MAX, waiting)).await.unwrap_or_else(|_| Err(busy()))
    }

    /// Takes `bytes` more of a request's body. A body that could never fit gets 413.
    pub fn grow_upload(&mut self, bytes: usize) -> Result<()> {
        self.grow(bytes).map_err(|error| self.memory.blame_request(error))?;
        let budget = &self.memory.0;
        self.upload_bytes += bytes;
        if budget.uploads.fetch_add(bytes, Relaxed) + bytes > budget.upload_limit {
            let limit = budget.upload_limit;
            return Err(Code::Overloaded.error(format_args!(
                "the server is at its limit of {limit} bytes in flight; try again shortly"
            )));
        }
        Ok(())
    }

    /// Takes `bytes` more for a streamed upload, which cannot wait. If the stream itself holds most of
    /// the memory, sending it again would not help, so it gets 507 and not 429.
    pub fn grow_stream(&mut self, bytes: usize) -> Result<()> {
        self.grow(bytes).map_err(|error| {
            let others = self.memory.0.reserved.load(Relaxed).saturating_sub(self.bytes);
            if error.code == Code::Overloaded && others < self.bytes / 2 {
                no_room(self.bytes)
            } else {
                error
            }
        })
    }

    /// Takes `bytes` more whatever is left, for what is in memory already or cannot be refused.
    pub(crate) fn grow_regardless(&mut self, bytes: usize) {
        self.memory.0.reserved.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
    }

    /// Moves up to `bytes` into a reservation of their own.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes - self.upload_bytes);
        self.bytes -= bytes;
        Self { memory: self.memory.clone(), bytes, upload_bytes: 0 }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        drop(self.split_off(self.bytes.saturating_sub(bytes)));
    }

    pub fn hold<T>(self, value: T) -> Reserved<T> {
        Reserved { value, reservation: self }
    }

    /// Makes `reply` keep its own size reserved until the last copy of it has been sent or dropped.
    pub fn attach(mut self, mut reply: Vec<u8>) -> Bytes {
        if reply.capacity() > reply.len() + reply.len() / 4 {
            reply.shrink_to_fit();
        }
        self.shrink_to(reply.capacity());
        self.grow_regardless(reply.capacity().saturating_sub(self.bytes));
        Bytes::from_owner(self.hold(reply))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let budget = &self.memory.0;
        if self.bytes > 0 {
            budget.reserved.fetch_sub(self.bytes, Relaxed);
        }
        if self.upload_bytes > 0 {
            budget.uploads.fetch_sub(self.upload_bytes, Relaxed);
        }
        if self.bytes > SMALL_BYTES {
            budget.released.notify_waiters();
        }
    }
}

fn busy() -> Error {
    Code::Overloaded.error("other requests hold the memory that this needs; try again shortly, or with less")
}

fn no_room(free: usize) -> Error {
    Code::StorageFull.error(format_args!(
        "this needs more than the {} of memory that the server has for one request: send or ask for less at a time",
        ByteSize(free as u64)
    ))
}

/// A value, with the memory that it and its reply take.
pub struct Reserved<T> {
    pub value: T,
    pub reservation: Reservation,
}

impl<T> Reserved<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Reserved<U> {
        self.reservation.hold(change(self.value))
    }
}

impl<T> Deref for Reserved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Reserved<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Reserved<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.value.fmt(f)
    }
}

impl AsRef<[u8]> for Reserved<Vec<u8>> {
    fn as_ref(&self) -> &[u8] {
        &self.value
    }
}

#[cfg(test)]
mod tests {
    use hotlist_model::Limits;

    use super::super::StatePart;
    use super::*;

    const MB: usize = 1_000_000;

    #[tokio::test(start_paused = true)]
    async fn a_large_reservation_waits_for_others_and_a_small_one_never_does() {
        let memory = Memory::within(100 * MB, &Limits::default());
        memory.report(StatePart::Items, 50 * MB);
        assert_eq!(memory.reserve(27 * MB).await.err().unwrap().code, Code::StorageFull);

        let reply = memory.reserve(26 * MB).await.unwrap().attach(vec![0; 26 * MB]);
        let _other = memory.reserve(9 * MB).await.unwrap();
        assert_eq!(memory.reserve(MB).await.err().unwrap().code, Code::Overloaded);
        assert!(memory.reserve(SMALL_BYTES).await.is_ok());

        let (waited, ()) = tokio::join!(memory.reserve(26 * MB), async { drop(reply) });
        drop(waited.unwrap());
        assert_eq!(memory.status().reserved, 9 * MB);
    }

    #[tokio::test(start_paused = true)]
    async fn a_process_that_is_over_its_budget_still_has_room_for_a_lease() {
        let memory = Memory::within(100 * MB, &Limits::default());
        memory.0.resident.store(90 * MB, Relaxed);
        assert!(memory.reserve(5 * MB).await.is_ok());
        assert_eq!(memory.reserve(10 * MB).await.err().unwrap().code, Code::StorageFull);
    }
}
