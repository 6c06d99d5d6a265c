//! Routes for those who run the server: health, status, metrics and checkpoints.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use hotlist_node::Status;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::request::Query;
use crate::{App, Routes};

pub fn routes() -> Routes {
    [routes!(healthz), routes!(readyz), routes!(get_status), routes!(get_metrics), routes!(write_checkpoint)]
        .into_iter()
        .fold(Routes::new(), Routes::routes)
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Ask whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "It is", body = Health)))]
async fn healthz() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Ask whether the node can take writes and refresh its lists
///
/// If it cannot, the reply is 503 with the reason.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses((status = 200, description = "It can", body = Health)))]
async fn readyz(State(app): State<App>) -> Reply<Json<Health>> {
    app.node.health.readiness()?;
    Ok(healthz().await)
}

#[derive(Serialize, ToSchema)]
struct NodeStatus {
    #[serde(flatten)]
    status: Status,
    /// With `?digest=true`, a hash of the whole state. Nodes at one `seq` have one digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

/// Read the node's totals and gauges
#[utoipa::path(get, path = "/v1/status", tag = "operations",
    params(("digest" = Option<bool>, Query, description = "Hashes the whole state")),
    responses((status = 200, description = "The status", body = NodeStatus)))]
async fn get_status(State(app): State<App>, uri: Uri) -> Reply<Json<NodeStatus>> {
    let mut query = Query::of(&uri);
    let with_digest = query.flag("digest")?;
    query.finish()?;
    let mut reply = NodeStatus { status: app.node.health.status().await, digest: None };
    if with_digest {
        let (seq, digest) = app.node.health.digest().await?;
        (reply.status.seq, reply.digest) = (seq, Some(format!("{digest:016x}")));
    }
    Ok(Json(reply))
}

/// Read the metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics", content_type = "application/openmetrics-text", body = String)))]
async fn get_metrics(State(app): State<App>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        app.node.scrape().await,
    )
}

/// Write a checkpoint now
///
/// The server writes them by itself. One just before a planned restart makes that quicker.
#[utoipa::path(post, path = "/v1/checkpoint", tag = "operations", responses((status = 204, description = "It is on disk")))]
async fn write_checkpoint(State(app): State<App>) -> Reply<StatusCode> {
    app.node.checkpoints.write().await?;
    Ok(StatusCode::NO_CONTENT)
}
