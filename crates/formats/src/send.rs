//! A send to a queue: rows of messages, or a fan-out whose keys are streamed.

use std::io::Read;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use hotlist_model::{Error, Ids, Message, Result};

use crate::cell::Cell;
use crate::envelope::{find_list, next_list, rest};
use crate::json::{self, Cursor, Framing};
use crate::layout::{Layout, Origin};
use crate::stream::{PIECE_BYTES, Stream};
use crate::table::{MessageField, MessageTable, Table};
use crate::text::{self, Window};
use crate::{Decoder, Format};

const LISTS: [&str; 2] = ["keys", "messages"];

pub enum Sending {
    /// For [`Decoder::sent_messages`].
    Messages(Unread),
    /// What all its messages share. It has no key.
    FanOut(Message),
}

/// Rows of messages that have all arrived.
pub struct Unread {
    pub bytes: Bytes,
    /// If they are in one JSON object, its encoding.
    object: Option<&'static Encoding>,
}

impl Decoder<'_> {
    /// Reads a send. It is a fan-out if it is `{"keys": [...]}`, if `query` gives any of a message's
    /// fields, or if it is a table whose only column is `key`. The keys then go to `each`, in chunks.
    pub fn send(
        &self,
        query: &[(&str, String)],
        mut input: impl Read,
        each: impl FnMut(Ids) -> Result<()>,
    ) -> Result<Sending> {
        let shared: Vec<_> = query.iter().map(|(name, value)| (*name, Cell::Text(value))).collect();
        let message = self.shared_message(&shared)?;
        let mut start = Vec::new();
        text::read_up_to(&mut input, PIECE_BYTES + 1, &mut start)?;

        if self.media.format == Format::Json && self.is_object(&start) {
            // A short list of messages is read where it lies, with no window to copy it into.
            if start.len() <= PIECE_BYTES.min(self.limits.request_bytes as usize) && query.is_empty() {
                let text = text::decode(&start, self.media.encoding)?;
                if let None | Some(("messages", _)) = find_list(&text, &LISTS) {
                    let object = self.media.encoding.or(Some(UTF_8));
                    return Ok(Sending::Messages(Unread { bytes: start.into(), object }));
                }
            }
            let input = start.as_slice().chain(input);
            return self.envelope(&shared, Window::new(input, self.media.encoding), each);
        }
        let mut input = start.as_slice().chain(input);
        if !query.is_empty() || self.has_only_keys(&start) {
            return self.ids("key", input, each).map(|()| Sending::FanOut(message));
        }
        let pieces = text::gather(self.limits.request_bytes, || {
            let mut piece = Vec::new();
            text::read_up_to(&mut input, PIECE_BYTES, &mut piece)?;
            let is_last = piece.len() < PIECE_BYTES;
            Ok((piece, is_last))
        });
        Ok(Sending::Messages(Unread { bytes: pieces?.concat().into(), object: None }))
    }

    pub fn sent_messages(&self, unread: &Unread) -> Result<Vec<Message>> {
        match unread.object {
            None => self.messages(&unread.bytes),
            encoding => self.listed(&text::decode(&unread.bytes, encoding)?),
        }
    }

    fn is_object(&self, start: &[u8]) -> bool {
        let start = &start[..start.len().min(1024)];
        self.media.encoding.unwrap_or(UTF_8).decode(start).0.trim_start().starts_with('{')
    }

    fn has_only_keys(&self, start: &[u8]) -> bool {
        let open = || Stream::open(&MessageTable::new(*self), start, Origin::Request, u64::MAX, u64::MAX);
        matches!(self.media.format, Format::Csv | Format::Arrow)
            && open().is_ok_and(|(form, _)| form.fields() == [MessageField::Key])
    }

    fn shared_message(&self, fields: &[(&str, Cell)]) -> Result<Message> {
        let (names, cells): (Vec<_>, Vec<_>) = fields.iter().copied().unzip();
        let mut table = MessageTable::new(*self);
        let layout = Layout::new(&table, &names, Origin::Request)?;
        layout.put(&mut table, 0, &names, &cells).map_err(|(name, error)| error.at(name))?;
        let keyless = table.finish().pop().filter(|message| message.key.is_none());
        keyless.ok_or_else(|| Error::invalid("expected `key` or `keys`, found both"))
    }

    /// One JSON object: a fan-out, a list of messages, or a single message.
    fn envelope(
        &self,
        query: &[(&str, Cell)],
        mut window: Window<impl Read>,
        each: impl FnMut(Ids) -> Result<()>,
    ) -> Result<Sending> {
        let request_bytes = self.limits.request_bytes;
        if let Some(keys @ ("keys", _)) = next_list(&mut window, &LISTS, request_bytes)? {
            self.take_ids(&mut window, keys, "key", each)?;
            return self.around_keys(query, &rest(window, request_bytes)?);
        }
        if let Some((name, _)) = query.first() {
            return Err(Error::invalid(format!(
                "{name}: the query is for a fan-out, and this has no `keys`"
            )));
        }
        Ok(Sending::Messages(Unread { bytes: rest(window, request_bytes)?.into(), object: Some(UTF_8) }))
    }

    /// An object that is one message, or that has a list of them.
    fn listed(&self, text: &str) -> Result<Vec<Message>> {
        let rows = match find_list(text, &LISTS) {
            Some((_, start)) if !text[..start].contains(',') => {
                let rows = text[start..].trim_end().strip_suffix('}');
                rows.ok_or_else(|| Error::invalid("expected a closing brace at the end of the JSON"))?
            }
            Some(_) => {
                return Err(Error::invalid("expected no field beside `messages`; put it in each message"));
            }
            None => single_message(text)?,
        };
        let mut table = MessageTable::new(*self);
        json::read(&mut table, rows, Framing::Document, Origin::Request, 1, self.limits.request_rows)?;
        Ok(table.finish())
    }

    /// The rest of a fan-out, from its `object` with the keys taken out.
    fn around_keys(&self, query: &[(&str, Cell)], object: &str) -> Result<Sending> {
        let (mut cursor, mut members) = (Cursor::new(object, self.limits.json_depth), Vec::new());
        cursor.object(|name, cell| {
            members.push((name, cell));
            hotlist_model::limits::check("fields", members.len(), self.limits.columns)
        })?;
        cursor.expect_end("the end of the JSON")?;
        let others = members.iter().filter(|(name, _)| name != "keys").map(|(name, cell)| (&**name, *cell));
        let fields: Vec<_> = others.chain(query.iter().copied()).collect();
        if fields.len() + 1 != members.len() + query.len() {
            return Err(Error::invalid("expected one list of `keys`, found more"));
        }
        self.shared_message(&fields).map(Sending::FanOut)
    }
}

