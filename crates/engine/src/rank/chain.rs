//! Reading a whole list: the boards of a `then` chain, one after another, without repeats.
//!
//! One board is gathered, ordered and dropped before the next begins. All that is kept of it is one
//! bit for each item that it listed, so a long chain takes no more memory than a short one. A board
//! is ordered only if it has wanted places or is cut at its `size`, and the read ends as soon as
//! later boards cannot change its result.

use std::ops::Range;
use std::sync::Arc;

use hotlist_formula::Clock;
use hotlist_model::{Code, OwnedId, Result, Timestamp};

use super::caps::Caps;
use super::gather::{Gather, ShardRead};
use super::meter::{Meter, Metered};
use super::pool::{Pool, Segment, SortKey};
use super::{Selection, Thresholds};
use crate::turn::Quota;
use crate::{Board, Items, Turn};

/// What a read looks for.
pub enum Goal {
    /// The items at these places, which count from 0, and the length of the list.
    Places(Range<usize>),
    /// The place of this item.
    Item(OwnedId),
}

/// An item at its place. It names no slot, so it stays valid whatever happens to the shards.
pub struct Ranked {
    pub id: OwnedId,
    pub score: f64,
    pub board: Arc<Board>,
}

#[derive(Default)]
pub struct Found {
    pub places: Vec<Ranked>,
    /// The length of the list. If the goal is an item, the list is taken to end with it.
    pub total: usize,
}

/// The last step of a read, which makes its result on the item thread.
pub trait Finish<T>: FnOnce(&mut Items, Found) -> Result<Turn<T>> + Send + 'static {}

impl<T, F: FnOnce(&mut Items, Found) -> Result<Turn<T>> + Send + 'static> Finish<T> for F {}

/// A read of one list, as far as it has come.
pub struct ChainRead {
    chain: Vec<(Arc<Board>, Clock)>,
    /// The index of the board that is being read.
    current: usize,
    selection: Selection,
    published_through: Option<Timestamp>,
    goal: Goal,
    thresholds: Thresholds,
    shards: Vec<ShardRead>,
    found: Found,
}

/// What one board adds to the list.
enum Section {
    /// The board ends at its `size`, so it must be ordered that far to know its items. Those that
    /// earlier boards have listed count toward the size, and are then left out.
    Truncated { pool: Pool, size: usize },
    /// The board lists all `len` members that earlier boards have left.
    Whole { pool: Pool, len: usize },
}

impl ChainRead {
    pub fn new(
        items: &Items,
        chain: Vec<(Arc<Board>, Clock)>,
        selection: Selection,
        published_through: Option<Timestamp>,
        goal: Goal,
    ) -> Self {
        let (thresholds, shards) =
            (items.ranking.thresholds, items.shards.iter().map(ShardRead::new).collect());
        Self {
            chain,
            current: 0,
            selection,
            published_through,
            goal,
            thresholds,
            shards,
            found: Found::default(),
        }
    }

