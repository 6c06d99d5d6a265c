//! A sink's `columns`: which of an item's values go where.

use std::collections::BTreeMap;

use hotlist_model::Error;

use crate::Names;
use crate::settings::{Result, Settings, check_name};

pub const KEYS: &[&str] = &["board", "columns", "overwrite"];

pub struct Columns {
    pub id: Option<String>,
    pub kinds: Vec<String>,
    /// The board whose score is written, if one is.
    pub board: Option<String>,
    /// The column of each kind, and then that of the score.
    pub names: Vec<String>,
    pub overwrite: bool,
}

impl Columns {
    pub fn new(settings: &Settings, names: &Names) -> Result<Self> {
        let board = settings.optional("board", |board| names.board(board))?;
        let overwrite = settings.optional("overwrite", Ok)?.unwrap_or(false);
        settings.required("columns", |mut columns: BTreeMap<String, String>| {
            for column in columns.values() {
                check_name(column.clone())?;
                let within = |other: &&String| *other == column || other.starts_with(&format!("{column}."));
                if columns.values().filter(within).count() > 1 {
                    return Err(Error::invalid(format_args!("{column:?} is given two values")));
                }
            }
            let (id, score) = (columns.remove("id"), columns.remove("score"));
            if score.is_some() && board.is_none() {
                return Err(Error::invalid("`score` needs a `board` to take it from"));
            }
            for kind in columns.keys() {
                names.catalog.kinds().get(kind).map_err(|error| error.at("besides `id` and `score`"))?;
            }
            let (kinds, mut names): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
            let board = board.filter(|_| score.is_some());
            names.extend(score);
            if names.is_empty() {
                return Err(Error::invalid(r#"expected something to write, such as like = "likes""#));
            }
            Ok(Self { id, kinds, board, names, overwrite })
        })
    }
}
