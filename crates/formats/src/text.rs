//! Bytes into text, whole or a block at a time.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use hotlist_model::{Code, Error, Result};

use crate::scan::count_lines;

pub fn decode<'b>(bytes: &'b [u8], encoding: Option<&'static Encoding>) -> Result<Cow<'b, str>> {
    match encoding.unwrap_or(UTF_8).decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => {
            let sound = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            Err(malformed(encoding, 1 + count_lines(sound.as_bytes())))
        }
    }
}

fn malformed(encoding: &'static Encoding, line: usize) -> Error {
    Error::invalid(format!(
        "row {line}: expected text in {}, found other bytes: name the encoding, as in `--encoding gbk` for a file \
         or `Content-Type: text/csv; charset=gbk` for a request",
        encoding.name()
    ))
}

/// Up to `length` bytes: fewer only at the end, however the input trickles in. Memory follows what
/// arrives, not what was asked for.
pub fn read_up_to(input: &mut impl Read, length: usize, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.clear();
    bytes.reserve(length.min(1 << 20));
    input.take(length as u64).read_to_end(bytes).map(drop).map_err(|error| match error.downcast() {
        Ok(error) => error,
        Err(error) => Error::invalid(format!("cannot read the input: {error}")),
    })
}

/// The pieces of a request that `next` gives, until it says that one is the last. A buffer that
/// doubles would take up to three times their memory.
pub fn gather<P: AsRef<[u8]>>(bytes_max: u64, mut next: impl FnMut() -> Result<(P, bool)>) -> Result<Vec<P>> {
    let (mut pieces, mut bytes) = (Vec::new(), 0);
    loop {
        let (piece, is_last) = next()?;
        bytes += piece.as_ref().len() as u64;
        if bytes > bytes_max {
            return Err(too_large("a request", bytes_max));
        }
        pieces.push(piece);
        if is_last {
            return Ok(pieces);
        }
    }
}

pub fn too_large(what: &str, limit: u64) -> Error {
    Code::TooLarge.error(format_args!("expected at most {limit} bytes in {what}, found more"))
}

/// A window on a stream of text: blocks are added at its end, and whole rows taken from its start.
pub struct Window<R> {
    input: R,
    decoder: encoding_rs::Decoder,
    block: Vec<u8>,
    pub text: String,
    /// Whether `text` reaches the end of the stream.
    pub ended: bool,
    pub bytes_read: u64,
}

impl<R: Read> Window<R> {
    pub fn new(input: R, encoding: Option<&'static Encoding>) -> Self {
        let decoder = encoding.unwrap_or(UTF_8).new_decoder();
        Self { input, decoder, block: Vec::new(), text: String::new(), ended: false, bytes_read: 0 }
    }

    /// Reads `length` more bytes. `first_row` is the number of the row at the window's start.
    pub fn extend(&mut self, length: usize, first_row: usize) -> Result<()> {
        if self.ended {
            return Ok(());
        }
        read_up_to(&mut self.input, length, &mut self.block)?;
        self.bytes_read += self.block.len() as u64;
        self.ended = self.block.len() < length;
        let room = self.decoder.max_utf8_buffer_length_without_replacement(self.block.len());
        self.text.reserve(room.unwrap_or(0));
        match self.decoder.decode_to_string_without_replacement(&self.block, &mut self.text, self.ended) {
            (DecoderResult::InputEmpty, _) => Ok(()),
            _ => Err(malformed(self.decoder.encoding(), first_row + count_lines(self.text.as_bytes()))),
        }
    }

    pub fn take(&mut self, length: usize) -> String {
        let rest = self.text.split_off(length);
        std::mem::replace(&mut self.text, rest)
    }
}
