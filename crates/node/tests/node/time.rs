//! What a node does as time passes, on a clock that the test moves.

use std::sync::mpsc;

use hotlist_model::{
    Change, Delivery, Duration, Event, Id, Idempotency, ItemPatch, Kind, Message, Timestamp,
};
use hotlist_node::{Clock, LeaseOptions, ListQuery, Location, Node, Options, QueueSettings, Settings};
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::until;

const START: Timestamp = Timestamp(1_772_442_000_000);

async fn open(directory: &TempDir, clock: &Clock, settings: Settings) -> Node {
    let options = Options::new(Location::Directory(directory.path().into()));
    Node::open(Options { clock: clock.clone(), settings, ..options }).await.unwrap()
}

async fn like(node: &Node) {
    node.events([Event::new(Id::Int(1), Kind::LIKE)].into_iter().collect(), None).await.unwrap();
}

async fn top_score(node: &Node) -> f64 {
    node.list("top", ListQuery::default()).await.unwrap().page.items[0].score
}

#[tokio::test]
async fn a_page_is_served_until_it_is_refresh_old_even_if_the_clock_steps_back() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let node = open(&directory, &clock, Settings::default()).await;
    node.items(vec![ItemPatch::new(1.into())], None).await.unwrap();
    assert_eq!(top_score(&node).await, 0.0);
    like(&node).await;
    clock.advance(Duration(249));
    assert_eq!(top_score(&node).await, 0.0);
    clock.advance(Duration(1));
    assert_eq!(top_score(&node).await, 1.0);
    clock.step(Duration::hours(-1));
    like(&node).await;
    clock.advance(Duration(334));
    assert_eq!(top_score(&node).await, 2.0);
    node.close().await;
}

#[tokio::test]
async fn a_board_that_stops_refreshing_shows_in_as_of_the_metrics_and_readiness() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let node = open(&directory, &clock, Settings::default()).await;
    assert_eq!(node.list("hot", ListQuery::default()).await.unwrap().page.as_of, START);

    let ((stalled, has_stalled), (release, released)) = (oneshot::channel(), mpsc::channel::<()>());
    node.stall_items(move || _ = (stalled.send(()), released.recv()));
    has_stalled.await.unwrap();
    assert!(node.health.status().await.ready);
    clock.advance(Duration::minutes(1));

    assert_eq!(node.list("hot", ListQuery::default()).await.unwrap().page.as_of, START);
    assert!(node.scrape().await.contains("hotlist_staleness_seconds 60.0"));
    assert!(node.health.readiness().unwrap_err().message.contains("not been refreshed for 60s"));

    drop(release);
    until(async || node.health.status().await.ready).await;
    assert_eq!(
        node.list("hot", ListQuery::default()).await.unwrap().page.as_of,
        START + Duration::minutes(1)
    );
    node.close().await;
}

#[tokio::test]
async fn two_stalls_in_a_row_show_in_readiness_and_hold_up_no_write() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let node = open(&directory, &clock, Settings::default()).await;
    node.items(vec![ItemPatch::new(1.into())], None).await.unwrap();
    node.queues.put("q", QueueSettings::default(), None).await.unwrap();
    let stall = || {
        let ((stalled, has_stalled), (release, released)) = (oneshot::channel(), mpsc::channel::<()>());
        node.stall_items(move || _ = (stalled.send(()), released.recv()));
        (has_stalled, release)
    };

    // They span the end of a minute, at which the node logs an entry of its own.
    clock.advance(Duration::seconds(57));
    let [first, second] = [stall(), stall()];
    first.0.await.unwrap();
    clock.advance(Duration::seconds(4));
    drop(first.1);
    second.0.await.unwrap();
    clock.advance(Duration::seconds(2));
    assert!(node.health.readiness().unwrap_err().message.contains("not been refreshed"));

    like(&node).await;
    let (event, once) = (Event::new(Id::Int(1), Kind::LIKE), Some(Idempotency::new(b"key", &[])));
    node.events([event].into_iter().collect(), once).await.unwrap();
    let message = Message { key: None, body: "1".into(), delivery: Delivery::default() };
    node.queues.send("q", vec![message], None).await.unwrap();
    assert_eq!(node.queues.lease("q", LeaseOptions::default(), None).await.unwrap().messages.len(), 1);

    drop(second.1);
    until(async || node.health.readiness().is_ok()).await;
    assert_eq!(node.items.get(&1.into()).await.unwrap().counts["like"], 2);
    node.close().await;
}

#[tokio::test]
async fn retention_frees_old_items_with_their_votes_and_bodies_on_an_idle_node() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let node =
        open(&directory, &clock, Settings { retention: Some(Duration::days(7)), ..Settings::default() })
            .await;
    node.items(vec![ItemPatch { title: Change::Set("Old".into()), ..ItemPatch::new(1.into()) }], None)
        .await
        .unwrap();
    let vote = Event { actor: Some(Id::Int(7)), ..Event::new(Id::Int(1), Kind::LIKE) };
    node.events([vote].into_iter().collect(), None).await.unwrap();
    let title = node.items.get(&1.into()).await.unwrap().bodies().next().unwrap();

    clock.advance(Duration::days(8));
    until(async || node.health.status().await.statistics.items == 0).await;
    assert_eq!(node.health.status().await.statistics.votes, 0);
    for _ in 0..2 {
        node.writer.write([], None).await.unwrap();
        node.checkpoints.write().await.unwrap();
    }
    node.close().await;
    let store = hotlist_store::Store::open(&Location::Directory(directory.path().into())).await.unwrap();
    assert_eq!(store.blobs(&[title.blob()]).await.unwrap(), [None]);
}

#[tokio::test]
async fn a_clock_that_leaps_a_year_ahead_and_comes_back_deletes_nothing() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let settings = Settings { retention: Some(Duration::days(7)), ..Settings::default() };
    let node = open(&directory, &clock, settings).await;
    node.items(vec![ItemPatch::new(1.into())], None).await.unwrap();
    clock.step(Duration::days(365));
    for _ in 0..3 {
        like(&node).await;
        clock.advance(Duration::minutes(10));
    }
    assert_eq!(node.list("trending", ListQuery::default()).await.unwrap().page.total, 1);
    assert!(node.health.status().await.problem.unwrap().contains("leapt 365d ahead"));
    assert!(node.scrape().await.contains("hotlist_clock_skew_seconds 31536000"));

    clock.step(Duration::days(-365));
    like(&node).await;
    assert_eq!(
        (top_score(&node).await, node.now(), node.health.status().await.problem),
        (4.0, clock.now(), None)
    );
    node.close().await;
}

#[tokio::test]
async fn leases_still_end_after_a_start_with_the_clock_far_behind_the_log() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let node = open(&directory, &clock, Settings::default()).await;
    node.queues.put("q", QueueSettings::default(), None).await.unwrap();
    let message = Message { key: None, body: "1".into(), delivery: Delivery::default() };
    node.queues.send("q", vec![message], None).await.unwrap();
    node.close().await;

    clock.step(Duration::days(-365));
    let node = open(&directory, &clock, Settings::default()).await;
    assert!(node.health.status().await.problem.unwrap().contains("365d behind the log"));
    let mut leased = Vec::new();
    for _ in 0..3 {
        leased.push(node.queues.lease("q", LeaseOptions::default(), None).await.unwrap().messages.len());
        clock.advance(Duration::seconds(21));
    }
    assert_eq!(leased, [1, 0, 1]);
    node.close().await;
}
