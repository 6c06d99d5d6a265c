//! A page of a list, as the list route gives it, for people and for other programs.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, ColumnConstraint};
use hotlist_model::{Kinds, Timestamp, Zone};
use serde::Deserialize;

use super::{decimals, harmless, one_line, table};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Row>,
    total: usize,
    as_of: Timestamp,
}

#[derive(Deserialize)]
struct Row {
    rank: usize,
    id: String,
    score: f64,
    title: Option<String>,
    channels: Vec<String>,
    author: Option<String>,
    published_at: Timestamp,
    counts: BTreeMap<String, i64>,
}

/// A table shows its times in `zone`.
pub fn render_page(json: &str, format: Format, zone: &Zone) -> Result<String> {
    let page = || serde_json::from_str::<Page>(json).context("the reply is not a list of hotlist");
    match format {
        Format::Table => Ok(page()?.table(zone)),
        Format::Json => Ok(json.to_owned()),
        Format::Csv => page()?.csv(),
    }
}

impl Row {
    fn count(&self, kind: &str) -> i64 {
        self.counts.get(kind).copied().unwrap_or(0)
    }
}

impl Page {
    /// The default kinds in their usual order, and then the others.
    fn kinds(&self) -> Vec<&str> {
        let mut kinds: Vec<&str> =
            self.items.iter().take(1).flat_map(|row| row.counts.keys()).map(|kind| &**kind).collect();
        kinds.sort_by_key(|kind| Kinds::default().find(kind).map_or(usize::MAX, |kind| kind.index()));
        kinds
    }

    fn table(&self, zone: &Zone) -> String {
        let local =
            |time: Timestamp, pattern| zone.jiff().to_datetime(time.to_jiff()).strftime(pattern).to_string();
        let as_of = format!("as of {} {zone}", local(self.as_of, "%F %T"));
        if self.items.is_empty() {
            return format!("No items are listed {as_of}");
        }
        let cells = |cell: &dyn Fn(&Row) -> String| self.items.iter().map(cell).collect::<Vec<_>>();
        let decimals = decimals(self.items.iter().map(|row| row.score));
        let (left, right) = (CellAlignment::Left, CellAlignment::Right);
        let mut columns = vec![
            ("#", right, cells(&|row| row.rank.to_string())),
            ("score", right, cells(&|row| format!("{:.decimals$}", row.score))),
            ("id", left, cells(&|row| one_line(&row.id))),
            ("title", left, cells(&|row| one_line(row.title.as_deref().unwrap_or_default()))),
            ("published", left, cells(&|row| local(row.published_at, "%F %R"))),
        ];
        let counted =
            self.kinds().into_iter().filter(|kind| self.items.iter().any(|row| row.count(kind) != 0));
        columns.extend(counted.map(|kind| (kind, right, cells(&|row| row.count(kind).to_string()))));
        columns.retain(|(.., cells)| cells.iter().any(|cell| !cell.is_empty()));

        let mut table = table(columns.iter().map(|(name, ..)| *name));
        for place in 0..self.items.len() {
            let mut row = comfy_table::Row::from(columns.iter().map(|(.., cells)| &cells[place]));
            row.max_height(1);
            table.add_row(row);
        }
        for (column, (name, alignment, _)) in table.column_iter_mut().zip(&columns) {
            column.set_cell_alignment(*alignment);
            // Only the title gives way in a narrow terminal, and by characters: Chinese has no spaces.
            match *name {
                "title" => column.set_delimiter('\0'),
                _ => column.set_constraint(ColumnConstraint::ContentWidth),
            };
        }
        format!("{}\n\n{} of {} items, {as_of}", table.trim_fmt(), self.items.len(), self.total)
    }

    fn csv(&self) -> Result<String> {
        let (mut csv, kinds) = (csv::Writer::from_writer(Vec::new()), self.kinds());
        let fields = ["rank", "id", "score", "title", "channels", "author", "published_at"].map(String::from);
        csv.write_record(fields.into_iter().chain(kinds.iter().map(|kind| format!("counts.{kind}"))))?;
        for row in &self.items {
            let fields = [
                row.rank.to_string(),
                inert(&row.id),
                row.score.to_string(),
                inert(row.title.as_deref().unwrap_or_default()),
                inert(&row.channels.join("|")),
                inert(row.author.as_deref().unwrap_or_default()),
                row.published_at.to_string(),
            ];
            csv.write_record(fields.into_iter().chain(kinds.iter().map(|kind| row.count(kind).to_string())))?;
        }
        Ok(String::from_utf8(csv.into_inner()?)?.trim_end().to_owned())
    }
}

/// Puts an apostrophe before whatever a spreadsheet would run as a formula. One that expects
/// semicolons or tabs starts a cell after each of those, quoted or not.
fn inert(text: &str) -> String {
    if text.parse::<i64>().is_ok_and(|number| number < 0) {
        return text.to_owned();
    }
    let guard = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            format!("'{part}")
        } else {
            part.into()
        }
    };
    let guarded: String = harmless(text).split_inclusive([';', '\t', '\n']).map(guard).collect();
    if guarded.starts_with(['\t', '\n']) { format!("'{guarded}") } else { guarded }
}
