//! The routes under `/v1/queues`. Those here declare queues and look at them.

mod dead;
mod lease;
mod message;
mod send;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use hotlist_model::limits;
use hotlist_node::{QueueSettings, QueueStatus};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::error::{Failure, Reply};
use crate::request::{Path, Upload};
use crate::{App, Routes};

pub fn routes() -> Routes {
    let own = Routes::new().routes(routes!(list_queues)).routes(routes!(get_queue, put_queue, delete_queue));
    own.merge(send::routes()).merge(lease::routes()).merge(dead::routes())
}

/// The queue in a route's path.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Queue {
    #[param(example = "push")]
    name: String,
}

impl FromRequestParts<App> for Queue {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let Path(queue): Path<Self> = Path::from_request_parts(parts, app).await?;
        limits::check_name(&queue.name)?;
        Ok(queue)
    }
}

#[derive(Serialize, ToSchema)]
struct Queues {
    queues: Vec<QueueStatus>,
}

/// List the queues
#[utoipa::path(get, path = "/v1/queues", tag = "queues",
    responses((status = 200, description = "Every queue, with its settings and counts", body = Queues)))]
async fn list_queues(State(app): State<App>) -> Reply<Json<Queues>> {
    Ok(Json(Queues { queues: app.node.queues.statuses().await? }))
}

/// Look at a queue
#[utoipa::path(get, path = "/v1/queues/{name}", tag = "queues", params(Queue),
    responses((status = 200, description = "Its settings and counts", body = QueueStatus)))]
async fn get_queue(State(app): State<App>, queue: Queue) -> Reply<Json<QueueStatus>> {
    Ok(Json(app.node.queues.status(&queue.name).await?))
}

/// Declare a queue
///
/// This replaces all the settings of a queue that exists, and keeps its messages.
#[utoipa::path(put, path = "/v1/queues/{name}", tag = "queues", params(Queue), request_body = QueueSettings,
    responses((status = 200, description = "Its settings and counts", body = QueueStatus)))]
async fn put_queue(State(app): State<App>, queue: Queue, mut upload: Upload) -> Reply<Json<QueueStatus>> {
    app.node.queues.put(&queue.name, upload.json_alone()?, upload.idempotency).await?;
    get_queue(State(app), queue).await
}

/// Delete a queue
#[utoipa::path(delete, path = "/v1/queues/{name}", tag = "queues", params(Queue),
    responses((status = 204, description = "The queue and its messages are gone")))]
async fn delete_queue(State(app): State<App>, queue: Queue, upload: Upload) -> Reply<StatusCode> {
    app.node.queues.delete(&queue.name, upload.idempotency).await?;
    Ok(StatusCode::NO_CONTENT)
}
