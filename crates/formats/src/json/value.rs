//! JSON values as cells. Plain strings and integers, which are nearly all, are read here without a
//! copy. `serde_json` checks everything else.

use std::borrow::Cow;

use hotlist_model::{Code, Error, Limits, Result};
use serde::de::IgnoredAny;

use crate::cell::Cell;
use crate::scan;

#[derive(Clone)]
pub struct Cursor<'t> {
    text: &'t str,
    pub at: usize,
    /// How deep the values that are met may be nested.
    depth_max: u64,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str, depth_max: u64) -> Self {
        Self { text, at: 0, depth_max }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8, expected: &str) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    pub fn expect_end(&mut self, expected: &str) -> Result<()> {
        if self.peek().is_none() { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    /// Refuses a bare value that runs into other text, as `12ab` or `1 2` would.
    #[inline]
    pub fn expect_break(&self) -> Result<()> {
        match self.text.as_bytes()[self.at..].iter().find(|byte| !b" \t".contains(byte)) {
            None | Some(b'\n' | b'\r' | b',' | b']') => Ok(()),
            Some(_) => Err(self.unexpected("the end of the row (text stands in double quotes)")),
        }
    }

    #[cold]
    fn unexpected(&self, expected: &str) -> Error {
        match self.text[self.at..].lines().next() {
            Some(found) => Error::expected(expected, found),
            None => Error::invalid(format!("expected {expected}, found the end of the JSON")),
        }
    }

    /// The string that starts here, if it has no escapes.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'t str> {
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let end = scan::find(bytes, start, [b'"', b'\\'], b' ');
        (bytes.get(end) == Some(&b'"')).then(|| {
            self.at = end + 1;
            &self.text[start..end]
        })
    }

    #[inline(always)]
    fn integer(&mut self, negative: bool) -> Option<i128> {
        let (bytes, start) = (self.text.as_bytes(), self.at + usize::from(negative));
        let (size, width) = scan::leading_number(&bytes[start..])?;
        if matches!(bytes.get(start + width), Some(b'.' | b'e' | b'E')) || negative && size == 0 {
            return None;
        }
        self.at = start + width;
        Some(if negative { -i128::from(size) } else { size.into() })
    }

    /// Hands the next value to `then`, from the very branch that read it: to return it from them
    /// all would take a trip through memory that costs as much as the reading.
    #[inline(always)]
    fn with_value<T>(&mut self, then: impl FnOnce(Cell<'t>) -> T) -> Result<T> {
        Ok(match self.peek() {
            Some(b'"') if let Some(text) = self.plain_string() => then(Cell::Str(text)),
            Some(first @ (b'0'..=b'9' | b'-')) if let Some(number) = self.integer(first == b'-') => {
                then(Cell::Int(number))
            }
            _ => then(self.other_value()?),
        })
    }

    pub fn value(&mut self) -> Result<Cell<'t>> {
        self.with_value(|cell| cell)
    }

    #[inline(always)]
    pub fn push_value(&mut self, cells: &mut Vec<Cell<'t>>) -> Result<()> {
        self.with_value(
            #[inline(always)]
            |cell| cells.push(cell),
        )
    }

    /// The text before, between and after the values of the valid object that starts here.
    pub fn frame(mut self, members: usize) -> Result<Vec<&'t str>> {
        self.peek();
        let (mut frame, mut start) = (Vec::new(), self.at);
        self.eat(b'{');
        for _ in 0..members {
            self.eat(b',');
            self.value()?;
            self.eat(b':');
            self.peek();
            frame.push(&self.text[start..self.at]);
            self.value()?;
            start = self.at;
        }
        self.eat(b'}');
        frame.push(&self.text[start..self.at]);
        Ok(frame)
    }

    /// Reads the values of the next object into `cells` if it has this `frame`, and else stays put.
    #[inline(always)]
    pub fn framed(&mut self, frame: &[&str], cells: &mut Vec<Cell<'t>>) -> bool {
        self.peek();
        let start = self.at;
        cells.clear();
        for (place, part) in frame.iter().enumerate() {
            if !scan::begins(&self.text.as_bytes()[self.at..], part.as_bytes()) {
                break;
            }
            self.at += part.len();
            if place + 1 == frame.len() {
                return true;
            }
            if self.push_value(cells).is_err() {
                break;
            }
        }
        self.at = start;
        false
    }

    fn other_value(&mut self) -> Result<Cell<'t>> {
        let rest = &self.text[self.at..];
        for (word, cell) in [("null", Cell::Null), ("true", Cell::Bool(true)), ("false", Cell::Bool(false))] {
            if rest.starts_with(word) {
                self.at += word.len();
                return Ok(cell);
            }
        }
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => {}
            Some(Err(error)) => {
                // Show the fault with a little of what leads up to it, which may be far into the value.
                let lines: usize =
                    rest.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
                self.at += rest.floor_char_boundary(lines + error.column().saturating_sub(30));
                return Err(self.unexpected("valid JSON"));
            }
            None => return Err(self.unexpected("a value")),
        }
        let raw = &rest[..values.byte_offset()];
        if raw.len() as u64 > self.depth_max && marks(raw).any(|(_, _, depth)| depth > self.depth_max as i64)
        {
            let message = format!("expected JSON nested at most {} deep, found deeper", self.depth_max);
            return Err(Code::LimitExceeded.error(message));
        }
        self.at += raw.len();
        Ok(Cell::Json(raw))
    }

    /// Reads an object. A fault in a value is told with its key.
    pub fn object(&mut self, mut each: impl FnMut(Cow<'t, str>, Cell<'t>) -> Result<()>) -> Result<()> {
        self.expect(b'{', "a JSON object")?;
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            if self.peek() != Some(b'"') {
                return Err(self.unexpected("a key in double quotes"));
            }
            let key = match self.plain_string() {
                Some(key) => key.into(),
                None => self.other_value()?.text("a key")?,
            };
            self.expect(b':', "a colon after the key")?;
            let shown = || format!("field {:?}", &key[..key.floor_char_boundary(60)]);
            let cell = self.value().map_err(|error| error.at(shown()))?;
            each(key, cell)?;
            if !self.eat(b',') {
                return self.expect(b'}', "a comma or a closing brace");
            }
        }
    }
}

