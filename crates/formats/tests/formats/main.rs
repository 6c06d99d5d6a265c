//! What each format accepts and refuses, through the crate's public interface.

mod arrow;
mod csv;
mod files;
mod json;

use std::sync::LazyLock;

use hotlist_formats::{Decoder, Format, Mapping, MediaType};
use hotlist_model::{Events, Kinds, Limits, Result, Timestamp};

static KINDS: LazyLock<Kinds> = LazyLock::new(Kinds::default);
static LIMITS: LazyLock<Limits> = LazyLock::new(Limits::default);

fn decoder(format: Format) -> Decoder<'static> {
    let media = MediaType { format, encoding: None };
    Decoder { media, mapping: None, kinds: &KINDS, zone: None, limits: &LIMITS }
}

fn mapping(columns: &[(&str, &str)], kinds: &[(&str, &str)]) -> Mapping {
    let map = |pairs: &[(&str, &str)]| pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect();
    Mapping { columns: map(columns), kinds: map(kinds) }
}

/// One line for each event, without its defaults; or else the error.
fn show(events: Result<Events>) -> String {
    let line = |event: hotlist_model::Event| {
        let actor = event.actor.map(|actor| format!(" by {actor}"));
        let at = (event.at != Timestamp::MAX).then(|| format!(" at {}", event.at));
        let delta = (event.delta != 1).then(|| format!(" x{}", event.delta));
        let rest: String = [actor, at, delta].into_iter().flatten().collect();
        format!("{} {}{rest}", event.item, KINDS.name(event.kind))
    };
    events.map_or_else(|error| error.message, |events| events.iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn ids(decoder: Decoder, input: &[u8]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    decoder.ids("key", input, |ids| {
        all.extend(ids.iter().map(|id| id.to_string()));
        Ok(())
    })?;
    Ok(all)
}

#[test]
fn content_types_are_read_in_any_case_and_others_get_415() {
    assert_eq!(MediaType::parse(None), Ok(MediaType::JSON));
    assert_eq!(MediaType::parse(Some("application/x-www-form-urlencoded")), Ok(MediaType::JSON));
    let media = MediaType::parse(Some("Text/CSV; header=present; Charset=\"GB2312\"")).unwrap();
    assert_eq!((media.format, media.encoding), (Format::Csv, Some(encoding_rs::GBK)));
    for other in ["text/plain", "text/csv; charset=klingon"] {
        assert_eq!(MediaType::parse(Some(other)).unwrap_err().code.status(), 415);
    }
}

#[test]
fn a_mapping_is_checked_against_the_fields_and_kinds() {
    assert_eq!(
        mapping(&[("item", "post"), ("counts.like", "likes")], &[("up", "Like"), ("x", "")]).check(&KINDS),
        Ok(())
    );
    for wrong in [
        mapping(&[("post", "item")], &[]),
        mapping(&[("counts.up", "ups")], &[]),
        mapping(&[], &[("like", "up")]),
    ] {
        assert!(wrong.check(&KINDS).is_err(), "{wrong:?}");
    }
}

#[test]
fn rows_from_a_database_are_checked_like_any_other() {
    let columns = ["ID", "title", "featured", "counts.like"];
    let rows = [[Some("7"), Some("NULL"), None, Some("3")], [Some("8"), None, Some("2"), None]];
    let read = |rows: &[[Option<&str>; 4]]| decoder(Format::Json).item_rows(&columns, rows, 100);
    let same = r#"{"id": 7, "title": "NULL", "featured": null, "counts": {"like": 3}}"#;
    assert_eq!(read(&rows[..1]), decoder(Format::Json).items(&same.into()));
    let refusal = r#"row 101, column "featured": expected true or false, found "2""#;
    assert_eq!(read(&rows).unwrap_err().message, refusal);
}
