//! What a row is given: the workload, the options, and a place for its figures.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::options::Options;
use crate::report::Results;
use crate::rows::{Family, Row};
use crate::server::Meter;
use crate::workload::{Shape, Workload};

pub struct Bench<'a> {
    pub workload: Workload,
    pub meter: Meter,
    options: &'a Options,
    results: &'a Results,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options, shape: Shape, results: &'a Results) -> Self {
        let meter = Meter { perf: options.perf.clone() };
        Self { workload: Workload::new(options.site, shape), meter, options, results }
    }

    /// Runs a family if any of its rows is wanted. A failure marks them all, and the others go on.
    pub fn run(&self, family: &Family) {
        let wanted: Vec<_> = family.rows.iter().filter(|row| self.wants(row)).collect();
        if wanted.is_empty() {
            return;
        }
        let names: Vec<_> = wanted.iter().map(|row| row.name).collect();
        eprintln!("{} ({})", names.join(", "), self.workload.shape);
        let start = Instant::now();
        match (family.run)(self) {
            Ok(()) => eprintln!("  done in {:.0} s", start.elapsed().as_secs_f64()),
            Err(error) => {
                eprintln!("  FAILED: {error:#}");
                for row in wanted {
                    self.results.update(row, self.workload.shape, |line| line.failed = true);
                }
            }
        }
    }

    pub fn wants(&self, row: &Row) -> bool {
        self.options.rows.is_empty() || self.options.rows.iter().any(|name| name == row.name)
    }

    pub fn is_on_postgres(&self) -> bool {
        self.options.postgres
    }

    pub fn is_full_scale(&self) -> bool {
        self.options.scale >= 1.0
    }

    /// A row's number of requests, under `--scale`.
    pub fn scaled(&self, requests: usize) -> usize {
        (requests as f64 * self.options.scale).ceil() as usize
    }

    /// A row's length of time, under `--scale`, in whole seconds.
    pub fn seconds(&self, seconds: usize) -> Duration {
        Duration::from_secs(self.scaled(seconds) as u64)
    }

    /// Records one figure of hotlist's.
    pub fn ours(&self, row: &'static Row, figure: f64) {
        if self.wants(row) {
            eprintln!("  {}: hotlist {}", row.name, row.unit.show(figure));
            self.results.update(row, self.workload.shape, |line| line.ours.push(figure));
        }
    }

    /// Measures and records one figure of the peer's, unless it is not wanted.
    pub fn peer(&self, row: &'static Row, measure: impl FnOnce() -> Result<f64>) -> Result<()> {
        if self.wants(row) && !self.options.no_peers {
            self.baseline(row, measure().with_context(|| format!("the peer of {}", row.name))?);
        }
        Ok(())
    }

    /// Records a figure that stands in the peer's column.
    pub fn baseline(&self, row: &'static Row, figure: f64) {
        eprintln!("  {}: {} {}", row.name, row.peer, row.unit.show(figure));
        self.results.update(row, self.workload.shape, |line| line.peer.push(figure));
    }

    /// Adds what a reader needs in order to judge the figure. The last run's remark stands.
    pub fn remark(&self, row: &'static Row, remark: String) {
        if self.wants(row) {
            eprintln!("  {}: {remark}", row.name);
            self.results.update(row, self.workload.shape, |line| line.remark = remark);
        }
    }

    /// Our last figure for a row, if it has run.
    pub fn latest(&self, row: &Row) -> Option<f64> {
        self.results.latest(row, self.workload.shape)
    }
}
