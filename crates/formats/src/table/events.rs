//! Rows of events, gathered straight into columns.

use arrow_array::Array;
use hotlist_model::{Error, Events, Id, Kind, Result, Timestamp};

use super::{Known, Table};
use crate::arrow::bulk;
use crate::cell::Cell;
use crate::{Decoder, scan};

/// The kind comes first, so that a row which it drops is known before its other cells are judged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Kind,
    Item,
    Actor,
    At,
    Delta,
}

const FIELDS: &[Known<Field>] = &[
    Known::required(
        "item",
        Field::Item,
        "itemid post postid article articleid product productid entityid contentid topicid videoid 文章id 帖子id",
    ),
    Known::required(
        "kind",
        Field::Kind,
        "type event eventtype eventname action behavior behaviortype 类型 行为",
    ),
    Known::optional(
        "actor",
        Field::Actor,
        "actorid user userid uid username visitor visitorid memberid accountid customerid 用户 用户id",
    ),
    Known::optional(
        "at",
        Field::At,
        "time timestamp ts date datetime when created createdat createdon createtime createdtime creationdate \
         eventtime eventdate occurredat gmtcreate 时间 日期 创建时间",
    ),
    Known::optional("delta", Field::Delta, "count quantity qty increment 次数 数量"),
];

/// Stands for a kind that the mapping drops, until the batch is finished.
const DROPPED: Kind = Kind(u8::MAX);
/// Input that spells its kinds in more ways than this is looked up the slow way.
const SPELLINGS_MAX: usize = 128;

#[derive(Clone)]
pub struct EventTable<'a> {
    decoder: Decoder<'a>,
    events: Events,
    /// The kinds met so far, as the input spells them.
    spellings: Vec<(Box<str>, Kind)>,
}

impl<'a> EventTable<'a> {
    pub fn new(decoder: Decoder<'a>) -> Self {
        Self { decoder, events: Events::default(), spellings: Vec::new() }
    }

    fn kind(&mut self, cell: Cell) -> Result<Kind> {
        let name = cell.text("a kind, such as \"like\"")?;
        self.spelled(&name).map_or_else(|| self.learn(&name), Ok)
    }

    #[inline(always)]
    fn spelled(&self, name: &str) -> Option<Kind> {
        let same = |spelling: &str| {
            spelling.len() == name.len() && scan::begins(name.as_bytes(), spelling.as_bytes())
        };
        self.spellings.iter().find(|(spelling, _)| same(spelling)).map(|&(_, kind)| kind)
    }

    fn learn(&mut self, name: &str) -> Result<Kind> {
        let kind = match self.decoder.mapping {
            Some(mapping) => mapping.kind(name.trim(), self.decoder.kinds)?.unwrap_or(DROPPED),
            None => self.decoder.kinds.get(name.trim())?,
        };
        if self.spellings.len() < SPELLINGS_MAX {
            self.spellings.push((name.into(), kind));
        }
        Ok(kind)
    }

    fn read(&mut self, row: usize, field: Field, cell: Cell) -> Result<()> {
        let Events { items, actors, ats, deltas, .. } = &mut self.events;
        match field {
            Field::Kind => {
                let kind = self.kind(cell)?;
                self.events.kinds.push(kind);
            }
            Field::Item => cell.id(|id| items.push(id))?,
            Field::Actor => {
                if !cell.is_nothing() {
                    actors.pad(row);
                    cell.person().id(|id| actors.push(id))?;
                }
            }
            Field::At => {
                if !cell.is_nothing()
                    && let Some(at) = cell.time(self.decoder.zone)?
                {
                    set(ats, row, at, Timestamp::MAX);
                }
            }
            Field::Delta => {
                if !cell.is_nothing() {
                    set(deltas, row, cell.whole(self.decoder.limits.delta)?, 1);
                }
            }
        }
        Ok(())
    }

    /// A row that is dropped need not be an event at all.
    #[cold]
    fn forgive(&mut self, row: usize, field: Field, error: Error) -> Result<()> {
        if self.events.kinds.get(row) != Some(&DROPPED) {
            return Err(error);
        }
        if field == Field::Item {
            self.events.items.push(Id::Int(0));
        }
        Ok(())
    }
}

/// Sets a row of a column that ends with its last value other than `default`.
#[inline(always)]
fn set<T: Copy + PartialEq>(column: &mut Vec<T>, row: usize, value: T, default: T) {
    if value != default {
        if column.len() < row {
            column.resize(row, default);
        }
        column.push(value);
    }
}

impl<'a> Table<'a> for EventTable<'a> {
    type Field = Field;
    type Batch = Events;

    fn decoder(&self) -> Decoder<'a> {
        self.decoder
    }

    fn known(&self) -> &[Known<'a, Field>] {
        FIELDS
    }

    #[inline(always)]
    fn put_plain(&mut self, row: usize, field: &Field, cell: &Cell) -> bool {
        let taken = match (field, cell) {
            (Field::Kind, Cell::Str(name) | Cell::Csv { text: name, .. }) => {
                self.spelled(name).map(|kind| self.events.kinds.push(kind))
            }
            (Field::Item, _) => cell.plain_id().map(|id| self.events.items.push(id)),
            (Field::Actor | Field::At | Field::Delta, Cell::Absent) => Some(()),
            (Field::Actor, _) => cell.plain_id().map(|id| {
                self.events.actors.pad(row);
                self.events.actors.push(id);
            }),
            _ => None,
        };
        taken.is_some()
    }

    #[inline(never)]
    fn put(&mut self, row: usize, field: &Field, cell: Cell) -> Result<()> {
        self.read(row, *field, cell).or_else(|error| self.forgive(row, *field, error))
    }

    fn put_column(&mut self, row: usize, field: &Field, column: &dyn Array) -> bool {
        let Events { items, actors, ats, deltas, .. } = &mut self.events;
        match field {
            Field::Kind => {
                let kinds = bulk::look_up(column, |cell| match cell {
                    Cell::Text(name) => self.spelled(name).or_else(|| self.learn(name).ok()),
                    _ => self.kind(cell).ok(),
                });
                kinds.map(|kinds| self.events.kinds.extend(kinds)).is_some()
            }
            Field::Item => column.null_count() == 0 && bulk::ids(column, row, items),
            Field::Actor => bulk::ids(column, row, actors),
            Field::At => bulk::times(column, row, ats),
            Field::Delta => {
                let limit = self.decoder.limits.delta;
                bulk::integers(column, row, deltas, 1, |delta| {
                    (delta.unsigned_abs() <= limit).then_some(delta)
                })
            }
        }
    }

    fn finish(self) -> Events {
        if self.decoder.mapping.is_some() && self.events.kinds.contains(&DROPPED) {
            return self.events.iter().filter(|event| event.kind != DROPPED).collect();
        }
        self.events
    }
}
