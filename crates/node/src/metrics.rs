//! The registry of Prometheus metrics. Each part adds its own.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::registry::{Metric, Registry};

/// Clones share the registry.
#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Metrics {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Registry::with_prefix("hotlist").into()))
    }

    /// Adds a metric, whose name gets the prefix `hotlist_`.
    pub fn add<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.lock().register(name, help, metric.clone());
        metric
    }

    /// All metrics, in the OpenMetrics text format.
    pub(crate) fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.0.lock()).expect("a string takes text");
        text
    }
}
