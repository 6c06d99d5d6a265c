//! Packing bodies into blobs, and finding one in its blob.

use bytes::Bytes;
use hotlist_model::{BlobId, BodyId};

/// A blob is closed at this size. A larger one would cost more to read for one title, and would keep
/// more replaced titles on disk for the sake of one that is live.
const BLOB_BYTES: usize = 8 << 10;

/// Packs the bodies of one write into blobs.
#[derive(Default)]
pub struct Packer {
    blobs: Vec<(BlobId, Vec<String>)>,
    open_bytes: usize,
}

impl Packer {
    pub fn add(&mut self, text: String) -> BodyId {
        self.open_bytes += text.len();
        if let Some((blob, texts)) = self.blobs.last_mut().filter(|_| self.open_bytes <= BLOB_BYTES)
            && let Ok(place) = u8::try_from(texts.len())
        {
            texts.push(text);
            return BodyId::new(*blob, place);
        }
        let blob = BlobId::fresh();
        self.open_bytes = text.len();
        self.blobs.push((blob, vec![text]));
        BodyId::new(blob, 0)
    }

    pub fn finish(self) -> Vec<(BlobId, Bytes)> {
        let encode = |texts: Vec<String>| postcard::to_stdvec(&texts).expect("text encodes").into();
        self.blobs.into_iter().map(|(blob, texts)| (blob, encode(texts))).collect()
    }
}

pub fn unpack(blob: &[u8], body: BodyId) -> Option<&str> {
    let texts: Vec<&str> = postcard::from_bytes(blob).ok()?;
    texts.get(usize::from(body.place())).copied()
}
