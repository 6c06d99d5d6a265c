//! One `[sources.NAME]` or `[sinks.NAME]` table. Its `type` says which keys it may have, so each
//! connector reads its own, and every complaint keeps its place in the file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use hotlist_model::{Duration, Error, limits};
use hotlist_node::jobs::{Schedule, Timer};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use crate::address::Address;
use crate::{Configure, Connector, Names};

/// The keys of every connector that runs on a timer.
pub(crate) const TIMER: &[&str] = &["every", "cron", "timeout"];
const TIMEOUT: Duration = Duration::minutes(10);

#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Settings(Spanned<BTreeMap<String, Spanned<Value>>>);

/// A wrong setting, and the bytes of the file that hold it.
#[derive(Debug)]
pub struct Mistake {
    pub span: Range<usize>,
    pub message: String,
}

pub(crate) type Result<T, E = Mistake> = std::result::Result<T, E>;

impl Mistake {
    pub(crate) fn at(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl Settings {
    /// The connector that this table describes, which must have one of `types`, and that type.
    pub(crate) fn connector(
        &self,
        name: &str,
        types: &[(&'static str, Configure)],
        names: &Names,
    ) -> Result<(&'static str, Connector)> {
        limits::check_name(name).map_err(|error| Mistake { span: self.0.span(), message: error.message })?;
        let (r#type, configure) = self.required("type", |wanted: String| {
            let known = || types.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            let found = types.iter().find(|(name, _)| *name == wanted);
            found.ok_or_else(|| Error::expected(format_args!("one of {}", known()), &wanted))
        })?;
        Ok((r#type, configure(self, names)?))
    }

    /// Blames `key`, or the table if it lacks that key.
    pub(crate) fn blame(&self, key: &str, cause: impl Display) -> Mistake {
        let span = self.0.get_ref().get(key).map_or(self.0.span(), Spanned::span);
        Mistake { span, message: format!("`{key}`: {cause}") }
    }

    /// Refuses any key but `type`, `url` and these.
    pub(crate) fn allow(&self, keys: &[&[&str]]) -> Result<()> {
        let keys = [&["type", "url"], keys.concat().as_slice()].concat();
        match self.0.get_ref().keys().find(|key| !keys.contains(&key.as_str())) {
            Some(key) => Err(self.blame(key, format_args!("unknown here; expected {}", keys.join(", ")))),
            None => Ok(()),
        }
    }

    /// The value of `key` if there is one, as `read` understands it.
    pub(crate) fn optional<T: DeserializeOwned, U>(
        &self,
        key: &str,
        read: impl FnOnce(T) -> Result<U, Error>,
    ) -> Result<Option<U>> {
        let Some(value) = self.0.get_ref().get(key) else { return Ok(None) };
        let value =
            T::deserialize(value.get_ref().clone()).map_err(|error| self.blame(key, error.message()))?;
        read(value).map(Some).map_err(|error| self.blame(key, error))
    }

    pub(crate) fn required<T: DeserializeOwned, U>(
        &self,
        key: &str,
        read: impl FnOnce(T) -> Result<U, Error>,
    ) -> Result<U> {
        self.optional(key, read)?.ok_or_else(|| self.blame(key, "missing"))
    }

    /// The text of `key`, which no complaint may repeat.
    pub(crate) fn secret<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Result<Option<T>> {
        self.optional(key, |value: Value| {
            read(value.as_str().ok_or_else(|| Error::invalid("expected text"))?)
        })
    }

    /// The name of something on the server, such as a table.
    pub(crate) fn name(&self, key: &str) -> Result<String> {
        self.required(key, check_name)
    }

    /// `url`, which must have one of `schemes`, and what a driver makes of it.
    pub(crate) fn url<T>(
        &self,
        schemes: &[&str],
        read: impl FnOnce(&Address) -> Result<T, Error>,
    ) -> Result<(Address, T)> {
        self.required("url", |text: String| {
            let address = Address::parse(&text, schemes)?;
            read(&address).map(|read| (address, read))
        })
    }

    pub(crate) fn timer(&self) -> Result<Timer> {
        let every = self.optional("every", Schedule::every)?;
        let cron = self.optional("cron", |text: String| Schedule::cron(&text))?;
        let schedule = match (every, cron) {
            (Some(schedule), None) | (None, Some(schedule)) => schedule,
            (Some(_), Some(_)) => return Err(self.blame("cron", "give `every` or `cron`, not both")),
            (None, None) => {
                return Err(self.blame("every", r#"missing; give a period such as "10s", or `cron`"#));
            }
        };
        let timeout = self.optional("timeout", |timeout: Duration| match timeout {
            Duration::ZERO => Err(Error::invalid("expected more than 0s")),
            timeout => Ok(timeout),
        })?;
        Ok(Timer { schedule, timeout: timeout.unwrap_or(TIMEOUT), eager: false, subject: self.subject() })
    }

    /// A hash of all that decides what is written where. When it changes, a job starts afresh.
    fn subject(&self) -> u64 {
        let mut subject = String::new();
        for (key, value) in self.0.get_ref() {
            let value = value.get_ref();
            match key.as_str() {
                "every" | "cron" | "timeout" | "secret" | "api_key" => {}
                "url" => {
                    let url = value.as_str().and_then(|url| url::Url::parse(url).ok());
                    subject.extend(
                        url.as_ref().map(|url| &url[url::Position::BeforeHost..url::Position::AfterPath]),
                    );
                }
                _ => subject += &format!("\n{key} = {value}\n"),
            }
        }
        rapidhash::v3::rapidhash_v3(subject.as_bytes())
    }
}

pub(crate) fn check_name(name: String) -> Result<String, Error> {
    if name.is_empty() || name.contains(char::is_control) {
        return Err(Error::expected("a name with no control character", &name));
    }
    Ok(name)
}
