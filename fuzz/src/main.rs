//! Fuzz targets for all that hotlist parses itself. `scripts/fuzz` builds and runs them.
//!
//! They share one binary, and `HOTLIST_FUZZ` says which one it is. None may panic, hang or run
//! out of memory on any input.
#![no_main]

mod apply;

use std::cell::RefCell;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hotlist_engine::{BoardSpec, Command, Entry, ListQuery, Pieces, Start, State, prepare};
use hotlist_formats::{Decoder, Format, MediaType, Sending};
use hotlist_model::{Duration, Event, Id, ItemPatch, Kind, Kinds, Limits, Timestamp, Zone};

const NOW: Timestamp = Timestamp(1_772_442_000_000);

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("HOTLIST_FUZZ").as_deref() {
    Ok("formula") => formula,
    Ok("cursor") => cursor,
    Ok("time") => time,
    Ok("entry") => entry,
    Ok("apply") => apply::entries,
    Ok("rows") => rows,
    other => panic!("HOTLIST_FUZZ is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

thread_local! {
    static STATE: RefCell<State> = RefCell::new(small_site());
}

fn small_site() -> State {
    let mut state = State::default();
    let events = (0..40).map(|n| Event::new(Id::Int(n % 7), Kind(n as u8 % 5))).collect();
    let commands = [
        Command::Items((0..8).map(|id| ItemPatch::new(id.into())).collect::<Vec<_>>().into()),
        prepare(events, state.sequencer.catalog().kinds(), state.sequencer.blocklists(), NOW),
    ];
    state.apply(vec![Entry { time: NOW, seed: 1, writes: commands.map(Into::into).into() }]);
    state
}

/// A formula that compiles can rank.
fn formula(input: &[u8]) {
    STATE.with_borrow_mut(|state| {
        let spec = BoardSpec::formula(&String::from_utf8_lossy(input));
        if let Ok(board) = state.sequencer.catalog().compile("fuzz", &spec, &Limits::default()) {
            let page = state.read(|items| items.preview(&board, &ListQuery::default(), NOW)).unwrap();
            assert!(page.items.is_sorted_by(|a, b| a.score >= b.score));
        }
    });
}

/// A cursor's checksum is no secret, so the input is made to pass it, and to name the right list.
fn cursor(input: &[u8]) {
    STATE.with_borrow_mut(|state| {
        let mut page = |start| {
            state.read(|items| items.list("top", &ListQuery { start, limit: 2, ..ListQuery::default() }, NOW))
        };
        let real = URL_SAFE_NO_PAD.decode(page(Start::Offset(0)).unwrap().next_cursor.unwrap()).unwrap();
        let (_, rest) = postcard::take_from_bytes::<u32>(&real).unwrap();
        let mut forged = [&real[..real.len() - rest.len()], input].concat();
        forged.extend((rapidhash::v3::rapidhash_v3(&forged) as u32).to_le_bytes());
        for text in [URL_SAFE_NO_PAD.encode(forged), String::from_utf8_lossy(input).into()] {
            assert!(page(Start::Cursor(text)).map_or(0, |page| page.items.len()) <= 2);
        }
    });
}

/// A time or a duration that is read prints as itself.
fn time(input: &[u8]) {
    static ZONE: LazyLock<Zone> = LazyLock::new(|| "America/New_York".parse().unwrap());
    let text = String::from_utf8_lossy(input);
    if let Ok(time) = Timestamp::parse(&text, Some(&ZONE)) {
        assert_eq!(Timestamp::parse(&time.to_string(), None), Ok(time));
    }
    if let Some(duration) = text.parse::<Duration>().ok().filter(|duration| duration.0 < 1 << 53) {
        assert_eq!(duration.to_string().parse(), Ok(duration));
    }
}

/// A command that is read from the log can be written and read again.
fn entry(input: &[u8]) {
    if let Ok(command) = Pieces::from(input.to_vec()).decode::<Command>() {
        Pieces::from(postcard::to_stdvec(&command).unwrap()).decode::<Command>().unwrap();
    }
}

/// The first byte chooses the format. Events that are read can be prepared for the log.
fn rows(input: &[u8]) {
    let Some((&choice, body)) = input.split_first() else { return };
    let format = [Format::Json, Format::Ndjson, Format::Csv, Format::Arrow][usize::from(choice % 4)];
    let (kinds, limits, zone, body) =
        (Kinds::default(), Limits::default(), Zone::default(), body.to_vec().into());
    let media = MediaType { format, encoding: None };
    let decoder = Decoder { media, mapping: None, kinds: &kinds, zone: Some(&zone), limits: &limits };
    decoder.items(&body).ok();
    decoder.messages(&body).ok();
    decoder.ids("id", &*body, |_| Ok(())).ok();
    decoder.id_lists(&["add", "remove"], &*body, |_, _| Ok(())).ok();
    if let Ok(Sending::Messages(unread)) = decoder.send(&[], &*body, |_| Ok(())) {
        decoder.sent_messages(&unread).ok();
    }
    if let Ok(events) = decoder.events(&body) {
        prepare(events, &kinds, &Default::default(), NOW);
    }
}
