//! The console, in headless Chromium.

use hotlist_testkit::{Browser, Hotlist, Port, wait_until};
use serde_json::json;

use crate::{BINARY, ids, server};

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const CHINESE: &str = "今天的热门";
const TITLES: &str = ".ranking .title bdi";
const PAGES: [&str; 7] = ["Boards", "Lab", "Queues", "Jobs", "Blocklists", "Overview", "Connect"];

/// Three items, which `hot` ranks as `MARKUP`, `CHINESE`, "Plain".
fn forum() -> (Hotlist, Browser) {
    let server = server("");
    let items = json!([
        {"id": "a/b?c#d", "title": MARKUP, "author": MARKUP, "channel": MARKUP, "counts": {"like": 100}},
        {"id": 2, "title": CHINESE, "channel": "茶馆", "counts": {"like": 10, "view": 5}, "data": u64::MAX},
        {"id": 3, "title": "Plain", "channel": "茶馆", "counts": {"like": 1, "view": 50}},
    ]);
    server.post("/v1/items", items).ok();
    let browser = visit(&server, "boards");
    browser.expect_all(TITLES, &[MARKUP, CHINESE, "Plain"]);
    (server, browser)
}

fn visit(server: &Hotlist, page: &str) -> Browser {
    let browser = Browser::start();
    browser.open(&format!("{}/#/{page}", server.url()));
    browser
}

fn go_to(browser: &Browser, page: &str) {
    browser.click(".side nav a", page);
    browser.expect(".side [aria-current=page]", page);
}

/// No script failed, and no text became an element.
#[track_caller]
fn assert_sound(browser: &Browser) {
    assert_eq!(browser.errors(), [""; 0]);
    assert_eq!(browser.texts("main img"), [""; 0]);
}

#[test]
fn boards_are_live_and_an_item_can_be_explained_and_moderated() {
    let (server, browser) = forum();
    server.post("/v1/events", json!({"item": 3, "kind": "like", "delta": 30})).ok();
    browser.expect_all(TITLES, &[MARKUP, "Plain", CHINESE]);
    browser.expect_all(".move", &["▲1", "▼1"]);

    browser.click(".ranking a", MARKUP);
    browser.expect("dialog h2", MARKUP);
    browser.expect("dialog h3", "Why it is number 1 on hot");
    browser.expect(".terms div", "points200");
    assert_sound(&browser);
    browser.click("dialog button", "Feature");
    browser.expect(".terms div", "points275");
    browser.click("dialog button", "Hide");
    browser.expect("dialog .notice", "hidden");
    browser.expect_all(TITLES, &["Plain", CHINESE]);
    browser.click("dialog [aria-label=Close]", "");

    browser.click(".chips a", "茶馆");
    browser.expect(".chips [aria-current=true]", "茶馆");
    browser.click(".ranking a", CHINESE);
    browser.expect("dialog pre", &u64::MAX.to_string());
    browser.click("dialog button", "Pin in 茶馆");
    browser.expect_all(TITLES, &[CHINESE, "Plain"]);
    assert_eq!(server.get("/v1/items/2").ok()["pinned"], json!(["茶馆"]));

    // By keyboard alone: closing gives the focus back to the row.
    browser.press(Browser::ESCAPE);
    browser.expect_all("dialog", &[]);
    browser.expect("a:focus", CHINESE);
    browser.press(Browser::DOWN);
    browser.press(Browser::ENTER);
    browser.expect("dialog h2", "Plain");
    browser.expect("dialog .plot", "like");
    assert_sound(&browser);
}

#[test]
fn a_large_site_has_pages_and_a_search_for_channels() {
    let server = server("");
    let item = |n: u32| json!({"id": n, "channel": format!("c{n}"), "counts": {"like": 100 - n}});
    server.post("/v1/items", (1..=32).map(item).collect()).ok();
    let browser = visit(&server, "boards?board=top");
    browser.click("footer a", "Next");
    browser.expect_all(TITLES, &["31", "32"]);

    browser.fill("[name=channel]", &format!("c20{}", Browser::ENTER));
    browser.expect_all(TITLES, &["20"]);
    browser.fill("[role=search] input", &format!("7{}", Browser::ENTER));
    browser.expect("dialog .notice", "not in this channel");
    assert_sound(&browser);
}

