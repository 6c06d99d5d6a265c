//! The words of the language, and the names that it leaves to its users.

use std::collections::HashSet;

use hotlist_model::limits::NAME_BYTES_MAX;
use hotlist_model::{Error, Result};

use crate::lexer::{self, Class};

pub const KEYWORDS: [&str; 6] = ["let", "and", "or", "not", "today", "attr"];
pub const VALUES: [&str; 6] = ["events", "featured", "published", "published_today", "now", "age"];
/// These are known by the bracket that follows, so a param may still be called `floor`.
pub const FUNCTIONS: [&str; 13] =
    ["log10", "ln", "exp", "sqrt", "abs", "sign", "floor", "min", "max", "if", "decayed", "last", "date"];

pub fn is_reserved(name: &str) -> bool {
    KEYWORDS.contains(&name) || VALUES.contains(&name)
}

/// Refuses a name for a kind or a param that no formula could use.
pub fn check_name(name: &str) -> Result<()> {
    if !name.starts_with(lexer::starts_name)
        || !name.chars().all(lexer::continues_name)
        || name.len() > NAME_BYTES_MAX
    {
        let expected = "a name of letters, digits and underscores that does not start with a digit";
        return Err(Error::expected(format_args!("{expected}, up to {NAME_BYTES_MAX} bytes"), name));
    }
    if is_reserved(&name.to_lowercase()) {
        return Err(Error::invalid(format!(
            "{name:?} has a meaning of its own in formulas: choose another name"
        )));
    }
    Ok(())
}

/// The names in a formula that must be kinds or params, each once, in order. Text that cannot be
/// cut into tokens has none: compiling it says why.
pub fn free_names(text: &str) -> Vec<String> {
    let tokens = lexer::tokens(text).unwrap_or_default();
    let (mut free, mut known, mut binding) = (Vec::new(), HashSet::new(), None);
    let mut before = "";
    for [token, after] in tokens.array_windows() {
        let name = token.text;
        match token.class {
            Class::Name if before == "let" => binding = Some(name),
            Class::Name if before == "." || after.text == "(" || is_reserved(name) => {}
            Class::Name if known.insert(name) => free.push(name.to_owned()),
            Class::Symbol if name == ";" => known.extend(binding.take()),
            _ => {}
        }
        before = name;
    }
    free
}

/// The end of a message about an unknown `name`: the nearest of the `known`, if one is near.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let near = known
        .into_iter()
        .filter(|known| name.len().max(known.len()) <= NAME_BYTES_MAX)
        .map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    near.map(|(_, known)| format!(". Did you mean {known:?}?")).unwrap_or_default()
}
