//! An upgrade from format 1 that is cut off at each of its statements in turn.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hotlist_model::{Code, Duration};
use hotlist_node::{LeaseOptions, ListQuery, Location, Node, Options};
use hotlist_store::{FORMAT, Fault, Store};
use tempfile::TempDir;

/// The folder of a server that was killed. `tests/fixtures/make-killed` says what it holds.
fn old_folder() -> TempDir {
    let data = TempDir::new().unwrap();
    for name in ["hotlist.db", "hotlist.db-wal"] {
        let packed = File::open(format!("../../tests/fixtures/format-1-killed/{name}.zst")).unwrap();
        fs::write(data.path().join(name), zstd::decode_all(packed).unwrap()).unwrap();
    }
    data
}

fn options(data: &TempDir) -> Options {
    Options { keep_settings: true, ..Options::new(Location::Directory(data.path().into())) }
}

/// Starts a node with no faults, and describes its items and messages, with the blobs that they name.
async fn contents(data: &TempDir) -> String {
    let node = Box::pin(Node::open(options(data))).await.unwrap();
    let top = node.list("top", ListQuery { fresh: true, ..ListQuery::default() }).await.unwrap();
    let mut text = format!("{:?} {:?}", top.page.items, node.blocklists.sizes().await);
    for queue in ["a", "b"] {
        let stats = node.queues.status(queue).await.unwrap().stats;
        let dead = node.queues.dead(queue, None, 10).await.unwrap();
        let options = LeaseOptions { max: 10, wait: Duration::ZERO, duration: Duration::minutes(1) };
        let lease = node.queues.lease(queue, options, None).await.unwrap();
        text += &format!("{:?}", (stats.waiting, stats.leased, stats.totals, dead, &lease.messages));
    }
    node.close().await;
    text
}

/// Starts a node whose statement number `n` meets `fault(n)`. Gives the number of statements that it
/// tried, and the format that it left.
async fn start(
    data: &TempDir,
    shared: bool,
    fault: impl Fn(usize) -> Option<Fault> + Send + Sync + 'static,
) -> (usize, i64) {
    let statements = Arc::new(AtomicUsize::new(0));
    let (counter, options) = (statements.clone(), options(data));
    let store =
        Store::open_faulty(data.path(), shared, Arc::new(move || fault(counter.fetch_add(1, SeqCst))));
    let node = Box::pin(async { Node::open_on(store.await?, options).await }).await;
    let statements = statements.load(SeqCst);
    if let Ok(node) = node {
        node.close().await;
    }
    let store = Store::open_read_only(&Location::Directory(data.path().into())).await.unwrap().unwrap();
    let format = store.format().await.unwrap();
    store.close().await;
    (statements, format)
}

/// `fault` is given the number of the statement at which to cut, and that of the one at hand.
async fn cut_at_every_statement(shared: bool, fault: fn(usize, usize) -> Option<Fault>) {
    let data = old_folder();
    let (statements, _) = start(&data, shared, |_| None).await;
    let whole = contents(&data).await;
    assert!(
        ["Title of a", "Title of b", "fan-out", "dead"].iter().all(|text| whole.contains(text)),
        "{whole}"
    );

    let mut formats = Vec::new();
    for cut in 0..statements {
        let data = old_folder();
        formats.push(start(&data, shared, move |statement| fault(cut, statement)).await.1);
        assert_eq!(contents(&data).await, whole, "after a cut at statement {cut}");
    }
    assert!(formats.contains(&1) && formats.contains(&FORMAT), "{formats:?}");
}

/// As after a kill, nothing is cleaned up.
#[tokio::test]
async fn an_upgrade_that_stops_at_any_statement_loses_nothing() {
    cut_at_every_statement(false, |cut, n| (n >= cut).then_some(Fault::Refuse(Code::Unavailable))).await;
}

/// The node then cleans up, without knowing whether its commit has landed.
#[tokio::test]
async fn an_upgrade_that_loses_the_answer_to_any_statement_loses_nothing() {
    cut_at_every_statement(true, |cut, n| (n == cut).then_some(Fault::LoseAnswer)).await;
}
