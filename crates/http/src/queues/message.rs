//! Messages in replies. They are written by hand: a body is JSON already, and need only be copied.

use hotlist_node::{Key, Leased};
use serde::Serialize;

/// About what a message takes as JSON.
pub fn bytes(message: &Leased) -> usize {
    message.body.len() + 100
}

/// A JSON object that ends with a list of `messages`.
pub struct Listing {
    json: Vec<u8>,
    is_empty: bool,
}

impl Listing {
    /// `head` is an object of one or more fields. The messages take about `bytes`.
    pub fn new(head: &impl Serialize, bytes: usize) -> Self {
        let mut listing = Self { json: Vec::with_capacity(bytes + 200), is_empty: true };
        listing.value(head);
        listing.json.pop();
        listing.text(r#","messages":["#);
        listing
    }

    pub fn push(&mut self, message: &Leased) {
        self.begin(message);
        self.text("}");
    }

    /// Adds a message, with the fields of the object `more` beside its own.
    pub fn push_with(&mut self, message: &Leased, more: &impl Serialize) {
        self.begin(message);
        let brace = self.json.len();
        self.value(more);
        self.json[brace] = b',';
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.text("]}");
        self.json
    }

    fn begin(&mut self, Leased { id, key, body, priority, attempt }: &Leased) {
        let opening = if std::mem::take(&mut self.is_empty) { r#"{"id":""# } else { r#",{"id":""# };
        self.text(opening);
        self.value(&id.0);
        self.text(r#"","key":"#);
        match key {
            Some(Key::Int(number)) => {
                self.text("\"");
                self.value(number);
                self.text("\"");
            }
            Some(Key::Text(text)) => self.value(text),
            None => self.text("null"),
        }
        self.text(r#","body":"#);
        self.json.extend_from_slice(body);
        self.text(r#","priority":"#);
        self.value(priority);
        self.text(r#","attempt":"#);
        self.value(attempt);
    }

    #[inline]
    fn text(&mut self, json: &str) {
        self.json.extend_from_slice(json.as_bytes());
    }

    fn value(&mut self, value: &impl Serialize) {
        serde_json::to_writer(&mut self.json, value).expect("a reply is JSON");
    }
}
