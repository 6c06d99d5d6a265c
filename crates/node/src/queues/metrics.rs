//! The queues' Prometheus metrics. They come from the state, so every node reports the whole cluster.

use std::sync::atomic::AtomicU64;

use hotlist_queue::{Depth, Stats, Totals};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::QueueService;
use crate::metrics::Metrics;

type Labels = Vec<(&'static str, String)>;

pub struct QueueMetrics {
    waiting: Family<Labels, Gauge>,
    leased: Family<Labels, Gauge>,
    dead: Family<Labels, Gauge>,
    oldest_age: Family<Labels, Gauge<f64, AtomicU64>>,
    messages: Family<Labels, Counter>,
}

impl QueueMetrics {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            waiting: metrics.add("queue_waiting", "Messages that wait, by priority"),
            leased: metrics.add("queue_leased", "Messages that are leased"),
            dead: metrics.add("queue_dead", "Dead messages"),
            oldest_age: metrics.add("queue_oldest_age_seconds", "The age of the oldest waiting message"),
            messages: metrics.add("queue_messages", "What has become of messages"),
        }
    }

    fn set(&self, queue: &str, stats: &Stats) {
        let queue = vec![("queue", queue.to_owned())];
        let and = |name, value: &str| [&queue[..], &[(name, value.to_owned())]].concat();
        let Depth { critical, high, normal, low } = stats.depth;
        for (priority, depth) in [("critical", critical), ("high", high), ("normal", normal), ("low", low)] {
            self.waiting.get_or_create(&and("priority", priority)).set(depth as i64);
        }
        self.leased.get_or_create(&queue).set(stats.leased as i64);
        self.dead.get_or_create(&queue).set(stats.dead as i64);
        self.oldest_age.get_or_create(&queue).set(stats.oldest_age.unwrap_or_default().as_seconds());
        let Totals { accepted, acked, failed, expired, blocked, duplicates, recalled } = stats.totals;
        for (outcome, total) in [
            ("accepted", accepted),
            ("acked", acked),
            ("failed", failed),
            ("expired", expired),
            ("blocked", blocked),
            ("duplicate", duplicates),
            ("recalled", recalled),
        ] {
            let counter = self.messages.get_or_create(&and("outcome", outcome));
            counter.inner().store(total, std::sync::atomic::Ordering::Relaxed);
        }
    }

    /// If the queue thread is slow to answer, the last figures stand.
    pub async fn update(&mut self, queues: &QueueService) {
        let statuses = tokio::time::timeout(std::time::Duration::from_millis(500), queues.local_statuses());
        if let Ok(Ok(statuses)) = statuses.await {
            [&self.waiting, &self.leased, &self.dead].iter().for_each(|family| family.clear());
            self.oldest_age.clear();
            self.messages.clear();
            statuses.iter().for_each(|queue| self.set(&queue.name, &queue.stats));
        }
    }
}
