//! A shard to and from its stored form, and its digest. Neither holds a label.

use hotlist_model::{Id, IdSet, Ids, Result};

use super::counts::Counts;
use super::fields::{Fields, Flags};
use super::history::History;
use super::sink_totals::SinkTotals;
use super::votes::Votes;
use super::{Cache, Shard};
use crate::Stamp;
use crate::column::Column;
use crate::digest::{ShardDigest, hash_of, mix};
use crate::names::{Label, Names};
use crate::stored::{self, Packed};

/// A shard that has been decoded, and whose columns still number its own lists of names.
pub struct Unlabelled {
    pub through: Stamp,
    shard: Shard,
    author_names: Ids,
    channel_names: Ids,
}

fn packed<T: Copy + Default + PartialEq>(columns: &[Column<T>]) -> Vec<Packed<T>> {
    columns.iter().map(Packed::from).collect()
}

fn unpacked<T>(columns: Vec<Packed<T>>) -> Vec<Column<T>> {
    columns.into_iter().map(Column::from).collect()
}

impl Shard {
    pub fn to_stored(&self, through: Stamp, names: &Names) -> stored::Shard {
        let Self { items, counts, votes, sink_totals, cache: _ } = self;
        let fields = stored::Fields {
            ids: items.ids.ids().clone(),
            flags: Packed(items.flags.written().iter().map(|flags| flags.0).collect()),
            published: (&*items.published).into(),
            changed: (&items.changed).into(),
            author_names: Ids::default(),
            authors: (&*items.authors).into(),
            channel_names: Ids::default(),
            first_channels: (&*items.first_channels).into(),
            more_channels: items.more_channels.iter().map(|(&slot, more)| (slot, more.to_vec())).collect(),
            pins: items.pins.iter().map(|(&slot, pinned)| (slot, pinned.clone())).collect(),
            attributes: packed(&items.attributes),
            bodies: items.bodies.each_ref().map(Packed::from),
        };
        let fields = fields.with_names(|label| names.authors.name(label), |label| names.channels.name(label));
        let ((history, aged_to), [votes, undos]) = (counts.history.to_stored(), votes.to_stored());
        stored::Shard {
            through,
            fields: fields.expect("each label in use has a name"),
            counts: counts.to_stored(),
            history,
            aged_to,
            votes,
            undos,
            given: packed(&sink_totals.given),
            written: sink_totals
                .written
                .iter()
                .map(|(table, kinds)| (table.clone(), packed(kinds)))
                .collect(),
        }
    }

    pub fn from_stored(stored: stored::Shard) -> Result<Unlabelled> {
        let damaged = || stored::damaged("the columns of a shard do not match");
        if !stored.is_consistent() {
            return Err(damaged());
        }
        let stored::Shard { through, fields, counts, history, aged_to, votes, undos, given, written } =
            stored;
        let written = written.into_iter().map(|(table, kinds)| (table, unpacked(kinds))).collect();
        let shard = Self {
            votes: Votes::from_stored([votes, undos], fields.ids.len()).ok_or_else(damaged)?,
            items: Fields {
                ids: IdSet::from(fields.ids).into(),
                flags: Packed(fields.flags.0.into_iter().map(Flags).collect()).into(),
                published_max: fields.published.0.iter().copied().max().unwrap_or_default(),
                published: Column::from(fields.published).into(),
                changed: fields.changed.into(),
                authors: Column::from(fields.authors).into(),
                first_channels: Column::from(fields.first_channels).into(),
                more_channels: fields
                    .more_channels
                    .into_iter()
                    .map(|(slot, more)| (slot, more.into()))
                    .collect(),
                pins: fields.pins.into_iter().collect(),
                attributes: unpacked(fields.attributes),
                bodies: fields.bodies.map(Column::from),
            },
            counts: Counts::from_stored(counts, History::from_stored(history, aged_to)),
            sink_totals: SinkTotals { given: unpacked(given), written },
            cache: Cache::default(),
        };
        Ok(Unlabelled {
            through,
            shard,
            author_names: fields.author_names,
            channel_names: fields.channel_names,
        })
    }

    pub fn digest(&self, names: &Names) -> u64 {
        let Self { items, counts, votes, sink_totals, cache: _ } = self;
        let mut digest = ShardDigest::new(items.ids.ids(), |slot| !items.flags.get(slot).has(Flags::RETIRED));
        digest.add_column("flags", &items.flags);
        digest.add_column("published", &items.published);
        digest.add_column("changed", &items.changed);
        let [names_field, pins_field] = ["names", "pins"].map(|name| hash_of(&name));
        for slot in items.slots() {
            let hash = |name: Option<Id>| name.map_or(0, Id::stable_hash);
            let author = hash(names.authors.name(items.authors.get(slot)));
            let all =
                items.channels(slot).fold(author, |all, label| mix(all, hash(names.channels.name(label))));
            digest.add(names_field, slot, all);
        }
        items.pins.iter().for_each(|(&slot, pinned)| digest.add(pins_field, slot, hash_of(pinned)));
        for (name, columns) in [("attributes", &items.attributes[..]), ("bodies", &items.bodies)] {
            columns.iter().enumerate().for_each(|(index, column)| digest.add_column((name, index), column));
        }
        let written = sink_totals.written.iter().map(|(table, columns)| (Some(table), columns));
        for (table, columns) in written.chain([(None, &sink_totals.given)]) {
            columns
                .iter()
                .enumerate()
                .for_each(|(kind, column)| digest.add_column(("sink", table, kind), column));
        }
        counts.digest(&mut digest);
        votes.digest(&mut digest);
        digest.sum
    }
}

impl Unlabelled {
    /// Adds the shard's names to the node's index, and puts their labels in its columns.
    pub fn labelled(self, names: &mut Names) -> Shard {
        let Self { mut shard, author_names, channel_names, .. } = self;
        let Fields { authors, first_channels, more_channels, .. } = &mut shard.items;
        relabel(authors.written_mut().iter_mut().collect(), &author_names, |name, uses| {
            names.acquire_author(name, uses)
        });
        let channels = first_channels.written_mut().iter_mut().chain(more_channels.values_mut().flatten());
        relabel(channels.collect(), &channel_names, |name, uses| names.channels.acquire(name, uses).0);
        shard
    }
}

/// Replaces each number, which is a row of `names` counted from 1, with the label that `acquire` gives for it.
fn relabel(numbers: Vec<&mut u32>, names: &Ids, mut acquire: impl FnMut(Id, u32) -> Label) {
    let mut uses = vec![0; names.len() + 1];
    numbers.iter().for_each(|number| uses[**number as usize] += 1);
    let labels =
        names.iter().zip(&uses[1..]).map(|(name, &uses)| if uses > 0 { acquire(name, uses) } else { 0 });
    let labels: Vec<_> = std::iter::once(0).chain(labels).collect();
    numbers.into_iter().for_each(|number| *number = labels[*number as usize]);
}
