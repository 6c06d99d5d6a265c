//! The sequencer in a checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hotlist_model::{Ids, Kinds, ReceiptLog, Timestamp};
use serde::{Deserialize, Serialize};

use super::{IdTable, Packed};
use crate::jobs::{Place, RunStatus, Trigger};
use crate::{BoardSpec, Settings, Stamp};

#[derive(Serialize, Deserialize)]
pub struct Sequencer {
    pub stamp: Stamp,
    pub salt: Option<u64>,
    pub events: u64,
    pub catalog: Catalog,
    pub blocklists: Vec<Blocklist>,
    /// A shard's attribute columns are in this order.
    pub attributes: Vec<String>,
    pub receipts: ReceiptLog,
    pub jobs: Vec<(String, Job)>,
}

#[derive(Serialize, Deserialize)]
pub struct Catalog {
    #[serde(with = "settings")]
    pub settings: Box<Settings>,
    pub kinds: Kinds,
    /// What `PUT` saved, and with `None` the default boards that were deleted.
    #[serde(with = "as_json")]
    pub boards: BTreeMap<String, Option<BoardSpec>>,
    #[serde(with = "as_json")]
    pub queues: Arc<BTreeMap<String, hotlist_queue::Settings>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Blocklist {
    pub name: String,
    pub version: u64,
    /// Oldest first.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Layer {
    /// It is encoded as one [`BlockedIds`], or as 64 that are cut by the top six bits of each id's stable hash.
    pub table: Arc<IdTable>,
    /// When all its blocks end, unless each has its own time.
    pub until: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct BlockedIds {
    pub ids: Ids,
    /// When each block ends, where 0 means never.
    pub until: Packed<Timestamp>,
}

/// The fields are those of [`Record`](crate::jobs::Record).
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub origin: Timestamp,
    pub covered: Timestamp,
    pub subject: Option<u64>,
    pub memory: Vec<u8>,
    pub requested: Option<bool>,
    pub leased_until: Timestamp,
    pub failures: u32,
    pub last_success: Option<Timestamp>,
    pub runs: Vec<JobRun>,
    /// The time, the content and the reason of each.
    pub set_aside: Vec<(Timestamp, String, String)>,
    pub place: Place,
    /// The newer and the older hashes of the ids of messages.
    pub taken_ids: [Arc<BTreeSet<u64>>; 2],
}

#[derive(Serialize, Deserialize)]
pub struct JobRun {
    pub number: u64,
    pub trigger: Trigger,
    pub node: String,
    pub status: RunStatus,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub error: Option<String>,
    /// Those that were written, missing and set aside.
    pub rows: [u64; 3],
}

/// Stores a definition as JSON, so that it can gain optional fields without a new format.
pub mod as_json {
    use serde::de::{DeserializeOwned, Error as _};
    use serde::ser::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(S::Error::custom)?)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// Stores settings as JSON, but for the zone. In JSON that is only a name, whose rules would then
/// come from whichever host reads it.
pub mod settings {
    use hotlist_model::Zone;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::Settings;

    #[derive(Serialize, Deserialize)]
    struct Stored(#[serde(with = "super::as_json")] Settings, Option<Zone>);

    pub fn serialize<S: Serializer>(settings: &Settings, serializer: S) -> Result<S::Ok, S::Error> {
        Stored(Settings { timezone: None, ..settings.clone() }, settings.timezone.clone())
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<Settings>, D::Error> {
        Stored::deserialize(deserializer)
            .map(|Stored(rest, timezone)| Box::new(Settings { timezone, ..rest }))
    }
}