#[test]
fn the_lab_compares_points_at_errors_and_saves() {
    let (server, browser) = forum();
    browser.click("a", "Tune it in the lab");
    browser.expect("#draft", "The same order");

    browser.fill("#formula", "like +\n  boost * view");
    browser.expect("[role=alert]", "line 2, column 3: ");
    browser.expect_all(".editor mark", &["boost"]);
    browser.click("button", "Make boost a param");
    browser.fill("#param-boost", "4");
    browser.expect_all(&format!("#draft {TITLES}"), &["Plain", MARKUP, CHINESE]);
    browser.expect_all("#draft .move", &["▲2", "▼1", "▼1"]);
    browser.expect_all(&format!("#saved {TITLES}"), &[MARKUP, CHINESE, "Plain"]);
    assert_sound(&browser);

    browser.fill("[name=name]", &format!("mine{}", Browser::ENTER));
    browser.expect(".tabs [aria-current=true]", "mine");
    assert_eq!(server.get("/v1/boards/mine").ok()["params"], json!({"boost": 4.0}));
    assert_eq!(ids(&server.get("/v1/boards/mine/items").ok()), ["3", "a/b?c#d", "2"]);

    // A preset whose text is untouched is saved as that preset, with only the params that changed.
    go_to(&browser, "Lab");
    browser.fill("#param-period", "2d");
    browser.fill("[name=name]", "hot");
    browser.click("button:enabled", "Save");
    browser.confirm();
    browser.expect(".tabs [aria-current=true]", "hot");
    let hot = server.get("/v1/boards/hot").ok();
    assert_eq!(
        [&hot["preset"], &hot["params"], &hot["pins"]],
        [&json!("community"), &json!({"period": "2d"}), &json!(true)]
    );
    assert_sound(&browser);
}

#[test]
fn queues_jobs_and_blocklists_can_be_worked() {
    let nobody = Port::reserve();
    let url = format!("http://127.0.0.1:{}/", nobody.number());
    let server = server(&format!(
        "[sinks.hook]\ntype = 'webhook'\nurl = '{url}'\nboard = 'hot'\nsecret = 'whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0'\nevery = '1d'"
    ));
    server.put("/v1/queues/push", json!({"max_attempts": 7})).ok();
    server
        .post(
            "/v1/queues/push/messages",
            json!({"keys": [MARKUP, "b", "c"], "body": MARKUP, "priority": "high"}),
        )
        .ok();
    let lease = server.post("/v1/queues/push/lease", json!({"max": 2})).ok();
    server.post("/v1/queues/push/nack", json!({"lease": lease["lease"], "dead": true})).ok();

    let browser = visit(&server, "queues");
    browser.expect_all(".bars .number", &["0", "1", "0", "0"]);
    browser.expect("td", MARKUP);
    assert_sound(&browser);
    browser.click("td button", "Redrive");
    browser.expect_all(".bars .number", &["0", "2", "0", "0"]);
    browser.click("button", "Redrive all");
    browser.confirm();
    browser.expect_all(".bars .number", &["0", "3", "0", "0"]);
    browser.click("button", "Pause");
    browser.expect("button", "Resume");
    let queue = server.get("/v1/queues/push").ok();
    assert_eq!([&queue["paused"], &queue["max_attempts"]], [&json!(true), &json!(7)]);

    server.post("/v1/items", json!({"id": 1})).ok();
    go_to(&browser, "Jobs");
    browser.click("button", "Run now");
    browser.expect(".job h2", "failing");
    browser.expect(".job [role=alert]", "");
    browser.click("summary", "History");
    browser.expect("td", "request");

    go_to(&browser, "Blocklists");
    browser.fill("[name=ids]", &format!("{MARKUP}\n42"));
    browser.click("button[value=add]", "");
    browser.expect(".tabs a", "actors2 ids");
    assert_eq!(server.get("/v1/blocklists/actors/42").ok()["blocked"], true);
    browser.fill("[name=id]", &format!("{MARKUP}{}", Browser::ENTER));
    browser.expect(".notice", &format!("{MARKUP} is blocked"));
    browser.click("button[value=remove]", "");
    browser.expect(".notice", "is not blocked");
    assert_sound(&browser);
}

