//! How the rows of a request are written.

use std::sync::Arc;

use axum::http::header;
use axum::http::request::Parts;
use hotlist_formats::{Decoder, Mapping, MediaType};
use hotlist_model::{Error, Limits, Result};
use hotlist_node::{Catalog, Node, Reserved, RowSize};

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

    /// A decoder under `limits`, with the kinds and the time zone of `catalog`.
    pub fn decoder<'a>(&'a self, catalog: &'a Catalog, limits: &'a Limits) -> Decoder<'a> {
        let (kinds, zone) = (catalog.kinds(), catalog.timezone());
        Decoder { media: self.media, mapping: self.mapping.as_deref(), kinds, zone, limits }
    }

    /// Decodes rows of one `size` from a body of `bytes`, within the memory budget.
    pub async fn rows<T: Send + 'static>(
        self,
        node: &Node,
        (bytes, size): (usize, RowSize),
        decode: impl Fn(Decoder) -> Result<Vec<T>> + Send + Sync + 'static,
        list_values: fn(&T) -> usize,
    ) -> Result<Reserved<Vec<T>>> {
        let catalog = node.catalog();
        let decode = move |limits: &Limits| {
            let rows = decode(self.decoder(&catalog, limits))?;
            let counts = [rows.len(), rows.iter().map(list_values).sum()];
            Ok((rows, counts))
        };
        node.memory.decode(bytes, size, node.limits(), decode).await
    }
}
