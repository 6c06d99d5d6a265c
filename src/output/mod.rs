//! Printing. Titles and ids are other people's text: they must not steer a terminal, or run in a
//! spreadsheet.

mod page;

use std::fmt;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::{Attribute, Cell, ContentArrangement, Table};

pub use self::page::{Format, render_page};

/// Standard output was a pipe, as into `head`, and its reader has seen enough. That is no failure.
#[derive(Debug)]
pub struct ReaderLeft;

impl fmt::Display for ReaderLeft {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for ReaderLeft {}

/// For what is no list, and so has no CSV.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    #[value(alias = "text")]
    Table,
    Json,
}

pub fn print(text: impl fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        written => written.context("cannot write the output"),
    }
}

/// Replaces what a terminal would obey: control characters, and the marks that turn text around.
pub fn harmless(text: &str) -> String {
    let obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(obeyed, "\u{fffd}")
}

/// As [`harmless`], on one line.
pub fn one_line(text: &str) -> String {
    harmless(text).replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}

/// A table with no rules, as wide as the terminal at most. It counts a Chinese character as two.
pub fn table<'a>(header: impl IntoIterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_truncation_indicator("…");
    table.set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(header.into_iter().map(|name| Cell::new(one_line(name)).add_attribute(Attribute::Bold)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table
}

/// The digits after the point that show each of `numbers` well enough to compare it.
pub fn decimals(numbers: impl Iterator<Item = f64> + Clone) -> usize {
    let largest = numbers.clone().map(f64::abs).fold(0.0, f64::max);
    match numbers.into_iter().all(|number| number.fract() == 0.0) {
        true => 0,
        false => (4.0 - largest.log10().floor()).clamp(4.0, 12.0) as usize,
    }
}
