//! Messages in replies.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use hotlist_model::{Code, Id, OwnedId, Priority, Result};
use hotlist_node::{Leased, MessageId};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
pub struct Shown<'a> {
    id: MessageId,
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = Option<OwnedId>)]
    key: Option<Id<'a>>,
    /// As it was sent.
    #[schema(value_type = Value)]
    body: &'a RawValue,
    priority: Priority,
    /// Counted from 1.
    attempt: u32,
}

fn as_text<S: Serializer>(key: &Option<Id>, serializer: S) -> Result<S::Ok, S::Error> {
    match key {
        Some(key) => key.with_text(|text| serializer.serialize_str(text)),
        None => serializer.serialize_none(),
    }
}

impl<'a> Shown<'a> {
    /// It fails only for a body that came through the embedded API and is not JSON.
    pub fn new(message: &'a Leased) -> Result<Self> {
        let Leased { id, priority, attempt, .. } = *message;
        let body = serde_json::from_slice(&message.body);
        let body = body.map_err(|error| Code::Damaged.error(format_args!("message {id}: {error}")))?;
        Ok(Self { id, key: message.key.as_ref().map(|key| key.id()), body, priority, attempt })
    }

    /// About its length as JSON.
    pub fn bytes(message: &Leased) -> usize {
        message.body.len() + 100
    }
}

/// A JSON reply of about `bytes`.
pub fn reply(value: &impl Serialize, bytes: usize) -> Response {
    let mut json = Vec::with_capacity(bytes + 100);
    serde_json::to_writer(&mut json, value).expect("a reply is JSON");
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}
