//! Long polls, fan-outs and checkpoints of queues.

use std::time::Duration as Wait;

use hotlist_model::{Code, Delivery, Duration, Id, Message, Result, Timestamp};
use hotlist_node::{
    Clock, Idempotency, Lease, LeaseOptions, Location, Node, Options, QueueSettings, Verdict,
};
use hotlist_testkit::Postgres;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::timeout;

const POLL: LeaseOptions =
    LeaseOptions { max: 1, wait: Duration::minutes(1), duration: Duration::minutes(5) };
const NOW: LeaseOptions = LeaseOptions { wait: Duration::ZERO, ..POLL };

async fn open(directory: &TempDir) -> Node {
    Node::open(Options::new(Location::Directory(directory.path().into()))).await.unwrap()
}

async fn lease(node: &Node, queue: &str, options: LeaseOptions, once: Option<Idempotency>) -> Result<Lease> {
    Ok(node.queues.lease(queue, options, once).await?.value)
}

async fn node_with_queue(settings: QueueSettings) -> (Node, TempDir) {
    let directory = TempDir::new().unwrap();
    let node = open(&directory).await;
    node.queues.put("q", settings, None).await.unwrap();
    (node, directory)
}

async fn send(node: &Node, count: usize, delivery: Delivery) {
    node.queues
        .send("q", vec![Message { key: None, body: "1".into(), delivery }; count], None)
        .await
        .unwrap();
}

/// The test has one thread, so yielding lets each of them run until it waits.
async fn pollers(node: &Node, count: usize) -> JoinSet<Result<Lease>> {
    let poll = |node: Node| async move { lease(&node, "q", POLL, None).await };
    let pollers = (0..count).map(|_| poll(node.clone())).collect();
    for _ in 0..count {
        tokio::task::yield_now().await;
    }
    pollers
}

async fn next(pollers: &mut JoinSet<Result<Lease>>) -> Result<Lease> {
    pollers.join_next().await.unwrap().unwrap()
}

#[tokio::test]
async fn an_empty_poll_logs_nothing_and_one_message_wakes_one_poller() {
    let (node, _directory) = node_with_queue(QueueSettings::default()).await;
    let before = node.health.status().await.seq;
    for _ in 0..20 {
        assert_eq!(lease(&node, "q", NOW, None).await.unwrap(), Lease::default());
    }
    let mut pollers = pollers(&node, 200).await;
    send(&node, 1, Delivery::default()).await;
    assert_eq!(next(&mut pollers).await.unwrap().messages.len(), 1);
    // The send and the lease; and an idle node logs the passing of each minute.
    assert!(node.health.status().await.seq - before <= 3);

    // A backlog lets the others through together.
    let before = node.health.status().await.seq;
    send(&node, 199, Delivery::default()).await;
    assert!(pollers.join_all().await.into_iter().all(|lease| lease.unwrap().messages.len() == 1));
    assert!(node.health.status().await.seq - before < 100);
    node.close().await;
}

#[tokio::test]
async fn a_poll_wakes_for_a_delay_a_backoff_an_expiry_and_a_rate() {
    let soon = Duration(50);
    let (node, _directory) = node_with_queue(QueueSettings { backoff: soon, ..<_>::default() }).await;
    let attempt = |lease: &Lease| lease.messages[0].attempt;
    let start = node.now();
    send(&node, 1, Delivery { delay: Some(soon), ..Delivery::default() }).await;
    let leased = lease(&node, "q", POLL, None).await.unwrap();
    node.queues
        .settle("q", leased.token.unwrap(), None, Verdict::Nack { delay: None, dead: false }, None)
        .await
        .unwrap();
    assert_eq!(attempt(&lease(&node, "q", LeaseOptions { duration: soon, ..POLL }, None).await.unwrap()), 2);
    assert_eq!(attempt(&lease(&node, "q", POLL, None).await.unwrap()), 3);
    assert!((Duration(150)..POLL.wait).contains(&(node.now() - start)));

    node.queues.put("q", QueueSettings { rate: Some(10.0), ..<_>::default() }, None).await.unwrap();
    send(&node, 13, Delivery::default()).await;
    let start = node.now();
    assert!(pollers(&node, 13).await.join_all().await.into_iter().all(|lease| attempt(&lease.unwrap()) == 1));
    assert!((Duration(300)..POLL.wait).contains(&(node.now() - start)));
    node.close().await;
}

#[tokio::test]
async fn a_poll_ends_when_its_queue_is_resumed_or_deleted() {
    let (node, _directory) = node_with_queue(QueueSettings { paused: true, ..<_>::default() }).await;
    send(&node, 1, Delivery::default()).await;
    assert_eq!(
        lease(&node, "q", LeaseOptions { wait: Duration(20), ..POLL }, None).await.unwrap().token,
        None
    );
    let mut pollers = pollers(&node, 3).await;
    node.queues.put("q", QueueSettings::default(), None).await.unwrap();
    assert!(next(&mut pollers).await.unwrap().token.is_some());
    node.queues.delete("q", None).await.unwrap();
    assert!(pollers.join_all().await.into_iter().all(|lease| lease.unwrap_err().code == Code::NotFound));
    node.close().await;
}

