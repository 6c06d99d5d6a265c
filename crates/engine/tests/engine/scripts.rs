//! Runs each file in `tests/scripts`. `UPDATE_GOLDENFILES=1` writes their output afresh.
//!
//! An id such as `1..20` stands for each number in the range. A time is RFC 3339, or `10:05` on the
//! first day, which begins at 09:00 UTC.

use std::error::Error;

use goldenscript::Command as Line;
use hotlist_engine::{BlocklistChange, Command, ListQuery, Selection, Settings, Start};
use hotlist_model::{Change, Counting, Event, Events, ItemPatch, OwnedId, Pinned, Timestamp};
use serde_json::{Map, Value};

use crate::driver::{Driver, ids};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[test]
fn scripts_give_their_output() {
    for file in std::fs::read_dir("tests/scripts").unwrap() {
        goldenscript::run(&mut Script { driver: Driver::new(), cursor: String::new() }, file.unwrap().path())
            .unwrap();
    }
}

struct Script {
    driver: Driver,
    /// The `next_cursor` of the last page.
    cursor: String,
}

/// The words of a line: first those with no name, and then `name=value` pairs.
struct Words<'a>(&'a Line);

impl<'a> Words<'a> {
    fn at(&self, place: usize) -> &'a str {
        &self.0.args[place].value
    }

    fn pairs(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.args.iter().filter_map(|word| Some((word.key.as_deref()?, &*word.value)))
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.pairs().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    fn selection(&self) -> Result<Selection> {
        let all = |name| self.get(name).map(each).unwrap_or_default();
        Ok(Selection {
            channels: all("channel"),
            author: all("author").pop(),
            exclude_authors: all("exclude_author"),
            published_after: self.get("published_after").map(time).transpose()?,
        })
    }
}

fn each(ids: &str) -> Vec<OwnedId> {
    match ids.split_once("..") {
        Some((first, last)) => {
            (first.parse::<u64>().unwrap()..=last.parse().unwrap()).map(OwnedId::from).collect()
        }
        None => ids.split('|').map(|id| id.parse().unwrap()).collect(),
    }
}

fn time(text: &str) -> Result<Timestamp> {
    Ok(Timestamp::parse(text, None).or_else(|_| Timestamp::parse(&format!("2026-03-02T{text}:00Z"), None))?)
}

impl goldenscript::Runner for Script {
    fn run(&mut self, line: &Line) -> Result<String> {
        let (words, driver) = (Words(line), &mut self.driver);
        match line.name.as_str() {
            "clock" => {
                driver.now =
                    time(words.at(0)).or_else(|_| words.at(0).parse().map(|span| driver.now + span))?
            }
            "tick" => driver.items(Vec::new()),
            "restart" => driver.restart(),
            "configure" => self.configure(&words)?,
            "item" | "patch" => self.item(&words)?,
            "event" => self.event(&words)?,
            "delete" => drop(driver.run(Command::Delete(words.at(0).parse()?))?),
            "block" | "unblock" => self.block(&words)?,
            "board" => self.board(&words)?,
            "counts" => return self.counts(&words),
            "list" | "next" => return self.list(&words),
            "explain" => return self.explain(&words),
            other => panic!("there is no command {other}"),
        }
        Ok(String::new())
    }
}

impl Script {
    fn configure(&mut self, words: &Words) -> Result<()> {
        let mut settings = Settings::default();
        for (name, value) in words.pairs() {
            match name {
                "timezone" => settings.timezone = Some(value.parse()?),
                "auto_create" => settings.auto_create = value.parse()?,
                "retention" => settings.retention = Some(value.parse()?),
                kind => drop(settings.kinds.insert(kind.into(), Counting::OncePer(value.parse()?))),
            }
        }
        self.driver.configure(settings);
        Ok(())
    }

    fn item(&mut self, words: &Words) -> Result<()> {
        let mut patch = ItemPatch::new(0.into());
        for (name, value) in words.pairs() {
            match name {
                "channels" => patch.channels = Change::Set(each(value)),
                "author" => patch.author = Change::Set(value.parse()?),
                "published_at" => patch.published_at = Change::Set(time(value)?),
                "hidden" => patch.hidden = Change::Set(value.parse()?),
                "pinned" if value == "true" => patch.pinned = Change::Set(Pinned::Everywhere),
                "pinned" => patch.pinned = Change::Set(Pinned::In(each(value))),
                "price" | "stock" => patch.attrs = Change::Set(vec![(name.into(), value.parse().ok())]),
                kind => {
                    patch.counts = Change::Set(vec![(
                        self.driver.state.sequencer.catalog().kinds().get(kind)?,
                        value.parse()?,
                    )])
                }
            }
        }
        for id in each(words.at(0)) {
            let patch = ItemPatch { id, ..patch.clone() };
            self.driver.run(if words.0.name == "item" {
                Command::Items(vec![patch].into())
            } else {
                Command::Patch(patch.into())
            })?;
        }
        Ok(())
    }

