//! `hotlist top`.

use std::io::{BufRead, BufReader, IsTerminal};

use anyhow::Result;
use hotlist_model::OwnedId;
use reqwest::Method;

use crate::client::{Client, Server};
use crate::output::{self, Format};

/// Moves to the top of the terminal, and clears it.
const CLEAR: &str = "\x1b[H\x1b[2J";

/// Show a list of a running server
#[derive(clap::Args)]
pub struct Top {
    /// The board
    #[arg(default_value = "hot", env = "HOTLIST_BOARD")]
    board: String,
    /// List only the items of this channel. It may be repeated
    #[arg(long, value_name = "ID")]
    channel: Vec<OwnedId>,
    /// List only the items of this author
    #[arg(long, value_name = "ID")]
    author: Option<OwnedId>,
    /// How many items to list
    #[arg(long, value_name = "N", default_value = "30", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Show the list again whenever it changes, until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    /// How to print the list. With --watch, JSON is one page a line
    #[arg(long, env = "HOTLIST_FORMAT", value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    server: Server,
}

impl Top {
    pub fn run(self) -> Result<()> {
        let client = Client::new(self.server)?;
        let zone = client.settings()?.timezone.unwrap_or_default();
        let mut query = vec![("limit", self.limit.to_string()), ("fresh", true.to_string())];
        query.extend(self.channel.iter().map(|channel| ("channel", channel.to_string())));
        query.extend(self.author.iter().map(|author| ("author", author.to_string())));
        let request = |route| client.request(Method::GET, &["boards", &self.board, route]).query(&query);
        let render = |json: &str| output::render_page(json, self.format, &zone);
        if !self.watch {
            return output::print(render(&client.send(request("items"))?.text()?)?);
        }

        let (before, after) = match self.format {
            Format::Table if std::io::stdout().is_terminal() => (CLEAR, ""),
            Format::Table | Format::Csv => ("", "\n"),
            Format::Json => ("", ""),
        };
        // A stream ends when its server stops, and is taken up again if that was a restart.
        loop {
            let mut page = String::new();
            for line in BufReader::new(client.insist(|| request("stream"))?).lines().map_while(Result::ok) {
                if let Some(part) = line.strip_prefix("data:") {
                    page.push_str(part.trim_start());
                } else if line.is_empty() && !page.is_empty() {
                    output::print(format_args!("{before}{}{after}", render(&std::mem::take(&mut page))?))?;
                }
            }
        }
    }
}