#[tokio::test]
async fn a_poller_that_goes_away_while_its_lease_is_logged_gives_it_back() {
    let (node, _directory) = node_with_queue(QueueSettings::default()).await;
    send(&node, 1, Delivery::default()).await;
    tokio::select! {
        biased;
        _ = lease(&node, "q", POLL, None) => panic!("a lease cannot be done at its first poll"),
        () = async {} => {}
    }
    // This puts the abandoned lease in the log ahead of the next.
    tokio::task::yield_now().await;
    assert_eq!(lease(&node, "q", POLL, None).await.unwrap().messages[0].attempt, 1);
    node.close().await;
}

#[tokio::test]
async fn a_repeated_lease_gets_the_same_messages_unless_it_got_none() {
    let (node, _directory) = node_with_queue(QueueSettings::default()).await;
    let message = Message { key: Some(1.into()), body: "1".into(), delivery: Delivery::default() };
    node.queues.send("q", vec![message; 2], None).await.unwrap();
    let [first, second] = [b"a", b"b"].map(|key| Some(Idempotency::new(key, &[])));
    let leased = lease(&node, "q", NOW, first).await.unwrap();
    assert_eq!(lease(&node, "q", NOW, second).await.unwrap().token, None);
    assert_eq!(lease(&node, "q", NOW, first).await.unwrap(), leased);
    node.queues.settle("q", leased.token.unwrap(), None, Verdict::Ack, None).await.unwrap();
    assert!(lease(&node, "q", NOW, second).await.unwrap().token.is_some());
    node.close().await;
}

#[tokio::test]
async fn a_staged_fan_out_comes_back_from_the_log_and_from_a_checkpoint() {
    // The clock stands still, so that the node logs nothing by itself between two digests.
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(Timestamp(1_772_442_000_000)));
    let options =
        || Options { clock: clock.clone(), ..Options::new(Location::Directory(directory.path().into())) };
    let mut node = Node::open(options()).await.unwrap();
    node.queues.put("q", QueueSettings::default(), None).await.unwrap();
    let mut recipients = node.queues.recipients("q").await.unwrap();
    for piece in 0..6 {
        let texts: Vec<_> = (0..6000).map(|n| format!("{:x>100}", piece * 5000 + n)).collect();
        recipients.add(texts.iter().map(|text| Id::Text(text)).collect()).unwrap();
    }
    let sent = node.queues.fan_out(recipients, "1".into(), Delivery::default(), None).await.unwrap();
    assert_eq!((sent.accepted, sent.duplicates), (31_000, 5000));
    for checkpoint in [false, true] {
        let leased = lease(&node, "q", LeaseOptions { max: 6000, ..NOW }, None).await.unwrap();
        if checkpoint {
            node.checkpoints.write().await.unwrap();
        }
        let before = node.health.digest().await.unwrap();
        node.close().await;
        node = Node::open(options()).await.unwrap();
        assert_eq!(node.health.digest().await.unwrap(), before);
        let give_up = Verdict::Nack { delay: None, dead: true };
        assert_eq!(node.queues.settle("q", leased.token.unwrap(), None, give_up, None).await, Ok(6000));
    }
    let once = Some(Idempotency::new(b"redrive", &[]));
    assert_eq!(
        [node.queues.redrive("q", None, once).await, node.queues.redrive("q", None, once).await],
        [Ok(12_000), Ok(12_000)]
    );
    assert_eq!(node.queues.status("q").await.unwrap().stats.waiting, 31_000);
    node.close().await;
}

#[tokio::test]
async fn an_idle_queue_frees_what_has_expired() {
    let (node, _directory) = node_with_queue(QueueSettings::default()).await;
    let empty = node.health.status().await.statistics.memory.queues;
    send(&node, 1000, Delivery { ttl: Some(Duration(1)), ..Delivery::default() }).await;
    let freed = async {
        while node.health.status().await.statistics.memory.queues > empty {
            tokio::time::sleep(Wait::from_millis(50)).await;
        }
    };
    timeout(Wait::from_secs(60), freed).await.unwrap();
    node.close().await;
}

#[tokio::test]
async fn a_poll_sees_what_another_node_has_sent() {
    let postgres = Postgres::start();
    let one = Node::open(Options::new(Location::Url(postgres.url()))).await.unwrap();
    let two = Node::open(Options::new(Location::Url(postgres.url()))).await.unwrap();
    one.queues.put("q", QueueSettings::default(), None).await.unwrap();
    for _ in 0..5 {
        send(&one, 1, Delivery::default()).await;
        let leased = lease(&two, "q", NOW, None).await.unwrap();
        assert_eq!(one.queues.settle("q", leased.token.unwrap(), None, Verdict::Ack, None).await, Ok(1));
    }
    let mut pollers = pollers(&two, 1).await;
    let start = two.now();
    send(&one, 1, Delivery::default()).await;
    assert!(next(&mut pollers).await.unwrap().token.is_some() && two.now() - start < POLL.wait);
    one.close().await;
    two.close().await;
}
