//! The demo's queue: notices for readers, and a worker that sometimes cannot deliver one.

use hotlist_model::{Delivery, Duration, Id, Message, Priority, Result};
use hotlist_node::{BlocklistChange, LeaseOptions, Node, QueueSettings, Verdict};

const QUEUE: &str = "push";
const OPTED_OUT: &str = "opted-out";
const READERS: u64 = 5000;

/// Each sort of notice, with how many are sent at once, and every so many ticks. The bursts outrun
/// the worker, so that the priorities have something to decide.
const NOTICES: [(Priority, &str, usize, u64); 4] = [
    (Priority::Critical, "A new device signed in to your account", 30, 35),
    (Priority::High, "Someone replied to your post", 160, 45),
    (Priority::Normal, "A post in your channel is trending", 450, 100),
    (Priority::Low, "Your daily digest is ready", 1500, 300),
];
const DELIVERIES_PER_TICK: u32 = 15;

pub async fn open(node: &Node) -> Result<()> {
    let add = (1..READERS).step_by(40).map(Id::Int).collect();
    node.blocklists.change(BlocklistChange { list: OPTED_OUT.into(), add, ..<_>::default() }, None).await?;
    // The configuration may have a queue of this name already.
    if node.queues.status(QUEUE).await.is_err() {
        let settings = QueueSettings { blocklist: Some(OPTED_OUT.into()), ..<_>::default() };
        node.queues.put(QUEUE, settings, None).await?;
    }
    step(node, 0).await
}

pub async fn step(node: &Node, tick: u64) -> Result<()> {
    for (priority, text, count, _) in NOTICES.into_iter().filter(|&(.., every)| tick.is_multiple_of(every)) {
        let message = |_| Message {
            key: Some(fastrand::u64(1..READERS).into()),
            body: serde_json::json!({ "text": text }).to_string(),
            delivery: Delivery { priority, ttl: Some(Duration::minutes(10)), ..<_>::default() },
        };
        node.queues.send(QUEUE, (0..count).map(message).collect(), None).await?;
    }

    let lease = node
        .queues
        .lease(QUEUE, LeaseOptions { max: DELIVERIES_PER_TICK, ..<_>::default() }, None)
        .await?
        .value;
    let Some(token) = lease.token else { return Ok(()) };
    if tick.is_multiple_of(67) {
        let undeliverable = lease.messages.iter().take(1).map(|message| message.id).collect();
        node.queues
            .settle(
                QUEUE,
                token.clone(),
                Some(undeliverable),
                Verdict::Nack { delay: None, dead: true },
                None,
            )
            .await?;
    }
    node.queues.settle(QUEUE, token, None, Verdict::Ack, None).await.map(drop)
}
