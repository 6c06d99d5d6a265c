//! Serves the console, whose files are in `console/` and are part of the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use hotlist_model::Code;
use include_dir::{Dir, File, include_dir};
use ring::digest::{SHA256, digest};

use crate::App;
use crate::error::Reply;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");
const INDEX: &str = "index.html";

/// Only our own files may run or be fetched, and no script can turn text into markup. An import
/// map has to be inline, so it is allowed by its hash.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let index = FILES.get_file(INDEX).and_then(File::contents_utf8).unwrap_or_default();
    let import_map =
        index.split("<script type=\"importmap\">").nth(1).and_then(|rest| rest.split('<').next());
    // A browser hashes the text with its line ends made plain.
    let import_map = import_map.unwrap_or_default().replace('\r', "");
    let hash = BASE64_STANDARD.encode(digest(&SHA256, import_map.as_bytes()));
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{hash}'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'"
    )
});

pub fn routes() -> Router<App> {
    Router::new().route("/", get(file)).route("/console/{*path}", get(file))
}

async fn file(uri: Uri) -> Reply<impl IntoResponse> {
    let name = uri.path().strip_prefix("/console/").unwrap_or(INDEX);
    let missing = || Code::NotFound.error(format_args!("the console has no file {name:?}"));
    let file = FILES.get_file(name).ok_or_else(missing)?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The modules of two versions must never be mixed.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, file.contents()))
}
