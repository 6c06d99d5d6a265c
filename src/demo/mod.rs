//! `serve --demo`: a made-up forum that is lively from the first second.

mod forum;
mod push;

use std::time::Duration;

use hotlist_model::{Id, Result};
use hotlist_node::{ACTORS, BlocklistChange, ListQuery, Node};

use self::forum::Forum;

const TICK: Duration = Duration::from_millis(200);

/// Fills the boards and a queue, and keeps both moving until the node is closed.
pub async fn start(node: &Node) -> Result<()> {
    let spammers =
        BlocklistChange { list: ACTORS.into(), add: (1..=120).map(Id::Int).collect(), ..<_>::default() };
    node.blocklists.change(spammers, None).await?;
    let mut forum = Forum::open(node).await?;
    push::open(node).await?;
    // An ordinary list may lag by `refresh`. A fresh one has all events counted before the first visitor comes.
    node.list("trending", ListQuery { fresh: true, ..node.lists.default_query() }).await?;

    node.spawn({
        let node = node.clone();
        async move {
            for tick in 1.. {
                tokio::time::sleep(TICK).await;
                // A visitor may delete the queue, and the forum should go on without it.
                for error in [forum.step(&node, tick).await, push::step(&node, tick).await] {
                    error.unwrap_or_else(|error| tracing::debug!(%error, "the demo missed a step"));
                }
            }
        }
    });
    Ok(())
}
