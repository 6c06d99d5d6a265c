//! Many small writes of events at once.

use futures_util::future::join_all;
use hotlist_model::{Event, Id, ItemPatch, Kind};
use hotlist_node::{ACTORS, Accepted, BlocklistChange, Location, Node, Options};
use tempfile::TempDir;

#[tokio::test]
async fn writes_that_share_a_commit_each_get_their_own_outcome_and_outlast_a_restart() {
    let directory = TempDir::new().unwrap();
    let open = async || Node::open(Options::new(Location::Directory(directory.path().into()))).await.unwrap();
    let node = open().await;
    node.items(vec![ItemPatch::new(1.into())], None).await.unwrap();
    let blocked =
        BlocklistChange { list: ACTORS.into(), add: [Id::Int(2)].into_iter().collect(), ..<_>::default() };
    node.blocklists.change(blocked, None).await.unwrap();

    let view =
        |actor| Event { actor: (actor > 0).then_some(Id::Int(actor)), ..Event::new(Id::Int(1), Kind::VIEW) };
    let writes = (0..8000).map(|write| node.events((0..write % 5).map(view).collect(), None));
    for (write, outcome) in (0..).zip(join_all(writes).await) {
        let blocked = u64::from(write % 5 > 2);
        assert_eq!(outcome, Ok(Accepted { accepted: write % 5 - blocked, blocked }));
    }
    assert_eq!(node.items.get(&1.into()).await.unwrap().counts["view"], 12_800);
    node.close().await;
    assert!(node.events((0..1).map(view).collect(), None).await.is_err());

    let node = open().await;
    assert_eq!(node.items.get(&1.into()).await.unwrap().counts["view"], 12_800);
    node.close().await;
}
