//! The store, on real databases.

mod backup;
mod conformance;
mod postgres;
mod sqlite;

use bytes::Bytes;
use hotlist_store::{Append, Entry, Store};

fn payload(text: &str) -> Append {
    Append { payload: Bytes::copy_from_slice(text.as_bytes()), ..Append::default() }
}

fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes.into()
}

/// The whole log, after checking that each entry follows the one before.
async fn chain(store: &Store) -> Vec<Entry> {
    let entries = store.read(0, usize::MAX).await.unwrap().entries;
    for pair in entries.windows(2) {
        assert_eq!((pair[1].position.seq, pair[1].previous), (pair[0].position.seq + 1, pair[0].position.id));
        assert!(pair[1].time >= pair[0].time);
    }
    entries
}

async fn payloads(store: &Store) -> Vec<Bytes> {
    chain(store).await.into_iter().map(|entry| entry.payload).collect()
}
