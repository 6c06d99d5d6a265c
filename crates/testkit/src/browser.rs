//! Headless Chromium, driven over WebDriver.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Client, Home, Port, Reply, Server, program, wait_for};

/// A window. Elements are named by CSS selectors, and each step waits until it can be taken.
pub struct Browser {
    session: Client,
    _driver: Server,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const DOWN: &str = "\u{e015}";

    pub fn start() -> Self {
        let (home, port) = (Home::create(), Port::reserve());
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--window-size=1360,900",
            // A click must not land on a row that is sliding by.
            "--force-prefers-reduced-motion",
        ];
        // Chromium has no sandbox for root, and will not start as root unless told to do without.
        if home.write("owner", "").metadata().unwrap().uid() == 0 {
            arguments.push("--no-sandbox");
        }
        let mut command = Command::new(program("chromedriver"));
        command.arg(format!("--port={}", port.number())).env("HOME", home.path()).env("TMPDIR", home.path());
        let driver = Server::spawn(home, port, command, "TERM");

        let client = Client::new(format!("http://127.0.0.1:{}/session", driver.port()));
        let wanted = json!({
            "goog:chromeOptions": {"binary": program("chromium"), "args": arguments},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let reply = client.post("", json!({"capabilities": {"alwaysMatch": wanted}})).ok();
        let session =
            Client::new(format!("{}/{}", client.url(), reply["value"]["sessionId"].as_str().unwrap()));
        Self { session, _driver: driver }
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.session.post(path, body).ok()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression, which may read `arguments`.
    pub fn evaluate(&self, expression: &str, arguments: &[&str]) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": arguments}))
    }

    /// Calls the DevTools protocol, as for emulating a phone.
    pub fn devtools(&self, method: &str, params: Value) {
        self.command("/goog/cdp/execute", json!({"cmd": method, "params": params}));
    }

    /// The text of every match, as it is now.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = "[...document.querySelectorAll(arguments[0])].map(element => element.textContent.trim())";
        serde_json::from_value(self.evaluate(texts, &[selector])).unwrap()
    }

    /// Waits until the matches have exactly these texts.
    #[track_caller]
    pub fn expect_all(&self, selector: &str, texts: &[&str]) {
        wait_for(&format!("{selector} to be {texts:?}"), || (self.texts(selector) == texts).then_some(()));
    }

    /// Waits for a match that contains `text`, and gives its WebDriver path.
    #[track_caller]
    pub fn expect(&self, selector: &str, text: &str) -> String {
        wait_for(&format!("{selector} to show {text:?}"), || self.find(selector, text))
    }

    fn find(&self, selector: &str, text: &str) -> Option<String> {
        let first =
            "[...document.querySelectorAll(arguments[0])].find(e => e.textContent.includes(arguments[1]))";
        let element = self.evaluate(first, &[selector, text]);
        Some(format!("/element/{}", element.as_object()?.values().next()?.as_str()?))
    }

    /// Tries until it works, since the page may replace the element at any time.
    #[track_caller]
    fn act(&self, selector: &str, text: &str, action: &str, body: Value) {
        wait_for(&format!("{selector} with {text:?} to take a {action}"), || {
            let reply = self.session.post(&format!("{}/{action}", self.find(selector, text)?), body.clone());
            (reply.status == 200).then_some(())
        });
    }

    /// Clicks the first match that contains `text`.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.act(selector, text, "click", json!({}));
    }

    /// Replaces what a field holds, by typing.
    #[track_caller]
    pub fn fill(&self, selector: &str, keys: &str) {
        const SELECT_ALL: &str = "\u{e009}a\u{e000}";
        self.act(selector, "", "value", json!({"text": format!("{SELECT_ALL}{keys}")}));
    }

    /// Presses a key wherever the focus is.
    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.command("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}));
    }

    /// Answers yes to the page's question.
    pub fn confirm(&self) {
        wait_for("a question", || {
            (self.session.post("/alert/accept", json!({})).status == 200).then_some(())
        });
    }

    /// The exceptions and policy violations since the last call. Failed requests are left out.
    pub fn errors(&self) -> Vec<String> {
        let log = self.command("/se/log", json!({"type": "browser"}));
        let errors = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        errors.map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({"script": "return document.body.innerText", "args": []});
            let shown = Reply::of(self.session.request("POST", "/execute/sync").json(&script));
            eprintln!("The browser shows: {:?}", shown.map(|reply| reply.text));
        }
        // Stopping the driver alone would leave Chromium running.
        Reply::of(self.session.request("DELETE", "")).ok();
    }
}
