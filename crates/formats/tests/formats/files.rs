use std::io::Read;

use hotlist_formats::{Decoder, Format, InputFile, Mapping};
use hotlist_model::{Events, Result};

use crate::{decoder, ids, mapping, show};

/// Enough rows for several pieces.
const ROWS: usize = 40_000;

fn batches(input: impl Read + Send, mapping: Option<&Mapping>) -> Result<Vec<Events>> {
    let mut batches = Vec::new();
    let file = InputFile { name: "file", input, decoder: Decoder { mapping, ..decoder(Format::Csv) } };
    let keep = |events| {
        batches.push(events);
        Ok(())
    };
    file.events(|events| events, keep)?;
    Ok(batches)
}

fn events(text: &str, mapping: Option<&Mapping>) -> String {
    show(batches(text.as_bytes(), mapping).map(|batches| batches.iter().flat_map(Events::iter).collect()))
}

#[test]
fn long_files_are_read_in_order_and_a_fault_has_its_true_row() {
    let note = "x".repeat(20);
    let csv = |item, kind| format!("{item},{kind},{note}");
    let quoted = |item, kind| format!("{item},{kind},\"{note}\n\"\"1,\n\"");
    let json = |item, kind| format!(r#"{{"item":{item},"kind":"{kind}","note":["],\"{{"]}}"#);
    let pretty = |item, kind| format!("{{\n  \"item\": {item},\n  \"kind\": \"{kind}\"\n}}");
    let expected: Vec<_> = (0..ROWS).map(|item| format!("{item} like")).collect();
    type Row<'r> = &'r dyn Fn(usize, &'static str) -> String;
    let forms: [(&str, Row, &str, &str, usize); 5] = [
        ("Title\nitem,kind,note\n", &csv, "\n", "", ROWS + 3),
        ("item,kind,note\r\n", &quoted, "\r\n", "", ROWS + 2),
        ("", &json, "\n", "\n", ROWS + 1),
        ("", &pretty, "\n", "\n", 4 * ROWS + 1),
        (" [", &json, ", ", "]\n", ROWS + 1),
    ];
    for (start, row, between, end, last_row) in forms {
        let rows = (0..ROWS).map(|item| row(item, "like")).collect::<Vec<_>>().join(between);
        assert!(events(&format!("{start}{rows}{end}"), None) == expected.join("\n"), "{}", row(0, ""));
        let refusal = events(&format!("{start}{rows}{between}{}{end}", row(0, "up")), None);
        assert!(refusal.starts_with(&format!("file, row {last_row}, ")), "{refusal:.100}");
    }
}

#[test]
fn batches_do_not_depend_on_how_the_bytes_arrive() {
    let text = format!("item,kind\n{}", "啤酒啤酒啤酒啤酒啤酒,like\n".repeat(ROWS));
    let (start, rest) = text.as_bytes().split_at(5001);
    let whole = batches(text.as_bytes(), None).unwrap();
    assert!(whole.len() > 1 && whole == batches(start.chain(rest), None).unwrap());
}

#[test]
fn a_long_array_must_be_closed() {
    let open = format!("[{}1", "1234567890123456789,".repeat(ROWS));
    assert_eq!(ids(decoder(Format::Json), format!("{open}]").as_bytes()).unwrap().len(), ROWS + 1);
    for end in ["", ",]", "]]", "],2"] {
        assert!(ids(decoder(Format::Json), format!("{open}{end}").as_bytes()).is_err(), "{end}");
    }
}

#[test]
fn a_column_that_looks_like_a_missing_field_is_not_ignored() {
    let csv = "item,kind,User ID,browser\n1,like,5,lynx\n";
    assert!(events(csv, None).contains("add --column 'actor=User ID', or --column actor= to ignore it"));
    assert_eq!(events(csv, Some(&mapping(&[("actor", "user_id")], &[]))), "1 like by 5");
    assert_eq!(events(csv, Some(&mapping(&[("actor", "")], &[]))), "1 like");
    assert!(
        events("item,kind\n", Some(&mapping(&[("at", "tme")], &[]))).contains("expected a column \"tme\"")
    );
    assert!(events(r#"{"item":1,"kind":"like","timestamp":5}"#, None).contains("--column at=timestamp"));
}

#[test]
fn a_packed_file_is_refused_with_advice() {
    assert!(batches(&b"\x1f\x8b\x08"[..], None).unwrap_err().message.contains("zcat"));
}
