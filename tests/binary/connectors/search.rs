//! The `elasticsearch` sink, beyond what the forum does with it.

use hotlist_testkit::OpenSearch;
use serde_json::json;

use super::{assert_check_fails, attempt, check};
use crate::server;

#[test]
fn an_index_that_leaves_fields_out_of_its_source_is_refused() {
    let search = OpenSearch::start();
    let sink = |index: &str| {
        format!(
            "[sinks.out]\ntype = 'elasticsearch'\nurl = '{}'\nindex = '{index}'\nevery = '1h'\ncolumns = {{ view = 'views' }}",
            search.url()
        )
    };
    let sources = [
        ("posts.v2", json!({"excludes": ["body"]})),
        ("some", json!({"includes": ["views"]})),
        ("none", json!({"enabled": false})),
    ];
    for (index, source) in sources {
        search.put(&format!("/{index}"), json!({"mappings": {"_source": source}})).ok();
        assert_check_fails(&sink(index), "leaves fields out of `_source`");
    }
    search.put("/whole", json!({"mappings": {"_source": {"excludes": []}}})).ok();
    check(&sink("whole")).unwrap();

    search.put("/posts.v2/_alias/posts", json!({})).ok();
    search.put("/posts/_doc/1?refresh=true", json!({"body": "findable", "views": 0})).ok();
    let server = server(&sink("posts"));
    server.post("/v1/events", json!({"item": 1, "kind": "view"})).ok();
    let job = attempt(&server, "out");
    assert!(job["error"].as_str().is_some_and(|error| error.contains("posts.v2")), "{job}");
    search.get("/posts/_refresh").ok();
    assert_eq!(search.get("/posts/_count?q=body:findable").ok()["count"], 1);
}
