//! `hotlist backup` and `hotlist restore`.

use std::path::PathBuf;

use anyhow::Result;
use hotlist_node::Copied;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::serve::Storage;

/// Copy the data to one file, while servers go on using it
#[derive(clap::Args)]
pub struct Backup {
    /// The file to write
    file: PathBuf,
    #[command(flatten)]
    storage: Storage,
    /// Replace the file if it exists
    #[arg(long, visible_alias = "force")]
    overwrite: bool,
}

/// Put a backup into a directory or a PostgreSQL database, whichever it was made of
#[derive(clap::Args)]
pub struct Restore {
    /// A file that `hotlist backup` wrote
    file: PathBuf,
    #[command(flatten)]
    storage: Storage,
    /// Replace the data that is there. Stop its servers first
    #[arg(long, visible_alias = "force")]
    overwrite: bool,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let (from, file) = (self.storage.location(), self.file);
        let size =
            copy(async |progress| hotlist_node::back_up(&from, &file, self.overwrite, progress).await)?;
        eprintln!("Backed up {from} to {}: {size}", file.display());
        Ok(())
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let (file, to) = (self.file, self.storage.location());
        let size = copy(async |progress| hotlist_node::restore(&file, &to, self.overwrite, progress).await)?;
        eprintln!("Restored {} to {to}: {size}", file.display());
        Ok(())
    }
}

/// Runs a copy with its progress shown, and describes what it copied.
fn copy(work: impl AsyncFnOnce(&dyn Fn(u64)) -> hotlist_model::Result<Copied>) -> Result<String> {
    let style = ProgressStyle::with_template("{spinner} {bytes} copied, {bytes_per_sec}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let progress = |bytes| bar.set_position(bytes);
    let Copied { head, bytes } = tokio::runtime::Runtime::new()?.block_on(async {
        // Dropping the copy deletes its partial file.
        tokio::select! {
            copied = work(&progress) => anyhow::Ok(copied?),
            _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        }
    })?;
    Ok(format!("{}, up to log entry {}", HumanBytes(bytes), head.seq))
}
