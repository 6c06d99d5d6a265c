//! Reading lists: pages, previews, explanations and the stream.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hotlist_model::{Code, Duration, Error, OwnedId, Result, Timestamp};
use hotlist_node::{BoardSpec, Explanation, ListQuery, Page, RenderedPage, Reservation, Selection, Start};
use tokio::sync::OwnedSemaphorePermit;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::openapi::PageQuery;
use crate::request::{Path, Query, Upload};
use crate::{App, Routes};

/// A stream looks at its page no more often than this, whatever the board's `refresh`.
const STREAM_PAUSE_MIN: Duration = Duration(20);
/// Moderation shows in a stream within this time, whatever the board's `refresh`.
const STREAM_PAUSE_MAX: Duration = Duration(250);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_page))
        .routes(routes!(explain))
        .routes(routes!(stream_page))
        .routes(routes!(preview))
}

/// A page, and whose votes to show on it.
#[derive(Clone)]
struct PageRequest {
    query: ListQuery,
    actor: Option<OwnedId>,
}

impl PageRequest {
    fn of(uri: &Uri, app: &App) -> Result<Self> {
        let mut query = Query::of(uri);
        // A `+` before an offset arrives as a space unless the client has escaped it.
        let time = |text: &str| {
            let parse = |text: &str| Timestamp::parse(text, app.node.catalog().timezone());
            parse(text).or_else(|error| parse(&text.replace(' ', "+")).map_err(|_| error))
        };
        let selection = Selection {
            channels: query.all("channel")?,
            author: query.one("author")?,
            exclude_authors: query.all("exclude_author")?,
            published_after: query.one_with("published_after", time)?,
        };
        let start =
            match (query.count("offset")?, query.one::<String>("cursor")?.filter(|text| !text.is_empty())) {
                (Some(_), Some(_)) => {
                    return Err(Error::invalid("expected `offset` or `cursor`, found both"));
                }
                (_, Some(cursor)) => Start::Cursor(cursor),
                (offset, None) => Start::Offset(offset.unwrap_or(0)),
            };
        let limit = query.count("limit")?.unwrap_or_else(|| app.node.lists.default_query().limit);
        let request = Self {
            query: ListQuery { selection, start, limit, fresh: query.flag("fresh")? },
            actor: query.one("actor")?,
        };
        query.finish().map(|()| request)
    }

    async fn list(self, board: &str, app: &App) -> Result<Arc<RenderedPage>> {
        with_votes(app.node.list(board, self.query).await?, self.actor, app).await
    }
}

async fn with_votes(page: Arc<RenderedPage>, actor: Option<OwnedId>, app: &App) -> Result<Arc<RenderedPage>> {
    match actor {
        Some(actor) => Box::pin(app.node.lists.with_votes(&page, actor)).await,
        None => Ok(page),
    }
}

/// The page, or 304 if the client has it.
pub fn reply(page: &RenderedPage, request: &HeaderMap) -> Response {
    let opaque_tag = &page.etag[2..];
    let mut tags = request
        .get_all(header::IF_NONE_MATCH)
        .iter()
        .flat_map(|tags| tags.as_bytes().split(|&byte| byte == b','));
    let mut response = Response::new(Body::empty());
    if tags.any(|tag| tag.trim_ascii().ends_with(opaque_tag) || tag == b"*") {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else {
        *response.body_mut() = page.json.clone().into();
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    response
        .headers_mut()
        .extend(HeaderValue::from_maybe_shared(page.etag.clone()).map(|etag| (header::ETAG, etag)));
    response
}

/// Read a page of a list
#[utoipa::path(get, path = "/v1/boards/{name}/items", tag = "lists", params(("name" = String, Path, example = "hot"), PageQuery),
    responses(
        (status = 200, description = "The page", body = Page, headers(("ETag" = String))),
        (status = 304, description = "The page is the one that If-None-Match names"),
    ))]
async fn get_page(State(app): State<App>, Path(board): Path<String>, request: Request) -> Reply<Response> {
    let (parts, _) = request.into_parts();
    let request = PageRequest::of(&parts.uri, &app)?;
    let is_cached = request.actor.is_none() && !request.query.fresh;
    let page = request.list(&board, &app).await?;
    if is_cached {
        app.shortcuts.remember(&parts.uri, &page);
    }
    Ok(reply(&page, &parts.headers))
}

