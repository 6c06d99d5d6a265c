//! How much memory a command may add, so that the node can refuse it before the log.
//!
//! `apply` never refuses for want of memory, since every node must give a command the same outcome.

use hotlist_model::{Change, ItemPatch};
use hotlist_queue::Action;

use crate::Command;
use crate::by_shard::ItemRow;
use crate::jobs::Step;

/// An upper estimate of what applying a command adds to the state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub bytes: usize,
    pub kind: GrowthKind,
}

/// When a command may be refused. Each kind is refused less readily than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrowthKind {
    /// It is refused when the state is full.
    Adds,
    /// A full state takes it if [`Items::knows_all`](crate::Items::knows_all) says so.
    AddsUnlessKnown,
    /// It is refused only when the process itself is out of memory.
    Changes,
    /// It is never refused, since it is how an operator makes room.
    Frees,
}

/// A new slot with one count and one row of history, beside the text of its id.
const SLOT_BYTES: usize = 80;
/// A vote, in a table that has just grown.
const VOTE_BYTES: usize = 32;
/// A moderator can still block this many ids at a time when the state is full.
const FEW_BLOCKED_IDS: usize = 1000;
/// A compiled board, beside a multiple of its text.
const BOARD_BYTES: usize = 4096;

impl Command {
    pub fn growth(&self) -> Growth {
        use GrowthKind::{Adds, AddsUnlessKnown, Changes, Frees};
        let (kind, bytes) = match self {
            Self::Events(batch) => {
                let (sums, votes) = (&batch.sums.events, &batch.votes.events);
                let kind = if votes.deltas.iter().any(|&delta| delta > 0) { Adds } else { AddsUnlessKnown };
                let text = sums.items.text_bytes() + votes.items.text_bytes();
                (kind, (sums.len() + votes.len()) * SLOT_BYTES + votes.len() * VOTE_BYTES + text)
            }
            // A row takes more memory than the columns that it fills, but a new name takes a little more still.
            Self::Items(batch) => (Adds, batch.patches.bytes * 3 / 2),
            Self::Patch(patch) => {
                let hiding = ItemPatch { hidden: Change::Set(true), ..ItemPatch::new(patch.id.clone()) };
                (if **patch == hiding { Frees } else { Changes }, SLOT_BYTES + patch.heap_bytes() * 2)
            }
            Self::Delete(id) => (Frees, SLOT_BYTES + id.id().with_text(str::len)),
            Self::Configure(settings) => {
                (Changes, (1 + settings.boards.len() + settings.queues.len()) * BOARD_BYTES)
            }
            Self::Board(_, None) => (Frees, 0),
            Self::Board(_, Some(spec)) => {
                let text = spec.formula.iter().chain(&spec.filter).map(String::len).sum::<usize>();
                (Changes, BOARD_BYTES + text * 32)
            }
            Self::Blocklist(change) => {
                let kind = match (change.add.len(), change.remove.len()) {
                    (0, 1..) => Frees,
                    (..=FEW_BLOCKED_IDS, _) => Changes,
                    _ => Adds,
                };
                // A purge also holds a set of fingerprints, until the last shard has done it.
                (kind, change.memory_bytes() + change.add.len() * 20 * usize::from(change.purge))
            }
            Self::Queue(command) => {
                let kind = match &command.action {
                    Action::Send(_) | Action::Stage(_) | Action::FanOut(_) => Adds,
                    Action::Define(_) | Action::Lease { .. } | Action::Redrive(..) => Changes,
                    Action::Delete
                    | Action::Tick
                    | Action::Settle { .. }
                    | Action::Recall { .. }
                    | Action::Discard(..) => Frees,
                };
                (kind, command.action.growth())
            }
            Self::Job(name, step) => (Changes, name.len() + size_of::<Step>() + step.heap_bytes()),
            Self::Import(totals) => (Adds, totals.rows.bytes),
            Self::Claim(totals) => (Changes, totals.rows.bytes),
        };
        Growth { bytes, kind }
    }
}
