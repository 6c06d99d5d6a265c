//! Sinks. They write absolute values only, so a run can be repeated from any point.

mod columns;
pub mod elasticsearch;
pub mod redis;
mod rows;
pub mod sql;
pub mod webhook;

use std::sync::Arc;

use hotlist_model::{OwnedId, Result};
use hotlist_node::jobs::JobContext;
use hotlist_node::{ListQuery, RenderedPage, Selection};

/// The first page of a channel, or of the list over all.
async fn first_page(
    context: &JobContext,
    board: &str,
    channel: Option<&OwnedId>,
) -> Result<Arc<RenderedPage>> {
    let selection = Selection { channels: channel.into_iter().cloned().collect(), ..Selection::default() };
    context.lists.page(board, ListQuery { selection, fresh: true, ..context.lists.default_query() }).await
}
