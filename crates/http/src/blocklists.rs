//! The routes under `/v1/blocklists`.

use std::fmt;
use std::io::BufRead;

use axum::Json;
use axum::extract::State;
use hotlist_formats::Decoder;
use hotlist_model::{Duration, Error, Ids, OwnedId, Result, limits};
use hotlist_node::{BlocklistChange, BlocklistSize};
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::items::AcceptedRows;
use crate::openapi::{Binary, RowsQuery, SentId};
use crate::request::{Format, Path, Query, Streamed, from_json};
use crate::{App, Routes};

const CHUNK_IDS: usize = 1 << 16;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_blocklists))
        .routes(routes!(change_blocklist))
        .routes(routes!(check_blocked))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct BlocklistEdit {
    #[serde(deserialize_with = "chunks")]
    #[schema(value_type = Vec<SentId>)]
    add: Vec<Ids>,
    #[serde(deserialize_with = "chunks")]
    #[schema(value_type = Vec<SentId>)]
    remove: Vec<Ids>,
    /// For `actors`: also withdraws the once-per-actor events of those added.
    purge: bool,
    /// How long those added stay blocked. The default is until they are removed.
    ttl: Option<Duration>,
}

/// Reads an array of ids straight into columns.
fn chunks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Ids>, D::Error> {
    struct Visitor;
    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Vec<Ids>;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an array of ids")
        }
        fn visit_seq<A: de::SeqAccess<'de>>(self, mut array: A) -> Result<Vec<Ids>, A::Error> {
            let mut chunks: Vec<Ids> = Vec::new();
            while let Some(id) = array.next_element::<OwnedId>()? {
                match chunks.last_mut().filter(|chunk| chunk.len() < CHUNK_IDS) {
                    Some(chunk) => chunk.push(id.id()),
                    None => chunks.push([id.id()].into_iter().collect()),
                }
            }
            Ok(chunks)
        }
    }
    deserializer.deserialize_seq(Visitor)
}

impl BlocklistEdit {
    /// Reads a JSON object, or else rows of ids that are all added or all removed.
    fn read(decoder: Decoder, mut body: &mut dyn BufRead, remove: bool) -> Result<Self> {
        let first = body.fill_buf().map_err(Error::invalid)?.trim_ascii_start().first();
        if decoder.media.format == hotlist_formats::Format::Json && first.is_none_or(|&byte| byte == b'{') {
            return match first {
                Some(_) if remove => {
                    Err(Error::invalid("?remove is for rows of ids; an object lists them under `remove`"))
                }
                Some(_) => from_json(serde_json::Deserializer::from_reader(std::io::BufReader::new(body))),
                None => Ok(Self::default()),
            };
        }
        let mut edit = Self::default();
        let chunks = if remove { &mut edit.remove } else { &mut edit.add };
        decoder.ids("id", &mut body, |ids| {
            chunks.push(ids);
            Ok(())
        })?;
        Ok(edit)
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
    let edit = request
        .read(&app, move |body| format.decode(&node, |decoder| BlocklistEdit::read(decoder, body, remove)))
        .await?;

    let accepted = edit.add.iter().chain(&edit.remove).map(Ids::len).sum();
    limits::check("ids", accepted, app.node.limits().stream_ids)?;
    let change = || BlocklistChange {
        list: list.clone(),
        purge: purge || edit.purge,
        ttl: edit.ttl.or(ttl),
        ..<_>::default()
    };
    let mut changes: Vec<_> = (edit.add.into_iter().map(|add| BlocklistChange { add, ..change() }))
        .chain(edit.remove.into_iter().map(|remove| BlocklistChange { remove, ..change() }))
        .collect();
    if changes.is_empty() {
        changes.push(change());
    }
    app.node.block(changes, idempotency).await?;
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
    Ok(Json(Blocked { blocked: app.node.is_blocked(&list, crate::items::id(&id)?.id()).await? }))
}

#[derive(Serialize, ToSchema)]
struct Blocklists {
    blocklists: Vec<BlocklistSize>,
}

/// List the blocklists
#[utoipa::path(get, path = "/v1/blocklists", tag = "blocklists",
    responses((status = 200, description = "Every list, with its size", body = Blocklists)))]
async fn list_blocklists(State(app): State<App>) -> Json<Blocklists> {
    Json(Blocklists { blocklists: app.node.blocklists().await })
}
