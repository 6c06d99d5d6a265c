//! The two levels of the body cache, on a real Redis and a real Redis Cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::join_all;
use hotlist_model::{Change, Duration, ItemPatch};
use hotlist_node::{CacheOptions, ListQuery, Location, Node, Options};
use hotlist_store::{Fault, Store};
use hotlist_testkit::{Port, Redis, RedisCluster};
use tempfile::TempDir;

use crate::until;

#[tokio::test]
async fn on_redis() {
    let redis = Redis::start();
    cases(&redis.url(), &mut [redis]).await;
}

#[tokio::test]
async fn on_a_redis_cluster() {
    let mut cluster = RedisCluster::start();
    // Any one of the nodes that are named is enough.
    let closed = Port::reserve();
    cases(&format!("redis://127.0.0.1:{},{}", closed.number(), cluster.url()), &mut cluster.nodes).await;
}

async fn cases(url: &str, servers: &mut [Redis]) {
    let site = Site { directory: TempDir::new().unwrap(), redis: url.into() };
    a_second_node_reads_what_the_first_served(&site, servers).await;
    expiry_in_one_node_leaves_redis_alone(&site, servers).await;
    a_slow_load_of_an_old_title_changes_nothing(&site).await;
    a_node_that_misses_redis_serves_no_old_title(&site, servers).await;
    a_foreign_value_is_a_miss(&site, servers).await;
}

struct Site {
    directory: TempDir,
    redis: String,
}

impl Site {
    async fn node(&self, ttl: Option<Duration>) -> Node {
        let path = self.directory.path();
        let store = Store::open_faulty(path, true, Arc::new(|| None)).await.unwrap();
        let (cache, redis) = (CacheOptions { ttl, ..CacheOptions::default() }, Some(self.redis.clone()));
        let node =
            Node::open_on(store, Options { cache, redis, ..Options::new(Location::Directory(path.into())) });
        let node = node.await.unwrap();
        until_l2_is(&node, true).await;
        node
    }
}

const ITEMS: usize = 20;

async fn retitle(node: &Node, title: &str) {
    let titled =
        |id: u64| ItemPatch { title: Change::Set(format!("{title} {id}")), ..ItemPatch::new(id.into()) };
    node.items((0..ITEMS as u64).map(titled).collect(), None).await.unwrap();
}

async fn assert_titles(node: &Node, title: &str) {
    let head = node.list("new", ListQuery { fresh: true, ..ListQuery::default() }).await.unwrap();
    assert_eq!(head.page.items.len(), ITEMS);
    for row in &head.page.items {
        assert_eq!(row.item.title, Some(format!("{title} {}", row.item.id)));
    }
}

async fn until_l2_is(node: &Node, up: bool) {
    until(async || node.health.status().await.cache.l2_up == Some(up)).await;
}

fn keys(server: &Redis) -> Vec<String> {
    server.command(&["keys", "*"]).lines().map(String::from).collect()
}

/// Serves new titles, until Redis holds those and nothing else. On a busy machine a node may give
/// up on Redis at any time, so here and below what depends on a hit is tried until it holds.
async fn fill(site: &Site, servers: &[Redis], title: &str) {
    servers.iter().for_each(|server| drop(server.command(&["flushall"])));
    let node = site.node(Some(Duration(1))).await;
    retitle(&node, title).await;
    until(async || {
        assert_titles(&node, title).await;
        servers.iter().flat_map(keys).count() == ITEMS
    })
    .await;
    node.close().await;
}

async fn a_second_node_reads_what_the_first_served(site: &Site, servers: &[Redis]) {
    fill(site, servers, "shared").await;
    let lives =
        servers.iter().flat_map(|server| keys(server).into_iter().map(|key| server.command(&["ttl", &key])));
    let lives: Vec<u64> = lives.map(|life| life.parse().unwrap()).collect();
    assert!(lives.iter().max().unwrap() - lives.iter().min().unwrap() > 3600, "{lives:?}");

    until(async || {
        let node = site.node(None).await;
        join_all((0..8).map(|_| assert_titles(&node, "shared"))).await;
        let (counts, metrics) = (node.health.status().await.cache, node.scrape().await);
        node.close().await;
        assert_eq!(counts.l2_hits + counts.l2_misses, ITEMS as u64, "eight readers share one load");
        metrics.contains(&format!("hotlist_cache_l2_hits_total {ITEMS}\n"))
    })
    .await;
}

async fn expiry_in_one_node_leaves_redis_alone(site: &Site, servers: &[Redis]) {
    fill(site, servers, "expiring").await;
    let node = site.node(Some(Duration(1))).await;
    until(async || {
        assert_titles(&node, "expiring").await;
        node.health.status().await.cache.l2_hits >= 3 * ITEMS as u64
    })
    .await;
    assert_eq!(servers.iter().flat_map(keys).count(), ITEMS);
    node.close().await;
}

async fn a_slow_load_of_an_old_title_changes_nothing(site: &Site) {
    // Only a node with no others to follow leaves the store's next statement to the load.
    let (directory, slow) = (TempDir::new().unwrap(), Arc::new(AtomicBool::new(false)));
    let stalling = slow.clone();
    let stall = move || stalling.swap(false, SeqCst).then_some(Fault::Stall(Duration(500).into()));
    let store = Store::open_faulty(directory.path(), false, Arc::new(stall)).await.unwrap();
    let options = Options::new(Location::Directory(directory.path().into()));
    let node = Node::open_on(store, Options { redis: Some(site.redis.clone()), ..options }).await.unwrap();

    retitle(&node, "old").await;
    slow.store(true, SeqCst);
    let change = async {
        until(async || !slow.load(SeqCst)).await;
        retitle(&node, "new").await;
        assert_titles(&node, "new").await;
    };
    tokio::join!(node.list("new", ListQuery::default()), change).0.unwrap();
    assert_titles(&node, "new").await;
    let head = node.list("new", ListQuery::default()).await.unwrap();
    assert!(head.page.items.iter().all(|row| row.item.title.as_ref().unwrap().starts_with("new")));
    node.close().await;
}

async fn a_node_that_misses_redis_serves_no_old_title(site: &Site, servers: &mut [Redis]) {
    fill(site, servers, "before").await;
    let (writer, reader) = (site.node(None).await, site.node(Some(Duration(1))).await);
    assert_titles(&reader, "before").await;

    servers.iter_mut().for_each(Redis::pause);
    for title in ["during", "still"] {
        retitle(&writer, title).await;
        assert_titles(&reader, title).await;
        assert_eq!(
            reader.health.status().await.cache.l2_up,
            Some(false),
            "the next read is spared the timeout"
        );
    }
    servers.iter_mut().for_each(Redis::resume);

    let hits = reader.health.status().await.cache.l2_hits;
    until(async || {
        assert_titles(&reader, "still").await;
        reader.health.status().await.cache.l2_hits > hits
    })
    .await;
    tokio::join!(writer.close(), reader.close());
}

async fn a_foreign_value_is_a_miss(site: &Site, servers: &[Redis]) {
    fill(site, servers, "genuine").await;
    for server in servers {
        keys(server).iter().for_each(|key| drop(server.command(&["setrange", key, "0", "x"])));
    }
    let node = site.node(None).await;
    assert_titles(&node, "genuine").await;
    node.close().await;
}
