//! The totals that hotlist can answer for, when it meets them in an application's table.
//!
//! For each item and kind it keeps the highest total that it was given, and the highest that it has
//! written to each table. A row that holds no more than that is safe to overwrite, even if a write
//! was lost or the table was restored from a backup. A row that holds more has someone else's counts.

use std::collections::BTreeMap;

use hotlist_model::{Id, Kind};

use super::{Shard, Slot};
use crate::Stamp;
use crate::column::{Column, grown};

#[derive(Debug, Default)]
pub struct SinkTotals {
    /// By kind. One more than the total, so that 0 means that none was given.
    pub(super) given: Vec<Column<i64>>,
    /// By table and kind.
    pub(super) written: BTreeMap<String, Vec<Column<i64>>>,
}

fn get(columns: &[Column<i64>], kind: Kind, slot: Slot) -> i64 {
    columns.get(kind.index()).map_or(0, |column| column.get(slot))
}

fn raise(columns: &mut Vec<Column<i64>>, kind: Kind, slot: Slot, to: i64) {
    let highest = grown(columns, kind.index()).get_mut(slot);
    *highest = to.max(*highest);
}

impl SinkTotals {
    pub fn give(&mut self, kind: Kind, slot: Slot, total: i64) {
        raise(&mut self.given, kind, slot, total.max(0).saturating_add(1));
    }

    pub fn was_given(&self, kind: Kind, slot: Slot) -> bool {
        get(&self.given, kind, slot) > 0
    }

    pub fn highest(&self, table: &str, kind: Kind, slot: Slot) -> i64 {
        let written = self.written.get(table).map_or(0, |columns| get(columns, kind, slot));
        written.max(get(&self.given, kind, slot) - 1)
    }

    pub fn keep(&mut self, kept: &[Slot]) {
        self.written.values_mut().flatten().chain(&mut self.given).for_each(|column| column.keep(kept));
    }

    pub fn memory_bytes(&self) -> usize {
        self.written.values().flatten().chain(&self.given).map(Column::memory_bytes).sum()
    }
}

impl Shard {
    pub fn claim(&mut self, table: &str, id: Id, kind: Kind, total: i64) {
        let Some(slot) = self.items.find_counted(id) else { return };
        let columns = match self.sink_totals.written.get_mut(table) {
            Some(columns) => columns,
            None => self.sink_totals.written.entry(table.to_owned()).or_default(),
        };
        raise(columns, kind, slot, total);
    }

    /// Adds a total from `database` to the events counted so far, unless it is those very events,
    /// put there by a sink.
    pub fn import(&mut self, database: &str, id: Id, kind: Kind, total: i64, stamp: Stamp) {
        let Some(slot) = self.items.find_counted(id).filter(|&slot| !self.sink_totals.was_given(kind, slot))
        else {
            return;
        };
        let tables = self.sink_totals.written.iter().filter(|(table, _)| table.starts_with(database));
        if total > tables.map(|(_, columns)| get(columns, kind, slot)).max().unwrap_or(0) {
            let counted = self.counts.totals(kind).map_or(0, |totals| totals.get(slot));
            self.counts.replace(kind, slot, counted.saturating_add(total));
        }
        self.sink_totals.give(kind, slot, total);
        self.items.changed.set(slot, stamp);
    }
}
