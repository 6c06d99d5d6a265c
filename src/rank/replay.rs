//! Files through the engine, with no store and no clock.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use hotlist_engine::{Blocklists, Command, Entry, ListQuery, Page, Settings, State, prepare};
use hotlist_formats::{Decoder, InputFile};
use hotlist_model::{BodyId, Change, Events, ItemPatch, Kind, Result, Timestamp, limits};

use crate::files::OpenFile;

/// The rows that are applied together. So many let each shard work a long while from its cache.
const BACKLOG_ROWS: usize = 4 << 20;

pub struct Replay<'a> {
    decoder: Decoder<'a>,
    state: State,
    /// The time to rank at, if it is given.
    now: Option<Timestamp>,
    seen: Seen,
    backlog: Vec<Command>,
    backlog_rows: usize,
    /// Titles and `data`. The key of each is its place, from 1.
    bodies: Vec<String>,
}

/// What is known of some rows.
#[derive(Clone, Copy, Default)]
struct Seen {
    latest: Option<Timestamp>,
    /// Whether any has no time, and so takes the time of the ranking.
    undated: bool,
    /// One bit for each kind.
    kinds: u64,
}

impl Seen {
    fn of_events(events: &Events) -> Self {
        Self {
            latest: events.ats.iter().copied().filter(|&at| at != Timestamp::MAX).max(),
            undated: events.ats.len() < events.len() || events.ats.contains(&Timestamp::MAX),
            kinds: bits(events.kinds.iter().copied()),
        }
    }

    fn of_item(item: &ItemPatch) -> Self {
        let latest = if let Change::Set(time) = item.published_at { Some(time) } else { None };
        let counts = item.counts.value().flatten().into_iter().flatten();
        Self { latest, undated: latest.is_none(), kinds: bits(counts.map(|&(kind, _)| kind)) }
    }

    fn and(self, other: Self) -> Self {
        let (undated, kinds) = (self.undated | other.undated, self.kinds | other.kinds);
        Self { latest: self.latest.max(other.latest), undated, kinds }
    }
}

fn bits(kinds: impl Iterator<Item = Kind>) -> u64 {
    kinds.fold(0, |bits, kind| bits | 1 << kind.0)
}

impl<'a> Replay<'a> {
    pub fn new(settings: Settings, decoder: Decoder<'a>, now: Option<Timestamp>) -> Self {
        let (state, seen, backlog) =
            (State::default(), Seen::default(), vec![Command::Configure(settings.into())]);
        Self { decoder, state, now, seen, backlog, backlog_rows: 0, bodies: Vec::new() }
    }

    pub fn read_items(&mut self, file: OpenFile) -> Result<()> {
        let input = file.progress("Reading").wrap_read(&file.file);
        let (decoder, mut attributes) = (self.decoder, BTreeSet::new());
        let take = |items: Vec<ItemPatch>| {
            let (rows, seen) =
                (items.len(), items.iter().map(Seen::of_item).fold(Seen::default(), Seen::and));
            // Each attribute is a column over all items, so their number is limited here too.
            let named = items.iter().filter_map(|item| item.attrs.value().flatten()).flatten();
            attributes.extend(named.map(|(name, _)| name.clone()));
            limits::check("attribute names", attributes.len(), decoder.limits.attribute_names)
                .map_err(|error| error.at(&file.name))?;
            let mut keep = |body| {
                self.bodies.push(body);
                BodyId(NonZeroU64::MIN.saturating_add(self.bodies.len() as u64 - 1))
            };
            let items: Vec<_> = items.into_iter().map(|item| item.map_bodies(&mut keep)).collect();
            self.add(Command::Items(items.into()), rows, seen)
        };
        InputFile { name: &file.name, input, decoder }.items(|items| items, take)
    }

    pub fn read_events(&mut self, file: OpenFile) -> Result<()> {
        let (decoder, now, nobody) = (self.decoder, self.now, Blocklists::default());
        let digest = |mut events: Events| {
            let seen = Seen::of_events(&events);
            if let Some(now) = now.filter(|&now| seen.latest > Some(now)) {
                events =
                    events.iter().filter(|event| event.at <= now || event.at == Timestamp::MAX).collect();
            }
            (events.len(), prepare(events, decoder.kinds, &nobody, Timestamp::default()), seen)
        };
        let input = file.progress("Reading").wrap_read(&file.file);
        InputFile { name: &file.name, input, decoder }
            .events(digest, |(rows, command, seen)| self.add(command, rows, seen))
    }

    /// Whether the files so far have a kind called `name`.
    pub fn has_met(&self, name: &str) -> bool {
        self.decoder.kinds.find(name).is_some_and(|kind| self.seen.kinds & 1 << kind.0 != 0)
    }

    pub fn list(mut self, board: &str, query: &ListQuery) -> Result<Page> {
        let now = self.now.or(self.seen.latest).unwrap_or_else(Timestamp::now);
        self.apply(now)?;
        let mut page = self.state.read(|items| items.list(board, query, now))?;
        for row in &mut page.items {
            row.item.fill(|key| self.bodies.get(key.0.get() as usize - 1).cloned());
        }
        // The process is about to end, which frees all this at once.
        std::mem::forget(self);
        Ok(page)
    }

    /// The engine's time follows the latest row, as a server's would have. But a row with no time
    /// belongs at the very end, so from the first of them all must wait until that is known.
    fn add(&mut self, command: Command, rows: usize, seen: Seen) -> Result<()> {
        self.seen = self.seen.and(seen);
        self.backlog.push(command);
        self.backlog_rows += rows;
        match self.now.or(self.seen.latest.filter(|_| !self.seen.undated)) {
            Some(time) if self.backlog_rows >= BACKLOG_ROWS => self.apply(time),
            _ => Ok(()),
        }
    }

    fn apply(&mut self, time: Timestamp) -> Result<()> {
        self.backlog_rows = 0;
        let writes = self.backlog.drain(..).map(Into::into).collect();
        let outcomes = self.state.apply(vec![Entry { time, seed: fastrand::u64(..), writes }]);
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
    }
}