    /// Takes one turn on the item thread.
    pub fn run<T: 'static>(mut self, items: &mut Items, finish: impl Finish<T>) -> Result<Turn<T>> {
        let Thresholds { turn_work, turn_bytes, .. } = self.thresholds;
        let mut quota = Quota::new(turn_work.max(1));
        while !self.is_complete() {
            if quota.is_spent() {
                return Turn::again(|items| self.run(items, finish));
            }
            let (board, clock) = &self.chain[self.current];
            let (selection, published_through) = (&self.selection, self.published_through);
            let gather = Gather { board, clock: *clock, selection, published_through };
            if gather.run(&mut self.shards, items, &mut quota)? {
                let section = self.section(items);
                let mut meter = Meter::new(Quota::new(turn_work), turn_bytes, &|| false);
                if self.append(&section, &mut meter).is_err() {
                    return Ok(self.order_aside(section, meter.bytes_wanted.max(turn_bytes), finish));
                }
                quota.spend(meter.quota.spent());
            }
        }
        // Items may have been hidden or deleted between the turns, and those must not be shown.
        items.when_done(items.all_but_events_from(Timestamp::MIN), |items| finish(items, self.found))
    }

    /// Orders a section on another thread, within `bytes`. If they prove too few, it asks for more.
    fn order_aside<T: 'static>(mut self, section: Section, bytes: usize, finish: impl Finish<T>) -> Turn<T> {
        let (Section::Truncated { pool, .. } | Section::Whole { pool, .. }) = &section;
        let (own_bytes, shared_bytes) = (bytes + pool.own_bytes(), pool.shared_bytes());
        let work = move |is_cancelled: &(dyn Fn() -> bool + Sync)| {
            let mut meter = Meter::new(Quota::UNLIMITED, bytes, is_cancelled);
            match self.append(&section, &mut meter) {
                Ok(()) => Turn::again(|items| self.run(items, finish)),
                Err(_) if meter.bytes_wanted > bytes => {
                    Ok(self.order_aside(section, meter.bytes_wanted, finish))
                }
                Err(_) => Err(Code::Timeout.error("the list was not finished, because its client has gone")),
            }
        };
        Turn::Aside { bytes: own_bytes, shared_bytes, work: Box::new(work) }
    }

    fn is_complete(&self) -> bool {
        let is_found = matches!(self.goal, Goal::Item(_)) && !self.found.places.is_empty();
        is_found
            || self.current == self.chain.len()
            || (self.current > 0 && self.shards.iter().all(ShardRead::is_exhausted))
    }

    fn board(&self) -> &Arc<Board> {
        &self.chain[self.current].0
    }

    fn caps(&self) -> Caps {
        Caps::of(self.board(), &self.selection)
    }

    /// Pools the gathered members of the current board.
    fn section(&mut self, items: &Items) -> Section {
        let capped = self.caps().0.map(|cap| cap.is_some());
        let segment = |(index, read): (usize, &mut ShardRead)| {
            Some(Segment::new(index, &items.shards[index], read.take_members()?, capped))
        };
        let mut pool = Pool::new(self.shards.iter_mut().enumerate().filter_map(segment).collect());
        let size = self.board().spec.size.map(|size| size.get() as usize);
        if let Some(size) = size.filter(|&size| size < pool.len()) {
            return Section::Truncated { pool, size };
        }
        for (shard, members) in pool.members_mut() {
            members.exclude(&self.shards[shard].taken);
            if self.current + 1 < self.chain.len() {
                members.add_to(&mut self.shards[shard].taken);
            }
        }
        Section::Whole { len: pool.len(), pool }
    }

    /// Adds a section to the list, and moves to the next board. If it is interrupted, nothing has changed.
    fn append(&mut self, section: &Section, meter: &mut Meter) -> Metered<()> {
        let (pool, keys, len) = match *section {
            Section::Truncated { ref pool, size } => {
                let mut keys = self.select(pool, 0..size, meter)?;
                keys.retain(|key| !self.shards[pool.shard(key)].taken.contains(key.slot as usize));
                keys.iter()
                    .for_each(|key| self.shards[pool.shard(key)].taken.grow_and_insert(key.slot as usize));
                match &self.goal {
                    Goal::Places(places) => {
                        (pool, keys[self.within(places, keys.len())].to_vec(), keys.len())
                    }
                    Goal::Item(id) => match keys.iter().position(|key| pool.id(key) == id.id()) {
                        Some(before) => (pool, vec![keys[before]], before + 1),
                        None => (pool, Vec::new(), keys.len()),
                    },
                }
            }
            Section::Whole { ref pool, len } => match &self.goal {
                Goal::Places(places) => (pool, self.select(pool, self.within(places, len), meter)?, len),
                Goal::Item(id) => match pool.find(id.id()) {
                    Some(key) => (pool, vec![key], self.count_before(pool, key, meter)? + 1),
                    None => (pool, Vec::new(), len),
                },
            },
        };
        let board = &self.chain[self.current].0;
        let ranked =
            |key: &SortKey| Ranked { id: pool.id(key).into(), score: key.score, board: board.clone() };
        self.found.places.extend(keys.iter().map(ranked));
        self.found.total += len;
        self.current += 1;
        Ok(())
    }

    /// Those of the list's `places` that lie in the next section, counted from its start.
    fn within(&self, places: &Range<usize>, section_len: usize) -> Range<usize> {
        let [start, end] =
            [places.start, places.end].map(|at| at.saturating_sub(self.found.total).min(section_len));
        start..end
    }

    fn select(&self, pool: &Pool, places: Range<usize>, meter: &mut Meter) -> Metered<Vec<SortKey>> {
        match self.caps() {
            _ if places.is_empty() => Ok(Vec::new()),
            caps if caps.any() => caps.select(pool, places, meter),
            _ => pool.select(places, self.thresholds, meter),
        }
    }

    fn count_before(&self, pool: &Pool, key: SortKey, meter: &mut Meter) -> Metered<usize> {
        let caps = self.caps();
        if caps.any() { caps.count_before(pool, key, meter) } else { pool.count_better(&key, meter) }
    }
}
