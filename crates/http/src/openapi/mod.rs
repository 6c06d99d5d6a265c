//! `/openapi.json`. Each route describes itself; what they all share is added here.

mod messages;
mod shapes;

use axum::Router;
use axum::http::{Method, header};
use axum::routing::get;
use bytes::Bytes;
use serde_json::{Value, json};
use utoipa::OpenApi;

pub use self::messages::{DeadPage, Lease, SendBody};
pub use self::shapes::{Binary, EventRows, ItemFields, ItemRows, PageQuery, RowsQuery, SentId};
use crate::error::ErrorReply;
use crate::{App, Routes, Scope};

#[derive(OpenApi)]
#[openapi(
    info(title = "hotlist", description = "Exact ranked lists per channel, and priority queues."),
    components(schemas(ErrorReply, hotlist_model::Duration))
)]
struct Shared;

/// The router of `routes`, with one more that describes them.
pub fn publish(routes: Routes) -> Router<App> {
    let (router, described) = routes.split_for_parts();
    let mut document = json!(Shared::openapi().merge_from(described));
    document["components"]["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    open_flattened_parts(&mut document["components"]["schemas"]);
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            complete(operation, &method.to_uppercase().parse().unwrap_or_default(), path);
        }
    }
    let document = Bytes::from(document.to_string());
    router.route("/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], document)))
}

/// Adds the errors, the scope and the `Idempotency-Key`.
fn complete(operation: &mut Value, method: &Method, path: &str) {
    let schema = json!({"$ref": "#/components/schemas/ErrorReply"});
    for (status, description) in
        [("4XX", "The request is refused, and nothing is changed"), ("5XX", "The server cannot do it now")]
    {
        operation["responses"][status] =
            json!({"description": description, "content": {"application/json": {"schema": schema}}});
    }
    let scope = Scope::needed(method, path);
    if let Some(scope) = scope {
        // A server with no keys needs none.
        operation["security"] = json!([{"key": [scope.name()]}, {}]);
    }
    if scope > Some(Scope::Read) {
        let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
        parameters.push(json!({
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A repeat within 24 hours is applied once, and gets the first reply",
            "schema": {"type": "string", "minLength": 1, "maxLength": 1024},
        }));
        operation["parameters"] = parameters.into();
    }
}

/// A struct that is flattened into another must not forbid the other's fields, so there a strict one
/// is replaced by a copy that allows them.
fn open_flattened_parts(schemas: &mut Value) {
    let originals = schemas.clone();
    let wholes = schemas.as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for part in wholes.filter_map(|whole| whole.get_mut("allOf")?.as_array_mut()).flatten() {
        let named = part["$ref"].as_str().and_then(|path| originals.get(path.rsplit('/').next()?));
        let mut copy = named.and_then(Value::as_object).cloned().unwrap_or_default();
        if copy.remove("additionalProperties").is_some() {
            *part = copy.into();
        }
    }
}
