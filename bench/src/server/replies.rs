//! The parts of hotlist's replies that are looked at.

use std::collections::HashMap;

use serde::Deserialize;

/// The scores, windows and postings are caches, and count toward the item.
pub const ITEM_PARTS: &[&str] = &["items", "caches"];

#[derive(Deserialize)]
pub struct Status {
    pub events: u64,
    pub items: u64,
    pub checkpoints: u64,
    pub checkpointing: bool,
    pub history_buckets: u64,
    /// Bytes, by the part of the state.
    memory: HashMap<String, f64>,
}

impl Status {
    /// The sum of these parts of the state.
    pub fn bytes(&self, parts: &[&str]) -> f64 {
        parts.iter().map(|&part| self.memory.get(part).copied().unwrap_or(f64::NAN)).sum()
    }

    pub fn all_bytes(&self) -> f64 {
        self.memory.values().sum()
    }
}

/// A list, or a batch of items.
#[derive(Deserialize)]
pub struct Page {
    pub items: Vec<Item>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct Item {
    pub id: String,
    #[serde(default)]
    pub score: f64,
    pub title: Option<String>,
    pub counts: HashMap<String, u64>,
}

impl Page {
    pub fn scores(self) -> Vec<(String, f64)> {
        self.items.into_iter().map(|item| (item.id, item.score)).collect()
    }
}

/// The reply to a write of many rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Receipt {
    pub accepted: usize,
    #[serde(default)]
    pub blocked: usize,
}
