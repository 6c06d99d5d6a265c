//! `hotlist rank`.

mod replay;

use anyhow::{Result, anyhow};
use clap::builder::PossibleValuesParser;
use hotlist_engine::{BoardSpec, Catalog, ListQuery, Selection, Settings};
use hotlist_formats::Mapping;
use hotlist_formula::{Param, free_names};
use hotlist_model::{Counting, Kinds, Limits, OwnedId, Timestamp, Zone};

use self::replay::Replay;
use crate::files::{self, Files, OpenFile};
use crate::{Misuse, output};

/// Rank files of events and items, with no server
///
/// With no --items, every id in the events is an item, published at its first event.
#[derive(clap::Args)]
pub struct Rank {
    #[command(flatten)]
    files: Files,
    /// A ready-made formula; `hotlist presets` describes them
    #[arg(long, value_name = "NAME", default_value = "community", value_parser = preset_names())]
    preset: String,
    /// A formula, such as 'like[24h] + 3 * comment[24h]'. Naming a kind of the files declares it
    #[arg(long, value_name = "TEXT", conflicts_with = "preset", allow_hyphen_values = true)]
    formula: Option<String>,
    /// List only the items for which this formula is true
    #[arg(long = "where", value_name = "TEXT", allow_hyphen_values = true)]
    filter: Option<String>,
    /// A number, duration or time that the formula or preset uses by name
    #[arg(long, value_name = "NAME=VALUE", value_parser = files::pair)]
    param: Vec<(String, String)>,
    /// List only the items of this channel. It may be repeated
    #[arg(long, value_name = "ID")]
    channel: Vec<OwnedId>,
    /// Rank as of this time, and ignore later events [default: the latest time in the files]
    #[arg(long, value_name = "TIME")]
    now: Option<String>,
    /// The zone of `today`, and of times that have none, such as Asia/Shanghai
    #[arg(
        long,
        env = "HOTLIST_TIMEZONE",
        value_name = "ZONE",
        default_value = "UTC",
        allow_hyphen_values = true
    )]
    timezone: Zone,
    /// How many items to list
    #[arg(long, value_name = "N", default_value = "30", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// How to print the list
    #[arg(long, env = "HOTLIST_FORMAT", value_enum, default_value = "table")]
    format: output::Format,
}

pub fn preset_names() -> PossibleValuesParser {
    PossibleValuesParser::new(hotlist_formula::presets().iter().map(|preset| preset.name))
}

impl Rank {
    pub fn run(self) -> Result<()> {
        let now = self.now.as_deref().map(|now| Timestamp::parse(now, Some(&self.timezone)));
        let now = now.transpose().map_err(|error| Misuse(format!("--now: {error}")))?;
        // Which names are kinds is known only when the files have been read. Until then, all may be.
        let candidates = self.possible_kinds();
        let catalog = self.catalog(candidates.iter())?;
        let mapping = self.files.mapping(Mapping::default(), catalog.kinds())?;
        self.files.check()?;

        let limits = Limits::default();
        let decoder = self.files.decoder(&mapping, catalog.kinds(), Some(&self.timezone), &limits);
        let advise = |error| files::advise(error, "name it in --formula");
        let mut replay = Replay::new(catalog.settings().clone(), decoder, now);
        for path in &self.files.items {
            replay.read_items(OpenFile::new(path)?).map_err(advise)?;
        }
        for path in &self.files.events {
            replay.read_events(OpenFile::new(path)?).map_err(advise)?;
        }
        self.catalog(candidates.iter().filter(|name| replay.has_met(name)))?;

        let selection = Selection { channels: self.channel.clone(), ..Selection::default() };
        let query = ListQuery { selection, limit: self.limit as usize, fresh: true, ..ListQuery::default() };
        let json = serde_json::to_string(&replay.list(self.board_name(), &query)?)?;
        output::print(output::render_page(&json, self.format, &self.timezone)?)
    }

    fn board_name(&self) -> &str {
        if self.formula.is_some() { "formula" } else { &self.preset }
    }

    /// The names in the formulas that are neither params nor default kinds.
    fn possible_kinds(&self) -> Vec<String> {
        let preset = hotlist_formula::preset(&self.preset).ok().filter(|_| self.formula.is_none());
        let is_param = |name: &String| {
            self.param.iter().any(|(param, _)| param == name)
                || preset.is_some_and(|preset| preset.params.contains_key(name))
        };
        let names = self.formula.iter().chain(&self.filter).flat_map(|text| free_names(text));
        let is_free = |name: &String| {
            Kinds::default().find(name).is_none() && hotlist_formula::check_name(name).is_ok()
        };
        names.filter(|name| !is_param(name) && is_free(name)).collect()
    }

    /// The definitions: one board, and these kinds beside the default ones.
    fn catalog<'a>(&self, kinds: impl Iterator<Item = &'a String>) -> Result<Catalog> {
        let board = BoardSpec {
            preset: self.formula.is_none().then(|| self.preset.clone()),
            formula: self.formula.clone(),
            filter: self.filter.clone(),
            params: self
                .param
                .iter()
                .map(|(name, value)| (name.clone(), Param::Text(value.clone())))
                .collect(),
            ..BoardSpec::default()
        };
        let mut settings = Settings {
            timezone: Some(self.timezone.clone()),
            auto_create: self.files.items.is_empty(),
            kinds: kinds.map(|name| (name.clone(), Counting::Every)).collect(),
            ..Settings::default()
        };
        let catalog = Catalog::default().configured(&settings)?;
        // The error begins with the board and its field, which here is a flag.
        catalog.compile(self.board_name(), &board, &Limits::default()).map_err(|error| {
            let place = format!("board {:?}, ", self.board_name());
            anyhow!(
                error.message.replacen(&format!("{place}params."), "--param ", 1).replacen(&place, "--", 1)
            )
        })?;
        settings.boards.insert(self.board_name().to_owned(), board);
        Ok(catalog.configured(&settings)?)
    }
}