/// Every field of a message is optional, so this keeps a slip from being sent as an empty one.
fn single_message(object: &str) -> Result<&str> {
    let mut members = 0;
    json::each_member(object, |name, cell| {
        members += 1;
        match name {
            "keys" | "messages" => Err(cell.refuse("a list").at(name)),
            _ => Ok(()),
        }
    })?;
    if members == 0 {
        Err(Error::invalid("expected `messages` or `keys`, found an empty object"))
    } else {
        Ok(object)
    }
}

#[cfg(test)]
mod tests {
    use hotlist_model::{Kinds, Limits, Priority};

    use super::*;
    use crate::MediaType;

    /// The keys of a fan-out, if it is one, and the messages.
    fn read(
        media: &str,
        query: &[(&str, String)],
        body: &str,
    ) -> Result<(Option<Vec<String>>, Vec<Message>)> {
        let (kinds, limits, media) = (Kinds::default(), Limits::default(), MediaType::parse(Some(media))?);
        let decoder = Decoder { media, mapping: None, kinds: &kinds, zone: None, limits: &limits };
        let mut keys = Vec::new();
        let sending = decoder.send(query, body.as_bytes(), |ids| {
            keys.extend(ids.iter().map(|id| id.to_string()));
            Ok(())
        })?;
        Ok(match sending {
            Sending::Messages(unread) => (None, decoder.sent_messages(&unread)?),
            Sending::FanOut(message) => (Some(keys), vec![message]),
        })
    }

    #[test]
    fn keys_stream_across_pieces_with_fields_on_either_side() {
        let keys: Vec<_> = (0..100_000).map(|n| format!("a],\"{n}")).collect();
        let list = serde_json::to_string_pretty(&keys).unwrap();
        let body = format!(r#" {{"body": {{"keys": [1]}}, "keys" : {list}, "priority": "high"}} "#);
        let (found, messages) = read("", &[("boost", "3".into())], &body).unwrap();
        assert!(found == Some(keys));
        let Message { body: shared, delivery, .. } = &messages[0];
        assert_eq!((&**shared, delivery.priority, delivery.boost), (r#"{"keys": [1]}"#, Priority::High, 3));
        for cut in [body.len() / 2, body.len() - 2] {
            assert!(read("", &[], &body[..cut]).is_err());
        }
    }

    #[test]
    fn each_form_is_told_from_the_others() {
        let sizes = |media, query: &[_], body| {
            read(media, query, body)
                .map(|(keys, messages)| (keys.map(|keys| keys.len()), messages.len()))
                .unwrap()
        };
        assert_eq!(sizes("", &[], r#"{"messages": [{"body": [1]}, {"key": 2}]}"#), (None, 2));
        assert_eq!(sizes("", &[], r#"[{"body": 1}, {"key": 2}]"#), (None, 2));
        assert_eq!(sizes("", &[], r#"{"key": 1, "body": ["keys"]}"#), (None, 1));
        assert_eq!(sizes("", &[], r#"{"keys": []}"#), (Some(0), 1));
        assert_eq!(sizes("text/csv", &[], "key,body\n1,a\n2,b"), (None, 2));
        assert_eq!(sizes("text/csv", &[], "Key\n1\n2\n3"), (Some(3), 1));
        assert_eq!(sizes("application/x-ndjson", &[("body", "1".into())], "1\n{\"key\": 2}"), (Some(2), 1));
    }

    #[test]
    fn slips_are_refused_with_their_place() {
        for (body, words) in [
            ("{}", "empty object"),
            (r#"{"keys": "ann"}"#, "keys: expected a list"),
            (r#"{"keys": [1, null]}"#, "keys: row 2"),
            (r#"{"keys": [1,]}"#, "keys: row 2"),
            (r#"{"keys": [1], "keys": [2]}"#, "one list"),
            (r#"{"keys": [1], "key": 2}"#, "found both"),
            (r#"{"keys": [1], "messages": []}"#, "messages"),
            (r#"{"keys": [1], "prority": "high"}"#, "prority"),
            (r#"{"keys": [1]} 2"#, "the end"),
            (r#"{"ttl": "1s", "messages": []}"#, "beside `messages`"),
            (r#"{"messages": [], "ttl": "1s"}"#, "ttl"),
            (r#"{"messages": [{}, {"boost": 10}]}"#, "row 2"),
        ] {
            let error = read("", &[], body).unwrap_err();
            assert!(error.message.contains(words), "{body}: {error}");
        }
    }
}
