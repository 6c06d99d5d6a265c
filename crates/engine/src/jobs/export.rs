//! Totals on their way to and from an application's tables.

use std::sync::Arc;

use hotlist_formula::{BLOCK_ROWS, Clock};
use hotlist_model::{Id, Kind, OwnedId, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::by_shard::ByShard;
use crate::rank::Windows;
use crate::shard::{Flags, Scorer, Shard, Shared, Slot};
use crate::turn::Quota;
use crate::{Board, Catalog, Items, Stamp};

/// Totals read from a database. Each is added to its item's count, once.
#[derive(Debug)]
pub struct Import {
    /// The start of the name of each table in that database.
    pub database: String,
    pub totals: Vec<(OwnedId, Kind, i64)>,
}

/// Totals that are about to be written to a table, and so are hotlist's own when seen there.
#[derive(Debug)]
pub struct Claim {
    pub table: String,
    pub totals: Vec<(OwnedId, Kind, i64)>,
}

/// An [`Import`] or a [`Claim`] as the log holds it.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedTotals {
    /// The database, or the table.
    pub(crate) place: Arc<str>,
    pub(crate) rows: ByShard<(OwnedId, Kind, i64)>,
}

impl From<Import> for PreparedTotals {
    fn from(Import { database, totals }: Import) -> Self {
        Self { place: database.into(), rows: ByShard::new(totals) }
    }
}

impl From<Claim> for PreparedTotals {
    fn from(Claim { table, totals }: Claim) -> Self {
        Self { place: table.into(), rows: ByShard::new(totals) }
    }
}

/// What a sink writes, and where.
#[derive(Clone)]
pub struct Export {
    table: String,
    kinds: Vec<Kind>,
    board: Option<Arc<Board>>,
    /// A hash of the definitions that scores depend on.
    pub basis: u64,
}

/// A hash of each item's id and score, for one shard, if the formula reads the clock.
#[derive(Default)]
pub struct Scores(Vec<u64>);

pub struct Changes {
    pub items: Vec<Changed>,
    /// What to ask with next time.
    pub stamp: Stamp,
    pub scores: Scores,
}

pub struct Changed {
    pub id: OwnedId,
    /// One for each kind of the export.
    pub totals: Vec<Total>,
    /// The formula's value, listed or not. An id that was never sent has none, nor is one ever infinite.
    pub score: Option<f64>,
}

pub struct Total {
    pub count: i64,
    /// The highest total that hotlist was given, or has written to the table.
    pub known: i64,
}

impl Export {
    pub fn new(catalog: &Catalog, table: &str, kinds: &[String], board: Option<&str>) -> Result<Self> {
        let kinds = kinds.iter().map(|kind| catalog.kinds().get(kind)).collect::<Result<_>>()?;
        let board = board.map(|board| catalog.board(board)).transpose()?.cloned();
        let formula =
            board.as_ref().map(|board| (&board.spec.preset, &board.spec.formula, &board.spec.params));
        // It goes by the zone's name, so new rules for the same zone do not make a sink start afresh.
        let basis = serde_json::json!([formula, catalog.timezone(), catalog.settings().auto_create]);
        let basis = rapidhash::v3::rapidhash_v3(basis.to_string().as_bytes());
        Ok(Self { table: table.to_owned(), kinds, board, basis })
    }

    pub fn claim(&self, items: &[&Changed]) -> Claim {
        let mut totals = Vec::new();
        for item in items {
            let risen = self.kinds.iter().zip(&item.totals).filter(|(_, total)| total.count > total.known);
            totals.extend(risen.map(|(&kind, total)| (item.id.clone(), kind, total.count)));
        }
        Claim { table: self.table.clone(), totals }
    }

    fn scores(&self, shard: &Shard, slots: &[Slot], clock: Clock, shared: &Shared) -> Vec<f64> {
        let mut scores = vec![f64::NAN; slots.len()];
        if let Some(board) = self.board.as_ref().filter(|_| !slots.is_empty()) {
            let mut scorer = Scorer::new(&shard.items, &shard.counts, clock, shared);
            for (slots, scores) in slots.chunks(BLOCK_ROWS).zip(scores.chunks_mut(BLOCK_ROWS)) {
                scorer.run(&board.score, slots, scores);
            }
        }
        scores
    }
}

impl Items {
    /// The items of one shard that have changed since `since`, or score other than in `before`,
    /// and those in `also`. It fails if the windows that the scores need do not fit in memory.
    pub fn changes(
        &mut self,
        export: &Export,
        shard: usize,
        (since, before): (Stamp, &Scores),
        also: &[OwnedId],
        now: Timestamp,
    ) -> Result<Changes> {
        let (stamp, now) = (self.stamp, self.reading_time(now));
        let clock = Clock { now, midnight: self.shard(shard).1.zone.midnight(now) };
        let mut windows = Windows::new(shard, export.board.as_ref(), clock, self.catalog.kinds());
        windows.prepare(self, Quota::UNLIMITED)?;
        let (shard, shared) = self.shard(shard);
        let mut also: Vec<_> = also.iter().filter_map(|id| shard.items.find_any(id.id())).collect();
        also.sort_unstable();
        let stamped = |shard: &Shard, slot| shard.items.changed.get(slot) > since;
        let wanted = |shard: &Shard, slot| stamped(shard, slot) || also.binary_search(&slot).is_ok();

        let drifts = export.board.as_ref().is_some_and(|board| board.score.reads_clock());
        let live = |slot| {
            ![Flags::DELETED, Flags::RETIRED].iter().any(|&gone| shard.items.flags.get(slot).has(gone))
        };
        let slots: Vec<_> =
            shard.items.slots().filter(|&slot| (drifts || wanted(shard, slot)) && live(slot)).collect();
        let values = export.scores(shard, &slots, clock, &shared);

        let (mut items, mut scores) = (Vec::new(), vec![0; if drifts { shard.items.len() } else { 0 }]);
        for (&slot, value) in slots.iter().zip(values) {
            let (id, exists) =
                (shard.items.id(slot), shard.items.flags.get(slot).exists(shared.catalog.settings()));
            let score = (exists && value.is_finite()).then_some(value + 0.0);
            let drifted = scores.get_mut(slot as usize).is_some_and(|hash| {
                *hash = id.stable_hash() ^ score.map_or(0, f64::to_bits);
                before.0.get(slot as usize) != Some(hash)
            });
            if (drifted || wanted(shard, slot)) && (score.is_some() || !export.kinds.is_empty()) {
                let total = |&kind: &Kind| Total {
                    count: shard.counts.total(kind, slot),
                    known: shard.sink_totals.highest(&export.table, kind, slot),
                };
                items.push(Changed {
                    id: id.into(),
                    totals: export.kinds.iter().map(total).collect(),
                    score,
                });
            }
        }
        // With nothing new the old stamp is as good, and then the sink has nothing to log.
        let stamp = if slots.iter().any(|&slot| stamped(shard, slot)) { stamp } else { since };
        windows.release(self);
        Ok(Changes { items, stamp, scores: Scores(scores) })
    }

    /// Whether an item has had its total of this kind, as `counts` or by an [`Import`].
    pub fn was_given(&mut self, id: Id, kind: Kind) -> bool {
        let (shard, _) = self.shard(id.shard());
        shard.items.find_any(id).is_some_and(|slot| shard.sink_totals.was_given(kind, slot))
    }
}
