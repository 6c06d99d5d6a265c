//! Finding programs, running them and signalling them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use crate::wait_for;

/// Finds a program on `PATH`, or where Debian and `scripts/test` put those that are not on it.
pub fn program(name: &str) -> PathBuf {
    let mut postgres: Vec<_> =
        Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten().collect();
    postgres.sort_by_key(|version| version.file_name());
    let path = env::var_os("PATH").unwrap_or_default();
    let places = postgres.iter().rev().map(|version| version.path().join("bin"));
    let mut places =
        places.chain(env::split_paths(&path)).chain(["/usr/sbin".into()]).map(|place| place.join(name));
    places.find(|path| path.is_file()).unwrap_or_else(|| panic!("{name} is not installed; run scripts/test"))
}

/// Runs a command that must succeed, and returns what it printed, trimmed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{command:?} failed: {printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    printed.trim().to_owned()
}

/// A child that is killed on drop.
pub(crate) struct Process(pub Child);

impl Process {
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    /// Sends a signal by its name, such as `TERM`.
    pub fn signal(&mut self, name: &str) {
        // The id of a child that has been waited for may be another process's by now.
        if self.status().is_none() {
            run(Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.0.id())));
        }
    }

    pub fn end(mut self, signal: &str) -> ExitStatus {
        self.signal("CONT");
        self.signal(signal);
        wait_for("a process to end", || self.status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
