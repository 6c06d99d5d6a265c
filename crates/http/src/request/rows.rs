//! How the rows of a request are written.

use std::sync::Arc;

use axum::http::header;
use axum::http::request::Parts;
use hotlist_formats::{Decoder, Mapping, MediaType};
use hotlist_model::{Error, Result};
use hotlist_node::{Admission, Node};

use super::Query;
use crate::App;

/// A request's `Content-Type` and `?mapping=`.
pub struct Format {
    pub media: MediaType,
    mapping: Option<Arc<Mapping>>,
}

impl Format {
    pub fn of(parts: &Parts, query: &mut Query, app: &App) -> Result<Self> {
        let content_type = parts.headers.get(header::CONTENT_TYPE).map(|value| value.to_str().unwrap_or("?"));
        let mappings = &app.options.mappings;
        let mapping = query.one_with("mapping", |name| {
            mappings.get(name).cloned().ok_or_else(|| {
                let known: Vec<_> = mappings.keys().map(String::as_str).collect();
                Error::expected(
                    format_args!("a [mappings.NAME] of the configuration ({})", known.join(", ")),
                    name,
                )
            })
        })?;
        Ok(Self { media: MediaType::parse(content_type)?, mapping })
    }

    /// For a route whose only query parameter is `mapping`.
    pub fn alone(parts: &Parts, app: &App) -> Result<Self> {
        let mut query = Query::of(&parts.uri);
        let format = Self::of(parts, &mut query, app)?;
        query.finish().map(|()| format)
    }

    /// Waits until there is memory for the rows of `body`.
    pub async fn admit<'a>(&self, node: &'a Node, body: &[u8]) -> Result<Admission<'a>> {
        let rows = || match self.media.format {
            hotlist_formats::Format::Arrow => body.len() / size_of::<u64>(),
            hotlist_formats::Format::Csv => body.iter().filter(|byte| b"\r\n".contains(byte)).count(),
            _ => body.iter().filter(|&&byte| byte == b'{').count(),
        };
        node.admit(body.len(), rows).await
    }

    /// Hands `decode` a decoder that has the node's kinds, time zone and limits.
    pub fn decode<T>(&self, node: &Node, decode: impl FnOnce(Decoder) -> Result<T>) -> Result<T> {
        let (catalog, mapping) = (node.catalog(), self.mapping.as_deref());
        decode(Decoder {
            media: self.media,
            mapping,
            kinds: catalog.kinds(),
            zone: catalog.timezone(),
            limits: node.limits(),
        })
    }
}
