//! Backing up and restoring.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use hotlist_model::{BlobId, Code};
use hotlist_store::{Append, Checkpoint, Location, Store, back_up, restore};
use hotlist_testkit::Postgres;

use crate::{chain, noise, payload, payloads};

#[tokio::test]
async fn data_moves_between_the_databases() {
    let (root, postgres) = (tempfile::tempdir().unwrap(), Postgres::start());
    let file = root.path().join("backup");
    let mut from = Location::Directory(root.path().join("first"));
    let mut store = Store::open(&from).await.unwrap();
    let (manifest, unnamed) = (BlobId::fresh(), BlobId::fresh());
    let blobs: Vec<_> = (0..100).map(|length| (BlobId::fresh(), noise(length))).collect();
    let first = store.append(payload("trimmed")).await.unwrap().position;
    store.append(Append { blobs: blobs.clone(), ..payload("kept") }).await.unwrap();
    store.stage(manifest, noise(9)).await.unwrap();
    store.stage(unnamed, noise(9)).await.unwrap();
    store.publish(Checkpoint { seq: 1, manifest }, &[], first).await.unwrap();
    store.trim(1, &HashSet::new()).await.unwrap();
    let (ids, bytes): (Vec<_>, Vec<_>) = blobs.into_iter().map(|(id, bytes)| (id, Some(bytes))).unzip();

    for to in [Location::Url(postgres.url()), Location::Directory(root.path().join("second"))] {
        store.append(payload("more")).await.unwrap();
        let copied = back_up(&from, &file, true, drop).await.unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(restore(&file, &to, false, drop).await.unwrap(), copied);
        assert_eq!(restore(&file, &to, false, drop).await.unwrap_err().code, Code::Conflict);
        restore(&file, &to, true, drop).await.unwrap();

        let restored = Store::open(&to).await.unwrap();
        assert_eq!(format!("{:?}", chain(&restored).await), format!("{:?}", chain(&store).await));
        assert_eq!(restored.checkpoints().await.unwrap(), [Checkpoint { seq: 1, manifest }]);
        assert_eq!(restored.blobs(&[unnamed]).await.unwrap(), [None]);
        restored.trim(1, &HashSet::new()).await.unwrap();
        assert_eq!(restored.blobs(&ids).await.unwrap(), bytes);
        (from, store) = (to, restored);
    }
    store.trim(2, &HashSet::new()).await.unwrap();
    assert_eq!(store.blobs(&ids).await.unwrap(), vec![None; 100]);
}

#[tokio::test]
async fn a_refused_copy_changes_nothing() {
    let root = tempfile::tempdir().unwrap();
    let (data, file) = (root.path().join("data"), root.path().join("backup"));
    let location = Location::Directory(data.clone());
    assert_eq!(back_up(&location, &file, false, drop).await.unwrap_err().code, Code::NotFound);

    let store = Store::open(&location).await.unwrap();
    store.append(payload("precious")).await.unwrap();
    back_up(&location, &file, false, drop).await.unwrap();
    store.append(payload("later")).await.unwrap();
    assert_eq!(back_up(&location, &file, false, drop).await.unwrap_err().code, Code::Conflict);
    assert!(back_up(&location, &data.join("hotlist.db"), true, drop).await.is_err());
    assert!(
        restore(&file, &location, true, drop).await.unwrap_err().message.contains("another hotlist process")
    );
    store.close().await;

    let sound = fs::read(&file).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.windows(8).position(|at| at == b"precious").unwrap()] ^= 1;
    for bad in [&flipped, &sound[..sound.len() / 2], &[7; 9999], &[]] {
        fs::write(&file, bad).unwrap();
        let error = restore(&file, &location, true, drop).await.unwrap_err();
        assert!(matches!(error.code, Code::Damaged | Code::NotFound), "{error}");
    }
    assert_eq!(data.read_dir().unwrap().count(), 2);
    assert_eq!(payloads(&Store::open(&location).await.unwrap()).await, ["precious", "later"]);
}
