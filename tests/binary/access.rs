//! Keys and their scopes, and the guard on a server with none.

use hotlist_testkit::Hotlist;
use serde_json::json;

use crate::{BINARY, assert_refused, server};

#[test]
fn each_scope_allows_its_own_routes_and_those_below() {
    let scopes = ["read", "write", "admin"];
    let config: String = scopes
        .map(|scope| format!("[keys.{scope}]\nscope = '{scope}'\nsecret = '${{PREFIX}}{scope}'\n"))
        .concat();
    let server =
        Hotlist::builder(BINARY).config(&config).env("PREFIX", "s3cret-").env("HOTLIST_LOG", "trace").start();
    let statuses = |key: &str| {
        let client = server.with_header("authorization", key);
        let written = client.post("/v1/items", json!({"id": 1}));
        [client.get("/v1/boards/hot/items"), written, client.put("/v1/boards/b", json!({"preset": "top"}))]
            .map(|reply| reply.status)
    };
    assert_eq!(statuses("Bearer s3cret-read"), [200, 403, 403]);
    assert_eq!(statuses("bearer s3cret-write"), [200, 200, 403]);
    assert_eq!(statuses("Bearer s3cret-admin"), [200, 200, 200]);
    for wrong in ["Bearer s3cret-", "Bearer s3cret-admin2", "Bearer ", "s3cret-admin"] {
        assert_eq!(statuses(wrong), [401; 3], "{wrong}");
    }
    assert_eq!(
        ["/healthz", "/readyz", "/metrics", "/v1/status"].map(|path| server.get(path).status),
        [200, 200, 401, 401]
    );
    assert!(!server.log().contains("s3cret"));
}

#[test]
fn with_no_keys_a_web_page_cannot_use_the_server() {
    let server = server("");
    let post = |header, value: &str| server.with_header(header, value).post("/v1/items", json!({"id": 1}));
    assert_refused(post("host", "forum.example"), 403, &["Host"]);
    assert_refused(post("host", "127.0.0.1.forum.example"), 403, &["Host"]);
    for origin in ["https://forum.example", "null", "http://127.0.0.1:1"] {
        assert_refused(post("origin", origin), 403, &["Origin"]);
    }
    assert_eq!(server.get("/v1/items/1").status, 404);
    post("origin", server.url()).ok();
    post("host", "localhost:7480").ok();
}

#[test]
fn with_no_keys_the_server_does_not_listen_beyond_loopback() {
    let refusal = Hotlist::builder(BINARY).args(["--listen", "0.0.0.0:0"]).try_start().err().unwrap();
    assert!(refusal.contains("[keys.NAME]"), "{refusal}");
}
