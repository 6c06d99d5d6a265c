//! What consumers call: lease, and then ack, nack or extend.

use axum::Json;
use axum::extract::State;

use hotlist_model::Duration;
use hotlist_node::{LeaseOptions, MessageId, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Queue;
use super::message::{self, Listing};
use crate::error::Reply;
use crate::openapi::Lease;
use crate::reply::JsonBytes;
use crate::request::Upload;
use crate::{App, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(lease)).routes(routes!(ack)).routes(routes!(nack)).routes(routes!(extend))
}

/// Lease messages
///
/// The highest priority goes first, and no key has two messages out at once. `wait` holds the call
/// until there is a message.
#[utoipa::path(post, path = "/v1/queues/{name}/lease", tag = "queues", params(Queue), request_body = LeaseOptions,
    responses((status = 200, description = "The messages, if any came", body = Lease)))]
async fn lease(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<JsonBytes> {
    let leasing = app.node.queues.lease(&queue.name, upload.json_alone()?, upload.idempotency);
    // At shutdown the poll comes back empty, as if its wait were over.
    let lease = app.closing.run_until_cancelled(leasing).await.transpose()?;
    let lease = lease.unwrap_or_else(|| app.node.memory.reservation().hold(<_>::default()));
    let render = |lease: hotlist_node::Lease| {
        let bytes = lease.messages.iter().map(message::bytes).sum();
        let mut listing = Listing::new(&json!({"lease": lease.token}), bytes);
        lease.messages.iter().for_each(|message| listing.push(message));
        listing.finish()
    };
    Ok(JsonBytes::rendered(lease, render).await)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Ack {
    lease: String,
    /// By default, all that the lease still holds.
    ids: Option<Vec<MessageId>>,
}

#[derive(Serialize, ToSchema)]
struct Acked {
    acked: u64,
}

/// Acknowledge messages
///
/// They are never delivered again. A repeat succeeds, and a lease that has run out gets 409.
#[utoipa::path(post, path = "/v1/queues/{name}/ack", tag = "queues", params(Queue), request_body = Ack,
    responses((status = 200, description = "How many this call acknowledged", body = Acked)))]
async fn ack(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<Json<Acked>> {
    let Ack { lease, ids } = upload.json_alone()?;
    Ok(Json(Acked {
        acked: app.node.queues.settle(&queue.name, lease, ids, Verdict::Ack, upload.idempotency).await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Nack {
    lease: String,
    /// By default, all that the lease still holds.
    ids: Option<Vec<MessageId>>,
    /// Stands in for the queue's backoff.
    delay: Option<Duration>,
    /// Gives up on them, whatever attempts they have left.
    #[serde(default)]
    dead: bool,
}

#[derive(Serialize, ToSchema)]
struct Nacked {
    nacked: u64,
}

/// Give messages back
///
/// This uses one attempt. Each keeps its priority, and its place among the messages of its key.
#[utoipa::path(post, path = "/v1/queues/{name}/nack", tag = "queues", params(Queue), request_body = Nack,
    responses((status = 200, description = "How many this call gave back", body = Nacked)))]
async fn nack(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<Json<Nacked>> {
    let Nack { lease, ids, delay, dead } = upload.json_alone()?;
    let verdict = Verdict::Nack { delay, dead };
    Ok(Json(Nacked {
        nacked: app.node.queues.settle(&queue.name, lease, ids, verdict, upload.idempotency).await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Extend {
    lease: String,
    /// By default, all that the lease still holds.
    ids: Option<Vec<MessageId>>,
    /// From now. By default, the duration for which they were leased.
    duration: Option<Duration>,
}

#[derive(Serialize, ToSchema)]
struct Extended {
    extended: u64,
}

/// Extend a lease
#[utoipa::path(post, path = "/v1/queues/{name}/extend", tag = "queues", params(Queue), request_body = Extend,
    responses((status = 200, description = "How many are held for longer", body = Extended)))]
async fn extend(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<Json<Extended>> {
    let Extend { lease, ids, duration } = upload.json_alone()?;
    let verdict = Verdict::Extend(duration);
    Ok(Json(Extended {
        extended: app.node.queues.settle(&queue.name, lease, ids, verdict, upload.idempotency).await?,
    }))
}
