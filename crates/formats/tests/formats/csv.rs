use hotlist_formats::{Decoder, Format, MediaType};
use hotlist_model::{Change, Zone};
use proptest::prelude::*;

use crate::{decoder, ids, show};

fn events(csv: impl Into<Vec<u8>>) -> String {
    let zone: Zone = "+08:00".parse().unwrap();
    show(Decoder { zone: Some(&zone), ..decoder(Format::Csv) }.events(&csv.into().into()))
}

#[test]
fn ordinary_files_read_alike() {
    let plain = "item,kind,actor,at\n1,like,张三,2026-03-31T13:30:00Z\n2,view,,\n";
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = "1 like by 张三 at 2026-03-31T13:30:00Z\n2 view";
    assert_eq!(events(utf16), expected);
    for csv in [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace('\n', "\r"),
        plain.replace(',', ";"),
        plain.replace(',', "\t"),
        plain.replace(',', " , "),
        plain.replace('\n', ",\n\n,,,\n"),
        format!("sep=,\n\"Events\" of March, by item\nkind,all\n\n{}", plain.trim_end()),
        "\"Item\", KIND ,Actor,At\n\"1\", \"Like\",\"张三\",2026-03-31 21:30:00\nItem,KIND,Actor,At\n2,VIEW,NULL,\\N".into(),
        plain.replace(",,", ",NaN,N/A"),
        plain.replace(",,", ",null,0000-00-00 00:00:00"),
    ] {
        assert_eq!(events(csv.clone()), expected, "{csv:?}");
    }
}

#[test]
fn another_encoding_is_read_when_named_and_else_refused_with_that_advice() {
    let gbk = encoding_rs::GBK.encode("item,kind\n啤酒,like\n").0.into_owned();
    let refusal = events(gbk.clone());
    assert!(refusal.starts_with("row 2: ") && refusal.contains("charset=gbk"), "{refusal}");
    let media = MediaType::parse(Some("text/csv; charset=gbk")).unwrap();
    assert_eq!(show(Decoder { media, ..decoder(Format::Csv) }.events(&gbk.into())), "啤酒 like");
}

#[test]
fn what_a_spreadsheet_spoiled_is_refused_with_the_cause() {
    for (row, place, cause) in [
        ("１０１,like,,", "row 3, column \"item\"", "full-width digits"),
        ("1.23457E+18,like,,", "row 3, column \"item\"", "scientific notation"),
        ("#N/A,like,,", "row 3, column \"item\"", "formula that failed"),
        ("1,like,,\"1,500\"", "row 3, column \"delta\"", "thousands"),
        ("42.0,like,,", "row 3, column \"item\"", "saved as a fraction"),
        ("1,like,03/04/2026,", "row 3, column \"At\"", "March or April"),
        ("1,like,46112.5,", "row 3, column \"At\"", "day number"),
        ("1,like,20260331,", "row 3, column \"At\"", "without its dashes"),
        ("1,like,1.77496E+12,", "row 3, column \"At\"", "scientific notation"),
        ("1,like,,1.000", "row 3, column \"delta\"", "thousands"),
        ("1,like,,1,000", "row 3: ", "expected 4 cells"),
        ("1,like", "row 3: ", "expected 4 cells"),
        ("\"1,like,,\n2,like,,", "row 3: ", "quote to close"),
        ("\"a \\\"b\\\"\",like,,", "row 3: ", "written twice"),
    ] {
        let found = events(format!("item,kind,At,delta\n\n{row}\n"));
        assert!(found.starts_with(place) && found.contains(cause), "{found}");
    }
    for (csv, cause) in
        [("id,counts.like\n1,5\nTotal,5", "row of sums"), ("id,channels\n1,a|1.2E+18", "scientific")]
    {
        assert!(decoder(Format::Csv).items(&csv.into()).unwrap_err().message.contains(cause), "{csv}");
    }
    assert!(events("item,actor\n").starts_with("row 1: expected a column \"kind\""));
}

#[test]
fn items_read_as_their_json_does() {
    let csv = "ID,Title,Channels,Author,Published At,Featured,Pinned,Hidden,attrs.price,counts.like,data.url,data.n\n\
               1,\" a, \"\"b\"\"\n\",x | 2,7.0,1774963800,TRUE,x,0,\"1,5\",3,/a,2\n\
               2,,,NULL,,,1,,\\N,,,\n";
    let json = r#"[{"id":1,"title":" a, \"b\"\n","channels":["x",2],"author":7,"published_at":1774963800,"featured":true,
        "pinned":["x"],"hidden":false,"attrs":{"price":1.5},"counts":{"like":3},"data":{"n":2,"url":"/a"}},
        {"id":2,"author":null,"pinned":true,"attrs":{"price":null}}]"#;
    assert_eq!(
        decoder(Format::Csv).items(&csv.into()).unwrap(),
        decoder(Format::Json).items(&json.into()).unwrap()
    );
}

#[test]
fn a_body_is_json_if_it_spells_json() {
    let messages = decoder(Format::Csv).messages(&"key,body\n1,hello\n2,\"{\"\"a\"\":1}\"\n".into()).unwrap();
    assert_eq!([&messages[0].body, &messages[1].body], ["\"hello\"", "{\"a\":1}"]);
    assert!(decoder(Format::Csv).messages(&"key,body\n1,{oops}\n".into()).is_err());
}

#[test]
fn a_column_of_ids_needs_its_header() {
    assert_eq!(
        ids(decoder(Format::Csv), b"key\n007\nkey\n18446744073709551615").unwrap(),
        ["007", "key", "18446744073709551615"]
    );
    assert!(ids(decoder(Format::Csv), b"1\n2\n").is_err());
}

proptest! {
    #[test]
    fn what_the_csv_crate_writes_is_read_back(
        titles in prop::collection::vec("[a1é,;\t\"\r\n ]{0,12}", 1..8),
        separator in prop::sample::select(b",;\t"),
    ) {
        let titles: Vec<_> = titles.iter().map(|title| title.trim()).collect();
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["title", "id"]).unwrap();
        titles.iter().for_each(|title| writer.write_record([title, "1"]).unwrap());
        let items = decoder(Format::Csv).items(&writer.into_inner().unwrap().into()).unwrap();
        let change = |title: &&str| if title.is_empty() { Change::Keep } else { Change::Set(title.to_string()) };
        prop_assert!(items.into_iter().map(|item| item.title).eq(titles.iter().map(change)));
    }
}
