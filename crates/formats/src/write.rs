//! Batches back into NDJSON, which any server reads as the same batch, whatever its time zone.

use hotlist_model::{Change, Event, Events, Id, ItemPatch, Kinds, Limits, OwnedId, Pinned, Timestamp};
use serde_json::{Value, json};

/// Larger requests would be no quicker, and would hold up other writers.
const BODY_BYTES: u64 = 4 << 20;

/// The body of one request.
#[derive(Default)]
pub struct Body {
    pub ndjson: String,
    pub rows: u64,
}

pub fn events(events: &Events, kinds: &Kinds, limits: &Limits) -> Vec<Body> {
    let names: Vec<String> = kinds.iter().map(|kind| json!(kinds.name(kind)).to_string()).collect();
    bodies(events.iter(), limits, |Event { item, kind, actor, at, delta }, line| {
        line.push_str(r#"{"item":"#);
        write_id(item, line);
        line.extend([r#","kind":"#, &names[kind.index()]]);
        if let Some(actor) = actor {
            line.push_str(r#","actor":"#);
            write_id(actor, line);
        }
        if at != Timestamp::MAX {
            line.push_str(r#","at":"#);
            // A small number would be read as seconds.
            match Timestamp::from_unix_integer(at.0) == Ok(at) {
                true => line.push_str(itoa::Buffer::new().format(at.0)),
                false => line.push_str(&json!(at).to_string()),
            }
        }
        if delta != 1 {
            line.extend([r#","delta":"#, itoa::Buffer::new().format(delta)]);
        }
    })
}

pub fn items(items: Vec<ItemPatch>, kinds: &Kinds, limits: &Limits) -> Vec<Body> {
    let pinned = |pinned| match pinned {
        Pinned::In(channels) => json!(channels),
        _ => json!(pinned == Pinned::Everywhere),
    };
    bodies(items.into_iter(), limits, |item, line| {
        line.push_str(r#"{"id":"#);
        write_id(item.id.id(), line);
        let counts =
            item.counts.map(|counts| counts.into_iter().map(|(kind, count)| (kinds.name(kind), count)));
        write_field("title", item.title.map(Value::from), line);
        write_field("channels", item.channels.map(|channels: Vec<OwnedId>| json!(channels)), line);
        write_field("author", item.author.map(|author| json!(author)), line);
        write_field("published_at", item.published_at.map(|time| json!(time)), line);
        write_field("featured", item.featured, line);
        write_field("pinned", item.pinned.map(pinned), line);
        write_field("hidden", item.hidden, line);
        write_field("attrs", item.attrs.map(Value::from_iter), line);
        write_field("counts", counts.map(Value::from_iter), line);
        write_field("data", item.data, line);
    })
}

fn write_id(id: Id, line: &mut String) {
    match id {
        Id::Int(number) => line.push_str(itoa::Buffer::new().format(number)),
        Id::Text(text) => line.push_str(&json!(text).to_string()),
    }
}

fn write_field(name: &str, json: Change<impl ToString>, line: &mut String) {
    if let Some(json) = json.value() {
        line.extend([",\"", name, "\":", &json.map_or("null".into(), ToString::to_string)]);
    }
}

/// Packs rows into bodies within the limits of a request. `write` leaves its object open.
fn bodies<Row>(
    rows: impl Iterator<Item = Row>,
    limits: &Limits,
    write: impl Fn(Row, &mut String),
) -> Vec<Body> {
    let (mut bodies, mut line) = (Vec::<Body>::new(), String::new());
    for row in rows {
        line.clear();
        write(row, &mut line);
        line.push_str("}\n");
        let bytes = |body: &Body| (body.ndjson.len() + line.len()) as u64;
        let has_room = |body: &Body| {
            body.rows < limits.request_rows && bytes(body) <= limits.request_bytes.min(BODY_BYTES)
        };
        match bodies.last_mut() {
            Some(body) if has_room(body) => {
                body.ndjson.push_str(&line);
                body.rows += 1;
            }
            _ => bodies.push(Body { ndjson: line.clone(), rows: 1 }),
        }
    }
    bodies
}
