//! Cursors, which hold no state on the server.
//!
//! A cursor carries the time of its first page and a fingerprint of each item served so far. The
//! next page is the best current items that are not among them, so nothing repeats or is skipped,
//! however the scores move. Past 1,000 items it carries only a position.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hashbrown::HashSet;
use hotlist_model::limits::CURSOR_IDS_MAX;
use hotlist_model::{Code, Id, Result, Timestamp};
use rapidhash::v3::{RapidSecrets, rapidhash_v3, rapidhash_v3_seeded};
use serde::{Deserialize, Serialize};

use super::Selection;
use super::chain::Ranked;

/// The chance that a cursor mistakes any item for one that it has served is one in a million.
type Fingerprint = [u8; 5];

/// How far a client has read a list. The client holds it, as the text in `next_cursor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageCursor {
    /// The time of the first page. Items that were published later are left out.
    pub began: Timestamp,
    /// How many places come before the next page.
    position: usize,
    /// Fewer than `position` where the items before it are not all known.
    served: Vec<Fingerprint>,
}

impl PageCursor {
    pub fn at(position: usize, began: Timestamp) -> Self {
        Self { began, position, served: Vec::new() }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// A hash of the list that a cursor belongs to. The other filters may change between pages.
    pub fn subject(board: &str, selection: &Selection) -> u32 {
        let mut channels: Vec<_> = selection.channels.iter().collect();
        channels.sort();
        rapidhash_v3(&postcard::to_stdvec(&(board, channels, &selection.author)).unwrap_or_default()) as u32
    }

    /// The part of the list that the next page is taken from. It has one place more than the page,
    /// which shows whether more follows.
    pub fn places_needed(&self, limit: usize) -> Range<usize> {
        let start = if self.position > CURSOR_IDS_MAX { self.position } else { 0 };
        start..self.position.saturating_add(limit).saturating_add(1)
    }

    /// Cuts the [places needed](Self::places_needed) down to the next page, and says whether more follows.
    pub fn cut_page(&mut self, places: &mut Vec<Ranked>, limit: usize, salt: &RapidSecrets) -> bool {
        if self.served.len() < self.position {
            // The items before an offset count as served, so that paging can go on from it by cursor.
            let before = places.len().min(self.position - self.places_needed(limit).start);
            self.served = places.drain(..before).map(|place| fingerprint(place.id.id(), salt)).collect();
        } else if !self.served.is_empty() {
            let served: HashSet<_> = self.served.iter().collect();
            places.retain(|place| !served.contains(&fingerprint(place.id.id(), salt)));
        }
        let more = places.len() > limit;
        places.truncate(limit);
        more
    }

    /// Moves past the items of a page.
    pub fn advance<'a>(&mut self, page: impl ExactSizeIterator<Item = Id<'a>>, salt: &RapidSecrets) {
        self.position = self.position.saturating_add(page.len());
        self.served.extend(page.map(|id| fingerprint(id, salt)));
        if self.position > CURSOR_IDS_MAX {
            self.served.clear();
        }
    }

    pub fn encode(&self, subject: u32) -> String {
        let mut bytes = postcard::to_stdvec(&(subject, self)).unwrap_or_default();
        bytes.extend(checksum(&bytes));
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn decode(text: &str, subject: u32) -> Result<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let body = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
        let refuse = |cause| Err(Code::InvalidCursor.error(format_args!("cursor: {cause}")));
        match body.and_then(|(body, _)| postcard::from_bytes::<(u32, Self)>(body).ok()) {
            Some((its_subject, cursor)) if its_subject == subject => Ok(cursor),
            Some(_) => refuse(
                "it belongs to another list; send it with the board, channel and author of its first page",
            ),
            None => refuse("it is damaged; send the `next_cursor` of the page before, unchanged"),
        }
    }
}

fn fingerprint(id: Id, salt: &RapidSecrets) -> Fingerprint {
    let hash = id.with_text(|text| rapidhash_v3_seeded(text.as_bytes(), salt)).to_le_bytes();
    std::array::from_fn(|index| hash[index])
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (rapidhash_v3(bytes) as u32).to_le_bytes()
}
