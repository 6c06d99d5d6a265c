//! `hotlist explain`.

use anyhow::Result;
use comfy_table::CellAlignment;
use hotlist_model::OwnedId;
use reqwest::Method;
use serde::Deserialize;

use crate::client::{Client, Server};
use crate::output::{self, Style, one_line};

/// Show why an item is where it is on a running server, or why it is not listed
#[derive(clap::Args)]
pub struct Explain {
    /// The item
    #[arg(allow_negative_numbers = true)]
    id: OwnedId,
    /// The board
    #[arg(long, env = "HOTLIST_BOARD", value_name = "NAME", default_value = "hot")]
    board: String,
    /// Give its rank in this channel's list
    #[arg(long, value_name = "ID")]
    channel: Option<OwnedId>,
    /// How to print it
    #[arg(long, value_enum, default_value = "table")]
    format: Style,
    #[command(flatten)]
    server: Server,
}

#[derive(Deserialize)]
struct Explanation {
    rank: Option<usize>,
    score: Option<f64>,
    board: String,
    terms: Vec<Term>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Term {
    term: String,
    value: Option<f64>,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let (client, id) = (Client::new(self.server)?, self.id.to_string());
        let request = client.request(Method::GET, &["boards", &self.board, "items", &id]);
        let json = client.send(request.query(&[("channel", self.channel)]))?.text()?;
        if self.format == Style::Json {
            return output::print(json);
        }

        let Explanation { rank, score, board, terms, reason } = serde_json::from_str(&json)?;
        let scored_by =
            if board == self.board { String::new() } else { format!(", where {board} continues it") };
        output::print(one_line(&match rank {
            Some(rank) => format!("{id} is number {rank} on {}{scored_by}", self.board),
            None => format!("{id} is not on {}: {}", self.board, reason.unwrap_or_default()),
        }))?;
        if terms.is_empty() {
            return Ok(());
        }
        let mut table = output::table(["value", "term"]);
        for Term { term, value } in terms.into_iter().chain([Term { term: "score".into(), value: score }]) {
            let shown = |value| format!("{value:.*}", output::decimals([value].into_iter()));
            table.add_row([value.map_or("not a number".into(), shown), one_line(&term)]);
        }
        table.column_iter_mut().take(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        output::print(format_args!("\n{}", table.trim_fmt()))
    }
}
