//! What only a directory has.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use hotlist_model::{BlobId, Code};
use hotlist_store::{Append, Location, Store};

use crate::{noise, payload};

#[tokio::test]
async fn a_directory_is_private_and_has_one_user() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("a b?c#d%20/data");
    let location = Location::Directory(path.clone());
    let store = Store::open(&location).await.unwrap();
    store.append(payload("one")).await.unwrap();
    let staged = BlobId::fresh();
    store.stage(staged, noise(9)).await.unwrap();

    let files: Vec<_> = path.read_dir().unwrap().map(|file| file.unwrap().path()).chain([path]).collect();
    assert_eq!(files.len(), 5);
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    assert_eq!(Store::open(&location).await.err().unwrap().code, Code::Conflict);

    store.close().await;
    let store = Store::open(&location).await.unwrap();
    assert_eq!(store.blobs(&[staged]).await.unwrap(), [None]);
}

#[tokio::test]
async fn disk_use_levels_off() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::Directory(root.path().into())).await.unwrap();
    let payload = noise(1 << 20);
    let mut largest = 0;
    for seq in 1..=200 {
        store.append(Append { payload: payload.clone(), ..Append::default() }).await.unwrap();
        if seq % 10 == 0 {
            store.trim(seq, &HashSet::new()).await.unwrap();
        }
        let sizes = root.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        largest = sizes.sum::<u64>().max(largest);
    }
    assert!(largest < 150 << 20, "{largest} bytes");
}

#[tokio::test]
async fn another_kind_of_file_is_left_alone() {
    let root = tempfile::tempdir().unwrap();
    let (file, text) = (root.path().join("hotlist.db"), "not a database\n".repeat(100));
    std::fs::write(&file, &text).unwrap();
    assert_eq!(
        Store::open(&Location::Directory(root.path().into())).await.err().unwrap().code,
        Code::Damaged
    );
    assert_eq!(std::fs::read_to_string(file).unwrap(), text);
}
