//! What a store does, wherever it is.

use std::collections::HashSet;

use hotlist_model::{BlobId, Code, Duration, Timestamp};
use hotlist_store::{Append, Checkpoint, Location, Position, Store};
use hotlist_testkit::{PgBouncer, Postgres};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};
use tokio::task::JoinSet;

use crate::{chain, noise, payload, payloads};

#[tokio::test]
async fn on_sqlite() {
    let root = tempfile::tempdir().unwrap();
    suite(|name| Location::Directory(root.path().join(name))).await;
}

#[tokio::test]
async fn on_postgres() {
    let postgres = Postgres::start();
    suite(|name| database(&postgres, &postgres.url(), name)).await;
}

#[tokio::test]
async fn behind_pgbouncer() {
    let postgres = Postgres::start();
    let bouncer = PgBouncer::start(&postgres);
    suite(|name| database(&postgres, &bouncer.url(), name)).await;
}

fn database(postgres: &Postgres, url: &str, name: &str) -> Location {
    postgres.sql(&format!("CREATE DATABASE {name}"));
    Location::Url(format!("{url}?dbname={name}"))
}

async fn suite(create: impl Fn(&str) -> Location) {
    macro_rules! cases {
        ($($case:ident),*) => {$(
            eprintln!("case {}", stringify!($case));
            let location = create(stringify!($case));
            let store = Store::open(&location).await.unwrap();
            $case(&store, &location).await;
            store.close().await;
        )*};
    }
    cases!(entries_chain, reads_are_bounded, blobs_are_named, checkpoints_trim, damage_shows);
}

/// Changes the tables behind the store's back.
async fn tamper(location: &Location, sql: &str) {
    let sql = AssertSqlSafe(sql.to_owned());
    match location {
        Location::Url(url) => {
            let options = url.parse::<sqlx::postgres::PgConnectOptions>().unwrap().extra_float_digits(None);
            PgConnection::connect_with(&options).await.unwrap().execute(sql).await.unwrap();
        }
        Location::Directory(path) => {
            let mut connection =
                SqliteConnection::connect(path.join("hotlist.db").to_str().unwrap()).await.unwrap();
            connection.execute(sql).await.unwrap();
            connection.close().await.unwrap();
        }
    }
}

async fn present(store: &Store, ids: &[BlobId]) -> Vec<bool> {
    store.blobs(ids).await.unwrap().iter().map(Option::is_some).collect()
}

async fn entries_chain(store: &Store, location: &Location) {
    let empty = store.read(0, 1).await.unwrap();
    assert_eq!((empty.head, empty.entries.len()), (Position::default(), 0));
    assert_eq!(empty.now.is_some(), store.is_shared());

    let first = store.append(Append { now: Timestamp(5000), ..payload("") }).await.unwrap();
    assert_eq!((first.position.seq, first.previous), (1, 0));
    assert_eq!(first.time, Timestamp(5000));

    let mut appends = JoinSet::new();
    for n in 0..50 {
        let (store, append) =
            (store.clone(), Append { now: Timestamp(n * 7919 % 10_000), ..payload(&format!("\0{n}")) });
        appends.spawn(async move { store.append(append).await.unwrap() });
    }
    let appended = appends.join_all().await;

    // A database's clock is taken where the caller's is a little behind it.
    let now = empty.now.unwrap_or(Timestamp(60_000)) - Duration::seconds(10);
    let last = store.append(Append { now, ..payload("") }).await.unwrap();
    assert!(if store.has_clock() { Some(last.time) >= empty.now } else { last.time == now });
    let now = now + Duration::seconds(50);
    assert_eq!(store.append(Append { now, ..payload("") }).await.unwrap().time, now);

    store.close().await;
    assert_eq!(store.append(payload("late")).await.unwrap_err().code, Code::Unavailable);
    let store = Store::open(location).await.unwrap();
    let log = chain(&store).await;
    assert_eq!(log.len(), 53);
    for entry in appended {
        let read = &log[entry.position.seq as usize - 1];
        assert_eq!((read.position, read.previous, read.time), (entry.position, entry.previous, entry.time));
        assert_eq!(read.payload, entry.payload);
    }
    store.close().await;
}

async fn reads_are_bounded(store: &Store, _: &Location) {
    let large = noise(300_000);
    for _ in 0..5 {
        store.append(Append { payload: large.clone(), ..Append::default() }).await.unwrap();
    }
    for (after, bytes_max, expected) in
        [(0, 0, 1), (0, 300_000, 1), (1, 300_001, 2), (3, usize::MAX, 2), (9, 1, 0)]
    {
        let tail = store.read(after, bytes_max).await.unwrap();
        assert_eq!((tail.entries.len(), tail.head.seq), (expected, 5), "after {after}, {bytes_max} bytes");
        assert!(
            tail.entries
                .iter()
                .zip(after + 1..)
                .all(|(entry, seq)| entry.position.seq == seq && entry.payload == large)
        );
    }
}

