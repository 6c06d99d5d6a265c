//! Dead messages.

use axum::Json;
use axum::extract::State;
use axum::http::Uri;

use hotlist_model::{Code, Error};
use hotlist_node::{DeadMessage, MessageId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Queue;
use super::message::{self, Listing};
use crate::error::Reply;
use crate::openapi::DeadPage;
use crate::reply::JsonBytes;
use crate::request::{Query, Upload};
use crate::{App, Routes};

const PAGE_MESSAGES: usize = 100;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_dead, delete_dead)).routes(routes!(redrive))
}

/// List dead messages
#[utoipa::path(get, path = "/v1/queues/{name}/dead", tag = "queues",
    params(Queue, ("limit" = Option<u32>, Query, description = "100 by default"), ("cursor" = Option<String>, Query)),
    responses((status = 200, description = "A page of them, oldest first", body = DeadPage)))]
async fn list_dead(State(app): State<App>, queue: Queue, uri: Uri) -> Reply<JsonBytes> {
    let mut query = Query::of(&uri);
    let limit = query.count("limit")?.unwrap_or(PAGE_MESSAGES.min(app.node.limits().page_items as usize));
    let refuse = |text: &str| Code::InvalidCursor.error(Error::expected("a page's next_cursor", text));
    let after = query.one_with("cursor", |text| text.parse().map(MessageId).map_err(|_| refuse(text)))?;
    query.finish()?;
    let render = |page: hotlist_node::DeadPage| {
        let bytes = page.messages.iter().map(|dead| message::bytes(&dead.message)).sum();
        let mut listing = Listing::new(&json!({"total": page.total, "next_cursor": page.next}), bytes);
        for DeadMessage { message, cause, sent_at } in &page.messages {
            listing.push_with(message, &json!({"cause": cause, "sent_at": sent_at}));
        }
        listing.finish()
    };
    Ok(JsonBytes::rendered(app.node.queues.dead(&queue.name, after, limit).await?, render).await)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DeadIds {
    /// By default, all the dead messages.
    ids: Option<Vec<MessageId>>,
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
async fn redrive(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<Json<Redriven>> {
    Ok(Json(Redriven {
        redriven: app
            .node
            .queues
            .redrive(&queue.name, upload.json_alone::<DeadIds>()?.ids, upload.idempotency)
            .await?,
    }))
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: u64,
}

/// Delete dead messages
#[utoipa::path(delete, path = "/v1/queues/{name}/dead", tag = "queues", params(Queue), request_body = Option<DeadIds>,
    responses((status = 200, description = "How many are gone", body = Deleted)))]
async fn delete_dead(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<Json<Deleted>> {
    Ok(Json(Deleted {
        deleted: app
            .node
            .queues
            .delete_dead(&queue.name, upload.json_alone::<DeadIds>()?.ids, upload.idempotency)
            .await?,
    }))
}
