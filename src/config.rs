//! The configuration file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use hotlist_connect::{Connectors, Names};
use hotlist_formats::Mapping;
use hotlist_http::Keys;
use hotlist_model::{Counting, Duration, Error, Kinds, Limits, Result, Zone, limits};
use hotlist_node::{BoardSpec, CacheOptions, Catalog, Location, Options, QueueSettings, Settings};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The file, checked, and sorted by who needs it.
#[derive(Default)]
pub struct Config {
    /// `None` if there is no file.
    pub settings: Option<Settings>,
    pub limits: Limits,
    pub cache: CacheOptions,
    pub http: hotlist_http::Options,
    pub connectors: Connectors,
}

/// The file as it is written. What is checked later than it is read keeps its place.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    timezone: Option<Zone>,
    auto_create: bool,
    retention: Option<Spanned<Duration>>,
    kinds: BTreeMap<String, Spanned<KindSpec>>,
    boards: BTreeMap<String, Spanned<BoardSpec>>,
    queues: BTreeMap<String, Spanned<QueueSettings>>,
    keys: Keys,
    mappings: BTreeMap<String, Spanned<Mapping>>,
    sources: BTreeMap<String, hotlist_connect::Settings>,
    sinks: BTreeMap<String, hotlist_connect::Settings>,
    cache: CacheOptions,
    limits: Limits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KindSpec {
    once: Option<bool>,
    once_per: Option<Duration>,
}

impl KindSpec {
    fn counting(&self, name: &str) -> Result<Counting> {
        let defaults = Kinds::default();
        match (self.once, self.once_per) {
            (Some(_), Some(_)) => Err(Error::invalid("expected `once` or `once_per`, found both")),
            (_, Some(period)) => {
                Ok(Counting::OncePer(at_least_a_second(period).map_err(|e| e.at("once_per"))?))
            }
            (Some(once), _) => Ok(if once { Counting::Once } else { Counting::Every }),
            (None, None) => Ok(defaults.find(name).map_or(Counting::Every, |kind| defaults.counting(kind))),
        }
    }
}

fn at_least_a_second(duration: Duration) -> Result<Duration> {
    if duration < Duration::seconds(1) {
        Err(Error::expected("at least 1s", &duration.to_string()))
    } else {
        Ok(duration)
    }
}

/// A mistake in the file, and where it is.
struct Fault(Option<Range<usize>>, String);

fn fault<T, E: Display>(at: &Spanned<T>) -> impl FnOnce(E) -> Fault {
    |error| Fault(Some(at.span()), error.to_string())
}

/// The library's own message would quote the line, which may hold a secret.
impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        Self(error.span(), error.message().to_owned())
    }
}

impl Config {
    /// Reads and checks the file at `path`. With no file, everything has its default.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let text =
            std::fs::read_to_string(path).with_context(|| format!("{} cannot be read", path.display()))?;
        Self::parse(&text, &|name| std::env::var(name).ok()).map_err(|Fault(span, message)| {
            let before = &text.as_bytes()[..span.map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            anyhow!("{}, line {line}: {message}", path.display())
        })
    }

    /// The options of a node at `location`. With no file, it keeps the settings that are stored.
    pub fn node_options(&self, location: Location) -> Options {
        Options {
            settings: self.settings.clone().unwrap_or_default(),
            keep_settings: self.settings.is_none(),
            limits: self.limits.clone(),
            cache: self.cache.clone(),
            ..Options::new(location)
        }
    }

