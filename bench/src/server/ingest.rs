//! Sending events, and checking what became of them.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::Server;
use super::replies::{Page, Receipt};
use crate::wire::{Flood, http};
use crate::workload::{Counts, Format, KINDS, Workload};

/// Requests that are ready to go. They are in the server's tally already, so send each of them once.
pub struct Load {
    pub requests: Vec<Vec<u8>>,
    pub rows: usize,
    pub(super) blocked: usize,
}

impl Load {
    /// Sends it all, checks the replies, and says how many rows were acknowledged in a second.
    pub fn send(&self, flood: Flood) -> Result<f64> {
        self.send_watched(flood, |_| ())
    }

    /// The same, and `watch` is told the number of each request as it goes out.
    pub fn send_watched(&self, flood: Flood, watch: impl Fn(usize)) -> Result<f64> {
        let total = Cell::new(Receipt::default());
        let requests =
            self.requests.iter().enumerate().inspect(|&(n, _)| watch(n)).map(|(_, request)| request);
        let sent = flood.send(requests, |reply| {
            let Some(body) = http::body(reply)? else { return Ok(false) };
            let Receipt { accepted, blocked } = http::parse(body)?;
            total.update(|sum| Receipt { accepted: sum.accepted + accepted, blocked: sum.blocked + blocked });
            Ok(true)
        });
        let elapsed = sent.context("sending rows")?.elapsed;
        let (expected, total) =
            (Receipt { accepted: self.rows - self.blocked, blocked: self.blocked }, total.get());
        ensure!(total == expected, "expected the replies to add up to {expected:?}, found {total:?}");
        Ok(self.rows as f64 / elapsed.as_secs_f64())
    }
}

impl Server<'_> {
    /// Builds requests of `rows` events each that this server has not seen before.
    pub fn load(&self, format: Format, requests: usize, rows: usize) -> Load {
        self.load_from(&self.workload, format, requests, rows)
    }

    /// The same, from a variant of its workload.
    pub fn load_from(&self, workload: &Workload, format: Format, requests: usize, rows: usize) -> Load {
        let first = self.batches_built.fetch_add(requests, Ordering::Relaxed);
        let built = (first..first + requests).into_par_iter().map(|serial| {
            let batch = workload.batch(serial, rows);
            let request =
                http::request("POST", "/v1/events", format.content_type(), &workload.encode(&batch, format));
            (request, self.tally.lock().add(&batch))
        });
        let (built, blocked): (Vec<_>, Vec<_>) = built.unzip();
        Load { requests: built, rows: requests * rows, blocked: blocked.into_iter().sum() }
    }

    /// Holds the totals of the thousand busiest items, and of 4,000 from all through the rest, to the tally.
    pub fn check_totals(&self) -> Result<()> {
        let (expected, items) = (self.tally.lock().counts(), self.workload.site.items);
        let sample: Vec<_> = (0..1000).chain((1000..items).step_by(items.div_ceil(4000) as usize)).collect();
        let mut client = self.client()?;
        for items in sample.chunks(100) {
            let ids: Vec<_> = items.iter().map(|&item| self.workload.item_id(item)).collect();
            let query: Vec<_> = ids.iter().map(|id| format!("id={}", http::escape(id))).collect();
            let page: Page = client.get(&format!("/v1/items?{}", query.join("&")))?;
            for (&item, id) in items.iter().zip(&ids) {
                let row = page
                    .items
                    .iter()
                    .find(|row| row.id == *id)
                    .with_context(|| format!("item {id} is missing"))?;
                let found: Counts = KINDS.map(|kind| row.counts.get(kind).copied().unwrap_or(0) as u32);
                let expected = expected[item as usize];
                ensure!(
                    found == expected,
                    "item {id}: expected {KINDS:?} to be {expected:?}, found {found:?}"
                );
            }
        }
        Ok(())
    }
}
