//! The wrappings that a producer's library puts around JSON that the application has already encoded.
//!
//! Spring's templates serialize whatever they are given, a string included. With a Jackson serializer
//! the JSON arrives inside a JSON string. With the default of `RedisTemplate` it arrives as a
//! serialized `java.lang.String`. Neither is valid as it stands, so opening them changes the meaning
//! of no other message.

use std::borrow::Cow;

/// The JSON in `message`. What cannot be opened is left as it is, for the decoder to refuse.
pub fn open(message: &[u8]) -> Cow<'_, [u8]> {
    let inside = match message {
        [b'"', ..] => serde_json::from_slice(message).ok(),
        // Java's magic number and version, then a string with a length of two bytes or of eight.
        [0xac, 0xed, 0, 5, 0x74, _, _, text @ ..] => java_text(text),
        [0xac, 0xed, 0, 5, 0x7c, _, _, _, _, _, _, _, _, text @ ..] => java_text(text),
        _ => None,
    };
    inside.map_or(message.into(), |text| text.into_bytes().into())
}

/// Decodes Java's "modified UTF-8", in which each UTF-16 unit takes one to three bytes.
fn java_text(mut bytes: &[u8]) -> Option<String> {
    let (mut units, low) = (Vec::new(), |byte: u8| u16::from(byte & 0x3f));
    while !bytes.is_empty() {
        let (unit, length) = match *bytes {
            [a @ ..0x80, ..] => (a.into(), 1),
            [a @ 0xc0..0xe0, b @ 0x80..0xc0, ..] => (low(a) << 6 | low(b), 2),
            [a @ 0xe0..0xf0, b @ 0x80..0xc0, c @ 0x80..0xc0, ..] => (low(a) << 12 | low(b) << 6 | low(c), 3),
            _ => return None,
        };
        units.push(unit);
        bytes = &bytes[length..];
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_java_string_is_read_in_every_plane() {
        let serialized = b"\xac\xed\x00\x05t\x00\x0ca\xc3\xa9\xe7\x83\xad\xed\xa0\xbd\xed\xb4\xa5";
        assert_eq!(open(serialized), "aé热🔥".as_bytes());
        let cut = &serialized[..serialized.len() - 1];
        assert_eq!(open(cut), cut);
    }
}