/// Preview a board that is not saved
#[utoipa::path(post, path = "/v1/preview", tag = "lists", params(PageQuery), request_body = BoardSpec,
    responses((status = 200, description = "A page of its list", body = Page)))]
async fn preview(State(app): State<App>, mut upload: Upload) -> Reply<Response> {
    let PageRequest { query, actor } = PageRequest::of(&upload.parts.uri, &app)?;
    let page = app.node.lists.preview(&upload.json()?, query).await?;
    Ok(reply(&*with_votes(page, actor, &app).await?, &HeaderMap::new()))
}

/// Explain an item's place
///
/// Its rank and the value of each term of the formula, or the reason that it is not listed.
#[utoipa::path(get, path = "/v1/boards/{name}/items/{id}", tag = "lists",
    params(("name" = String, Path, example = "hot"), ("id" = OwnedId, Path), ("channel" = Option<Vec<OwnedId>>, Query)),
    responses((status = 200, description = "The explanation", body = Explanation)))]
async fn explain(
    State(app): State<App>,
    Path((board, id)): Path<(String, String)>,
    uri: Uri,
) -> Reply<Json<Explanation>> {
    let selection = PageRequest::of(&uri, &app)?.query.selection;
    Ok(Json(app.node.lists.explain(&board, crate::items::id(&id)?, selection).await?))
}

/// Follow a page
///
/// Server-sent events: the page at once, and again whenever it changes. A listener that falls
/// behind is sent the newest page when it catches up.
#[utoipa::path(get, path = "/v1/boards/{name}/stream", tag = "lists", params(("name" = String, Path), PageQuery),
    responses((status = 200, description = "Each event's data is a page", content_type = "text/event-stream", body = String)))]
async fn stream_page(State(app): State<App>, Path(board): Path<String>, uri: Uri) -> Reply<Response> {
    let place = app.open_streams.clone().try_acquire_owned().map_err(|_| {
        let limit = app.node.limits().open_streams;
        Code::Overloaded
            .error(format_args!("the server is at its limit of {limit} open streams; try again shortly"))
    })?;
    let mut request = PageRequest::of(&uri, &app)?;
    let first = request.clone().list(&board, &app).await?;
    request.query.fresh = false;
    let closing = app.closing.clone().cancelled_owned();
    let mut listener = Listener {
        request,
        board,
        etag: Bytes::new(),
        event: app.node.memory.reservation(),
        app,
        _place: place,
    };
    let first = listener.event(&first)?;

    // Nothing is queued for a listener: the next page is looked for when the last has been taken.
    let changes =
        stream::unfold(listener, async |mut listener| Some((listener.next_event().await?, listener)));
    let events = stream::iter([first]).chain(changes).map(Ok::<_, Infallible>).take_until(closing);
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

/// One client of a stream.
struct Listener {
    app: App,
    board: String,
    request: PageRequest,
    /// Of the page that it was sent last.
    etag: Bytes,
    /// For the listener's own copy of that page, which may still be on its way.
    event: Reservation,
    _place: OwnedSemaphorePermit,
}

impl Listener {
    /// Waits for the page to change. It gives nothing if the page is gone for good, as with its board.
    async fn next_event(&mut self) -> Option<Event> {
        let mut pause = STREAM_PAUSE_MIN;
        loop {
            tokio::time::sleep(pause.clamp(STREAM_PAUSE_MIN, STREAM_PAUSE_MAX).into()).await;
            let event = match self.request.clone().list(&self.board, &self.app).await {
                Ok(page) if page.etag == self.etag => {
                    pause = page.time_left(self.app.node.now());
                    continue;
                }
                page => page.and_then(|page| self.event(&page)),
            };
            match event {
                Err(error) if matches!(error.code, Code::Unavailable | Code::Overloaded) => {
                    pause = STREAM_PAUSE_MAX
                }
                event => return event.ok(),
            }
        }
    }

    fn event(&mut self, page: &RenderedPage) -> Result<Event> {
        self.event.shrink_to(0);
        self.event.grow(page.json.len())?;
        self.etag = page.etag.clone();
        Ok(Event::default().data(String::from_utf8_lossy(&page.json)))
    }
}
