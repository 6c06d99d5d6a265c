//! The routes under `/v1/items`, and the list of channels.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hotlist_model::{Duration, Error, ItemPatch, OwnedId, limits};
use hotlist_node::{Activity, Item, RowSize};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::openapi::{Binary, ItemFields, ItemRows, RowsQuery};
use crate::reply::JsonBytes;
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
    let (format, body) = (Format::alone(&upload.parts, &app)?, upload.bytes);
    let patches = format
        .rows(
            &app.node,
            (body.len(), RowSize::ITEM),
            move |decoder| decoder.items(&body),
            ItemPatch::list_values,
        )
        .await?;
    Ok(Json(AcceptedRows { accepted: app.node.items.put(patches.value, upload.idempotency).await? }))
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
async fn find_items(State(app): State<App>, uri: Uri) -> Reply<JsonBytes> {
    let mut query = Query::of(&uri);
    let ids = query.all("id")?;
    query.finish()?;
    if ids.is_empty() {
        return Err(
            Error::invalid("expected the items to read, as ?id=1&id=2; a board lists them all").into()
        );
    }
    limits::check("ids", ids.len(), app.node.limits().page_items)?;
    Ok(JsonBytes::of(app.node.items.find(ids).await?.map(|items| FoundItems { items })).await)
}

/// Read an item
#[utoipa::path(get, path = "/v1/items/{id}", tag = "items", params(("id" = OwnedId, Path)),
    responses((status = 200, description = "The item with its counts", body = Item)))]
async fn get_item(State(app): State<App>, Path(item): Path<String>) -> Reply<JsonBytes> {
    Ok(JsonBytes::of(app.node.items.get(&id(&item)?).await?).await)
}

/// Change an item
///
/// It never creates an item, or revives a deleted one. The change shows in the very next list.
#[utoipa::path(patch, path = "/v1/items/{id}", tag = "items", params(("id" = OwnedId, Path), RowsQuery),
    request_body = ItemFields, responses((status = 200, description = "The item as it is now", body = Item)))]
async fn patch_item(State(app): State<App>, Path(item): Path<String>, upload: Upload) -> Reply<JsonBytes> {
    let (format, id, body) = (Format::alone(&upload.parts, &app)?, id(&item)?, upload.bytes);
    let size = (body.len(), RowSize::ITEM);
    let mut patch = format
        .rows(
            &app.node,
            size,
            move |decoder| Ok(vec![decoder.patch(id.clone(), &body)?]),
            ItemPatch::list_values,
        )
        .await?;
    Ok(JsonBytes::of(app.node.items.patch(patch.remove(0), upload.idempotency).await?).await)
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
    Ok(match app.node.items.delete(&id(&item)?, upload.idempotency).await? {
        Some(item) => JsonBytes::of(item).await.into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

/// An item's events over time
#[utoipa::path(get, path = "/v1/items/{id}/activity", tag = "items",
    params(("id" = OwnedId, Path), ("window" = Option<Duration>, Query, description = "From 1m to 31d. The default is 24h")),
    responses((status = 200, description = "Counts by kind and period", body = Activity)))]
async fn get_activity(State(app): State<App>, Path(item): Path<String>, uri: Uri) -> Reply<Json<Activity>> {
    let mut query = Query::of(&uri);
    let window = query.one("window")?.unwrap_or(Duration::days(1));
    query.finish()?;
    Ok(Json(app.node.items.activity(&id(&item)?, window).await?))
}

#[derive(Serialize, ToSchema)]
struct Channels {
    channels: Vec<OwnedId>,
}

/// List channels
///
/// The channels that items are in, sorted by name.
#[utoipa::path(get, path = "/v1/channels", tag = "items",
    params(("prefix" = Option<String>, Query), ("limit" = Option<u32>, Query, description = "The default is 100")),
    responses((status = 200, description = "The channels", body = Channels)))]
async fn list_channels(State(app): State<App>, uri: Uri) -> Reply<JsonBytes> {
    let mut query = Query::of(&uri);
    let (prefix, limit) = (query.one("prefix")?.unwrap_or_default(), query.count("limit")?.unwrap_or(100));
    query.finish()?;
    let channels = app.node.items.channels(prefix, limit).await?;
    let reservation =
        app.node.memory.reserve(channels.iter().map(|id| 64 + 2 * id.id().with_text(str::len)).sum());
    Ok(JsonBytes::of(reservation.await?.hold(Channels { channels })).await)
}