    fn event(&mut self, words: &Words) -> Result<()> {
        let kind = self.driver.state.sequencer.catalog().kinds().get(words.at(1))?;
        let at = words.get("at").map_or(Ok(Timestamp::MAX), time)?;
        let (delta, times) =
            (words.get("delta").unwrap_or("1").parse()?, words.get("times").unwrap_or("1").parse()?);
        let actors =
            words.get("actor").map_or(vec![None], |actors| each(actors).into_iter().map(Some).collect());
        let mut events = Events::default();
        for item in each(words.at(0)) {
            for actor in actors.iter().cycle().take(actors.len() * usize::max(times, 1)) {
                events.push(Event {
                    item: item.id(),
                    kind,
                    actor: actor.as_ref().map(OwnedId::id),
                    at,
                    delta,
                });
            }
        }
        self.driver.events(events);
        Ok(())
    }

    fn block(&mut self, words: &Words) -> Result<()> {
        let (list, purge, ttl) =
            (words.at(0).into(), words.get("purge").is_some(), words.get("ttl").map(str::parse).transpose()?);
        let mut change = BlocklistChange { list, purge, ttl, ..BlocklistChange::default() };
        let ids = if words.0.name == "block" { &mut change.add } else { &mut change.remove };
        *ids = each(words.at(1)).iter().map(OwnedId::id).collect();
        Ok(self.driver.run(change.prepare()).map(drop)?)
    }

    fn board(&mut self, words: &Words) -> Result<()> {
        let field =
            |(name, value): (&str, &str)| (name.into(), value.parse().unwrap_or_else(|_| Value::from(value)));
        let fields: Map<_, _> = words.pairs().map(field).collect();
        let spec = (!fields.is_empty()).then(|| serde_json::from_value(fields.into())).transpose()?;
        Ok(self.driver.run(Command::Board(words.at(0).into(), spec)).map(drop)?)
    }

    fn counts(&mut self, words: &Words) -> Result<String> {
        let Some(item) = self.driver.item(words.at(0).parse::<OwnedId>()?) else {
            return Ok("no item".into());
        };
        let counts: Vec<_> =
            item.counts.iter().filter(|(_, n)| **n != 0).map(|(kind, n)| format!("{kind}={n}")).collect();
        Ok(if counts.is_empty() { "all 0".into() } else { counts.join(" ") })
    }

    fn list(&mut self, words: &Words) -> Result<String> {
        let start = match words.0.name.as_str() {
            "next" => Start::Cursor(words.get("cursor").unwrap_or(&self.cursor).into()),
            _ => Start::Offset(words.get("offset").unwrap_or("0").parse()?),
        };
        let query = ListQuery {
            selection: words.selection()?,
            start,
            limit: words.get("limit").unwrap_or("30").parse()?,
            fresh: true,
        };
        let page = self.driver.list(words.at(0), query)?;
        let mut rows = ids(&page);
        if words.get("scores").is_some() {
            rows.iter_mut().zip(&page.items).for_each(|(id, row)| *id += &format!("={:.4}", row.score));
        }
        self.cursor = page.next_cursor.unwrap_or_default();
        Ok(format!("{}: [{}] of {}", words.at(0), rows.join(" "), page.total))
    }

    fn explain(&mut self, words: &Words) -> Result<String> {
        let (id, now) = (words.at(1).parse::<OwnedId>()?, self.driver.now);
        let explanation =
            self.driver.state.items.explain(words.at(0), id.clone(), &words.selection()?, now)?;
        let explanation = explanation.finish(&mut self.driver.state.items)?;
        let Some(rank) = explanation.rank else {
            return Ok(format!("{id}: {}", explanation.reason.unwrap()));
        };
        let terms = explanation.terms.iter().map(|term| format!("\n  {} = {}", term.term, term.value));
        Ok(format!("{id}: rank {rank} on {}{}", explanation.board, terms.collect::<String>()))
    }
}
