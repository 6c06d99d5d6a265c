//! The shards as bytes, for a checkpoint, and as one hash, for comparing nodes.
//!
//! A checkpoint encodes one shard at a time while the log moves on. Each shard records how far it had
//! come, and sits out that much of the replay.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hotlist_model::{BlobId, Result};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::Items;
use super::pending::Task;
use crate::shard::{Shard, Unlabelled};
use crate::{Pieces, Statistics, Turn, stored};

pub struct EncodedShard {
    pub bytes: Vec<u8>,
    /// The blobs that hold the bodies of its items.
    pub blobs: Vec<BlobId>,
}

impl Items {
    pub fn encode_shard(&mut self, index: usize) -> EncodedShard {
        let through = self.stamp.max(self.pending[index].skips_through);
        let (shard, shared) = self.shard(index);
        // Growing the buffer as it fills would copy it several times over.
        let mut size = Statistics::default();
        shard.measure(shared.catalog.settings(), &mut size);
        let buffer = Vec::with_capacity(size.memory.total() - size.memory.caches);
        let bytes =
            postcard::to_io(&shard.to_stored(through, shared.names), buffer).expect("a shard is plain data");
        EncodedShard { bytes, blobs: shard.items.blobs() }
    }

    /// Loads a shard that has been empty so far. It must hold every entry that has been taken.
    pub fn load_shard(&mut self, index: usize, shard: stored::Shard) -> Result<()> {
        self.install(index, Shard::from_stored(shard)?)
    }

    /// The same for every shard, side by side.
    pub(crate) fn load_shards(&mut self, shards: Vec<Pieces>) -> Result<()> {
        let items = Mutex::new(self);
        shards.into_par_iter().enumerate().try_for_each(|(index, bytes)| {
            let shard = Shard::from_stored(bytes.decode().map_err(stored::damaged)?)?;
            items.lock().install(index, shard)
        })
    }

    fn install(&mut self, index: usize, shard: Unlabelled) -> Result<()> {
        debug_assert_eq!(self.shards[index].items.len(), 0);
        if shard.through < self.stamp {
            return Err(stored::damaged(format_args!("shard {index} is older than the rest")));
        }
        self.pending[index].skips_through = shard.through;
        self.shards[index] = shard.labelled(&mut self.names);
        Ok(())
    }

    /// A hash that two nodes share if they have taken the same log, however they got there. It is a
    /// task in each shard's line, so it is of this moment even though later work goes on.
    pub fn digest(&mut self) -> Result<Turn<u64>> {
        let sum = Arc::new(AtomicU64::new(0));
        self.push_to_all(|_| Task::Digest(Arc::downgrade(&sum)));
        self.when_done(self.everything(), move |_| Ok(Turn::Done(sum.load(Ordering::Relaxed))))
    }
}
