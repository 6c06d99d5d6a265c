//! The timer that ends idle connections.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{Sleep, Timer};

/// One connection's timer, for one deadline at a time. hyper asks for a new one before each request.
/// Moving the old one on takes no lock that other connections share, as making a new one would.
#[derive(Clone)]
pub struct IdleTimer(Arc<Mutex<Pin<Box<tokio::time::Sleep>>>>);

impl IdleTimer {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Box::pin(tokio::time::sleep(Duration::ZERO)))))
    }

    fn with<T>(&self, work: impl FnOnce(Pin<&mut tokio::time::Sleep>) -> T) -> T {
        work(self.0.lock().unwrap_or_else(PoisonError::into_inner).as_mut())
    }
}

impl Timer for IdleTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(Instant::now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        self.with(|sleep| sleep.reset(deadline.into()));
        Box::pin(self.clone())
    }
}

impl Future for IdleTimer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.with(|sleep| sleep.poll(context))
    }
}

impl Sleep for IdleTimer {}
