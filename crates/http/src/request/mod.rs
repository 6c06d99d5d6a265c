//! Taking requests apart, with errors in the form that all routes share.

mod body;
mod meter;
mod query;
mod rows;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use hotlist_model::{Error, Result};
use hotlist_node::Idempotency;
use serde::de::DeserializeOwned;

pub use self::body::{Streamed, Upload, from_json};
pub use self::query::Query;
pub use self::rows::Format;
use crate::error::Failure;

/// The parameters in a route's path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|rejection| Error::invalid(rejection.body_text()))?.0))
    }
}

const KEY_BYTES_MAX: usize = 1024;

/// The request's `Idempotency-Key`, with its method, path and query. The body is still to be added.
fn idempotency(parts: &Parts) -> Result<Option<Idempotency>> {
    let Some(key) = parts.headers.get("idempotency-key") else { return Ok(None) };
    if !(1..=KEY_BYTES_MAX).contains(&key.len()) {
        return Err(Error::invalid(format!(
            "Idempotency-Key: expected 1 to {KEY_BYTES_MAX} bytes, found {}",
            key.len()
        )));
    }
    let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
    Ok(Some(Idempotency::new(key.as_bytes(), &[parts.method.as_str().as_bytes(), target.as_bytes()])))
}
