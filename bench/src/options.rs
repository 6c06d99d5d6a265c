//! The command line.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, Parser, Subcommand, value_parser};

use crate::rows;
use crate::soak::Soak;
use crate::workload::Shape;

const ITEMS: u32 = 1_000_000;
const ACTORS: u32 = 10_000_000;

/// Times hotlist beside its peers, checks the results, and prints a Markdown table.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    /// The rows to run [default: all]
    #[arg(value_parser = row_names())]
    pub rows: Vec<String>,
    /// How often to run each row
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub runs: u32,
    /// The share of each row's events, messages and seconds to use
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    pub scale: f64,
    #[command(flatten)]
    pub site: Site,
    /// The workload, or several with commas between them
    #[arg(long, global = true, value_delimiter = ',', default_value = "standard")]
    pub shape: Vec<Shape>,
    /// Give each server a PostgreSQL of its own, in place of SQLite
    #[arg(long)]
    pub postgres: bool,
    /// Time hotlist alone
    #[arg(long)]
    pub no_peers: bool,
    /// Profile the timed part of each row with `perf record`, into FILE.ROW
    #[arg(long, value_name = "FILE")]
    pub perf: Option<PathBuf>,
    /// Also draw the ratios, as SVG
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Keep up a mixed load, print memory and disk each minute, and check the totals at the end
    Soak(Soak),
}

/// The size of the imagined site.
#[derive(Args, Clone, Copy)]
pub struct Site {
    /// The number of items
    #[arg(long, global = true, default_value_t = ITEMS, value_parser = value_parser!(u32).range(1000..))]
    pub items: u32,
    /// The number of actors. A tenth as many again are blocked
    #[arg(long, global = true, default_value_t = ACTORS, value_parser = value_parser!(u32).range(1000..=1_000_000_000))]
    pub actors: u32,
}

impl Options {
    /// What was run and where, so that no table passes for the standard one by mistake.
    pub fn caption(&self) -> String {
        let Site { items, actors } = self.site;
        let departures = [
            (self.scale != 1.0).then(|| format!("scale {}", self.scale)),
            (items != ITEMS).then(|| format!("{items} items")),
            (actors != ACTORS).then(|| format!("{actors} actors")),
            self.shape.iter().any(|&shape| shape != Shape::Standard).then(|| "other shapes".to_owned()),
            self.postgres.then(|| "PostgreSQL".to_owned()),
            cfg!(debug_assertions).then(|| "a debug build".to_owned()),
        ];
        let departures: Vec<_> = departures.into_iter().flatten().collect();
        let workload = match departures.is_empty() {
            true => "The standard workload".to_owned(),
            false => format!("NOT the standard workload ({})", departures.join(", ")),
        };
        format!("{workload}. Cores: {}. Runs a row: {}.", rayon::current_num_threads(), self.runs)
    }
}

fn row_names() -> PossibleValuesParser {
    rows::all().map(|row| PossibleValue::new(row.name).help(row.work)).into()
}

fn scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|&scale: &f64| scale > 0.0 && scale.is_finite());
    scale.ok_or("expected a number above 0, such as 0.1")
}
