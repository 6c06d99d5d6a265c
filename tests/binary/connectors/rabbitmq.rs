use hotlist_testkit::{Proxy, RabbitMq, wait_until};
use serde_json::json;

use super::amqp::Queue;
use super::{VIEW, failure, job, views_reach};
use crate::server;

/// The class and method numbers that begin a `basic.ack`.
const ACK: &str = "\0\x3c\0\x50";

#[test]
fn messages_are_counted_once_and_bad_ones_set_aside() {
    let broker = RabbitMq::start();
    let proxy = Proxy::start(broker.port());
    let mut server = server(&format!(
        "[sources.in]\ntype = 'rabbitmq'\nurl = '{}'\nqueue = 'in'",
        RabbitMq::url_at(proxy.port())
    ));
    server.post("/v1/items", json!({"id": 1})).ok();
    assert!(failure(&server, "in").contains("no queue 'in'"));
    let queue = Queue::declare(broker.url(), "in");
    let named = |ids: std::ops::Range<u32>| ids.map(|id| (Some(id.to_string()), VIEW));

    // They are on disk, but the broker never hears so, and delivers them again.
    proxy.cut_before(ACK);
    queue.publish(named(0..100));
    wait_until("an acknowledgement to be lost", || !proxy.is_armed());
    server.restart();
    queue.publish(named(90..110).chain(named(109..110)));
    queue.publish([(None, &b"\xff\xfe\xfd"[..]), (None, br#"{"item": 1, "kind": "hug"}"#)]);
    // The same id on another body is another message.
    queue.publish([(Some("0".into()), r#"{"item": 1, "kind": "view", "delta": 1000}"#)]);
    assert_eq!(views_reach(&server, 1000), 1110);

    let set_aside = Queue::declare(broker.url(), "in.set-aside");
    wait_until("the bad messages to be set aside", || set_aside.waiting() == 2);
    assert_eq!(set_aside.take().unwrap(), b"\xff\xfe\xfd");
    let job = job(&server, "in");
    assert!(job["set_aside"][0]["reason"].as_str().unwrap().contains("a declared kind"), "{job}");
    assert_eq!(job["state"], "running");

    // Without ids, only a clean stop is sure to double nothing.
    server.stop();
    queue.publish(vec![(None, VIEW); 10_000]);
    server.restart();
    views_reach(&server, 1111);
    assert!(server.stop().success());
    server.restart();
    views_reach(&server, 11_110);
    queue.publish([(None, r#"{"item": 1, "kind": "view", "delta": 100000}"#)]);
    assert_eq!(views_reach(&server, 100_000), 111_110);
}
