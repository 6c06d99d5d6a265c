//! The way past the router for pages that are asked for again and again. Finding the route and
//! taking the query apart would cost as much as all else in such a request.

use std::collections::HashMap;
use std::sync::{Arc, RwLock, Weak};

use axum::http::{Method, Request, Uri};
use hotlist_node::{Node, RenderedPage};
use rapidhash::fast::RandomState;

/// When there are this many, all are forgotten. Those in use come back with their next request.
const TARGETS_MAX: usize = 10_000;
/// A longer one holds a cursor or one reader's own feed, and is seldom asked for twice.
const TARGET_BYTES_MAX: usize = 512;

/// The page that each path and query last led to. The node's cache decides how long it lives.
#[derive(Default)]
pub struct Shortcuts(RwLock<HashMap<Box<str>, Weak<RenderedPage>, RandomState>>);

impl Shortcuts {
    pub fn remember(&self, uri: &Uri, page: &Arc<RenderedPage>) {
        let Some(target) = target(uri).filter(|target| target.len() <= TARGET_BYTES_MAX) else { return };
        let Ok(mut pages) = self.0.write() else { return };
        if pages.len() >= TARGETS_MAX {
            pages.clear();
        }
        pages.insert(target.into(), Arc::downgrade(page));
    }

    /// The page that the router would give for `request`, if it is known without asking.
    pub fn find<Body>(&self, request: &Request<Body>, node: &Node) -> Option<Arc<RenderedPage>> {
        let target = target(request.uri()).filter(|_| request.method() == Method::GET)?;
        let page = self.0.read().ok()?.get(target)?.upgrade()?;
        node.lists.is_current(&page).then_some(page)
    }
}

fn target(uri: &Uri) -> Option<&str> {
    uri.path_and_query().map(|target| target.as_str())
}
