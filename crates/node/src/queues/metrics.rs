//! The queues' Prometheus metrics. They come from the state, so every node reports the whole cluster.

use std::sync::atomic::AtomicU64;

use hotlist_queue::{Depth, Stats, Totals};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::Node;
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
            waiting: metrics.register("queue_waiting", "Messages that wait, by priority", Family::default()),
            leased: metrics.register("queue_leased", "Messages that are leased", Family::default()),
            dead: metrics.register("queue_dead", "Dead messages", Family::default()),
            oldest_age: metrics.register(
                "queue_oldest_age_seconds",
                "The age of the oldest waiting message",
                Family::default(),
            ),
            messages: metrics.register("queue_messages", "What has become of messages", Family::default()),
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
}

impl Node {
    /// Refills the metrics. While the guard is held, no other scrape can empty them.
    pub(crate) async fn measure_queues(&self) -> impl Sized {
        // If the engine is slow to answer, the last figures stand.
        let queues = tokio::time::timeout(std::time::Duration::from_millis(500), self.queues_here()).await;
        let metrics = self.0.queue_metrics.lock();
        if let Ok(Ok(queues)) = queues {
            [&metrics.waiting, &metrics.leased, &metrics.dead].iter().for_each(|family| family.clear());
            metrics.oldest_age.clear();
            metrics.messages.clear();
            queues.iter().for_each(|queue| metrics.set(&queue.name, &queue.stats));
        }
        metrics
    }
}
