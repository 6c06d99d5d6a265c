//! Rows of queue messages.

use hotlist_model::{Delivery, Duration, Message, Priority, Result};

use super::{Known, Table};
use crate::Decoder;
use crate::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Key,
    Body,
    Priority,
    Boost,
    Delay,
    Ttl,
    DedupeId,
}

const FIELDS: &[Known<Field>] = &[
    Known::optional("key", Field::Key, ""),
    Known::optional("body", Field::Body, ""),
    Known::optional("priority", Field::Priority, ""),
    Known::optional("boost", Field::Boost, ""),
    Known::optional("delay", Field::Delay, ""),
    Known::optional("ttl", Field::Ttl, ""),
    Known::optional("dedupe_id", Field::DedupeId, ""),
];

#[derive(Clone)]
pub struct MessageTable<'a> {
    decoder: Decoder<'a>,
    messages: Vec<Message>,
}

impl<'a> MessageTable<'a> {
    pub fn new(decoder: Decoder<'a>) -> Self {
        Self { decoder, messages: Vec::new() }
    }
}

impl<'a> Table<'a> for MessageTable<'a> {
    type Field = Field;
    type Batch = Vec<Message>;

    fn decoder(&self) -> Decoder<'a> {
        self.decoder
    }

    fn known(&self) -> &[Known<'a, Field>] {
        FIELDS
    }

    fn grow(&mut self, rows: usize) {
        let blank = || Message { key: None, body: String::new(), delivery: Delivery::default() };
        self.messages.resize_with(rows, blank);
    }

    fn put(&mut self, row: usize, field: &Field, cell: Cell) -> Result<()> {
        let Message { key, body, delivery } = &mut self.messages[row];
        match field {
            _ if cell.is_nothing() => {}
            Field::Key => *key = Some(cell.owned_id()?),
            Field::Body => *body = cell.document(self.decoder.limits)?,
            Field::Priority => delivery.priority = priority(cell)?,
            Field::Boost => delivery.boost = boost(cell)?,
            Field::Delay => delivery.delay = Some(duration(cell)?),
            Field::Ttl => delivery.ttl = Some(duration(cell)?),
            Field::DedupeId => delivery.dedupe_id = Some(cell.owned_id()?),
        }
        Ok(())
    }

    fn finish(mut self) -> Vec<Message> {
        let bodiless = self.messages.iter_mut().filter(|message| message.body.is_empty());
        bodiless.for_each(|message| message.body.push_str("null"));
        self.messages
    }
}

fn priority(cell: Cell) -> Result<Priority> {
    use Priority::{Critical, High, Low, Normal};
    const EXPECTED: &str = "critical, high, normal or low";
    let text = cell.text(EXPECTED)?;
    let names = [("normal", Normal), ("low", Low), ("high", High), ("critical", Critical)];
    let named = names.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
    named.map(|(_, priority)| priority).ok_or_else(|| cell.refuse(EXPECTED))
}

fn boost(cell: Cell) -> Result<u8> {
    let boost = cell.whole(Delivery::BOOST_MAX.into()).ok().and_then(|boost| boost.try_into().ok());
    boost.ok_or_else(|| cell.refuse(format_args!("a whole number from 0 to {}", Delivery::BOOST_MAX)))
}

fn duration(cell: Cell) -> Result<Duration> {
    cell.text("a duration such as \"10s\"")?.parse()
}
