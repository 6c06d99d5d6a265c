//! The keys of immutable things in the store.

use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

/// The key of a blob. It is never reused, not even after a restore, so a cache is never wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobId(pub NonZeroU64);

impl BlobId {
    /// Each process counts up from its own random point among 2^55. That needs no coordination,
    /// and keeps one process's blobs side by side in the store's index.
    pub fn fresh() -> Self {
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| fastrand::u64(..1 << 55).into());
        Self(NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Ordering::Relaxed)))
    }
}

/// The key of a body (a title, or an item's `data`): a blob of bodies, and a place within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BodyId(pub NonZeroU64);

impl BodyId {
    pub fn new(blob: BlobId, place: u8) -> Self {
        Self(NonZeroU64::new(blob.0.get() << 8 | u64::from(place)).expect("a blob id has 56 bits"))
    }

    pub fn blob(self) -> BlobId {
        BlobId(NonZeroU64::new(self.0.get() >> 8).unwrap_or(NonZeroU64::MIN))
    }

    pub fn place(self) -> u8 {
        self.0.get() as u8
    }
}
