//! Bounds on what all requests together may hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hotlist_model::{Code, Result};

#[derive(Clone)]
pub struct Budget {
    used: Arc<AtomicU64>,
    limit: u64,
    what: &'static str,
}

/// One request's part of a budget, which it gives back when it is dropped.
pub struct Share {
    budget: Budget,
    amount: u64,
}

impl Budget {
    pub fn new(limit: u64, what: &'static str) -> Self {
        Self { used: Arc::default(), limit, what }
    }

    pub fn share(&self) -> Share {
        Share { budget: self.clone(), amount: 0 }
    }
}

impl Share {
    pub fn take(&mut self, amount: usize) -> Result<()> {
        let Budget { used, limit, what } = &self.budget;
        self.amount += amount as u64;
        if used.fetch_add(amount as u64, Relaxed) + amount as u64 > *limit {
            return Err(Code::Overloaded
                .error(format_args!("the server is at its limit of {limit} {what}; try again shortly")));
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.amount, Relaxed);
    }
}
