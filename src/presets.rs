//! `hotlist presets`.

use anyhow::Result;
use hotlist_formula::Preset;

use crate::output::{self, Style};

/// Describe the ready-made formulas
#[derive(clap::Args)]
pub struct Presets {
    /// Only this one
    #[arg(value_parser = crate::rank::preset_names())]
    name: Option<String>,
    /// How to print them
    #[arg(long, value_enum, default_value = "table")]
    format: Style,
}

impl Presets {
    pub fn run(self) -> Result<()> {
        let wanted = |preset: &&Preset| self.name.as_ref().is_none_or(|name| name == preset.name);
        let presets = hotlist_formula::presets().iter().filter(wanted);
        match self.format {
            Style::Json => output::print(serde_json::json!({ "presets": presets.collect::<Vec<_>>() })),
            Style::Table => output::print(presets.map(describe).collect::<Vec<_>>().join("\n\n")),
        }
    }
}

fn describe(preset: &Preset) -> String {
    let params: Vec<_> = preset.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let params = params.join(" ");
    let parts = [
        ("score", &*preset.formula),
        ("where", preset.filter.as_deref().unwrap_or_default()),
        ("params", &params),
    ];
    let lines = parts.into_iter().filter(|(_, text)| !text.is_empty());
    let lines =
        lines.map(|(name, text)| format!("\n  {name:8}{}", text.trim().replace('\n', "\n          ")));
    format!("{}: {}{}", preset.name, preset.about.trim(), lines.collect::<String>())
}
