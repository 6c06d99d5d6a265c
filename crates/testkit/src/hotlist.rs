//! `hotlist serve`, as its users run it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use tempfile::TempDir;

use crate::process::Process;
use crate::{Client, Port, Reply, wait_for};

/// A running server, and through `Deref` a [`Client`] of it. A failing test prints its log.
pub struct Hotlist {
    process: Option<Process>,
    client: Client,
    setup: HotlistBuilder,
}

pub struct HotlistBuilder {
    /// The program to run, and its arguments up to `serve`.
    program: Vec<OsString>,
    arguments: Vec<OsString>,
    environment: Vec<(String, String)>,
    directory: TempDir,
}

impl HotlistBuilder {
    /// The text of the configuration file.
    pub fn config(self, text: &str) -> Self {
        fs::write(self.file("hotlist.toml"), text).unwrap();
        self
    }

    /// More arguments. Unless they say where the data goes, it goes to a temporary directory.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Listens here, so that its address outlasts a restart.
    pub fn port(self, port: &Port) -> Self {
        self.args(["--listen".into(), format!("127.0.0.1:{}", port.number())])
    }

    /// Runs it under a command such as `strace -D`, which must leave it with the process id.
    pub fn under(mut self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.program.splice(..0, command.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Starts the server, and waits until it is ready.
    pub fn start(self) -> Hotlist {
        self.try_start().unwrap_or_else(|log| panic!("{log}"))
    }

    /// The same, but a server that ends instead gives its status and log.
    pub fn try_start(self) -> Result<Hotlist, String> {
        let (process, client) = self.spawn()?;
        Ok(Hotlist { process: Some(process), client, setup: self })
    }

    fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap()).into_owned()
    }

    fn command(&self) -> Command {
        let lacks =
            |flags: &[&str]| !self.arguments.iter().any(|argument| flags.iter().any(|flag| argument == flag));
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .arg("serve")
            .args(&self.arguments)
            .envs(self.environment.iter().cloned());
        if lacks(&["--listen"]) {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        if lacks(&["--data", "--database", "--demo"]) {
            command.arg("--data").arg(self.file("data"));
        }
        if self.file("hotlist.toml").exists() {
            command.arg("--config").arg(self.file("hotlist.toml"));
        }
        command
    }

    fn spawn(&self) -> Result<(Process, Client), String> {
        let output = File::create(self.file("stdout")).unwrap();
        let log = File::options().create(true).append(true).open(self.file("stderr")).unwrap();
        let mut process =
            Process(self.command().stdin(Stdio::null()).stdout(output).stderr(log).spawn().unwrap());
        let mut client = None;
        wait_for("hotlist to be ready", || {
            if let Some(status) = process.status() {
                return Some(Err(format!("hotlist ended with {status}:\n{}", self.read("stderr"))));
            }
            if client.is_none() {
                let output = self.read("stdout");
                let (url, _) = output.split_once("hotlist is listening on ")?.1.split_once('\n')?;
                client = Some(Client::new(url.trim()));
            }
            let client = client.as_ref()?;
            (Reply::of(client.request("GET", "/readyz")).ok()?.status == 200).then(|| Ok(client.clone()))
        })
        .map(|client| (process, client))
    }
}

impl Hotlist {
    /// Starts `binary`, such as `env!("CARGO_BIN_EXE_hotlist")`, with no configuration.
    pub fn start(binary: impl Into<PathBuf>) -> Self {
        Self::builder(binary).start()
    }

    pub fn builder(binary: impl Into<PathBuf>) -> HotlistBuilder {
        let directory = TempDir::with_prefix("hotlist-").unwrap();
        HotlistBuilder {
            program: vec![binary.into().into()],
            arguments: Vec::new(),
            environment: Vec::new(),
            directory,
        }
    }

    /// A client for another thread. It does not follow a restart to a new port.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The temporary data directory.
    pub fn data(&self) -> PathBuf {
        self.setup.file("data")
    }

    /// All that it has written to its standard error, in every run.
    pub fn log(&self) -> String {
        self.setup.read("stderr")
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("hotlist is running").0.id()
    }

    /// Replaces the configuration file, for the next start.
    pub fn set_config(&self, text: &str) {
        fs::write(self.setup.file("hotlist.toml"), text).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Asks it to shut down, with SIGTERM, and waits until it has.
    pub fn stop(&mut self) -> ExitStatus {
        self.process.take().expect("hotlist is running").end("TERM")
    }

    /// Kills it if it is running, and starts it on the same data and a new port.
    pub fn restart(&mut self) {
        self.try_restart().unwrap_or_else(|log| panic!("{log}"));
    }

    pub fn try_restart(&mut self) -> Result<(), String> {
        self.kill();
        let (process, client) = self.setup.spawn()?;
        (self.process, self.client) = (Some(process), client);
        Ok(())
    }

    /// Freezes it, with SIGSTOP.
    pub fn pause(&mut self) {
        self.process.as_mut().expect("hotlist is running").signal("STOP");
    }

    pub fn resume(&mut self) {
        self.process.as_mut().expect("hotlist is running").signal("CONT");
    }
}

impl Deref for Hotlist {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Hotlist {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of hotlist at {}:\n{}", self.url(), self.log());
        }
    }
}
