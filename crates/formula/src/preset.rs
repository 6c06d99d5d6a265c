//! The formulas that come with hotlist, one file each in `presets/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hotlist_model::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Param;

/// A ready-made formula. A board that uses it may change any of its `params`.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Preset {
    pub name: &'static str,
    pub about: String,
    pub formula: String,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub params: BTreeMap<String, Param>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    about: String,
    formula: String,
    r#where: Option<String>,
    #[serde(default)]
    params: BTreeMap<String, Param>,
}

macro_rules! files {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let files = files!(
        "community" "community-days" "news" "news-today" "reddit" "hacker-news" "lemmy" "mastodon"
        "best" "controversial" "trending" "top" "new"
    );
    let read = |(name, text)| {
        let file: File = toml::from_str(text).expect("the tests read every preset");
        Preset { name, about: file.about, formula: file.formula, filter: file.r#where, params: file.params }
    };
    files.map(read).into()
});

pub fn presets() -> &'static [Preset] {
    &PRESETS
}

/// The preset called `name`. The error lists them all.
pub fn preset(name: &str) -> Result<&'static Preset> {
    presets().iter().find(|preset| preset.name == name).ok_or_else(|| {
        let names: Vec<_> = presets().iter().map(|preset| preset.name).collect();
        Error::expected(format_args!("a preset ({})", names.join(", ")), name)
    })
}