#[test]
fn a_key_is_asked_for_and_the_commands_of_empty_pages_fill_them() {
    let server = server("[keys.ops]\nsecret = 'open-sesame'\nscope = 'admin'");
    let browser = visit(&server, "boards");
    browser.fill("[name=key]", &format!("wrong{}", Browser::ENTER));
    browser.expect("[role=alert]", "not known");
    browser.fill("[name=key]", &format!("open-sesame{}", Browser::ENTER));

    let run_snippets = || {
        browser.expect(".snippet", "curl");
        let script = format!(
            "curl() {{ command curl -sSf --noproxy '*' \"$@\"; }}\n{}",
            browser.texts(".snippet pre").join("\n")
        );
        assert!(!script.contains("open-sesame"));
        hotlist_testkit::run(
            std::process::Command::new("sh").args(["-ec", &script]).env("HOTLIST_KEY", "open-sesame"),
        );
    };
    run_snippets();
    browser.expect_all(TITLES, &["My first post"]);
    go_to(&browser, "Queues");
    run_snippets();
    browser.expect(".tabs a", "2 waiting");
    go_to(&browser, "Blocklists");
    run_snippets();
    browser.expect(".tabs a", "actors1 id");
    go_to(&browser, "Connect");
    run_snippets();
    go_to(&browser, "Boards");
    browser.expect(".tabs a", "weekly");

    browser.click("[aria-label='Forget the key']", "");
    browser.expect("[name=key]", "");
    assert_sound(&browser);
}

#[test]
fn the_demo_moves_and_every_page_of_it_fits_a_dark_phone() {
    let mut server = Hotlist::builder(BINARY).args(["--demo"]).start();
    for board in ["hot", "news", "new", "trending", "top"] {
        assert_eq!(ids(&server.get(&format!("/v1/boards/{board}/items")).ok()).len(), 30, "{board}");
    }
    let totals = || {
        [
            server.get("/v1/status").ok()["events"].take(),
            server.get("/v1/queues/push").ok()["totals"]["acked"].take(),
        ]
    };
    let first = totals();
    wait_until("the demo to move", || totals().iter().zip(&first).all(|(now, first)| now != first));

    let browser = visit(&server, "boards");
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
    browser.devtools("Emulation.setDeviceMetricsOverride", phone);
    browser.devtools(
        "Emulation.setEmulatedMedia",
        json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    let last_parts = [".ranking", "#draft", "td", ".empty", ".snippet", ".plot canvas", ".steps"];
    for (page, last_part) in PAGES.into_iter().zip(last_parts) {
        go_to(&browser, page);
        browser.expect(last_part, "");
        let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
        assert_eq!(browser.evaluate(fits, &[]), true, "{page}");
        assert_eq!(browser.texts("[role=alert]"), [""; 0], "{page}");
    }
    let is_dark =
        || browser.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 64", &[]);
    assert_eq!(is_dark(), true);
    browser.click("[aria-label='Switch the theme']", "");
    assert_eq!(is_dark(), false);

    server.stop();
    browser.expect("[role=alert]", "cannot be reached");
    assert_sound(&browser);
}

#[test]
fn the_files_are_served_with_a_strict_policy() {
    let server = server("");
    let index = server.get("/");
    let policy = index.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(server.get("/console/main.js").header("content-type"), Some("text/javascript; charset=utf-8"));
    assert_eq!(server.get("/console/nothing.js").status, 404);
}
