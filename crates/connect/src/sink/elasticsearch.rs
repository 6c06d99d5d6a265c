//! The `elasticsearch` sink: scores and totals into the documents of an index. It suits OpenSearch too.
//!
//! A partial update rebuilds the whole document from its `_source`, and so erases any field that the
//! index leaves out of that. Each run therefore starts by reading the mapping, and refuses such an index.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_model::{Error, OwnedId};
use hotlist_node::jobs::{Changed, Run};
use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::columns::{self, Columns};
use super::rows::{Fault, Held, Rows, Table, values};
use crate::settings::TIMER;
use crate::{Connector, Mistake, Names, Settings, Timed, web};

struct SearchSink {
    /// The URL of the index.
    index: Url,
    api_key: Option<HeaderValue>,
    rows: Rows,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["index", "api_key"], columns::KEYS, TIMER])?;
    let name = settings.name("index")?;
    let (address, index) = settings.url(web::SCHEMES, |address| Ok(below(address.expose(), &name)))?;
    let api_key = settings.secret("api_key", |key| {
        let header = HeaderValue::try_from(format!("ApiKey {key}"));
        header.map_err(|_| Error::invalid("expected the encoded form of an API key"))
    })?;
    let rows = Rows::new(Columns::new(settings, names)?, format!("elasticsearch/{name}"));
    Ok(Connector::Timed(address, settings.timer()?, Arc::new(SearchSink { index, api_key, rows })))
}

impl SearchSink {
    async fn send<T: DeserializeOwned>(&self, mut request: RequestBuilder) -> anyhow::Result<T> {
        if let Some(key) = &self.api_key {
            request = request.header(AUTHORIZATION, key);
        }
        Ok(web::send(request).await?.json().await.map_err(reqwest::Error::without_url)?)
    }

    async fn post<T: DeserializeOwned>(
        &self,
        action: &str,
        query: (&str, &str),
        content_type: &str,
        body: String,
    ) -> anyhow::Result<T> {
        let request = web::client().await?.post(below(&self.index, action)).query(&[query]);
        self.send(request.header(CONTENT_TYPE, content_type).body(body)).await
    }

    /// Fails unless the index keeps every field in `_source`. An alias may name another index at any time.
    async fn check_mapping(&self) -> anyhow::Result<()> {
        let request = web::client().await?.get(below(&self.index, "_mapping"));
        let indexes = self.send(request.query(&[("filter_path", "*.mappings._source")])).await;
        let indexes: HashMap<String, Value> = indexes.context("reading the index's mapping")?;
        for (name, index) in indexes {
            let source = &index["mappings"]["_source"];
            let filters = |list: &str| source[list].as_array().is_some_and(|fields| !fields.is_empty());
            ensure!(
                source["enabled"] != false && !filters("excludes") && !filters("includes"),
                "the index {name:?} leaves fields out of `_source` ({source}), and an update would erase \
                 them: use an index that keeps all of `_source`"
            );
        }
        Ok(())
    }

    /// One document for each id, found or not.
    async fn get(&self, ids: Vec<&OwnedId>) -> anyhow::Result<Vec<Document>> {
        #[derive(Deserialize)]
        struct Reply {
            docs: Vec<Document>,
        }
        let fields = ("_source_includes", &*self.rows.columns.names.join(","));
        let Reply { docs } =
            self.post("_mget", fields, "application/json", json!({ "ids": ids }).to_string()).await?;
        ensure!(docs.len() == ids.len(), "asked for {} documents, and got {}", ids.len(), docs.len());
        // A missing index or a lost shard is no error of the request as a whole.
        match docs.iter().find_map(|document| document.error.as_ref()) {
            Some(cause) => Err(cause.error()),
            None => Ok(docs),
        }
    }
}

fn below(url: &Url, segment: &str) -> Url {
    let mut url = url.clone();
    _ = url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().push(segment));
    url
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    found: bool,
    #[serde(rename = "_seq_no")]
    seq_no: Option<u64>,
    #[serde(rename = "_primary_term")]
    primary_term: Option<u64>,
    #[serde(default, rename = "_source")]
    source: Value,
    error: Option<Cause>,
}

impl Document {
    fn number(&self, field: &str) -> Option<f64> {
        match self
            .source
            .get(field)
            .unwrap_or(field.split('.').fold(&self.source, |object, key| &object[key]))
        {
            Value::Null => None,
            Value::String(text) => Some(text.parse().unwrap_or(f64::INFINITY)),
            other => Some(other.as_f64().unwrap_or(f64::INFINITY)),
        }
    }
}

#[derive(Deserialize)]
struct Cause {
    r#type: String,
    reason: Option<String>,
}

impl Cause {
    fn error(&self) -> anyhow::Error {
        anyhow!("{}: {}", self.r#type, self.reason.as_deref().unwrap_or_default())
    }
}

impl Timed for SearchSink {
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        async {
            self.check_mapping().await?;
            self.get(vec![&OwnedId::from(0)]).await.map(drop)
        }
        .boxed()
    }

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, anyhow::Result<()>> {
        async {
            self.check_mapping().await?;
            self.rows.write(run, &mut [Index { sink: self, read: HashMap::new() }]).await
        }
        .boxed()
    }
}

struct Index<'a> {
    sink: &'a SearchSink,
    read: HashMap<OwnedId, Document>,
}

impl Table for Index<'_> {
    const LOCKS: bool = false;

    async fn read(&mut self, items: &[&Changed]) -> Result<Vec<Option<Held>>, Fault> {
        let documents = self.sink.get(items.iter().map(|item| &item.id).collect()).await?;
        let fields = &self.sink.rows.columns.names;
        let held = |document: &Document| fields.iter().map(|field| document.number(field)).collect();
        let rows = documents.iter().map(|document| document.found.then(|| held(document))).collect();
        self.read = items.iter().map(|item| item.id.clone()).zip(documents).collect();
        Ok(rows)
    }

    async fn write(&mut self, items: &[&Changed]) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Reply {
            items: Vec<HashMap<String, Outcome>>,
        }
        #[derive(Deserialize)]
        struct Outcome {
            status: u16,
            error: Option<Cause>,
        }

        if items.is_empty() {
            return Ok(());
        }
        let mut lines = String::new();
        for item in items {
            let read = self.read.get(&item.id).context("a document was not read before it was written")?;
            let mut fields = json!({});
            for (field, value) in self.sink.rows.columns.names.iter().zip(values(item)) {
                let Some(value) = value else { continue };
                // `a.b` is a field within `a`, unless this document spells it with the dot.
                let depth = if read.source.get(field).is_some() { 1 } else { usize::MAX };
                *field.splitn(depth, '.').fold(&mut fields, |object, key| &mut object[key]) = value.into();
            }
            let action =
                json!({ "_id": item.id, "if_seq_no": read.seq_no, "if_primary_term": read.primary_term });
            let update = json!({ "doc": fields, "detect_noop": false });
            _ = writeln!(lines, "{}\n{update}", json!({ "update": action }));
        }
        let wanted = ("filter_path", "items.*.status,items.*.error");
        let reply: Reply = self.sink.post("_bulk", wanted, "application/x-ndjson", lines).await?;
        let mut outcomes = reply.items.iter().flat_map(HashMap::values);
        match outcomes.find_map(|outcome| Some((outcome.status, outcome.error.as_ref()?.error()))) {
            // The mapping refuses the value, or the document was deleted or changed since it was read.
            Some((400 | 404 | 409, error)) => Err(Fault::Row(error)),
            Some((_, error)) => Err(Fault::Target(error)),
            None => Ok(()),
        }
    }
}
