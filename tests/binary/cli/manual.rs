//! The shell commands of the quick start and the READMEs, run as they are written.
//!
//! A `text` block right after a `sh` block is what that must print. A command that starts a server
//! goes on in the background, on a free port that then stands in for 7480.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use super::Desk;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// These would build the project, or run this test, all over again.
const SKIPPED: [&str; 5] = ["scripts/test", ".ci/run", "bench/run", "cargo install", "git clone"];

struct Serving(Child);

impl Drop for Serving {
    fn drop(&mut self) {
        // Asked to stop, the demo deletes its store.
        std::process::Command::new("sh").arg("-c").arg(format!("kill {}", self.0.id())).status().ok();
        self.0.wait().ok();
    }
}

fn serve(desk: &mut Desk, command: &str) -> Serving {
    let mut shell = desk.shell(&format!("exec {command}"));
    let mut server =
        Serving(shell.env("HOTLIST_LISTEN", "127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    let url = lines.find_map(|line| line.strip_prefix("hotlist is listening on ").map(String::from));
    desk.url = Some(url.unwrap_or_else(|| panic!("{command} did not start")));
    server
}

fn follow(page: &Path) {
    // Without this, curl takes a refusal for a success.
    let mut desk = Desk::new(&[(".curlrc", "fail-with-body\nsilent\nshow-error\nnoproxy = \"*\"\n")]);
    let text = std::fs::read_to_string(page).unwrap().replace("cargo run --release -- ", "hotlist ");
    let parts: Vec<&str> = text.split("```").collect();
    let (mut _server, mut commands) = (None, 0);
    for (place, block) in parts.iter().enumerate() {
        let Some(block) = block.strip_prefix("sh\n").or(block.strip_prefix("bash\n")) else { continue };
        let (mut script, mut printed) = (String::new(), String::new());
        let mut flush = |desk: &Desk, script: &mut String| {
            let port = desk.url.as_deref().and_then(|url| url.rsplit(':').next()).unwrap_or("0");
            let script = std::mem::take(script).replace(":7480", &format!(":{port}"));
            printed += &desk.printed(&format!("export CURL_HOME=.\n{script}"));
        };
        for line in block.lines().filter(|line| !SKIPPED.iter().any(|skipped| line.starts_with(skipped))) {
            commands += 1;
            if line.starts_with("hotlist serve") {
                flush(&desk, &mut script);
                drop(_server.take());
                _server =
                    Some(serve(&mut desk, line.split(" #").next().unwrap().trim_end_matches([' ', '&'])));
            } else {
                script.extend([line, "\n"]);
            }
        }
        flush(&desk, &mut script);
        if let [between, next, ..] = parts[place + 1..]
            && let Some(expected) = next.strip_prefix("text\n").filter(|_| between.trim().is_empty())
        {
            assert_eq!(printed.trim_end(), expected.trim_end(), "{}: {block}", page.display());
        }
    }
    assert!(commands > 0, "{} has no commands", page.display());
}

#[test]
fn the_quick_start_works_as_written() {
    follow(&Path::new(ROOT).join("docs/quickstart.md"));
}

#[test]
fn the_readmes_work_as_written() {
    follow(&Path::new(ROOT).join("README.md"));
    follow(&Path::new(ROOT).join("README.zh.md"));
}