    fn parse(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, Fault> {
        let mut table = DeTable::parse(text)?;
        table.get_mut().iter_mut().try_for_each(|(_, value)| expand(value, variable))?;
        let file = File::deserialize(toml::de::Deserializer::from(table))?;

        let (timezone, auto_create, has_keys) = (file.timezone, file.auto_create, !file.keys.is_empty());
        let mut settings = Settings { timezone, auto_create, has_keys, ..Settings::default() };
        if let Some(retention) = &file.retention {
            settings.retention = Some(at_least_a_second(*retention.get_ref()).map_err(fault(retention))?);
        }
        let mut catalog = Catalog::default();
        for (name, spec) in &file.kinds {
            settings.kinds.insert(name.clone(), spec.get_ref().counting(name).map_err(fault(spec))?);
            let kinds = catalog.configured(&settings).map_err(fault(spec))?.kinds().iter().len();
            limits::check("kinds", kinds, file.limits.kinds).map_err(fault(spec))?;
        }
        catalog = catalog.configured(&settings).map_err(|error| Fault(None, error.message))?;
        for (name, queue) in &file.queues {
            limits::check_name(name).and_then(|()| queue.get_ref().check()).map_err(fault(queue))?;
            settings.queues.insert(name.clone(), queue.get_ref().clone());
            limits::check("queues", settings.queues.len(), file.limits.queues).map_err(fault(queue))?;
        }
        for (name, spec) in &file.boards {
            catalog.compile(name, spec.get_ref(), &file.limits).map_err(fault(spec))?;
            settings.boards.insert(name.clone(), spec.get_ref().clone());
            limits::check("boards", settings.boards.len(), file.limits.boards).map_err(fault(spec))?;
        }
        let catalog = catalog.configured(&settings).map_err(|error| {
            // Each board compiles, so this is a `then`, and the error begins with its board.
            let board =
                file.boards.iter().find(|(name, _)| error.message.starts_with(&format!("board {name:?}")));
            Fault(board.map(|(_, spec)| spec.span()), error.message)
        })?;
        let mut mappings = BTreeMap::new();
        for (name, mapping) in file.mappings {
            mapping.get_ref().check(catalog.kinds()).map_err(fault(&mapping))?;
            mappings.insert(name, Arc::new(mapping.into_inner()));
        }
        let names = Names { catalog: &catalog, mappings: &mappings };
        let connectors = Connectors::configure(&file.sources, &file.sinks, &names);
        Ok(Self {
            connectors: connectors.map_err(|mistake| Fault(Some(mistake.span), mistake.message))?,
            settings: Some(settings),
            limits: file.limits,
            cache: file.cache,
            http: hotlist_http::Options { keys: file.keys, mappings },
        })
    }
}

/// Replaces each `${NAME}` in the strings of `value`. This comes after parsing, so a variable's
/// text stays text, and a comment needs none. TOML's own dates become text too.
fn expand(value: &mut Spanned<DeValue>, variable: &dyn Fn(&str) -> Option<String>) -> Result<(), Fault> {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand(value, variable))?,
        DeValue::Array(array) => array.iter_mut().try_for_each(|value| expand(value, variable))?,
        DeValue::Datetime(time) => *value.get_mut() = DeValue::String(time.to_string().into()),
        DeValue::String(text) => {
            let (mut expanded, mut rest) = (String::new(), &**text);
            while let Some((before, (name, after))) =
                rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
            {
                let unset =
                    || Fault(Some(span.clone()), format!("the environment variable {name} is not set"));
                expanded.extend([before, &variable(name).ok_or_else(unset)?]);
                rest = after;
            }
            *text = (expanded + rest).into();
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, (usize, String)> {
        let variable = |name: &str| (name == "ZONE").then(|| "Asia/Shanghai".to_owned());
        Config::parse(text, &variable)
            .map_err(|Fault(span, message)| (text[..=span.unwrap().start].lines().count(), message))
    }

    #[test]
    fn variables_and_bare_dates_are_read() {
        let text = "timezone = '${ZONE}' # not ${THIS}\n[boards.hot]\npreset = 'community'\nparams = { epoch = 2014-08-01 }";
        assert_eq!(parse(text).unwrap().settings.unwrap().timezone.unwrap().to_string(), "Asia/Shanghai");
    }

    #[test]
    fn a_mistake_is_reported_with_its_line_and_cause() {
        let cases = [
            ("\ntimezone = 'Mars'", 2, "a time zone"),
            ("\n\nauto_craete = true", 3, "unknown field `auto_craete`"),
            ("retention = '${DAYS}d'", 1, "DAYS is not set"),
            ("\n[kinds.now]", 2, "now"),
            ("[kinds.share]\nonce_per = 60", 2, "a duration"),
            ("\n[boards.a]\nformula = 'lik + 1'", 2, "like"),
            ("[boards.a]\npreset = 'top'\n[boards.b]\npreset = 'top'\nthen = 'b'", 3, "a cycle"),
            ("\n[mappings.app]\nkinds = { LIKES = 'love' }", 2, "love"),
            ("[keys.app]\nscope = 'read'\nsecret = 12345", 3, "a secret in quotes"),
        ];
        for (text, line, cause) in cases {
            let (found, message) = parse(text).err().unwrap();
            assert!(
                found == line && message.contains(cause) && !message.contains("12345"),
                "line {found}: {message}"
            );
        }
    }
}
