//! The node, as a program that embeds it sees it.

mod cache;
mod events;
mod jobs;
mod queues;
mod recovery;
mod simulation;
mod time;
mod upgrade;

/// Polls until `check` holds.
async fn until(mut check: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !check().await {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(hotlist_testkit::PATIENCE, polling).await.expect("gave up waiting");
}
