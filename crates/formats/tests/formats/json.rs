use hotlist_formats::{Decoder, Format, write};
use hotlist_model::{Change, Code, Duration, ItemPatch, Kind, Limits, Pinned, Priority, Timestamp};
use proptest::prelude::*;

use crate::{decoder, ids, mapping, show};

fn events(json: &str) -> String {
    show(decoder(Format::Json).events(&json.to_owned().into()))
}

fn item(json: &str) -> hotlist_model::Result<ItemPatch> {
    decoder(Format::Json).items(&json.to_owned().into()).map(|mut items| items.remove(0))
}

#[test]
fn events_come_alone_or_in_an_array() {
    assert_eq!(events(r#"{"item": 42, "kind": "LIKE"}"#), "42 like");
    assert_eq!(events(" [ ] "), "");
    let json = r#"[{"kind":"view","item":"007","actor":null,"at":1774963800,"delta":-2},
        {"item":18446744073709551615,"kind":"like","actor":"\u5f20","at":"2026-03-31T21:30:00.5+08:00"},
        {"item":-9223372036854775808,"kind":"view","actor":7.0,"delta":"3"}]"#;
    let expected = "007 view at 2026-03-31T13:30:00Z x-2\n\
                    18446744073709551615 like by 张 at 2026-03-31T13:30:00.500Z\n\
                    -9223372036854775808 view by 7 x3";
    assert_eq!(events(json), expected);
}

#[test]
fn an_error_names_the_row_the_field_and_what_was_expected() {
    for (row, expected) in [
        (r#"{"kind":"view"}"#, r#"row 2, field "item": expected an id (text or an integer), found nothing"#),
        (
            r#"{"item":1.5,"kind":"view"}"#,
            r#"row 2, field "item": expected an id (text or an integer), found 1.5"#,
        ),
        (
            r#"{"item":1,"kind":"up"}"#,
            r#"row 2, field "kind": expected a declared kind (view, like, dislike,"#,
        ),
        (
            r#"{"item":1,"kind":"view","user":1}"#,
            r#"row 2: expected a known field (item, kind, actor, at, delta), found "user""#,
        ),
        (r#"{"item":1,"item":2,"kind":"view"}"#, r#"row 2: "item" and "item" are one field"#),
        (r#"{"item":1,"kind":"view","delta":0.5}"#, r#"row 2, field "delta": expected a whole number"#),
        (
            r#"{"item":1,"kind":"view","delta":1000000000001}"#,
            r#"row 2, field "delta": expected a number from"#,
        ),
        (
            r#"{"item":1,"kind":"view","at":"2026-03-01"}"#,
            r#"row 2, field "at": "2026-03-01" has no time zone"#,
        ),
        (r#"{"item":01,"kind":"view"}"#, r#"row 2: field "item": expected valid JSON"#),
        ("7", "row 2: expected a JSON object"),
    ] {
        let found = events(&format!(r#"[{{"item":1,"kind":"view"}}, {row}]"#));
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn ndjson_rows_are_numbered_by_line() {
    let lines = "\u{feff}{\"item\":1,\"kind\":\"view\"}\r\n\r\n{\"item\":\"\",\"kind\":\"view\"}";
    assert!(show(decoder(Format::Ndjson).events(&lines.into())).starts_with("row 3, field \"item\""));
    assert!(events(lines).contains("application/x-ndjson"));
}

#[test]
fn a_mapping_renames_drops_and_ignores() {
    let mapping = mapping(
        &[("item", "postId"), ("actor", "userId")],
        &[("UP", "like"), ("3", "comment"), ("login", "")],
    );
    let json = r#"[{"item":"own","postId":1,"kind":"up","userId":5,"extra":[{}]}, {"kind":"login","at":"?"}, {"item":2,"kind":3}]"#;
    let decoder = Decoder { mapping: Some(&mapping), ..decoder(Format::Json) };
    assert_eq!(show(decoder.events(&json.into())), "1 like by 5\n2 comment");
}

#[test]
fn an_item_changes_only_what_it_names() {
    let json = r#"{"id":1,"title":"a \"b\"","channels":["x",2,"x"],"author":null,"published_at":1774963800000,
        "pinned":["x"],"attrs":{"price":1.5,"old":null},"counts":{"Like":3},"data":{"b": 1.0, "a":[]}}"#;
    let id = |text: &str| text.parse().unwrap();
    let expected = ItemPatch {
        title: Change::Set("a \"b\"".into()),
        channels: Change::Set(vec![id("x"), id("2")]),
        author: Change::Clear,
        published_at: Change::Set(Timestamp(1_774_963_800_000)),
        pinned: Change::Set(Pinned::In(vec![id("x")])),
        attrs: Change::Set(vec![("price".into(), Some(1.5)), ("old".into(), None)]),
        counts: Change::Set(vec![(Kind::LIKE, 3)]),
        data: Change::Set(r#"{"b": 1.0, "a":[]}"#.into()),
        ..ItemPatch::new(id("1"))
    };
    assert_eq!(item(json), Ok(expected));
    assert_eq!(item(r#"{"id":1,"channel":"a|b"}"#).unwrap().channels, Change::Set(vec![id("a|b")]));
}

#[test]
fn a_patch_is_one_object_whose_id_agrees() {
    let patch = |json: &'static str| decoder(Format::Json).patch(7.into(), &json.into());
    assert_eq!(
        patch(r#"{"hidden":true}"#),
        Ok(ItemPatch { hidden: Change::Set(true), ..ItemPatch::new(7.into()) })
    );
    assert_eq!(patch(r#"{"id":"7"}"#), Ok(ItemPatch::new(7.into())));
    assert!(patch(r#"{"id":8}"#).is_err() && patch("[{}]").is_err());
}

#[test]
fn messages_keep_their_bodies_as_sent() {
    let json = r#"[{"key":7,"body":{"a": 1},"priority":"high","boost":9,"delay":"5m","dedupe_id":"d"}, {}]"#;
    let [first, second] = &decoder(Format::Json).messages(&json.into()).unwrap()[..] else { panic!() };
    assert_eq!(
        (&first.key, first.body.as_str(), second.body.as_str()),
        (&Some(7.into()), r#"{"a": 1}"#, "null")
    );
    let delivery = &first.delivery;
    assert_eq!(
        (delivery.priority, delivery.boost, delivery.delay),
        (Priority::High, 9, Some(Duration::minutes(5)))
    );
    for wrong in [r#"{"boost":10}"#, r#"{"boost":-1}"#, r#"{"priority":"urgent"}"#, r#"{"ttl":5}"#] {
        assert!(decoder(Format::Json).messages(&wrong.into()).is_err(), "{wrong}");
    }
}

#[test]
fn ids_may_be_bare() {
    assert_eq!(ids(decoder(Format::Json), br#"[1, "a", {"key": 2}]"#).unwrap(), ["1", "a", "2"]);
    assert_eq!(ids(decoder(Format::Ndjson), b"1\n\"a\"\n").unwrap(), ["1", "a"]);
    for wrong in ["12ab", "1 2", "null", "ann"] {
        assert!(ids(decoder(Format::Ndjson), wrong.as_bytes()).is_err(), "{wrong}");
    }
}

#[test]
fn each_limit_is_met_exactly() {
    let nested = |depth| format!(r#"{{"id":1,"data":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let title = |bytes| format!(r#"{{"id":1,"title":"{}"}}"#, "x".repeat(bytes));
    let data = |bytes: usize| format!(r#"{{"id":1,"data":"{}"}}"#, "x".repeat(bytes - 2));
    let channels = |count| format!(r#"{{"id":1,"channels":{:?}}}"#, (0..count).collect::<Vec<usize>>());
    let attrs = |count| {
        let members: Vec<_> = (0..count).map(|n: usize| format!(r#""a{n}":1"#)).collect();
        format!(r#"{{"id":1,"attrs":{{{}}}}}"#, members.join(","))
    };
    let cases: [(&dyn Fn(usize) -> String, usize); 5] =
        [(&nested, 100), (&title, 16 << 10), (&data, 1 << 20), (&channels, 256), (&attrs, 256)];
    for (json, limit) in cases {
        assert!(item(&json(limit)).is_ok(), "{limit}");
        assert_eq!(item(&json(limit + 1)).unwrap_err().code, Code::LimitExceeded);
    }

    let limits =
        Limits { request_rows: 2, request_bytes: 40, stream_ids: 2, stream_bytes: 9, ..Limits::default() };
    let tight = Decoder { limits: &limits, ..decoder(Format::Ndjson) };
    let rows = |count| tight.items(&"{\"id\":1}\n".repeat(count).into()).map(|items| items.len());
    assert_eq!(
        [2, 3, 5].map(|count| rows(count).map_err(|error| error.code.status())),
        [Ok(2), Err(422), Err(413)]
    );
    let keys = |count| ids(tight, "1\n".repeat(count).as_bytes()).map(|ids| ids.len());
    assert_eq!(
        [2, 3, 5].map(|count| keys(count).map_err(|error| error.code.status())),
        [Ok(2), Err(422), Err(413)]
    );
}

proptest! {
    #[test]
    fn a_row_reads_the_same_after_others_as_alone(
        rows in prop::collection::vec(r#"\{"item": ?(7|-1|"a"|"\\n"|1\.0|1x|\[1\]),"kind":"view"(,"(actor|delta)":(2|null))? ?\}"#, 1..12),
    ) {
        let together = decoder(Format::Ndjson).events(&rows.join("\n").into());
        let alone: Result<Vec<_>, _> = rows.iter().map(|row| decoder(Format::Json).events(&row.clone().into())).collect();
        prop_assert_eq!(together.ok(), alone.ok().map(|all| all.iter().flat_map(|events| events.iter()).collect()));
    }

    #[test]
    fn what_serde_json_refuses_is_refused(data in r#"([\[\]{}",:\\ \n.eE0-9-]|true|null|"é"){0,8}"#) {
        let json = format!(r#"[{{"id":1,"data":{data}}}]"#);
        let alone = serde_json::from_str::<serde::de::IgnoredAny>(&data).is_ok();
        match item(&json) {
            Ok(item) if alone && data.trim() != "null" => prop_assert_eq!(item.data, Change::Set(data.trim().into())),
            Ok(_) => prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok()),
            Err(error) => prop_assert!(!alone, "{}", error),
        }
    }
}

#[test]
fn what_is_written_reads_back_the_same_within_the_limits_of_a_request() {
    let (reader, limits) = (decoder(Format::Ndjson), Limits { request_rows: 2, ..Limits::default() });
    let joined = |bodies: Vec<write::Body>| {
        assert!(bodies.iter().map(|body| body.rows).eq([2, 1]));
        bodies.into_iter().map(|body| body.ndjson).collect::<String>().into()
    };
    let events = r#"{"item":"a\"","kind":"like","actor":-1,"at":5,"delta":-1} {"item":1,"kind":"view"}
        {"item":2,"kind":"view","at":1774963800.25}"#;
    let events = reader.events(&events.into()).unwrap();
    assert_eq!(reader.events(&joined(write::events(&events, reader.kinds, &limits))).unwrap(), events);
    let items = r#"{"id":1,"title":"\n","channels":["a",2],"author":3,"published_at":0,"featured":true,"pinned":["a"],
        "hidden":false,"attrs":{"a":0.1,"b":null},"counts":{"like":2},"data":{
        "x": 1.0}} {"id":2,"title":null,"pinned":true,"attrs":null} {"id":3}"#;
    let items = reader.items(&items.into()).unwrap();
    assert_eq!(reader.items(&joined(write::items(items.clone(), reader.kinds, &limits))).unwrap(), items);
}
