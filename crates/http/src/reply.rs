//! Replies that may be large. Each stays charged to the memory budget until it has been sent.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hotlist_node::{Reserved, offload};
use serde::Serialize;

pub struct JsonBytes(Bytes);

impl JsonBytes {
    pub async fn of<T: Serialize + Send + 'static>(reserved: Reserved<T>) -> Self {
        Self::rendered(reserved, |value| serde_json::to_vec(&value).expect("a reply is JSON")).await
    }

    pub async fn rendered<T: Send + 'static>(
        Reserved { value, reservation }: Reserved<T>,
        render: impl FnOnce(T) -> Vec<u8> + Send + 'static,
    ) -> Self {
        // Most of a large reply is text that is only copied, which is far quicker than decoding as much.
        Self(offload(reservation.bytes() / 8, move || reservation.attach(render(value))).await)
    }
}

impl IntoResponse for JsonBytes {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}
