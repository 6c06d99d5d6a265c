//! The programs that hotlist is measured against.

pub mod nginx;
pub mod python;
pub mod rabbitmq;
pub mod redis;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A program from one of the environments that `bench/install-peers` makes, or else from `PATH`.
fn program(environment: &str, name: &str) -> Result<PathBuf> {
    let installed = std::env::current_exe()?.with_file_name(format!("../peers/{environment}/bin/{name}"));
    Ok(if installed.exists() { installed } else { name.into() })
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("running {name}; bench/install-peers installs the peers"))?;
    ensure!(
        output.status.success(),
        "{name} ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
