//! The pairs of a `dedupe_id` and a key that were sent in the last day.

use hotlist_model::{Duration, Id, Timestamp};
use imbl::{OrdMap, Vector};
use serde::Deserialize;

use super::keyset::{Chunk, KeySet, order};
use super::{Key, MessageId};

const WINDOW: Duration = Duration::days(1);

/// When something was sent, and the first id of its batch.
type Stamp = (Timestamp, MessageId);

/// A large fan-out is remembered as the very chunks that it queued, and all else pair by pair.
#[derive(Clone, Default, Deserialize)]
pub struct Seen {
    pairs: OrdMap<(Key, Option<Key>), Stamp>,
    pub sets: OrdMap<(Key, MessageId), (Timestamp, KeySet)>,
    /// Both, oldest first.
    pub history: Vector<(Timestamp, Key, Entry)>,
    _bytes: usize,
}

#[derive(Clone, Deserialize)]
pub enum Entry {
    Pair(Option<Key>),
    Set(MessageId),
}

impl Seen {
    fn next_expiry(&self) -> Option<Timestamp> {
        self.history.front().map(|(at, ..)| *at + WINDOW)
    }

    fn sets(&self, dedupe_id: &Key, since: MessageId) -> impl Iterator<Item = &(Timestamp, KeySet)> {
        let range = (dedupe_id.clone(), since)..=(dedupe_id.clone(), MessageId(u64::MAX));
        self.sets.range(range).map(|(_, set)| set)
    }

    /// Remembers a pair, and says whether it is new.
    pub fn insert(&mut self, dedupe_id: Id, key: Option<Id>, stamp: Stamp) -> bool {
        let pair = (Key::from(dedupe_id), key.map(Key::from));
        let in_a_set = |key| self.sets(&pair.0, MessageId(0)).any(|(_, set)| set.contains(key));
        if self.pairs.contains_key(&pair) || key.is_some_and(in_a_set) {
            return false;
        }
        self.history.push_back((stamp.0, pair.0.clone(), Entry::Pair(pair.1.clone())));
        self.pairs.insert(pair, stamp);
        true
    }

    pub fn insert_set(&mut self, dedupe_id: Key, set: KeySet, (now, batch): Stamp) {
        self.history.push_back((now, dedupe_id.clone(), Entry::Set(batch)));
        self.sets.insert((dedupe_id, batch), (now, set));
    }

    /// The keys that `dedupe_id`, if any, has been sent to in the batches from `since` on.
    pub fn keys(&self, dedupe_id: Option<&Key>, since: MessageId, now: Timestamp) -> Vec<KeySet> {
        let Some(dedupe_id) = dedupe_id else { return Vec::new() };
        let pairs = self.pairs.range((dedupe_id.clone(), None)..).take_while(|((id, _), _)| id == dedupe_id);
        let pairs = pairs.filter(|&(_, &(at, batch))| batch >= since && now < at + WINDOW);
        let mut keys: Vec<_> = pairs.filter_map(|((_, key), _)| key.as_ref().map(Key::id)).collect();
        keys.sort_unstable_by_key(|&key| order(key));
        let pairs = (!keys.is_empty()).then(|| KeySet(keys.chunks(1).filter_map(Chunk::pack).collect()));
        let sets = self.sets(dedupe_id, since).filter(|(at, _)| now < *at + WINDOW).map(|(_, set)| set);
        sets.cloned().chain(pairs).collect()
    }

    pub fn advance(&mut self, now: Timestamp) {
        while self.next_expiry().is_some_and(|at| at <= now)
            && let Some((_, dedupe_id, entry)) = self.history.pop_front()
        {
            match entry {
                Entry::Pair(key) => drop(self.pairs.remove(&(dedupe_id, key))),
                Entry::Set(batch) => drop(self.sets.remove(&(dedupe_id, batch))),
            }
        }
    }
}
