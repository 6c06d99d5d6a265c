//! Which format a body or a file is in.

use encoding_rs::Encoding;
use hotlist_model::{Code, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Ndjson,
    Csv,
    Arrow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MediaType {
    pub format: Format,
    /// UTF-8 if there is none. A byte-order mark overrules it.
    pub encoding: Option<&'static Encoding>,
}

impl MediaType {
    pub const JSON: Self = Self { format: Format::Json, encoding: None };

    /// Reads a `Content-Type`. None at all means JSON, and so does the one that `curl -d` sends.
    pub fn parse(content_type: Option<&str>) -> Result<Self> {
        let mut parts = content_type.unwrap_or_default().split(';');
        let name = parts.next().unwrap_or_default().trim();
        let known = [
            ("application/json", Format::Json),
            ("application/x-ndjson", Format::Ndjson),
            ("application/vnd.apache.arrow.stream", Format::Arrow),
            ("text/csv", Format::Csv),
            ("", Format::Json),
            ("application/x-www-form-urlencoded", Format::Json),
            ("application/ndjson", Format::Ndjson),
            ("application/jsonl", Format::Ndjson),
            ("application/vnd.apache.arrow.file", Format::Arrow),
            ("text/tab-separated-values", Format::Csv),
        ];
        let Some(&(_, format)) = known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            let [json, ndjson, arrow, csv, ..] = known.map(|(name, _)| name);
            let expected = format!("the Content-Type {json}, {ndjson}, {csv} or {arrow}");
            return Err(Code::UnsupportedMediaType.error(Error::expected(expected, name)));
        };
        let charset = parts
            .filter_map(|parameter| parameter.split_once('='))
            .find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        let encoding = charset.map(|(_, label)| Self::encoding(label.trim().trim_matches('"')));
        Ok(Self { format, encoding: encoding.transpose()? })
    }

    /// The encoding called `label`, such as `gbk`.
    pub fn encoding(label: &str) -> Result<&'static Encoding> {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let expected = "an encoding such as utf-8, gbk, big5, shift_jis or windows-1252";
            Code::UnsupportedMediaType.error(Error::expected(expected, label))
        })
    }

    /// The type of a file that begins with `start`. Its `name` counts only where that leaves a doubt.
    pub(crate) fn of_file(name: &str, start: &[u8], encoding: Option<&'static Encoding>) -> Result<Self> {
        let advice = match start {
            [0x1f, 0x8b, ..] => "found gzip: unpack it, or pipe it in with `zcat`",
            [0x28, 0xb5, 0x2f, 0xfd, ..] => "found zstd: unpack it, or pipe it in with `zstdcat`",
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                "found a workbook or an archive: save it as CSV"
            }
            [b'P', b'A', b'R', b'1', 0x15, ..] => "found Parquet: convert it to one of these",
            [0xff, 0xff, 0xff, 0xff, ..] | [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => {
                return Ok(Self { format: Format::Arrow, encoding });
            }
            _ => {
                let (text, ..) = encoding.unwrap_or(encoding_rs::UTF_8).decode(start);
                let mut marks = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
                let format = match (marks.next(), marks.next()) {
                    (Some(b'['), Some(b'{' | b']')) => Format::Json,
                    (Some(b'{'), _) => Format::Ndjson,
                    _ if [".json", ".ndjson", ".jsonl"].iter().any(|end| name.ends_with(end)) => {
                        Format::Ndjson
                    }
                    _ => Format::Csv,
                };
                return Ok(Self { format, encoding });
            }
        };
        Err(Code::UnsupportedMediaType.error(format_args!("expected CSV, JSON, NDJSON or Arrow, {advice}")))
    }
}
