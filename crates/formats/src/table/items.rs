//! Rows of items.

use hotlist_model::limits::{self, KINDS_MAX, NAME_BYTES_MAX};
use hotlist_model::{Change, Error, ItemPatch, Kind, Limits, OwnedId, Pinned, Result};

use super::{Known, Table};
use crate::cell::Cell;
use crate::{Decoder, json};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Id,
    Title,
    Channels,
    Author,
    PublishedAt,
    Featured,
    Pinned,
    Hidden,
    Data,
    Attrs,
    Counts,
    /// A column such as `attrs.price`.
    Attr(String),
    /// A column such as `counts.like`.
    Count(Kind),
    /// A column such as `data.url`, as a key in JSON.
    Datum(String),
}

const FIELDS: &[Known<Field>] = &[
    Known::required(
        "id",
        Field::Id,
        "item itemid postid articleid productid entityid contentid topicid videoid 编号 文章id 帖子id",
    ),
    Known::optional("title", Field::Title, "headline subject 标题"),
    Known::optional(
        "channels",
        Field::Channels,
        "channelid tag tags category categories categoryid section 频道 分类 标签",
    ),
    Known::optional("author", Field::Author, "authorid userid ownerid owneruserid creator createdby 作者"),
    Known::optional(
        "published_at",
        Field::PublishedAt,
        "published publishedon publishtime publishedtime publishdate publisheddate pubdate posted postedat at time \
         timestamp date datetime created createdat createdon createtime createdtime creationdate gmtcreate \
         时间 日期 发布时间 创建时间",
    ),
    Known::optional("featured", Field::Featured, "isfeatured 加精"),
    Known::optional("pinned", Field::Pinned, "ispinned sticky 置顶"),
    Known::optional("hidden", Field::Hidden, "ishidden deleted isdeleted 隐藏"),
    Known::optional("attrs", Field::Attrs, ""),
    Known::optional("data", Field::Data, ""),
    Known::optional("counts", Field::Counts, ""),
];

#[derive(Clone)]
pub struct ItemTable<'a> {
    decoder: Decoder<'a>,
    items: Vec<ItemPatch>,
    /// The id of every row, when it is given apart from them.
    given: Option<OwnedId>,
    list_values: usize,
}

impl<'a> ItemTable<'a> {
    pub fn new(decoder: Decoder<'a>) -> Self {
        Self { decoder, items: Vec::new(), given: None, list_values: 0 }
    }

    pub fn of_item(decoder: Decoder<'a>, id: OwnedId) -> Self {
        Self { given: Some(id), ..Self::new(decoder) }
    }
}

impl<'a> Table<'a> for ItemTable<'a> {
    type Field = Field;
    type Batch = Vec<ItemPatch>;

    fn decoder(&self) -> Decoder<'a> {
        self.decoder
    }

    fn known(&self) -> &[Known<'a, Field>] {
        FIELDS
    }

    fn field(&self, name: &str) -> Result<Option<Field>> {
        Ok(match name.split_once('.') {
            Some(("attrs", name)) => Some(Field::Attr(attribute_name(name)?)),
            Some(("counts", name)) => Some(Field::Count(self.decoder.kinds.get(name)?)),
            Some(("data", name)) => Some(Field::Datum(Cell::Text(name).to_json())),
            _ if name == "channel" => Some(Field::Channels),
            _ => Known::find(FIELDS, name),
        })
    }

    fn grow(&mut self, rows: usize) {
        self.items.resize_with(rows, || ItemPatch::new(self.given.clone().unwrap_or(0.into())));
    }

    fn put(&mut self, row: usize, field: &Field, cell: Cell) -> Result<()> {
        let Decoder { kinds, zone, limits, .. } = self.decoder;
        let item = &mut self.items[row];
        let (optional, of_other_items) = (cell.optional(), self.list_values - item.list_values());
        match field {
            Field::Id => match &self.given {
                None => item.id = id(cell)?,
                Some(given) if cell == Cell::Absent || cell.owned_id()? == *given => {}
                Some(given) => return Err(cell.refuse(format_args!("the id in the path, \"{given}\""))),
            },
            Field::Title => item.title = cell.change(|cell| title(cell, limits))?,
            Field::Channels => item.channels = optional.change(|cell| channels(cell, limits))?,
            Field::Author => item.author = optional.change(|cell| cell.person().owned_id())?,
            Field::PublishedAt => {
                item.published_at = match optional.change(|cell| cell.time(zone))? {
                    Change::Keep => Change::Keep,
                    Change::Set(Some(time)) => Change::Set(time),
                    Change::Set(None) | Change::Clear => Change::Clear,
                }
            }
            Field::Featured => item.featured = optional.change(Cell::flag)?,
            Field::Pinned => item.pinned = optional.change(|cell| pinned(cell, limits))?,
            Field::Hidden => item.hidden = optional.change(Cell::flag)?,
            Field::Data => item.data = optional.change(|cell| cell.document(limits))?,
            Field::Attrs => {
                item.attrs = optional.change(|_| Ok(Vec::new()))?;
                members(optional, "attributes", limits.attribute_names, |name, cell| {
                    put_attribute(item, attribute_name(name)?, cell, limits)
                })?;
            }
            Field::Counts => {
                item.counts = optional.change(|_| Ok(Vec::new()))?;
                let put = |name: &str, cell: Cell| put_count(item, kinds.get(name)?, cell, limits);
                members(optional, "counts", KINDS_MAX as u64, put)?;
            }
            _ if optional == Cell::Absent => {}
            Field::Attr(name) => put_attribute(item, name.clone(), optional, limits)?,
            Field::Count(kind) => put_count(item, *kind, optional, limits)?,
            Field::Datum(key) => put_datum(item, key, optional, limits)?,
        }
        self.list_values = of_other_items + item.list_values();
        if self.list_values as u64 > limits.list_values {
            Err(limits::too_many_list_values())
        } else {
            Ok(())
        }
    }

    fn finish(self) -> Vec<ItemPatch> {
        self.items
    }
}

