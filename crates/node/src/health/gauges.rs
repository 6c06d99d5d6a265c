//! The node's status as Prometheus metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::Health;
use crate::metrics::Metrics;

type ByPart = Family<[(&'static str, &'static str); 1], Gauge>;

pub struct Gauges {
    events: Counter,
    items: Gauge,
    memory: ByPart,
    budget: ByPart,
    ready: Gauge,
    full: Gauge,
    l2_up: Gauge,
    staleness: Gauge<f64, AtomicU64>,
    clock_skew: Gauge<f64, AtomicU64>,
}

impl Gauges {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            events: metrics.add("events", "Events accepted by all nodes"),
            items: metrics.add("items", "Items that exist"),
            memory: metrics.add("memory_bytes", "The state in memory, by part"),
            budget: metrics.add("budget_bytes", "The memory budget, and what is charged to it"),
            ready: metrics.add("ready", "1 while /readyz answers 200"),
            full: metrics.add("full", "1 while writes that add to the state get 507"),
            l2_up: metrics.add("cache_l2_up", "1 while Redis is in use"),
            staleness: metrics.add("staleness_seconds", "For how long lists could not be refreshed"),
            clock_skew: metrics.add("clock_skew_seconds", "How far the clock is ahead of the time in use"),
        }
    }

    pub async fn update(&self, health: &Health) {
        let status = health.status().await;
        let (statistics, memory, budget) = (&status.statistics, &status.statistics.memory, &status.budget);
        self.events.inner().store(statistics.events, Relaxed);
        self.items.set(statistics.items as i64);
        self.ready.set(status.ready.into());
        self.full.set(health.writer.check_not_full().is_err().into());
        self.l2_up.set((status.cache.l2_up == Some(true)).into());
        self.staleness.set(status.staleness_seconds);
        self.clock_skew.set(health.time.skew().as_seconds());
        for (family, part, bytes) in [
            (&self.memory, "items", memory.items),
            (&self.memory, "votes", memory.votes),
            (&self.memory, "history", memory.history),
            (&self.memory, "blocklists", memory.blocklists),
            (&self.memory, "receipts", memory.receipts),
            (&self.memory, "queues", memory.queues),
            (&self.memory, "caches", memory.caches),
            (&self.budget, "total", budget.total),
            (&self.budget, "state", budget.state),
            (&self.budget, "state_limit", budget.state_limit),
            (&self.budget, "caches", budget.caches),
            (&self.budget, "reserved", budget.reserved),
        ] {
            family.get_or_create(&[("part", part)]).set(bytes as i64);
        }
    }
}
