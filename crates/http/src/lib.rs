//! The HTTP interface of hotlist: routes, access keys and the console.

mod access;
mod blocklists;
mod boards;
mod connection;
mod console;
mod error;
mod events;
mod items;
mod jobs;
mod lists;
mod openapi;
mod operations;
mod queues;
mod reply;
mod request;
mod server;
mod settings;
mod shortcut;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use hotlist_formats::Mapping;
use hotlist_model::{Code, Result};
use hotlist_node::Node;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

pub use self::access::{Key, Keys, Scope};
use self::error::Failure;
pub use self::settings::InputSettings;
use self::shortcut::Shortcuts;

#[derive(Default)]
pub struct Options {
    pub keys: Keys,
    /// By the name that `?mapping=` gives.
    pub mappings: BTreeMap<String, Arc<Mapping>>,
}

/// What every route has at hand.
struct Context {
    node: Node,
    options: Options,
    /// A permit for each stream that may be open.
    open_streams: Arc<Semaphore>,
    shortcuts: Shortcuts,
    /// Ends the replies that would otherwise stay open, such as streams and long polls.
    closing: CancellationToken,
}

type App = Arc<Context>;
type Routes = OpenApiRouter<App>;

/// Serves `node` until `closing` is cancelled, and then finishes the requests under way.
pub async fn serve(
    listener: TcpListener,
    node: Node,
    options: Options,
    closing: CancellationToken,
) -> Result<()> {
    options.keys.check_address(listener.local_addr().map_err(|error| Code::Unavailable.error(error))?)?;
    let open_streams =
        Semaphore::new((node.limits().open_streams as usize).min(Semaphore::MAX_PERMITS)).into();
    let shortcuts = Shortcuts::default();
    let app = Arc::new(Context { node, options, open_streams, shortcuts, closing });
    server::run(listener, router().with_state(app.clone()), app)
        .await
        .map_err(|error| Code::Unavailable.error(error))
}

fn router() -> Router<App> {
    let routes = [
        items::routes(),
        events::routes(),
        boards::routes(),
        lists::routes(),
        blocklists::routes(),
        queues::routes(),
        jobs::routes(),
        operations::routes(),
        settings::routes(),
    ];
    openapi::publish(routes.into_iter().fold(Routes::new(), Routes::merge))
        .merge(console::routes())
        .fallback(async |uri: axum::http::Uri| {
            Failure(
                Code::NotFound
                    .error(format_args!("there is no route {}; /openapi.json lists them", uri.path())),
            )
        })
        .method_not_allowed_fallback(async |method: axum::http::Method| {
            Failure(Code::MethodNotAllowed.error(format_args!("this route does not take {method}")))
        })
}
