use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use serde_json::{Value, json};

use super::receiver::{Post, Receiver};
use super::{failure, run};
use crate::server;

const KEY: &[u8] = b"a key of more than 24 bytes";

/// Checks the signature, and gives the ids that entered and left.
fn read(post: &Post) -> Value {
    let signed =
        format!("{}.{}.{}", post.headers["webhook-id"], post.headers["webhook-timestamp"], post.body);
    let signature = BASE64.decode(post.headers["webhook-signature"].strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes(), &signature).unwrap();
    let data = &serde_json::from_str::<Value>(&post.body).unwrap()["data"];
    json!([
        data["entered"].as_array().unwrap().iter().map(|row| &row["id"]).collect::<Vec<_>>(),
        data["left"]
    ])
}

#[test]
fn each_change_of_the_page_is_posted_in_order_until_it_is_taken() {
    let receiver = Receiver::start(None);
    let mut server = server(&format!(
        "[boards.best]\npreset = 'top'\nsize = 2\n[sinks.hook]\ntype = 'webhook'\nboard = 'best'\nevery = '1h'\n\
         url = 'http://127.0.0.1:{}/hunter2'\nsecret = 'whsec_{}'",
        receiver.port,
        BASE64.encode(KEY)
    ));
    let post = |server: &hotlist_testkit::Client, id, likes| {
        server.post("/v1/items", json!({"id": id, "counts": {"like": likes}})).ok();
    };
    post(&server, 1, 10);
    post(&server, 2, 20);
    run(&server, "hook");
    assert_eq!(read(&receiver.next()), json!([["2", "1"], []]));
    post(&server, 1, 30);
    assert_eq!(run(&server, "hook"), [0; 3], "only the order has changed");

    receiver.answer_with(302);
    post(&server, 3, 40);
    super::attempt(&server, "hook");
    assert!(failure(&server, "hook").contains("302"));
    assert!(!(server.get("/v1/jobs").text + &server.log()).contains("hunter2"));
    let refused = receiver.next();
    assert_eq!(read(&refused), json!([["3"], ["2"]]));

    post(&server, 4, 50);
    server.kill();
    receiver.answer_with(204);
    server.restart();
    let mut repeats = 0;
    let next = loop {
        match receiver.next() {
            post if post.headers["webhook-id"] == refused.headers["webhook-id"] => {
                assert_eq!(post.body, refused.body)
            }
            post => break post,
        }
        repeats += 1;
    };
    assert!(repeats > 0);
    assert_eq!(read(&next), json!([["4"], ["1"]]));
}
