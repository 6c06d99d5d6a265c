//! The node's Prometheus metrics.

use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use crate::Node;

pub struct Metrics {
    registry: Mutex<Registry>,
    pub commits: Counter,
    pub checkpoints: Counter,
    events: Counter,
    items: Gauge,
    memory: Family<[(&'static str, &'static str); 1], Gauge>,
    ready: Gauge,
    full: Gauge,
    l2_up: Gauge,
    staleness: Gauge<f64, AtomicU64>,
    clock_skew: Gauge<f64, AtomicU64>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("hotlist");
        Self {
            commits: add(&mut registry, "commits", "Entries that this node has appended to the log"),
            checkpoints: add(&mut registry, "checkpoints", "Checkpoints that this node has written"),
            events: add(&mut registry, "events", "Events accepted by all nodes"),
            items: add(&mut registry, "items", "Items that exist"),
            memory: add(&mut registry, "memory_bytes", "The state in memory, by part"),
            ready: add(&mut registry, "ready", "1 while /readyz answers 200"),
            full: add(&mut registry, "full", "1 while writes that grow the state get 507"),
            l2_up: add(&mut registry, "cache_l2_up", "1 while Redis is in use"),
            staleness: add(&mut registry, "staleness_seconds", "For how long lists could not be refreshed"),
            clock_skew: add(
                &mut registry,
                "clock_skew_seconds",
                "How far the clock is ahead of the time in use",
            ),
            registry: registry.into(),
        }
    }

    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.registry.lock().register(name, help, metric.clone());
        metric
    }
}

impl Node {
    /// Adds a metric, whose name gets the prefix `hotlist_`, and gives it back.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.metrics.register(name, help, metric)
    }

    /// All metrics, in the OpenMetrics text format.
    pub async fn metrics(&self) -> String {
        let (status, metrics) = (self.status().await, &self.0.metrics);
        let (statistics, memory) = (&status.statistics, &status.statistics.memory);
        metrics.events.inner().store(statistics.events, std::sync::atomic::Ordering::Relaxed);
        metrics.items.set(statistics.items as i64);
        metrics.ready.set(status.ready.into());
        metrics.full.set(self.check_room().is_err().into());
        metrics.l2_up.set((status.cache.l2_up == Some(true)).into());
        metrics.staleness.set(status.staleness_seconds);
        metrics.clock_skew.set(self.0.time.skew().as_seconds());
        let parts = [
            ("items", memory.items),
            ("votes", memory.votes),
            ("history", memory.history),
            ("blocklists", memory.blocklists),
            ("receipts", memory.receipts),
            ("queues", memory.queues),
        ];
        for (part, bytes) in parts {
            metrics.memory.get_or_create(&[("part", part)]).set(bytes as i64);
        }
        let _refilled = self.measure_queues().await;
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &metrics.registry.lock())
            .expect("a string takes text");
        text
    }
}
