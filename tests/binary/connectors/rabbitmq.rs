use hotlist_testkit::{Proxy, RabbitMq, wait_for, wait_until};
use lapin::types::AMQPValue;
use serde_json::json;

use super::amqp::{Queue, source};
use super::{VIEW, assert_check_fails, check, failure, job, views, views_reach};
use crate::server;

/// The class and method numbers that begin a `basic.ack`.
const ACK: &str = "\0\x3c\0\x50";

#[test]
fn messages_are_counted_once_and_bad_ones_set_aside() {
    let broker = RabbitMq::shared();
    let proxy = Proxy::start(broker.port());
    let mut server = server(&source(&RabbitMq::url_at(proxy.port()), "in"));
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
    queue.publish([(Some("bad".into()), &b"\xff\xfe\xfd"[..]), (None, br#"{"item": 1, "kind": "hug"}"#)]);
    // The same id on another body is another message.
    queue.publish([(Some("0".into()), r#"{"item": 1, "kind": "view", "delta": 1000}"#)]);
    assert_eq!(views_reach(&server, 1000), 1110);

    wait_until("hotlist to make the queue", || {
        broker.control(&["list_queues", "name"]).lines().any(|name| name == "in.set-aside")
    });
    let set_aside = Queue::existing(broker.url(), "in.set-aside");
    wait_until("the bad messages to be set aside", || set_aside.waiting() == 2);
    assert_eq!(set_aside.take().unwrap(), (Some("bad".into()), b"\xff\xfe\xfd".into()));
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

#[test]
fn a_memory_alarm_holds_up_only_the_bad_message() {
    let broker = RabbitMq::start();
    let [queue, set_aside] = ["in", "in.set-aside"].map(|name| Queue::declare(broker.url(), name));
    queue.publish([(None, "bad")].into_iter().chain(vec![(None, VIEW); 100]));
    broker.control(&["set_vm_memory_high_watermark", "absolute", "1"]);
    wait_until("the alarm", || broker.control(&["eval", "rabbit_alarm:get_alarms()."]).contains("memory"));

    let server = server(&source(&broker.url(), "in"));
    assert!(failure(&server, "in").contains("alarm"));
    let unacknowledged =
        || broker.control(&["list_channels", "--no-table-headers", "messages_unacknowledged"]);
    wait_until("the good messages to be acknowledged", || unacknowledged().lines().any(|count| count == "1"));
    assert_eq!(views_reach(&server, 100), 100);

    broker.control(&["set_vm_memory_high_watermark", "0.6"]);
    wait_until("the job to recover", || job(&server, "in")["state"] == "running");
    queue.publish([(None, views(1000))]);
    assert_eq!((views_reach(&server, 1000), set_aside.waiting()), (1100, 1));
}

#[test]
fn bad_messages_reach_a_set_aside_queue_of_any_type() {
    let broker = RabbitMq::shared();
    let [queue, set_aside] = ["typed", "typed.set-aside"].map(|name| Queue::declare(broker.url(), name));
    queue.publish((0..150).map(|n| (None, format!("bad {n}"))));
    let mut server = server(&source(&broker.url(), "typed"));
    wait_until("every bad message to be set aside", || set_aside.waiting() == 150);
    // Those are acknowledged before one more is copied.
    queue.publish([(None, "last")]);
    wait_until("the last to be set aside", || set_aside.waiting() == 151);
    assert!(server.stop().success());
    wait_until("the subscription to end", || queue.consumers() == 0);
    assert!(queue.waiting() <= 1);
}

#[test]
fn a_bad_message_that_cannot_be_copied_stays_in_its_queue() {
    let broker = RabbitMq::shared();
    let queue = Queue::declare(broker.url(), "full");
    let limit = [("x-max-length", 1.into()), ("x-overflow", AMQPValue::LongString("reject-publish".into()))];
    let set_aside = Queue::declare_with(broker.url(), "full.set-aside", "classic", &limit);
    let mut server = server(&source(&broker.url(), "full"));
    queue.publish([(None, "first"), (None, "second"), (None, VIEW)]);
    assert!(failure(&server, "in").contains("the queue is full"));
    // The acknowledgement of a later message must not cover it.
    queue.publish([(None, VIEW)]);
    assert_eq!(views_reach(&server, 2), 2);
    assert!(server.stop().success());
    wait_until("the broker to take it back", || queue.waiting() == 1);

    server.restart();
    for body in ["first", "second"] {
        assert_eq!(wait_for("a copy", || set_aside.take()).1, body.as_bytes());
    }
}

#[test]
fn a_stream_is_refused() {
    let broker = RabbitMq::shared();
    Queue::declare_with(broker.url(), "log", "stream", &[]);
    let config = source(&broker.url(), "log");
    assert_check_fails(&config, r#""log" is a stream"#);
    assert!(failure(&server(&config), "in").contains("is a stream"));
}

#[test]
fn a_user_who_could_not_keep_a_bad_message_is_refused() {
    let broker = RabbitMq::shared();
    let queue = Queue::declare(broker.url(), "guarded");
    queue.publish([(None, VIEW)]);
    broker.control(&["add_user", "ann", "secret"]);
    let config = source(&broker.url().replace("guest:guest", "ann:secret"), "guarded");
    let permit = |configure, write| broker.control(&["set_permissions", "ann", configure, write, "^guarded"]);
    permit("^$", "^amq.default$");
    assert_check_fails(&config, "configure access to queue 'guarded.set-aside'");
    permit("^guarded.set-aside$", "^$");
    assert_check_fails(&config, "write access to exchange 'amq.default'");
    permit("^guarded.set-aside$", "^amq.default$");
    check(&config).unwrap();
    assert!(
        !broker.control(&["list_queues", "name"]).contains("guarded.set-aside"),
        "a check changes nothing"
    );
    assert_eq!(queue.waiting(), 1);
}

#[test]
fn a_message_that_breaks_the_connection_takes_no_others_with_it() {
    let broker = RabbitMq::shared();
    let (queue, proxy) = (Queue::declare(broker.url(), "binary"), Proxy::start(broker.port()));
    proxy.garble("raw bytes");
    Queue::existing(RabbitMq::url_at(proxy.port()), "binary").publish([(Some("raw bytes".into()), VIEW)]);
    queue.publish(vec![(None, VIEW); 50]);
    let server = server(&source(&broker.url(), "binary"));
    assert!(failure(&server, "in").contains("not UTF-8"));
    // A source that tried again would use up the 20 deliveries in this time.
    std::thread::sleep(std::time::Duration::from_secs(4));
    wait_until("the broker to have every message", || queue.waiting() == 51);
    assert_eq!(job(&server, "in")["failures"], 1);
}