async fn blobs_are_named(store: &Store, _: &Location) {
    let [kept, dropped, inline] = [(); 3].map(|()| BlobId::fresh());
    let large = noise(1 << 20);
    store.stage(kept, large.clone()).await.unwrap();
    store.stage(kept, large.clone()).await.unwrap();
    store.stage(dropped, noise(0)).await.unwrap();
    let many: Vec<_> = (0..200).map(|length| (BlobId::fresh(), noise(length))).collect();
    store.append(Append { blobs: many.clone(), staged: vec![kept, kept], ..payload("one") }).await.unwrap();

    store.discard(&[kept, dropped, many[0].0]).await.unwrap();
    assert_eq!(store.blobs(&[kept, dropped, kept]).await.unwrap(), [Some(large.clone()), None, Some(large)]);
    let (ids, bytes): (Vec<_>, Vec<_>) = many.into_iter().rev().map(|(id, bytes)| (id, Some(bytes))).unzip();
    assert_eq!(store.blobs(&ids).await.unwrap(), bytes);
    assert_eq!(store.blobs(&[]).await.unwrap(), []);

    let orphan = Append { blobs: vec![(inline, noise(9))], staged: vec![dropped], ..payload("lost") };
    assert!(store.append(orphan).await.unwrap_err().message.contains("gone"));
    assert_eq!(present(store, &[inline]).await, [false]);
    store.append(payload("two")).await.unwrap();
    assert_eq!(payloads(store).await, ["one", "two"]);
}

async fn checkpoints_trim(store: &Store, location: &Location) {
    let (mut bodies, mut checkpoints) = (Vec::new(), Vec::new());
    for seq in 1..=3 {
        let (body, manifest) = (BlobId::fresh(), BlobId::fresh());
        let append = Append { blobs: vec![(body, noise(9))], ..payload(&seq.to_string()) };
        let last = store.append(append).await.unwrap().position;
        assert!(store.claim_checkpoint().await.unwrap());
        store.stage(manifest, noise(9)).await.unwrap();
        let forked = Position { seq, id: !last.id };
        assert!(store.publish(Checkpoint { seq, manifest }, &[], forked).await.is_err());
        assert!(store.publish(Checkpoint { seq, manifest }, &[BlobId::fresh()], last).await.is_err());
        store.publish(Checkpoint { seq, manifest }, &[], last).await.unwrap();
        bodies.push(body);
        checkpoints.push(Checkpoint { seq, manifest });
    }
    assert_eq!(store.checkpoints().await.unwrap(), [checkpoints[2], checkpoints[1]]);

    store.withdraw(checkpoints[2]).await.unwrap();
    assert_eq!(store.checkpoints().await.unwrap(), [checkpoints[1]]);

    let [abandoned, recent] = [(); 2].map(|()| BlobId::fresh());
    store.stage(abandoned, noise(9)).await.unwrap();
    tamper(location, "UPDATE hotlist_blobs SET staged_at = staged_at - 86400000").await;
    store.stage(recent, noise(9)).await.unwrap();

    let manifests: Vec<_> = checkpoints.iter().map(|checkpoint| checkpoint.manifest).collect();
    store.trim(2, &HashSet::from([bodies[0], manifests[1]])).await.unwrap();
    assert_eq!(payloads(store).await, ["3"]);
    assert_eq!(present(store, &bodies).await, [true, false, true]);
    assert_eq!(present(store, &manifests).await, [false, true, true]);
    assert_eq!(present(store, &[abandoned, recent]).await, [false, true]);

    store.trim(3, &HashSet::new()).await.unwrap();
    assert_eq!(store.append(payload("4")).await.unwrap().position.seq, 4);
    assert_eq!(payloads(store).await, ["3", "4"]);
}

async fn damage_shows(store: &Store, location: &Location) {
    let id = BlobId::fresh();
    store.append(Append { blobs: vec![(id, "body".into())], ..payload("entry") }).await.unwrap();
    let cut = "UPDATE hotlist_log SET payload = substr(payload, 2) WHERE seq = 1;
        UPDATE hotlist_blob_bytes SET bytes = substr(bytes, 2)";
    tamper(location, cut).await;
    let error = store.read(0, 1).await.unwrap_err();
    assert!(error.code == Code::Damaged && error.message.starts_with("log entry 1: "), "{error}");
    assert_eq!(store.blobs(&[id]).await.unwrap_err().code, Code::Damaged);

    tamper(location, "UPDATE hotlist_store SET format = 3").await;
    store.close().await;
    let error = Store::open(location).await.err().unwrap();
    assert!(error.code == Code::Damaged && error.message.contains("format 3"), "{error}");
}
