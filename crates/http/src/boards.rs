//! Defining boards.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use hotlist_node::{Board, BoardSpec, Origin, Preset};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::request::{Path, Upload};
use crate::{App, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_boards))
        .routes(routes!(get_board, put_board, delete_board))
        .routes(routes!(list_presets))
}

#[derive(Serialize, ToSchema)]
struct SavedBoard {
    name: String,
    origin: Origin,
    #[serde(flatten)]
    spec: BoardSpec,
}

impl SavedBoard {
    fn new(board: &Board, origin: Origin) -> Self {
        Self { name: board.name.clone(), origin, spec: board.spec.clone() }
    }
}

#[derive(Serialize, ToSchema)]
struct SavedBoards {
    boards: Vec<SavedBoard>,
}

/// List the boards
#[utoipa::path(get, path = "/v1/boards", tag = "boards",
    responses((status = 200, description = "Every board", body = SavedBoards)))]
async fn list_boards(State(app): State<App>) -> Json<SavedBoards> {
    Json(SavedBoards {
        boards: app.node.catalog().boards().map(|(board, origin)| SavedBoard::new(board, origin)).collect(),
    })
}

/// Read a board's definition
#[utoipa::path(get, path = "/v1/boards/{name}", tag = "boards", params(("name" = String, Path, example = "hot")),
    responses((status = 200, description = "The board", body = SavedBoard)))]
async fn get_board(State(app): State<App>, Path(name): Path<String>) -> Reply<Json<SavedBoard>> {
    let catalog = app.node.catalog();
    Ok(Json(SavedBoard::new(catalog.board(&name)?, catalog.origin(&name))))
}

/// Save a board
///
/// It takes effect at once, with its windows filled from the history.
#[utoipa::path(put, path = "/v1/boards/{name}", tag = "boards", params(("name" = String, Path)),
    request_body = BoardSpec, responses((status = 200, description = "The board", body = SavedBoard)))]
async fn put_board(
    State(app): State<App>,
    Path(name): Path<String>,
    mut upload: Upload,
) -> Reply<Json<SavedBoard>> {
    let spec: BoardSpec = upload.json_alone()?;
    app.node.boards.put(&name, spec.clone(), upload.idempotency).await?;
    Ok(Json(SavedBoard { name, origin: Origin::Api, spec }))
}

/// Delete a board
#[utoipa::path(delete, path = "/v1/boards/{name}", tag = "boards", params(("name" = String, Path)),
    responses((status = 204, description = "The board is gone")))]
async fn delete_board(State(app): State<App>, Path(name): Path<String>, upload: Upload) -> Reply<StatusCode> {
    app.node.boards.delete(&name, upload.idempotency).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct Presets {
    presets: &'static [Preset],
}

/// List the presets
#[utoipa::path(get, path = "/v1/presets", tag = "boards",
    responses((status = 200, description = "Every preset, with its formula and params", body = Presets)))]
async fn list_presets() -> Json<Presets> {
    Json(Presets { presets: hotlist_node::presets() })
}
