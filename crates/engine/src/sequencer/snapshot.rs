//! The sequencer as bytes, for a checkpoint, and as one hash, for comparing nodes.

use std::io;
use std::sync::Arc;

use hotlist_model::{Code, Error, Result};

use super::Sequencer;
use crate::digest::{hash_of, mix};
use crate::{Blocklists, stored};

/// The sequencer at one entry. It is quick to take, since it shares all that is large, and it can
/// be written or hashed on another thread.
pub struct Snapshot(pub stored::Sequencer);

impl Snapshot {
    /// Its blocklists may be most of the memory, so it is not encoded into one buffer.
    pub fn write_to(&self, writer: impl io::Write) -> Result<()> {
        postcard::to_io(&self.0, writer).map(drop).map_err(|error| Code::Unavailable.error(error))
    }

    /// A hash that two sequencers share if they have applied the same log, whenever each merged its blocklists.
    pub fn digest(&self) -> u64 {
        let stored::Sequencer { stamp, salt, events, catalog, blocklists, attributes, receipts, jobs } =
            &self.0;
        let blocked = Blocklists::from(blocklists.clone()).digest(stamp.time());
        mix(hash_of(&(stamp, salt, events, catalog, attributes, receipts, jobs)), blocked)
    }
}

impl Sequencer {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(stored::Sequencer {
            stamp: self.stamp,
            salt: self.salt,
            events: self.events,
            catalog: self.catalog.to_stored(),
            blocklists: self.blocklists.to_stored(),
            attributes: self.attributes.iter().map(str::to_owned).collect(),
            receipts: self.receipts.log.clone(),
            jobs: self.jobs.iter().map(|(name, record)| (name.clone(), record.into())).collect(),
        })
    }
}

impl TryFrom<stored::Sequencer> for Sequencer {
    type Error = Error;

    fn try_from(stored: stored::Sequencer) -> Result<Self> {
        let stored::Sequencer { stamp, salt, events, catalog, blocklists, attributes, receipts, jobs } =
            stored;
        Ok(Self {
            stamp,
            salt,
            events,
            catalog: Arc::new(catalog.try_into().map_err(stored::damaged)?),
            blocklists: blocklists.into(),
            attributes: attributes.into(),
            receipts: receipts.into(),
            jobs: jobs.into_iter().map(|(name, job)| (name, job.into())).collect(),
            epoch: 0,
        })
    }
}
