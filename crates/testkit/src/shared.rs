//! One server for all the tests that need it at the same time.

use std::sync::{Arc, Mutex, PoisonError, Weak};

/// A server that is started by its first user, and stopped when its last one is done. Its users must
/// keep to names of their own, and must not stop it or change its settings.
pub struct Shared<T>(Mutex<Weak<T>>);

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Weak::new()))
    }

    pub fn get(&self, start: impl FnOnce() -> T) -> Arc<T> {
        let mut running = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        running.upgrade().unwrap_or_else(|| {
            let server = Arc::new(start());
            *running = Arc::downgrade(&server);
            server
        })
    }
}
