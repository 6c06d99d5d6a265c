//! Sending to a queue, and recalling what was sent.

use axum::Json;
use axum::extract::State;
use hotlist_formats::Sending;
use hotlist_model::{Duration, Priority};
use hotlist_node::{RowSize, Sent};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Queue;
use crate::error::Reply;
use crate::openapi::{Binary, RowsQuery, SendBody, SentId};
use crate::request::{Format, Path, Query, Streamed, Upload};
use crate::{App, Routes};

/// What the query may say about a fan-out.
const SHARED_FIELDS: [&str; 6] = ["body", "priority", "boost", "delay", "ttl", "dedupe_id"];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(send_messages)).routes(routes!(recall_batch))
}

/// Send messages
///
/// Either rows of messages, or a fan-out of one body to many keys. A fan-out in CSV, NDJSON or Arrow
/// is one column `key`, with the rest in the query. The request is queued whole or not at all.
#[utoipa::path(post, path = "/v1/queues/{name}/messages", tag = "queues",
    params(
        Queue,
        ("body" = Option<String>, Query, description = "JSON, or else text"),
        ("priority" = Option<Priority>, Query),
        ("boost" = Option<u8>, Query, maximum = 9),
        ("delay" = Option<Duration>, Query),
        ("ttl" = Option<Duration>, Query),
        ("dedupe_id" = Option<SentId>, Query),
        RowsQuery,
    ),
    request_body(content(
        (SendBody = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
        (Binary = "application/vnd.apache.arrow.stream"),
    )),
    responses((status = 200, description = "The messages are on disk", body = Sent)))]
async fn send_messages(State(app): State<App>, queue: Queue, request: Streamed) -> Reply<Json<Sent>> {
    let mut query = Query::of(&request.parts.uri);
    let format = Format::of(&request.parts, &mut query, &app)?;
    let mut shared = Vec::new();
    for name in SHARED_FIELDS {
        shared.extend(query.one::<String>(name)?.map(|value| (name, value)));
    }
    query.finish()?;

    let (node, mut recipients) = (app.node.clone(), app.node.queues.recipients(&queue.name).await?);
    let read = request.read_counted(&app, move |body| {
        let sending = format
            .decoder(&node.catalog(), node.limits())
            .send(&shared, body, |keys| recipients.add(keys))?;
        Ok((sending, recipients, format))
    });
    let ((sending, recipients, format), idempotency, _body) = read.await?;
    Ok(Json(match sending {
        Sending::Messages(unread) => {
            let size = (unread.bytes.len(), RowSize::MESSAGE);
            let messages =
                format.rows(&app.node, size, move |decoder| decoder.sent_messages(&unread), |_| 0).await?;
            app.node.queues.send(&queue.name, messages.value, idempotency).await?
        }
        Sending::FanOut(shared) => {
            app.node.queues.fan_out(recipients, shared.body, shared.delivery, idempotency).await?
        }
    }))
}

#[derive(Deserialize)]
struct Batch {
    batch: String,
}

#[derive(Serialize, ToSchema)]
struct Recalled {
    recalled: u64,
}

/// Recall a batch
///
/// This deletes the messages of one send that are still waiting.
#[utoipa::path(delete, path = "/v1/queues/{name}/batches/{batch}", tag = "queues",
    params(Queue, ("batch" = String, Path)),
    responses((status = 200, description = "How many were recalled", body = Recalled)))]
async fn recall_batch(
    State(app): State<App>,
    queue: Queue,
    Path(path): Path<Batch>,
    upload: Upload,
) -> Reply<Json<Recalled>> {
    Ok(Json(Recalled {
        recalled: app.node.queues.recall(&queue.name, path.batch, upload.idempotency).await?,
    }))
}