/// The brackets, braces and commas outside strings, each with its place and the depth after it.
pub fn marks(text: &str) -> impl Iterator<Item = (usize, u8, i64)> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0);
    std::iter::from_fn(move || {
        loop {
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                b',' => {}
                b'"' => {
                    at = scan::find(bytes, at, [b'"', b'\\'], 0);
                    while *bytes.get(at)? == b'\\' {
                        at = scan::find(bytes, bytes.len().min(at + 2), [b'"', b'\\'], 0);
                    }
                    at += 1;
                    continue;
                }
                _ => continue,
            }
            return Some((at - 1, byte, depth));
        }
    })
}

pub fn unescape(string: &str) -> Result<String> {
    serde_json::from_str(string)
        .map_err(|_| Cell::Json(string).refuse("text with no half of a surrogate pair"))
}

/// Refuses text that is not one JSON value.
pub fn check(text: &str, limits: &Limits) -> Result<()> {
    let mut cursor = Cursor::new(text, limits.json_depth);
    cursor.value()?;
    cursor.expect_end("the end of the JSON")
}

pub fn each_element(array: &str, limits: &Limits, mut each: impl FnMut(Cell) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor::new(array, limits.json_depth);
    cursor.expect(b'[', "a list")?;
    while !cursor.eat(b']') {
        each(cursor.value()?)?;
        cursor.eat(b',');
    }
    Ok(())
}

pub fn each_member(object: &str, mut each: impl FnMut(&str, Cell) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor::new(object, u64::MAX);
    cursor.object(|key, cell| each(&key, cell))?;
    cursor.expect_end("the end of the JSON")
}
