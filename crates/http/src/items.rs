//! The routes under `/v1/items`, and the list of channels.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hotlist_model::{Duration, Error, OwnedId, limits};
use hotlist_node::{Activity, Item, Node};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::openapi::{Binary, ItemFields, ItemRows, RowsQuery};
use crate::request::{Format, Path, Query, Upload};
use crate::{App, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(send_items, find_items))
        .routes(routes!(get_item, patch_item, delete_item))
        .routes(routes!(get_activity))
        .routes(routes!(list_channels))
}

/// An id in a path, which is always text.
pub fn id(text: &str) -> Result<OwnedId, Error> {
    text.parse().map_err(|error: Error| error.at("the id in the path"))
}

#[derive(Serialize, ToSchema)]
pub struct AcceptedRows {
    pub accepted: u64,
}

/// Create or change items
///
/// Sending an item again changes only the fields that are sent.
#[utoipa::path(post, path = "/v1/items", tag = "items", params(RowsQuery),
    request_body(content(
        (ItemRows = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
        (Binary = "application/vnd.apache.arrow.stream"),
    )),
    responses((status = 200, description = "The items are on disk", body = AcceptedRows)))]
async fn send_items(State(app): State<App>, upload: Upload) -> Reply<Json<AcceptedRows>> {
    let (format, body, node) = (Format::alone(&upload.parts, &app)?, upload.bytes, app.node.clone());
    let _admission = format.admit(&app.node, &body).await?;
    let patches =
        Node::offload(body.len(), move || format.decode(&node, |decoder| decoder.items(&body))).await?;
    Ok(Json(AcceptedRows { accepted: app.node.items(patches, upload.idempotency).await? }))
}

#[derive(Serialize, ToSchema)]
struct FoundItems {
    items: Vec<Item>,
}

/// Read several items
///
/// They come in the order asked for. Ids with no item are left out.
#[utoipa::path(get, path = "/v1/items", tag = "items", params(("id" = Vec<OwnedId>, Query, min_items = 1)),
    responses((status = 200, description = "The items", body = FoundItems)))]
async fn find_items(State(app): State<App>, uri: Uri) -> Reply<Json<FoundItems>> {
    let mut query = Query::of(&uri);
    let ids = query.all("id")?;
    query.finish()?;
    if ids.is_empty() {
        return Err(
            Error::invalid("expected the items to read, as ?id=1&id=2; a board lists them all").into()
        );
    }
    limits::check("ids", ids.len(), app.node.limits().page_items)?;
    Ok(Json(FoundItems { items: app.node.find_items(ids).await? }))
}

/// Read an item
#[utoipa::path(get, path = "/v1/items/{id}", tag = "items", params(("id" = OwnedId, Path)),
    responses((status = 200, description = "The item with its counts", body = Item)))]
async fn get_item(State(app): State<App>, Path(item): Path<String>) -> Reply<Json<Item>> {
    Ok(Json(app.node.item(&id(&item)?).await?))
}

/// Change an item
///
/// It never creates an item, or revives a deleted one. The change shows in the very next list.
#[utoipa::path(patch, path = "/v1/items/{id}", tag = "items", params(("id" = OwnedId, Path), RowsQuery),
    request_body = ItemFields, responses((status = 200, description = "The item as it is now", body = Item)))]
async fn patch_item(State(app): State<App>, Path(item): Path<String>, upload: Upload) -> Reply<Json<Item>> {
    let format = Format::alone(&upload.parts, &app)?;
    let patch = format.decode(&app.node, |decoder| decoder.patch(id(&item)?, &upload.bytes))?;
    Ok(Json(app.node.patch(patch, upload.idempotency).await?))
}

/// Delete an item
///
/// Its counts are erased, and it stays gone whatever events follow, until it is sent again.
#[utoipa::path(delete, path = "/v1/items/{id}", tag = "items", params(("id" = OwnedId, Path)),
    responses(
        (status = 200, description = "The item as it was", body = Item),
        (status = 204, description = "A request with this Idempotency-Key has deleted it"),
    ))]
async fn delete_item(State(app): State<App>, Path(item): Path<String>, upload: Upload) -> Reply<Response> {
    let deleted = app.node.delete(&id(&item)?, upload.idempotency).await?;
    Ok(deleted.map_or(StatusCode::NO_CONTENT.into_response(), |item| Json(item).into_response()))
}

/// An item's events over time
#[utoipa::path(get, path = "/v1/items/{id}/activity", tag = "items",
    params(("id" = OwnedId, Path), ("window" = Option<Duration>, Query, description = "From 1m to 31d. The default is 24h")),
    responses((status = 200, description = "Counts by kind and period", body = Activity)))]
async fn get_activity(State(app): State<App>, Path(item): Path<String>, uri: Uri) -> Reply<Json<Activity>> {
    let mut query = Query::of(&uri);
    let window = query.one("window")?.unwrap_or(Duration::days(1));
    query.finish()?;
    Ok(Json(app.node.activity(&id(&item)?, window).await?))
}

#[derive(Serialize, ToSchema)]
struct Channels {
    channels: Vec<OwnedId>,
}

/// List channels
///
/// Every channel that an item has ever named, oldest first.
#[utoipa::path(get, path = "/v1/channels", tag = "items",
    params(("prefix" = Option<String>, Query), ("limit" = Option<u32>, Query, description = "The default is 100")),
    responses((status = 200, description = "The channels", body = Channels)))]
async fn list_channels(State(app): State<App>, uri: Uri) -> Reply<Json<Channels>> {
    let mut query = Query::of(&uri);
    let (prefix, limit) = (query.one("prefix")?.unwrap_or_default(), query.count("limit")?.unwrap_or(100));
    query.finish()?;
    Ok(Json(Channels { channels: app.node.channels(prefix, limit).await? }))
}
