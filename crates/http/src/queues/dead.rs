//! Dead messages.

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use hotlist_model::{Code, Error, Result, Timestamp};
use hotlist_node::{Cause, DeadMessage, MessageId, Node};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Queue;
use super::message::{Shown, reply};
use crate::error::Reply;
use crate::request::{Query, Upload};
use crate::{App, Routes};

const PAGE_MESSAGES: usize = 100;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_dead, delete_dead)).routes(routes!(redrive))
}

#[derive(Serialize, ToSchema)]
struct Dead<'a> {
    #[serde(flatten)]
    message: Shown<'a>,
    cause: Cause,
    sent_at: Timestamp,
}

impl<'a> Dead<'a> {
    fn new(dead: &'a DeadMessage) -> Result<Self> {
        Ok(Self { message: Shown::new(&dead.message)?, cause: dead.cause, sent_at: dead.sent_at })
    }
}

#[derive(Serialize, ToSchema)]
struct DeadPage<'a> {
    messages: Vec<Dead<'a>>,
    total: u64,
    next_cursor: Option<MessageId>,
}

/// List dead messages
#[utoipa::path(get, path = "/v1/queues/{name}/dead", tag = "queues",
    params(Queue, ("limit" = Option<u32>, Query, description = "100 by default"), ("cursor" = Option<String>, Query)),
    responses((status = 200, description = "A page of them, oldest first", body = DeadPage)))]
async fn list_dead(State(app): State<App>, queue: Queue, uri: Uri) -> Reply<Response> {
    let mut query = Query::of(&uri);
    let limit = query.count("limit")?.unwrap_or(PAGE_MESSAGES);
    let refuse = |text: &str| Code::InvalidCursor.error(Error::expected("a page's next_cursor", text));
    let after = query.one_with("cursor", |text| text.parse().map(MessageId).map_err(|_| refuse(text)))?;
    query.finish()?;
    let page = app.node.dead(&queue.name, after, limit).await?;
    let bytes = page.messages.iter().map(|dead| Shown::bytes(&dead.message)).sum();
    let written = Node::offload(bytes, move || {
        let messages = page.messages.iter().map(Dead::new).collect::<Result<_>>()?;
        Ok(reply(&DeadPage { messages, total: page.total, next_cursor: page.next }, bytes))
    });
    written.await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DeadIds {
    /// By default, all the dead messages.
    ids: Option<Vec<MessageId>>,
}

impl DeadIds {
    /// Ids that were put in the query by mistake must not be taken for "all".
    fn of(upload: &Upload) -> Result<Option<Vec<MessageId>>> {
        Query::of(&upload.parts.uri).finish()?;
        Ok(upload.json::<Self>()?.ids)
    }
}

#[derive(Serialize, ToSchema)]
struct Redriven {
    redriven: u64,
}

/// Queue dead messages again
///
/// They keep their place in the order, and start their attempts anew.
#[utoipa::path(post, path = "/v1/queues/{name}/redrive", tag = "queues", params(Queue), request_body = DeadIds,
    responses((status = 200, description = "How many wait again", body = Redriven)))]
async fn redrive(State(app): State<App>, queue: Queue, upload: Upload) -> Reply<Json<Redriven>> {
    Ok(Json(Redriven {
        redriven: app.node.redrive(&queue.name, DeadIds::of(&upload)?, upload.idempotency).await?,
    }))
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: u64,
}

/// Delete dead messages
#[utoipa::path(delete, path = "/v1/queues/{name}/dead", tag = "queues", params(Queue), request_body = Option<DeadIds>,
    responses((status = 200, description = "How many are gone", body = Deleted)))]
async fn delete_dead(State(app): State<App>, queue: Queue, upload: Upload) -> Reply<Json<Deleted>> {
    Ok(Json(Deleted {
        deleted: app.node.delete_dead(&queue.name, DeadIds::of(&upload)?, upload.idempotency).await?,
    }))
}
