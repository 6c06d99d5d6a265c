//! A whole node in this process, through the API for embedding.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use hotlist_node::{ListQuery, Location, Node, Options};
use tempfile::TempDir;

use super::arrow::CONNECTIONS;
use super::engine::{Input, top};
use super::{EVENTS, Family, Row, Unit};
use crate::bench::Bench;

pub const FAMILY: Family = Family { rows: &[&NODE, &NODE_PAGE], run };

static NODE: Row = Row::new("node", "20 M events to a top 30, durably, through an embedded `Node`", EVENTS);
static NODE_PAGE: Row = Row::new("node-page", "Its first page, from one task", Unit::PerSecond("pages"));

fn run(bench: &Bench) -> Result<()> {
    let (Input { settings, blocklist, batches, events, mut tally }, directory) =
        (Input::new(bench), TempDir::new()?);
    tokio::runtime::Runtime::new()?.block_on(async {
        let options = Options { settings, ..Options::new(Location::Directory(directory.path().into())) };
        let node = Node::open(options).await?;
        node.blocklists.change(blocklist, None).await?;

        let start = Instant::now();
        let writes =
            stream::iter(batches).map(|batch| node.events(batch, None)).buffer_unordered(CONNECTIONS);
        writes.try_for_each(async |_| Ok(())).await?;
        let head = node.list(Input::BOARD, ListQuery { fresh: true, ..ListQuery::default() }).await?;
        let seconds = start.elapsed().as_secs_f64();
        tally.check_top(&bench.workload, &top(&head.page))?;
        bench.ours(&NODE, events as f64 / seconds);

        let (start, pages) = (Instant::now(), bench.scaled(1_000_000));
        for _ in 0..pages {
            node.list(Input::BOARD, ListQuery::default()).await?;
        }
        bench.ours(&NODE_PAGE, pages as f64 / start.elapsed().as_secs_f64());
        node.close().await;
        Ok(())
    })
}
