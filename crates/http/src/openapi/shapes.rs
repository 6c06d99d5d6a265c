//! The shapes of input that is read by hand, for speed or for better errors, and so has no struct
//! of its own to describe it.
#![expect(dead_code, reason = "these types only describe")]

use std::collections::BTreeMap;

use hotlist_model::{OwnedId, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Binary(Vec<u8>);

/// Text of 1 to 256 bytes, or an integer. 42 and "42" are one id.
#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
pub enum SentId {
    Text(OwnedId),
    Integer(i64),
}

/// RFC 3339, or a Unix number: seconds below 10^11, and milliseconds from there.
#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
enum SentTime {
    Text(Timestamp),
    Unix(f64),
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    item: SentId,
    /// view, like, dislike, comment, favorite, or a kind that the configuration declares.
    #[schema(example = "like")]
    kind: String,
    actor: Option<SentId>,
    /// By default, and at the latest, when it is received.
    at: Option<SentTime>,
    /// The default is 1. A negative number undoes.
    delta: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
pub enum EventRows {
    Many(Vec<Event>),
    One(Event),
}

/// True for every list, or the channels in whose lists the item comes first.
#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
enum SentPin {
    Everywhere(bool),
    Channels(Vec<SentId>),
}

/// Only the fields that are sent change. Null clears one.
#[derive(Deserialize, ToSchema)]
pub struct ItemFields {
    title: Option<String>,
    channels: Option<Vec<SentId>>,
    author: Option<SentId>,
    /// By default, when the item is first received.
    published_at: Option<SentTime>,
    featured: Option<bool>,
    pinned: Option<SentPin>,
    hidden: Option<bool>,
    /// Numbers for formulas, merged into those that the item has.
    attrs: Option<BTreeMap<String, f64>>,
    /// Any JSON, returned as it is sent.
    data: Option<Value>,
    /// Lifetime totals by kind, which replace those so far.
    #[schema(example = json!({"like": 12}))]
    counts: Option<BTreeMap<String, u64>>,
}

#[derive(Deserialize, ToSchema)]
pub struct SentItem {
    id: SentId,
    #[serde(flatten)]
    fields: ItemFields,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ItemRows {
    Many(Vec<SentItem>),
    One(Box<SentItem>),
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RowsQuery {
    /// A `[mappings.NAME]` of the configuration, which translates field and kind names.
    mapping: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// Items in any of these. Leave it out for all.
    channel: Option<Vec<OwnedId>>,
    author: Option<OwnedId>,
    exclude_author: Option<Vec<OwnedId>>,
    published_after: Option<Timestamp>,
    /// Gives each row `mine`: the kinds of this actor's standing votes.
    actor: Option<OwnedId>,
    #[param(minimum = 1, maximum = 1000, default = 30)]
    limit: Option<u32>,
    offset: Option<u32>,
    /// The `next_cursor` of the page before, in place of `offset`.
    cursor: Option<String>,
    /// Holds every write that was acknowledged before this call.
    fresh: Option<bool>,
}
