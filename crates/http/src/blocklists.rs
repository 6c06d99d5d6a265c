//! The routes under `/v1/blocklists`.

use std::io::BufRead;

use axum::Json;
use axum::extract::State;
use hotlist_formats::Decoder;
use hotlist_model::{Duration, Error, Ids, OwnedId, Result, limits};
use hotlist_node::{BlocklistChange, BlocklistSize, Memory, Reservation};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::items::AcceptedRows;
use crate::openapi::{Binary, RowsQuery, SentId};
use crate::request::{Format, Path, Query, Streamed, from_json};
use crate::{App, Routes};

/// An id takes about this many times its own size in a list.
const LISTED_COPIES: usize = 2;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_blocklists))
        .routes(routes!(change_blocklist))
        .routes(routes!(check_blocked))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct BlocklistEdit {
    #[schema(value_type = Vec<SentId>)]
    add: Vec<OwnedId>,
    #[schema(value_type = Vec<SentId>)]
    remove: Vec<OwnedId>,
    /// For `actors`: also withdraws the once-per-actor events of those added.
    purge: bool,
    /// How long those added stay blocked. The default is until they are removed.
    ttl: Option<Duration>,
}

/// A request's ids, as they come in.
struct Collected {
    change: BlocklistChange,
    memory: Memory,
    reservation: Reservation,
}

impl Collected {
    fn push(&mut self, remove: bool, ids: Ids) -> Result<()> {
        // A column that doubles may take twice what it holds.
        self.reservation.grow_stream(2 * ids.memory_bytes())?;
        let all = if remove { &mut self.change.remove } else { &mut self.change.add };
        ids.iter().for_each(|id| all.push(id));
        self.memory.check_state_has(self.change.add.memory_bytes() * LISTED_COPIES)
    }

    /// Reads a JSON object, or else rows of ids that are all added or all removed.
    fn read(&mut self, decoder: Decoder, body: &mut dyn BufRead, remove: bool) -> Result<BlocklistEdit> {
        let first = body.fill_buf().map_err(Error::invalid)?.trim_ascii_start().first();
        match (decoder.media.format, first) {
            (hotlist_formats::Format::Json, None) => Ok(BlocklistEdit::default()),
            (hotlist_formats::Format::Json, Some(b'{')) if remove => {
                Err(Error::invalid("?remove is for rows of ids; an object lists them under `remove`"))
            }
            (hotlist_formats::Format::Json, Some(b'{')) => {
                let rest = decoder
                    .id_lists(&["add", "remove"], body, |list, ids| self.push(list == "remove", ids))?;
                let edit: BlocklistEdit = from_json(rest.as_bytes())?;
                // They are empty by now, unless their names were written with escapes.
                self.push(false, edit.add.iter().map(OwnedId::id).collect())?;
                self.push(true, edit.remove.iter().map(OwnedId::id).collect())?;
                Ok(edit)
            }
            _ => decoder.ids("id", body, |ids| self.push(remove, ids)).map(|()| BlocklistEdit::default()),
        }
    }
}

/// Change a blocklist
///
/// Any name makes a list, and two are special. The events of those on `actors` are dropped, and the
/// items of those on `authors` are unlisted. A bulk load is one column `id`, with the rest in the query.
#[utoipa::path(post, path = "/v1/blocklists/{name}", tag = "blocklists",
    params(
        ("name" = String, Path, example = "actors"),
        ("remove" = Option<bool>, Query, description = "Removes the rows, instead of adding them"),
        ("purge" = Option<bool>, Query),
        ("ttl" = Option<Duration>, Query),
        RowsQuery,
    ),
    request_body(content(
        (BlocklistEdit = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
        (Binary = "application/vnd.apache.arrow.stream"),
    )),
    responses((status = 200, description = "How many ids were given", body = AcceptedRows)))]
async fn change_blocklist(
    State(app): State<App>,
    Path(list): Path<String>,
    request: Streamed,
) -> Reply<Json<AcceptedRows>> {
    let mut query = Query::of(&request.parts.uri);
    let format = Format::of(&request.parts, &mut query, &app)?;
    let (remove, purge, ttl) = (query.flag("remove")?, query.flag("purge")?, query.one("ttl")?);
    query.finish()?;
    let (node, idempotency) = (app.node.clone(), request.idempotency);
    let (memory, change) = (node.memory.clone(), BlocklistChange { list, ..<_>::default() });
    let mut collected = Collected { change, reservation: memory.reservation(), memory };
    let read = request.read(&app, move |body| {
        let edit = collected.read(format.decoder(&node.catalog(), node.limits()), body, remove)?;
        Ok((edit, collected))
    });
    let (edit, Collected { change, mut reservation, .. }) = read.await?;

    let accepted = change.add.len() + change.remove.len();
    limits::check("ids", accepted, app.node.limits().stream_ids)?;
    reservation.shrink_to(change.add.memory_bytes() + change.remove.memory_bytes());
    let change = BlocklistChange { purge: purge || edit.purge, ttl: edit.ttl.or(ttl), ..change };
    app.node.blocklists.change(change, idempotency).await?;
    Ok(Json(AcceptedRows { accepted: accepted as u64 }))
}

#[derive(Serialize, ToSchema)]
struct Blocked {
    blocked: bool,
}

/// Ask whether an id is blocked
#[utoipa::path(get, path = "/v1/blocklists/{name}/{id}", tag = "blocklists",
    params(("name" = String, Path, example = "actors"), ("id" = OwnedId, Path)),
    responses((status = 200, description = "The exact answer", body = Blocked)))]
async fn check_blocked(
    State(app): State<App>,
    Path((list, id)): Path<(String, String)>,
) -> Reply<Json<Blocked>> {
    Ok(Json(Blocked { blocked: app.node.blocklists.contains(&list, crate::items::id(&id)?.id()).await? }))
}

#[derive(Serialize, ToSchema)]
struct Blocklists {
    blocklists: Vec<BlocklistSize>,
}

/// List the blocklists
#[utoipa::path(get, path = "/v1/blocklists", tag = "blocklists",
    responses((status = 200, description = "Every list, with its size", body = Blocklists)))]
async fn list_blocklists(State(app): State<App>) -> Json<Blocklists> {
    Json(Blocklists { blocklists: app.node.blocklists.sizes().await })
}
