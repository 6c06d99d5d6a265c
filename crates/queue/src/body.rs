//! Where the bodies of messages are.
//!
//! Bodies are joined into blobs before the log, and the node stores the blobs. A queue keeps only
//! the blob, offset and length of each body. The exception is a send of a few bytes in all. Those
//! stay inline, because a blob would cost more than they do and would slow the smallest writes.

use bytes::Bytes;
use hotlist_model::BlobId;
use serde::{Deserialize, Serialize};

use crate::column::{ALLOCATION_BYTES, Column};

/// A blob is no larger than this, unless one body is.
pub const BLOB_BYTES: usize = 256 << 10;
/// Bodies of this size get a blob to themselves. They are leased apart from the others of their
/// request, which have another priority, so a shared blob would be read once for each.
const OWN_BLOB_BYTES_MIN: usize = 16 << 10;
/// The most that one request keeps inline. It is less than what its segment costs anyway.
pub const INLINE_BYTES_MAX: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Source {
    Inline(Bytes),
    Blob(BlobId),
}

impl Source {
    fn blob(&self) -> Option<BlobId> {
        match self {
            Self::Inline(_) => None,
            Self::Blob(blob) => Some(*blob),
        }
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len() + 2 * ALLOCATION_BYTES,
            Self::Blob(_) => 0,
        }
    }
}

/// Where the body of one message is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    source: Source,
    start: u32,
    len: u32,
}

impl Body {
    /// The body of a fan-out, and the blob to store for it, unless it is small enough to stay inline.
    pub fn pack_one(json: Bytes) -> (Self, Option<(BlobId, Bytes)>) {
        let len = json.len() as u32;
        if json.len() <= INLINE_BYTES_MAX {
            // It is copied, since it may be a slice that keeps a whole request alive.
            return (Self { source: Source::Inline(Bytes::copy_from_slice(&json)), start: 0, len }, None);
        }
        let blob = BlobId::fresh();
        (Self { source: Source::Blob(blob), start: 0, len }, Some((blob, json)))
    }

    /// The blob that holds it, unless it is inline.
    pub fn blob(&self) -> Option<BlobId> {
        self.source.blob()
    }

    /// The length of the JSON.
    pub fn json_bytes(&self) -> usize {
        self.len as usize
    }

    /// The JSON, given the bytes of its [blob](Self::blob), or any bytes if it has none. It is
    /// `None` if the blob is too short.
    pub fn read(&self, blob: &Bytes) -> Option<Bytes> {
        let bytes = if let Source::Inline(inline) = &self.source { inline } else { blob };
        let range = self.start as usize..self.start as usize + self.json_bytes();
        (range.end <= bytes.len()).then(|| bytes.slice(range))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.source.heap_bytes()
    }
}

/// Where the bodies of some rows are. They are all in one blob.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bodies {
    source: Source,
    starts: Column,
    lens: Column,
}

impl Bodies {
    pub fn repeat(body: &Body, rows: usize) -> Self {
        let [starts, lens] = [body.start, body.len].map(|value| Column::constant(rows, value.into()));
        Self { source: body.source.clone(), starts, lens }
    }

    pub fn len(&self) -> usize {
        self.lens.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> Body {
        Body {
            source: self.source.clone(),
            start: self.starts.get(row) as u32,
            len: self.lens.get(row) as u32,
        }
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        Self {
            source: self.source.clone(),
            starts: self.starts.take_rising(rows),
            lens: self.lens.take(rows),
        }
    }

    pub fn blob(&self) -> Option<BlobId> {
        self.source.blob()
    }

    pub fn heap_bytes(&self) -> usize {
        self.source.heap_bytes() + self.starts.heap_bytes() + self.lens.heap_bytes()
    }
}

/// Joins bodies into blobs.
#[derive(Default)]
pub struct BlobWriter {
    blobs: Vec<(BlobId, Vec<u8>)>,
}

impl BlobWriter {
    /// Puts `bodies` in a new blob, or in the last one if both are small.
    pub fn write<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]> + Clone) -> Bodies {
        let bytes = bodies.clone().map(<[u8]>::len).sum::<usize>();
        let open = self.blobs.pop_if(|(_, blob)| blob.len().max(bytes) < OWN_BLOB_BYTES_MIN);
        let (id, mut blob) = open.unwrap_or_else(|| (BlobId::fresh(), Vec::new()));
        blob.reserve(bytes);
        let (starts, lens) = join(bodies, &mut blob);
        self.blobs.push((id, blob));
        Bodies { source: Source::Blob(id), starts, lens }
    }

    pub fn inline<'a>(bodies: impl Iterator<Item = &'a [u8]> + Clone) -> Bodies {
        let mut bytes = Vec::with_capacity(bodies.clone().map(<[u8]>::len).sum());
        let (starts, lens) = join(bodies, &mut bytes);
        Bodies { source: Source::Inline(bytes.into()), starts, lens }
    }

    pub fn finish(self) -> Vec<(BlobId, Bytes)> {
        self.blobs.into_iter().map(|(id, blob)| (id, blob.into_boxed_slice().into())).collect()
    }
}

/// Appends `bodies` to `out`, and gives their offsets and lengths.
fn join<'a>(bodies: impl Iterator<Item = &'a [u8]>, out: &mut Vec<u8>) -> (Column, Column) {
    let mut bounds = vec![out.len() as u64];
    bounds.extend(bodies.map(|body| {
        out.extend_from_slice(body);
        out.len() as u64
    }));
    (
        Column::rising(&bounds[..bounds.len() - 1]),
        Column::new(bounds.windows(2).map(|pair| pair[1] - pair[0])),
    )
}
