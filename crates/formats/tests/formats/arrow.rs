use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use hotlist_formats::{Decoder, Format};
use hotlist_model::{Code, Zone};

use crate::{decoder, ids, mapping, show};

type Columns = Vec<(&'static str, ArrayRef)>;

fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn stream(columns: Columns, batches: usize, compression: Option<CompressionType>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    (0..batches).for_each(|_| writer.write(&batch).unwrap());
    writer.into_inner().unwrap()
}

fn events(bytes: Vec<u8>) -> String {
    let zone: Zone = "+08:00".parse().unwrap();
    show(Decoder { zone: Some(&zone), ..decoder(Format::Arrow) }.events(&bytes.into()))
}

fn event_columns() -> Columns {
    vec![
        ("item", array(Int64Array::from(vec![1, 2]))),
        ("kind", array(DictionaryArray::<Int8Type>::from_iter(["like", "view"]))),
        ("actor", array(UInt64Array::from(vec![Some(7), None]))),
        (
            "at",
            array(
                TimestampMicrosecondArray::from(vec![Some(1_774_972_800_000_999), None]).with_timezone("UTC"),
            ),
        ),
        ("delta", array(Int32Array::from(vec![None, Some(-3)]))),
    ]
}

fn with(name: &'static str, column: ArrayRef) -> Columns {
    event_columns().into_iter().filter(|(other, _)| *other != name).chain([(name, column)]).collect()
}

fn item_columns() -> Columns {
    let mut channels = ListBuilder::new(StringBuilder::new());
    channels.extend([Some(vec![Some("a"), Some("b")]), None]);
    let attrs = StructArray::try_from(vec![("price", array(Float32Array::from(vec![Some(0.1), None])))]);
    vec![
        ("id", array(LargeStringArray::from(vec!["x", "2"]))),
        ("title", array(StringViewArray::from(vec!["a title too long to be inline", "NULL"]))),
        ("channels", array(channels.finish())),
        ("author", array(DictionaryArray::<Int32Type>::from_iter([Some("ann"), None]))),
        ("featured", array(BooleanArray::from(vec![true, false]))),
        ("hidden", array(NullArray::new(2))),
        ("attrs", array(attrs.unwrap())),
        ("data", array(StringArray::from(vec![r#"{"a": 1}"#, ""]))),
    ]
}

#[test]
fn every_type_of_column_reads_alike() {
    let expected = ["1 like by 7 at 2026-03-31T16:00:00Z\n2 view x-3"; 2].join("\n");
    let unused = StringArray::from(vec!["undeclared", "VIEW", "like"]);
    for (name, column) in [
        ("item", array(UInt8Array::from(vec![1, 2]))),
        ("item", array(StringViewArray::from(vec!["1", "2"]))),
        ("item", array(DictionaryArray::<Int32Type>::from_iter(["1", "2"]))),
        ("kind", array(LargeStringArray::from(vec!["like", "View"]))),
        ("kind", array(DictionaryArray::new(UInt16Array::from(vec![2, 1]), array(unused)))),
        ("actor", array(Float64Array::from(vec![7.0, f64::NAN]))),
        ("actor", array(StringArray::from(vec![Some("7"), None]))),
        ("at", array(Int64Array::from(vec![Some(1_774_972_800), None]))),
        ("at", array(TimestampSecondArray::from(vec![Some(1_775_001_600), None]))),
        ("at", array(Date32Array::from(vec![Some(20_544), None]))),
        ("at", array(StringArray::from(vec![Some("2026-03-31T16:00:00Z"), None]))),
        ("delta", array(Decimal128Array::from(vec![1, -3]).with_precision_and_scale(38, 0).unwrap())),
    ] {
        for compression in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
            assert_eq!(events(stream(with(name, column.clone()), 2, compression)), expected, "{column:?}");
        }
    }
}

#[test]
fn the_file_format_is_read_too() {
    let batch = RecordBatch::try_from_iter(event_columns()).unwrap();
    let mut writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(events(writer.into_inner().unwrap()), events(stream(event_columns(), 1, None)));
}

#[test]
fn items_read_as_their_json_does() {
    let json = r#"[{"id":"x","title":"a title too long to be inline","channels":["a","b"],"author":"ann",
        "featured":true,"hidden":null,"attrs":{"price":0.1},"data":{"a": 1}},
        {"id":2,"title":"NULL","channels":null,"author":null,"featured":false,"hidden":null,"attrs":{"price":null}}]"#;
    let items = decoder(Format::Arrow).items(&stream(item_columns(), 1, None).into());
    assert_eq!(items.unwrap(), decoder(Format::Json).items(&json.into()).unwrap());
}

#[test]
fn a_fault_in_a_column_is_named_with_its_row() {
    for (name, column) in [
        ("item", array(Int64Array::from(vec![Some(1), None]))),
        ("kind", array(DictionaryArray::<Int8Type>::from_iter(["like", "up"]))),
        ("at", array(Int64Array::from(vec![0, i64::MAX]))),
        ("delta", array(UInt64Array::from(vec![1, u64::MAX]))),
    ] {
        let refusal = events(stream(with(name, column), 1, None));
        assert!(refusal.starts_with(&format!("row 2, column {name:?}: expected")), "{refusal}");
    }
}

#[test]
fn a_column_that_a_mapping_ignores_may_be_of_any_type() {
    let bytes = stream(with("photo", array(BinaryArray::from(vec![&b"\xff"[..], b""]))), 1, None);
    assert!(events(bytes.clone()).contains("expected a known field"));
    let mapping = mapping(&[], &[("view", "")]);
    let decoder = Decoder { mapping: Some(&mapping), ..decoder(Format::Arrow) };
    assert_eq!(show(decoder.events(&bytes.into())), "1 like by 7 at 2026-03-31T16:00:00Z");
}

#[test]
fn a_stream_that_is_cut_anywhere_or_runs_on_is_refused() {
    let bytes = stream(event_columns(), 2, None);
    for length in 0..bytes.len() {
        assert!(events(bytes[..length].into()).starts_with("expected an Arrow IPC stream"), "{length}");
    }
    assert!(events(bytes.repeat(2)).contains("more follows"));
}

#[test]
fn small_input_cannot_grow_past_the_limits() {
    let code = |columns, compression| {
        decoder(Format::Arrow).items(&stream(columns, 1, compression).into()).unwrap_err().code
    };
    let long = array(StringArray::from(vec!["x".repeat(1 << 19)]));
    let repeated = array(DictionaryArray::new(Int8Array::from(vec![0; 200]), long));
    assert_eq!(
        code(vec![("id", array(Int8Array::from(vec![0; 200]))), ("data", repeated)], None),
        Code::TooLarge
    );
    let packed = array(StringArray::from(vec!["x".repeat(65 << 20)]));
    assert_eq!(code(vec![("id", packed)], Some(CompressionType::ZSTD)), Code::TooLarge);
    assert_eq!(code(vec![("id", array(NullArray::new(1_000_001)))], None), Code::LimitExceeded);
}

#[test]
fn a_long_column_of_ids_comes_in_chunks() {
    let bytes = stream(vec![("key", array(Int32Array::from_iter_values(0..70_000)))], 1, None);
    assert!(ids(decoder(Format::Arrow), &bytes).unwrap().into_iter().eq((0..70_000).map(|n| n.to_string())));
}

/// A panic would stop the server. Set `MUTATIONS` for a longer run.
#[test]
fn damaged_streams_never_panic() {
    let rounds = std::env::var("MUTATIONS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let samples: Vec<_> = [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)]
        .into_iter()
        .flat_map(|compression| {
            [event_columns(), item_columns()].map(|columns| stream(columns, 1, compression))
        })
        .collect();
    let (mapping, mut refused) = (mapping(&[], &[]), 0);
    let decoder = Decoder { mapping: Some(&mapping), ..decoder(Format::Arrow) };
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let sample = random.usize(..samples.len());
        let mut bytes = samples[sample].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len() - 8);
            let large = random.choice([-1, 1 << 20, 1 << 31, 1 << 40, i64::MAX, i64::MIN]).unwrap();
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] = random.u8(..27),
                2 => bytes[at] ^= 1 << random.u8(..8),
                _ => bytes[at / 8 * 8..][..8].copy_from_slice(&large.to_le_bytes()),
            }
        }
        let read = || match sample % 2 {
            0 => decoder.events(&bytes.into()).is_err(),
            _ => decoder.items(&bytes.into()).is_err(),
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
        refused += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    assert!(refused > rounds / 4 && refused < rounds, "{refused}");
}
