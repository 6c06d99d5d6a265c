//! Differences between two sets of settings, in words for the operator.

use std::collections::BTreeMap;

use hotlist_engine::Settings;
use serde_json::Value;

/// One setting that differs, such as `retention` or `boards.hot`, with its value on each side.
pub struct Difference {
    pub name: String,
    pub old: String,
    pub new: String,
}

pub fn differences(old: &Settings, new: &Settings) -> Vec<Difference> {
    let mut values = BTreeMap::<String, [Option<String>; 2]>::new();
    for (side, settings) in [old, new].into_iter().enumerate() {
        for (name, value) in flatten(settings) {
            values.entry(name).or_default()[side] = Some(value);
        }
    }
    let differing = values.into_iter().filter(|(_, [old, new])| old != new);
    let shown = |value: Option<String>| value.unwrap_or_else(|| "not set".into());
    let mut all: Vec<_> =
        differing.map(|(name, [old, new])| Difference { name, old: shown(old), new: shown(new) }).collect();
    // A zone is shown by its name, but two hosts may have different rules for one name.
    if old.timezone != new.timezone && all.iter().all(|difference| difference.name != "timezone") {
        let name = new.timezone.clone().unwrap_or_default();
        let (old, new) = (name.to_string(), format!("{name} with other daylight saving rules or offsets"));
        all.push(Difference { name: "timezone".into(), old, new });
    }
    all
}

pub fn log_changes(old: &Settings, new: &Settings) {
    for Difference { name, old, new } in differences(old, new) {
        tracing::info!("the setting {name} changed from {old} to {new}");
    }
}

/// Each setting that has a value. A table such as `boards` gives one for each of its members.
fn flatten(settings: &Settings) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut flat = Vec::new();
    for (name, value) in serde_json::json!(settings).as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            _ if name == "timezone" => {
                flat.extend(settings.timezone.iter().map(|z| (name.clone(), z.to_string())))
            }
            Value::Object(table) => {
                flat.extend(table.iter().map(|(member, value)| (format!("{name}.{member}"), text(value))));
            }
            value => flat.push((name.clone(), text(value))),
        }
    }
    flat
}
