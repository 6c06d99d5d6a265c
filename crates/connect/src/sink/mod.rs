//! Sinks. They write absolute values only, so a run can be repeated from any point.

mod columns;
pub mod elasticsearch;
pub mod redis;
mod rows;
pub mod sql;
pub mod webhook;

use std::sync::Arc;

use hotlist_model::{OwnedId, Result};
use hotlist_node::{Head, ListQuery, Node, Selection};

/// The first page of a channel, or of the list over all.
async fn first_page(node: &Node, board: &str, channel: Option<&OwnedId>) -> Result<Arc<Head>> {
    let selection = Selection { channels: channel.into_iter().cloned().collect(), ..Selection::default() };
    node.list(board, ListQuery { selection, fresh: true, ..node.default_query() }).await
}
