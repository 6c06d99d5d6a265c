//! Keeping a shard's caches within its share of the memory.
//!
//! A read states what it [needs](Needs) and makes room before it builds anything. What was read
//! longest ago is evicted first. Scores that a list is using stay, since evicting them frees nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fixedbitset::Block;
use hashbrown::HashSet;
use hotlist_formula::{Input, Span};
use hotlist_model::{Kind, Kinds, Timestamp};

use super::postings::Postings;
use super::{SCORE_BYTES_PER_WORD, Shard};
use crate::Board;

/// The caches that one read uses in a shard.
#[derive(Default)]
pub struct Needs {
    pub scores: Option<Arc<Board>>,
    /// The windows and decays, each once.
    pub windows: Vec<(Kind, Span)>,
    pub by_channel: bool,
    pub by_author: bool,
}

impl Needs {
    /// Only the windows that `board` reads.
    pub fn windows_of(board: &Board, kinds: &Kinds) -> Self {
        let mut windows = Vec::new();
        for input in board.inputs() {
            if let &Input::Count(named, span) = input
                && span != Span::Lifetime
            {
                let counted = kinds.iter().filter(|&kind| named.is_none_or(|named| named == kind));
                windows.extend(counted.map(|kind| (kind, span)));
            }
        }
        let mut seen = HashSet::new();
        windows.retain(|&window| seen.insert(window));
        Self { windows, ..Self::default() }
    }

    fn includes(&self, cached: &Cached) -> bool {
        match cached {
            Cached::BoardScores(board) => {
                self.scores.as_ref().is_some_and(|needed| Arc::ptr_eq(needed, board))
            }
            &Cached::Window(kind, span) => self.windows.contains(&(kind, span)),
            Cached::ByChannel => self.by_channel,
            Cached::ByAuthor => self.by_author,
        }
    }
}

/// Something that can be evicted.
enum Cached {
    BoardScores(Arc<Board>),
    Window(Kind, Span),
    ByChannel,
    ByAuthor,
}

impl Shard {
    /// How many words a bit set of its slots has. Shards share the memory in proportion to this.
    pub fn words(&self) -> usize {
        self.items.len().div_ceil(Block::BITS as usize)
    }

    pub fn cache_bytes(&self) -> usize {
        let views: usize = self.counts.history.views().map(|(_, view)| view.memory_bytes()).sum();
        let postings = self.cache.by_channel.memory_bytes() + self.cache.by_author.memory_bytes();
        self.cache.score_bytes.load(Relaxed) + views + postings
    }

    /// The size of the windows and postings in `needs`. A read is done with them once it has the scores.
    pub fn input_bytes(&self, needs: &Needs) -> usize {
        let slots = self.items.len();
        let window =
            |&(kind, span): &(Kind, Span)| self.counts.history.expected_view_bytes(kind, span, slots);
        needs.windows.iter().map(window).sum::<usize>()
            + usize::from(needs.by_channel) * self.cache.by_channel.expected_bytes(slots)
            + usize::from(needs.by_author) * self.cache.by_author.expected_bytes(slots)
    }

    pub fn needed_bytes(&self, needs: &Needs) -> usize {
        self.input_bytes(needs) + usize::from(needs.scores.is_some()) * self.words() * SCORE_BYTES_PER_WORD
    }

    /// Evicts other things until all of `needs` fits in `limit`, and says whether that was enough.
    pub fn make_room(&mut self, needs: &Needs, limit: usize) -> bool {
        let mut bytes = self.cache_bytes() + self.needed_bytes(needs);
        if bytes <= limit {
            return true;
        }
        let (held, mut others): (Vec<_>, Vec<_>) =
            self.evictable().partition(|entry| needs.includes(&entry.0));
        bytes -= held.iter().map(|&(_, _, size)| size).sum::<usize>();
        others.sort_by_key(|&(_, read_at, _)| read_at);
        for (cached, _, size) in others {
            if bytes > limit {
                self.evict(cached);
                bytes -= size;
            }
        }
        bytes <= limit
    }

    /// Evicts until the caches fit in `limit`, as far as that is possible.
    pub fn trim_caches(&mut self, limit: usize) {
        self.make_room(&Needs::default(), limit);
    }

    /// Drops the windows in `needs`, which were built for one read only.
    pub fn drop_windows(&mut self, needs: &Needs) {
        needs.windows.iter().for_each(|&(kind, span)| self.evict(Cached::Window(kind, span)));
    }

    /// Each with the time at which it was last read, and its size.
    fn evictable(&self) -> impl Iterator<Item = (Cached, Timestamp, usize)> {
        let unused = self.cache.scores.iter().filter(|scores| !scores.column.is_shared());
        let scores = unused
            .map(|scores| (Cached::BoardScores(scores.board.clone()), scores.now, scores.memory_bytes()));
        let views = self.counts.history.views();
        let views =
            views.map(|(kind, view)| (Cached::Window(kind, view.span), view.read_at, view.memory_bytes()));
        let postings =
            [(Cached::ByChannel, &self.cache.by_channel), (Cached::ByAuthor, &self.cache.by_author)];
        views
            .chain(scores)
            .chain(postings.map(|(cached, index)| (cached, index.read_at, index.memory_bytes())))
    }

    fn evict(&mut self, cached: Cached) {
        match cached {
            Cached::BoardScores(board) => self.cache.forget_board(&board),
            Cached::Window(kind, span) => self.counts.history.drop_view(kind, span),
            Cached::ByChannel => self.cache.by_channel = Postings::default(),
            Cached::ByAuthor => self.cache.by_author = Postings::default(),
        }
    }
}
