//! An application's own names for fields and kinds.

use std::collections::BTreeMap;

use hotlist_model::{Error, Kind, Kinds, Limits, Result};
use serde::{Deserialize, Serialize};

use crate::table::{EventTable, ItemTable, MessageTable, Table};
use crate::{Decoder, MediaType};

/// One mapping serves events, items and messages alike: each takes the fields that are its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// `FIELD = HEADER`. An empty header says that the input has no such field.
    pub columns: BTreeMap<String, String>,
    /// `FROM = TO`. An empty `TO` drops the events of that kind.
    pub kinds: BTreeMap<String, String>,
}

impl Mapping {
    /// Refuses a mapping that names a field or a kind which does not exist.
    pub fn check(&self, kinds: &Kinds) -> Result<()> {
        let limits = Limits::default();
        let decoder = Decoder { media: MediaType::JSON, mapping: None, kinds, zone: None, limits: &limits };
        let (events, items, messages) =
            (EventTable::new(decoder), ItemTable::new(decoder), MessageTable::new(decoder));
        for name in self.columns.keys() {
            let item_field = items.field(name).map_err(|error| error.at("columns"))?;
            if item_field.is_none() && events.field(name)?.is_none() && messages.field(name)?.is_none() {
                let (events, items, messages) = (events.names(), items.names(), messages.names());
                let expected =
                    format!("a field of events ({events}), items ({items}) or messages ({messages})");
                return Err(Error::expected(expected, name).at("columns"));
            }
        }
        let check =
            |from: &String| self.kind(from, kinds).map_err(|error| error.at(format!("kind {from:?}")));
        self.kinds.keys().try_for_each(|from| check(from).map(drop))
    }

    /// The kind that the application calls `name`, in any letter case, or none if it is dropped.
    pub(crate) fn kind(&self, name: &str, kinds: &Kinds) -> Result<Option<Kind>> {
        let lowercase = name.to_lowercase();
        let any_case = || self.kinds.iter().find(|(from, _)| from.to_lowercase() == lowercase);
        match self.kinds.get_key_value(name).or_else(any_case) {
            Some((_, to)) if to.is_empty() => Ok(None),
            Some((_, to)) => kinds.get(to).map(Some),
            None => kinds.get(name).map(Some),
        }
    }
}
