//! `POST /v1/events`.

use axum::Json;
use axum::extract::State;
use hotlist_node::Accepted;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::openapi::{Binary, EventRows, RowsQuery};
use crate::request::{Format, Upload};
use crate::{App, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(send_events))
}

/// Count events
///
/// They may come in any order, and before their items. The request is applied whole or not at all.
#[utoipa::path(post, path = "/v1/events", tag = "events", params(RowsQuery),
    request_body(content(
        (EventRows = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
        (Binary = "application/vnd.apache.arrow.stream"),
    )),
    responses((status = 200, description = "The events are on disk", body = Accepted)))]
async fn send_events(State(app): State<App>, upload: Upload) -> Reply<Json<Accepted>> {
    count(&app, upload).await
}

pub async fn count(app: &App, upload: Upload) -> Reply<Json<Accepted>> {
    let (format, body, catalog) = (Format::alone(&upload.parts, app)?, upload.bytes, app.node.catalog());
    let bytes = body.len();
    let decode = move |limits: &_| format.decoder(&catalog, limits).events(&body);
    Ok(Json(app.node.items.decode_and_count(bytes, decode, upload.idempotency).await?))
}
