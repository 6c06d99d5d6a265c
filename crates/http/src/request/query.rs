//! Query strings.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use axum::http::Uri;
use hotlist_model::{Error, Result};

/// The parameters of a request. A route takes those that it knows, and then [refuses](Self::finish)
/// the rest, since a misspelt filter would otherwise give a wrong list without a word.
pub struct Query<'a> {
    pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    known: Vec<&'static str>,
}

impl<'a> Query<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        Self {
            pairs: form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect(),
            known: Vec::new(),
        }
    }

    /// Every value of a parameter that may be repeated.
    pub fn all_with<T>(&mut self, name: &'static str, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        if self.pairs.is_empty() {
            return Ok(Vec::new());
        }
        self.known.push(name);
        let values = self.pairs.extract_if(.., |(key, _)| key == name);
        values.map(|(_, value)| parse(&value).map_err(|error| error.at(name))).collect()
    }

    pub fn all<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Vec<T>> {
        self.all_with(name, |text| text.parse().map_err(Error::invalid))
    }

    pub fn one_with<T>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut values = self.all_with(name, parse)?;
        match values.len() {
            0 | 1 => Ok(values.pop()),
            count => Err(Error::invalid(format!("{name}: expected one value, found {count}"))),
        }
    }

    pub fn one<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.one_with(name, |text| text.parse().map_err(Error::invalid))
    }

    pub fn count(&mut self, name: &'static str) -> Result<Option<usize>> {
        self.one_with(name, |text| {
            text.parse().map_err(|_| Error::expected("a whole number, 0 or more", text))
        })
    }

    pub fn flag(&mut self, name: &'static str) -> Result<bool> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "true" | "1" | "" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(Error::expected("true or false", text)),
        };
        Ok(self.one_with(name, parse)?.unwrap_or(false))
    }

    /// Names that start with `_` are let through: clients add them to get past caches.
    pub fn finish(self) -> Result<()> {
        match self.pairs.iter().find(|(key, _)| !key.starts_with('_')) {
            Some((key, _)) if self.known.is_empty() => Err(Error::expected("no query parameters", key)),
            Some((key, _)) => {
                Err(Error::expected(format_args!("a query parameter ({})", self.known.join(", ")), key))
            }
            None => Ok(()),
        }
    }
}
