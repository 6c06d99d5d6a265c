//! Many writers, lost connections and failover.

use hotlist_model::{BlobId, Code};
use hotlist_store::{Checkpoint, Location, Store};
use hotlist_testkit::{Postgres, Proxy};
use tokio::task::JoinSet;

use crate::{chain, noise, payload, payloads};

async fn open(ports: &[u16]) -> Store {
    Store::open(&Location::Url(Postgres::url_at(ports))).await.unwrap()
}

#[tokio::test]
async fn nodes_start_together_and_share_one_log() {
    let postgres = Postgres::start();
    postgres.sql("ALTER DATABASE postgres SET default_transaction_isolation = serializable");
    let mut nodes = JoinSet::new();
    for node in 0..4 {
        let port = postgres.port();
        nodes.spawn(async move {
            let store = open(&[port]).await;
            for n in 0..20 {
                store.append(payload(&format!("{node} {n}"))).await.unwrap();
                chain(&store).await;
            }
            store
        });
    }
    let stores = nodes.join_all().await;
    let log = chain(&stores[0]).await;
    assert_eq!(log.len(), 80);

    assert!(stores[0].claim_checkpoint().await.unwrap());
    assert!(!stores[1].claim_checkpoint().await.unwrap());
    postgres.sql("UPDATE hotlist_store SET claimed_at = claimed_at - 61000");
    assert!(stores[1].claim_checkpoint().await.unwrap());
    let manifest = BlobId::fresh();
    stores[1].stage(manifest, noise(1)).await.unwrap();
    stores[1].publish(Checkpoint { seq: 80, manifest }, &[], log[79].position).await.unwrap();
    assert!(stores[2].claim_checkpoint().await.unwrap());
}

#[tokio::test]
async fn a_commit_in_doubt_is_looked_up() {
    let mut postgres = Postgres::start();
    let proxy = Proxy::start(postgres.port());
    let store = open(&[proxy.port()]).await;

    proxy.cut_after("COMMIT\0");
    assert_eq!(store.append(payload("landed")).await.unwrap().position.seq, 1);
    assert!(!proxy.is_armed());
    proxy.cut_before("COMMIT\0");
    assert_eq!(store.append(payload("lost")).await.unwrap_err().code, Code::Unavailable);

    proxy.cut();
    store.append(payload("reconnected")).await.unwrap();
    postgres.stop();
    assert_eq!(store.append(payload("away")).await.unwrap_err().code, Code::Unavailable);
    postgres.restart();
    store.append(payload("back")).await.unwrap();
    assert_eq!(payloads(&store).await, ["landed", "reconnected", "back"]);
}

#[tokio::test]
async fn the_primary_is_followed() {
    let mut primary = Postgres::start();
    let standby = primary.synchronous_standby();
    let store = open(&[standby.port(), primary.port()]).await;
    store.append(payload("before")).await.unwrap();
    assert_eq!(payloads(&store).await, ["before"]);

    primary.stop();
    let error = store.read(0, 1).await.unwrap_err();
    assert!(error.message.contains("it is a standby"), "{error}");
    standby.promote();
    store.append(payload("after")).await.unwrap();
    assert_eq!(payloads(&store).await, ["before", "after"]);
}
