//! The flags by which `rank` and `import` name their files and say how to read them.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hotlist_formats::{Decoder, Encoding, Mapping, MediaType};
use hotlist_model::{Kinds, Limits, Zone};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Misuse;

#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("files").args(["events", "items"]).required(true).multiple(true)))]
pub struct Files {
    /// Events, as CSV, JSON, NDJSON or Arrow. `-` is standard input
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub events: Vec<PathBuf>,
    /// Items, in the same formats. They are read first
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub items: Vec<PathBuf>,
    /// Read a field from a column of another name, as in `actor=user_id`. `FIELD=` says there is none
    #[arg(long, value_name = "FIELD=HEADER", value_parser = pair)]
    column: Vec<(String, String)>,
    /// Rename a kind, as in `upvote=like`. `FROM=` drops its events
    #[arg(long, value_name = "FROM=TO", value_parser = pair)]
    kind: Vec<(String, String)>,
    /// The encoding of the text, such as gbk [default: UTF-8, or what a byte-order mark says]
    #[arg(long, env = "HOTLIST_ENCODING", value_name = "NAME", value_parser = MediaType::encoding)]
    encoding: Option<&'static Encoding>,
}

pub fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected a name, `=` and a value")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl Files {
    /// `mapping` with the flags on top.
    pub fn mapping(&self, mut mapping: Mapping, kinds: &Kinds) -> Result<Mapping> {
        mapping.columns.extend(self.column.iter().cloned());
        mapping.kinds.extend(self.kind.iter().cloned());
        mapping
            .check(kinds)
            .map_err(|error| Misuse(format!("--{}", error.message.replacen("columns:", "column:", 1))))?;
        Ok(mapping)
    }

    pub fn decoder<'a>(
        &self,
        mapping: &'a Mapping,
        kinds: &'a Kinds,
        zone: Option<&'a Zone>,
        limits: &'a Limits,
    ) -> Decoder<'a> {
        let media = MediaType { encoding: self.encoding, ..MediaType::JSON };
        Decoder { media, mapping: Some(mapping), kinds, zone, limits }
    }

    /// Refuses a name that is wrong before any time is spent on the others.
    pub fn check(&self) -> Result<()> {
        let paths = || self.items.iter().chain(&self.events);
        if paths().filter(|path| *path == "-").count() > 1 {
            return Err(Misuse("standard input (-) can be read only once".into()).into());
        }
        paths()
            .filter(|path| *path != "-")
            .try_for_each(|path| path.metadata().map(drop).with_context(|| unreadable(path)))
    }
}

pub struct OpenFile {
    pub name: String,
    pub file: File,
    /// Unknown for a pipe.
    pub bytes: Option<u64>,
}

impl OpenFile {
    pub fn new(path: &Path) -> Result<Self> {
        let (name, file) = match path == "-" {
            true => ("standard input".into(), std::io::stdin().as_fd().try_clone_to_owned().map(File::from)),
            false => (path.display().to_string(), File::open(path)),
        };
        let file = file.with_context(|| unreadable(path))?;
        let bytes = Some(file.metadata()?).filter(|about| about.is_file()).map(|about| about.len());
        Ok(Self { name, file, bytes })
    }

    /// A bar on standard error, if that is a terminal. It is gone when the work is done.
    pub fn progress(&self, work: &str) -> ProgressBar {
        let (bar, template) = match self.bytes {
            Some(bytes) => (ProgressBar::new(bytes), "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
            None => (ProgressBar::no_length(), "{msg} {spinner} {bytes}, {bytes_per_sec}"),
        };
        bar.with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_message(format!("{work} {}", self.name))
            .with_finish(ProgressFinish::AndClear)
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// Adds what the command line can do about a fault in a file.
pub fn advise(error: hotlist_model::Error, how_to_declare: &str) -> anyhow::Error {
    let advice = if error.message.contains("expected a declared kind") {
        format!(": rename it with --kind FROM=TO, drop it with --kind FROM=, or {how_to_declare}")
    } else if error.message.contains("has no time zone") {
        ", or pass --timezone".into()
    } else {
        String::new()
    };
    anyhow::anyhow!("{error}{advice}")
}
