//! `serve --demo`: a made-up forum that is lively from the first second.

use hotlist_model::{Change, Duration, Event, Events, Id, ItemPatch, Kind, Result, Timestamp};
use hotlist_node::Node;

const CHANNELS: [&str; 4] = ["cooking", "cycling", "gardening", "programming"];
const TOPICS: [&str; 6] = ["sourdough", "tubeless tyres", "compost", "lifetimes", "cast iron", "tomatoes"];
const POSTS: u64 = 200;

/// Fills the boards, and keeps sending events until the node is closed.
pub async fn start(node: &Node) -> Result<()> {
    let now = node.now();
    node.items((1..=POSTS).map(|id| post(id, now)).collect(), None).await?;
    node.events(events(20_000, now), None).await?;
    let sender = node.clone();
    node.spawn(async move {
        while sender.events(events(20, sender.now()), None).await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    });
    Ok(())
}

fn post(id: u64, now: Timestamp) -> ItemPatch {
    let mut post = ItemPatch::new(id.into());
    post.title = Change::Set(format!("What I learned about {}", TOPICS[fastrand::usize(..TOPICS.len())]));
    post.channels = Change::Set(vec![Id::Text(CHANNELS[fastrand::usize(..CHANNELS.len())]).into()]);
    post.author = Change::Set(fastrand::u64(1..40).into());
    post.published_at = Change::Set(now - Duration::minutes(id as i64 * 20));
    post
}

fn events(count: usize, now: Timestamp) -> Events {
    let event = |_| Event {
        actor: Some(Id::Int(fastrand::u64(..5000))),
        at: now,
        ..Event::new(
            Id::Int((POSTS as f64).powf(fastrand::f64()) as u64),
            [Kind::VIEW, Kind::VIEW, Kind::VIEW, Kind::LIKE, Kind::COMMENT][fastrand::usize(..5)],
        )
    };
    (0..count).map(event).collect()
}
