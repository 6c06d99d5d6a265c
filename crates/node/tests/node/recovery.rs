//! Starting from a store that is damaged, or ahead of this version.

use hotlist_model::{Change, Code, Event, Id, ItemPatch, Kind, Result};
use hotlist_node::{ListQuery, Location, Node, Options};
use hotlist_store::{Append, Store};
use tempfile::TempDir;

fn location(directory: &TempDir) -> Location {
    Location::Directory(directory.path().into())
}

async fn open(directory: &TempDir) -> Result<Node> {
    Node::open(Options::new(location(directory))).await
}

/// Three rounds of writes, with a checkpoint after each of the first `checkpoints`.
async fn history(checkpoints: u64) -> TempDir {
    let directory = TempDir::new().unwrap();
    let node = open(&directory).await.unwrap();
    for round in 0..3 {
        let item = ItemPatch { title: Change::Set(format!("title {round}")), ..ItemPatch::new(round.into()) };
        node.items(vec![item], None).await.unwrap();
        node.events([Event::new(Id::Int(0), Kind::VIEW)].into_iter().collect(), None).await.unwrap();
        if round < checkpoints {
            node.checkpoints.write().await.unwrap();
        }
    }
    node.close().await;
    directory
}

/// Flips a bit wherever the database file has `bytes`, as a failing disk might.
fn corrupt(directory: &TempDir, bytes: &[u8]) {
    let path = directory.path().join("hotlist.db");
    let mut file = std::fs::read(&path).unwrap();
    let places: Vec<_> = (0..file.len()).filter(|&at| file[at..].starts_with(bytes)).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| file[at + bytes.len() - 1] ^= 1);
    std::fs::write(path, file).unwrap();
}

/// Counts from the newest.
async fn corrupt_checkpoint(directory: &TempDir, which: usize) {
    let store = Store::open(&location(directory)).await.unwrap();
    let manifest = store.checkpoints().await.unwrap()[which].manifest;
    let manifest = store.blobs(&[manifest]).await.unwrap().remove(0).unwrap();
    store.close().await;
    corrupt(directory, &manifest[..24]);
}

async fn assert_whole(node: &Node) {
    let head = node.list("new", ListQuery { fresh: true, ..ListQuery::default() }).await.unwrap();
    assert!(head.page.items.iter().all(|row| row.item.title == Some(format!("title {}", row.item.id))));
    assert_eq!((head.page.total, node.items.get(&0.into()).await.unwrap().counts["view"]), (3, 3));
}

#[tokio::test]
async fn a_damaged_checkpoint_falls_back_on_the_older_or_on_the_log() {
    for checkpoints in 1..=3 {
        let directory = history(checkpoints).await;
        corrupt_checkpoint(&directory, 0).await;
        let node = open(&directory).await.unwrap();
        assert_whole(&node).await;

        // The damaged one is not kept as one of the two, so the next can fail in its turn.
        node.writer.write([], None).await.unwrap();
        node.checkpoints.write().await.unwrap();
        node.close().await;
        corrupt_checkpoint(&directory, 0).await;
        let node = open(&directory).await.unwrap();
        assert_whole(&node).await;
        node.close().await;
    }
}

#[tokio::test]
async fn with_both_checkpoints_damaged_the_node_refuses_and_says_why() {
    let directory = history(2).await;
    corrupt_checkpoint(&directory, 0).await;
    corrupt_checkpoint(&directory, 1).await;
    for _ in 0..2 {
        let error = open(&directory).await.err().unwrap();
        let says_why = ["checkpoint", "checksum"].iter().all(|word| error.message.contains(word));
        assert!(error.code == Code::Damaged && says_why, "{error}");
    }
}

#[tokio::test]
async fn a_damaged_title_costs_only_itself() {
    let directory = history(0).await;
    corrupt(&directory, b"title 1");
    let node = open(&directory).await.unwrap();
    let head = node.list("new", ListQuery::default()).await.unwrap();
    assert!(head.page.incomplete);
    assert!(head.page.items.iter().all(|row| row.item.title.is_none() == (row.item.id == 1.into())));
    assert_eq!(node.items.get(&1.into()).await.unwrap_err().code, Code::Damaged);

    node.items(vec![ItemPatch { title: Change::Set("title 1".into()), ..ItemPatch::new(1.into()) }], None)
        .await
        .unwrap();
    assert_whole(&node).await;
    node.close().await;
}

#[tokio::test]
async fn an_entry_that_is_damaged_or_too_new_is_never_skipped() {
    let directory = history(2).await;
    let store = Store::open(&location(&directory)).await.unwrap();
    let payload = b"\x03from the future";
    let seq =
        store.append(Append { payload: payload[..].into(), ..Append::default() }).await.unwrap().position.seq;
    store.close().await;
    let error = open(&directory).await.err().unwrap();
    assert!(
        error.message.contains(&format!("log entry {seq}: it was written by a newer version")),
        "{error}"
    );

    corrupt(&directory, payload);
    let error = open(&directory).await.err().unwrap();
    assert!(error.message.contains(&format!("log entry {seq}: the stored bytes")), "{error}");
}
