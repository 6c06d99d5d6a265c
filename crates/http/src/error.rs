//! Errors as replies.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hotlist_model::{Code, Error};
use serde::Serialize;

pub type Reply<T> = Result<T, Failure>;

pub struct Failure(pub Error);

#[derive(Serialize, utoipa::ToSchema)]
pub struct ErrorReply {
    error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let code = self.0.code;
        let status = StatusCode::from_u16(code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(ErrorReply { error: self.0 })).into_response();
        let headers = response.headers_mut();
        match code {
            Code::Overloaded | Code::Unavailable => headers.insert(header::RETRY_AFTER, HeaderValue::from(1)),
            Code::Unauthorized => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            _ => None,
        };
        response
    }
}
