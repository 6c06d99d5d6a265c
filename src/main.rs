//! The command line.

mod allocator;
mod backup;
mod check;
mod client;
mod config;
mod demo;
mod explain;
mod files;
mod import;
mod output;
mod presets;
mod rank;
mod serve;
mod top;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A "what's hot" server: exact ranked lists and priority queues in one binary
#[derive(Parser)]
#[command(name = "hotlist", version, after_help = "To see it at work: hotlist serve --demo")]
enum Command {
    Serve(serve::Serve),
    Rank(rank::Rank),
    Import(import::Import),
    Top(top::Top),
    Explain(explain::Explain),
    Presets(presets::Presets),
    Check(check::Check),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Print the script that completes commands and flags in a shell
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Flags that cannot be right, whatever the input is. The exit status is 2.
#[derive(Debug)]
struct Misuse(String);

impl std::fmt::Display for Misuse {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Misuse {}

fn main() -> ExitCode {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no extra tools")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let outcome = match Command::parse() {
        Command::Serve(serve) => serve.run(),
        Command::Rank(rank) => rank.run(),
        Command::Import(import) => import.run(),
        Command::Top(top) => top.run(),
        Command::Explain(explain) => explain.run(),
        Command::Presets(presets) => presets.run(),
        Command::Check(check) => check.run(),
        Command::Backup(backup) => backup.run(),
        Command::Restore(restore) => restore.run(),
        Command::Completions { shell } => completions(shell),
    };
    match outcome {
        Err(error) if !error.is::<output::ReaderLeft>() => {
            writeln!(std::io::stderr(), "error: {}", output::harmless(&format!("{error:#}"))).ok();
            ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "hotlist", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}