fn id(cell: Cell) -> Result<OwnedId> {
    if let Cell::Csv { text: "Total" | "TOTAL" | "Grand Total" | "合计" | "总计", quoted: false } = cell {
        let cause = "which looks like a spreadsheet's row of sums: delete the row, or quote the cell";
        return Err(cell.refuse_because("an item", cause));
    }
    cell.owned_id()
}

fn title(cell: Cell, limits: &Limits) -> Result<String> {
    let title = cell.text("text")?;
    limits::check("bytes", title.len(), limits.title_bytes)?;
    Ok(title.into_owned())
}

/// A JSON list, one channel, or text with `|` between channels. Repeats are dropped.
fn channels(cell: Cell, limits: &Limits) -> Result<Vec<OwnedId>> {
    let (mut channels, mut named) = (Vec::new(), 0);
    let mut add = |cell: Cell| {
        named += 1;
        limits::check("channels on an item", named, limits.item_channels)?;
        let channel = cell.owned_id()?;
        if !channels.contains(&channel) {
            channels.push(channel);
        }
        Ok(())
    };
    match (cell, cell.nested('[').filter(|list| json::check(list, limits).is_ok())) {
        (_, Some(list)) => json::each_element(list, limits, add)?,
        (Cell::Text(text) | Cell::Csv { text, .. }, None) => {
            let mut names = text.split('|').map(str::trim).filter(|name| !name.is_empty());
            let part = |text| {
                if let Cell::Text(_) = cell { Cell::Text(text) } else { Cell::Csv { text, quoted: true } }
            };
            names.try_for_each(|name| add(part(name)))?;
        }
        _ => add(cell)?,
    }
    Ok(channels)
}

fn pinned(cell: Cell, limits: &Limits) -> Result<Pinned> {
    let listed =
        matches!(cell, Cell::Text(_) | Cell::Csv { .. } | Cell::Digits(_)) || cell.nested('[').is_some();
    match cell.flag() {
        Ok(true) => Ok(Pinned::Everywhere),
        Ok(false) => Ok(Pinned::Nowhere),
        Err(_) if listed => channels(cell, limits)
            .map(|list| if list.is_empty() { Pinned::Nowhere } else { Pinned::In(list) }),
        Err(_) => Err(cell.refuse("true, false or a list of channels")),
    }
}

/// Hands over the members of an object of at most `limit` numbers, if there is one in the cell.
fn members(cell: Cell, what: &str, limit: u64, mut each: impl FnMut(&str, Cell) -> Result<()>) -> Result<()> {
    if cell.is_nothing() {
        return Ok(());
    }
    let object = cell.nested('{').ok_or_else(|| cell.refuse("an object of numbers"))?;
    let mut count = 0;
    json::each_member(object, |name, cell| {
        count += 1;
        limits::check(what, count, limit)?;
        let shown = &name[..name.floor_char_boundary(60)];
        each(name, cell).map_err(|error| error.at(format_args!("{shown:?}")))
    })
}

fn attribute_name(name: &str) -> Result<String> {
    if name.is_empty() || name.len() > NAME_BYTES_MAX {
        return Err(Error::expected(
            format_args!("an attribute's name of 1 to {NAME_BYTES_MAX} bytes"),
            name,
        ));
    }
    Ok(name.to_owned())
}

fn put_attribute(item: &mut ItemPatch, name: String, cell: Cell, limits: &Limits) -> Result<()> {
    let value = if cell == Cell::Null { None } else { Some(cell.number()?) };
    limits::check("attributes", push(&mut item.attrs, (name, value)), limits.attribute_names)
}

fn put_count(item: &mut ItemPatch, kind: Kind, cell: Cell, limits: &Limits) -> Result<()> {
    if cell != Cell::Null {
        match cell.whole(limits.delta)? {
            ..0 => return Err(cell.refuse("a count of 0 or more")),
            count => push(&mut item.counts, (kind, count)),
        };
    }
    Ok(())
}

/// Adds a member to the object that is the item's `data`.
fn put_datum(item: &mut ItemPatch, key: &str, cell: Cell, limits: &Limits) -> Result<()> {
    let value = cell.document(limits)?;
    let data = match std::mem::take(&mut item.data) {
        Change::Set(mut data) if data.starts_with('{') && data.contains(':') => {
            data.pop();
            data + "," + key + ":" + &value + "}"
        }
        Change::Set(data) if !data.starts_with('{') => {
            return Err(Cell::Json(&data).refuse("\"data\" to be an object, since this is a part of it"));
        }
        _ => format!("{{{key}:{value}}}"),
    };
    limits::check("bytes of data", data.len(), limits.data_bytes)?;
    item.data = Change::Set(data);
    Ok(())
}

/// Adds to a list that may not be there yet, and gives its length.
fn push<T>(change: &mut Change<Vec<T>>, value: T) -> usize {
    let mut list = if let Change::Set(list) = std::mem::take(change) { list } else { Vec::new() };
    list.push(value);
    let length = list.len();
    *change = Change::Set(list);
    length
}
