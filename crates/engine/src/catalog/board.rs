//! A board as it is written, and as it is compiled.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use hotlist_formula::{Drift, Formula, Input, Param, Scope, free_names};
use hotlist_model::{Duration, Error, Kinds, Limits, Result, Zone, limits};
use serde::{Deserialize, Serialize};

/// A board as the configuration file and `PUT` give it: a `preset` or a `formula`, with options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BoardSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub formula: Option<String>,
    /// A formula that must be true, as must the preset's own.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Named numbers, durations and times.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Object)]
    pub params: BTreeMap<String, Param>,
    /// The list ends here.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub size: Option<NonZeroU32>,
    /// The board that continues, without repeats, where this one ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub then: Option<String>,
    /// Whether pinned items come first.
    pub pins: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub max_per_author: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub max_per_channel: Option<NonZeroU32>,
    /// How old a list may be. The default is 250ms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Duration>,
}

impl BoardSpec {
    pub fn preset(name: &str) -> Self {
        Self { preset: Some(name.to_owned()), ..Self::default() }
    }

    pub fn formula(text: &str) -> Self {
        Self { formula: Some(text.to_owned()), ..Self::default() }
    }

    pub(super) fn defaults() -> [(&'static str, Self); 5] {
        let pinning = |preset| Self { pins: true, ..Self::preset(preset) };
        [
            ("hot", pinning("community")),
            ("news", Self { size: NonZeroU32::new(30), then: Some("new".into()), ..pinning("news") }),
            ("new", pinning("new")),
            ("trending", Self::preset("trending")),
            ("top", Self::preset("top")),
        ]
    }
}

#[derive(Debug)]
pub struct Board {
    pub name: String,
    pub spec: BoardSpec,
    pub(crate) score: Formula,
    /// Each test that an item must pass, with its text.
    pub(crate) filters: Vec<(Formula, String)>,
}

impl Board {
    pub(super) fn compile(
        name: &str,
        spec: &BoardSpec,
        kinds: &Kinds,
        zone: Option<&Zone>,
        limits: &Limits,
    ) -> Result<Self> {
        limits::check_name(name)?;
        let place = |field: &str| format!("board {name:?}, {field}");
        let (text, preset) = match (&spec.formula, &spec.preset) {
            (Some(text), None) => (text, None),
            (None, Some(name)) => {
                let preset =
                    hotlist_formula::preset(name).map_err(|e| Error::invalid(e).at(place("preset")))?;
                (&preset.formula, Some(preset))
            }
            _ => {
                return Err(Error::invalid(format!(
                    "board {name:?}: expected either a `preset` or a `formula`"
                )));
            }
        };

        let mut params = BTreeMap::new();
        let filter_names = free_names(spec.filter.as_deref().unwrap_or_default());
        for (name, param) in preset.iter().flat_map(|preset| &preset.params).chain(&spec.params) {
            let value = match preset {
                Some(preset) if !preset.params.contains_key(name) && !filter_names.contains(name) => {
                    let known: Vec<_> = preset.params.keys().map(String::as_str).collect();
                    Err(Error::expected(format!("a param of {} ({})", preset.name, known.join(", ")), name))
                }
                _ => hotlist_formula::check_name(name).and_then(|()| param.value(zone)),
            };
            params.insert(name.clone(), value.map_err(|error| error.at(place(&format!("params.{name}"))))?);
        }

        let scope = Scope { kinds, params: &params, zone, limits };
        let compile = |text, field| Formula::compile(text, &scope).map_err(|error| error.at(place(field)));
        let filters = preset.iter().flat_map(|preset| &preset.filter).chain(&spec.filter);
        let filters =
            filters.map(|text| Ok((compile(text, "where")?, text.clone()))).collect::<Result<_>>()?;
        Ok(Self { name: name.to_owned(), spec: spec.clone(), score: compile(text, "formula")?, filters })
    }

    /// How old a list of this board may be.
    pub fn refresh(&self) -> Duration {
        self.spec.refresh.unwrap_or(Duration(250))
    }

    pub(crate) fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.filters.iter().map(|(filter, _)| filter).chain([&self.score])
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.formulas().flat_map(Formula::inputs)
    }

    pub(crate) fn drifts(&self) -> impl Iterator<Item = &Drift> {
        self.formulas().map(Formula::drift)
    }

    /// Whether scores can change with no write.
    pub fn reads_clock(&self) -> bool {
        self.formulas().any(Formula::reads_clock)
    }
}
