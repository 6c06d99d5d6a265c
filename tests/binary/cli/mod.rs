//! The commands other than `serve`.

mod client;
mod manual;
mod rank;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use hotlist_testkit::Client;
use tempfile::TempDir;

use crate::BINARY;

/// A directory of files, in which commands are run.
struct Desk {
    directory: TempDir,
    url: Option<String>,
}

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    printed: String,
    error: String,
}

impl Desk {
    fn new(files: &[(&str, &str)]) -> Self {
        let desk = Self { directory: TempDir::new().unwrap(), url: None };
        files.iter().for_each(|(name, text)| desk.write(name, text));
        desk
    }

    fn beside(server: &Client, files: &[(&str, &str)]) -> Self {
        Self { url: Some(server.url().into()), ..Self::new(files) }
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.directory.path().join(name), bytes).unwrap();
    }

    /// A shell with `hotlist` on its path, which stops at the first command that fails.
    fn shell(&self, script: &str) -> Command {
        let path = std::env::var_os("PATH").unwrap();
        let path =
            PathBuf::from(BINARY).parent().map(PathBuf::from).into_iter().chain(std::env::split_paths(&path));
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", script]).current_dir(&self.directory).stdin(Stdio::null());
        shell
            .env("PATH", std::env::join_paths(path).unwrap())
            .envs(self.url.iter().map(|url| ("HOTLIST_URL", url)));
        shell
    }

    fn run(&self, script: &str) -> Outcome {
        let output = self.shell(script).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: output.status.code(), printed: text(output.stdout), error: text(output.stderr) }
    }

    #[track_caller]
    fn printed(&self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!(outcome.status, Some(0), "{script}: {outcome:?}");
        outcome.printed
    }

    #[track_caller]
    fn assert_fails(&self, script: &str, status: i32, words: &[&str]) {
        let outcome = self.run(script);
        let fits = outcome.status == Some(status) && words.iter().all(|word| outcome.error.contains(word));
        assert!(fits, "{script}: {outcome:?}");
    }
}

#[test]
fn presets_and_completions_need_no_server() {
    let desk = Desk::new(&[]);
    assert!(desk.printed("hotlist presets").contains("\nhacker-news: "));
    let news: serde_json::Value =
        serde_json::from_str(&desk.printed("hotlist presets news --format json")).unwrap();
    assert_eq!(news["presets"][0]["name"], "news");
    let completed = r#"source <(hotlist completions bash); COMP_WORDS=(hotlist rank --enc); COMP_CWORD=2
        _hotlist hotlist --enc rank; echo "${COMPREPLY[@]}""#;
    assert_eq!(desk.printed(completed), "--encoding\n");
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let desk = Desk::new(&[]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = desk.shell("hotlist presets").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    if cfg!(target_os = "linux") {
        desk.assert_fails("hotlist presets > /dev/full", 1, &["cannot write"]);
    }
}

#[test]
fn check_reads_the_file_and_tries_its_connections() {
    let (redis, closed) = (hotlist_testkit::Redis::start(), hotlist_testkit::Port::reserve());
    let sink = |url: &str| {
        format!("[sinks.pages]\ntype = 'redis'\nurl = '{url}'\nboard = 'hot'\nprefix = 'hot:'\nevery = '1m'")
    };
    let desk = Desk::new(&[("good.toml", &sink(&redis.url())), ("wrong.toml", "\ntimezone = 'Mars'")]);
    let report = desk.printed(&format!("hotlist check --config good.toml --redis {}", redis.url()));
    assert!(report.lines().count() == 3 && report.lines().all(|line| line.starts_with("ok ")), "{report}");
    desk.assert_fails("HOTLIST_CONFIG=wrong.toml hotlist check", 1, &["wrong.toml, line 2", "Mars"]);

    desk.write("away.toml", sink(&format!("redis://:secret@127.0.0.1:{}", closed.number())));
    desk.printed("hotlist check --config away.toml --offline");
    let away = format!(
        "hotlist check --config away.toml --database postgres://ann:secret@127.0.0.1:{}/db",
        closed.number()
    );
    let outcome = desk.run(&away);
    assert!(outcome.status == Some(1) && outcome.printed.matches("FAILED").count() == 2, "{outcome:?}");
    assert!(!outcome.printed.contains("secret"), "{outcome:?}");
}
