//! Sources, while hotlist cannot write to its own log.

use std::thread::sleep;
use std::time::{Duration, Instant};

use hotlist_testkit::{Hotlist, MySql, Postgres, Proxy, RabbitMq, Redis, wait_until};
use serde_json::{Value, json};

use super::amqp::{Queue, source};
use super::{VIEW, failure, run, views, views_reach};
use crate::{BINARY, counts};

/// More views than any test sends one by one.
const LAST: u64 = 1_000_000;

fn node(config: &str, database: &str) -> Hotlist {
    Hotlist::builder(BINARY).config(config).args(["--database", database]).start()
}

/// Sends a last message, and gives the views that were counted before it.
fn total(server: &Hotlist, queue: &Queue) -> u64 {
    wait_until("the node to be ready", || server.get("/readyz").status == 200);
    queue.publish([(None, views(LAST))]);
    views_reach(server, LAST) - LAST
}

/// Sends one message and waits for it, which shows that the source has subscribed.
fn first_view(server: &Hotlist, queue: &Queue) {
    queue.publish([(None, VIEW)]);
    wait_until("the first view", || server.get("/v1/items/1").status == 200);
}

#[test]
fn every_source_ends_exact_after_a_minute_without_the_database() {
    let (mut store, mysql, redis, broker) =
        (Postgres::start(), MySql::shared(), Redis::start(), RabbitMq::shared());
    let queue = Queue::declare(broker.url(), "minute");
    mysql.sql("CREATE TABLE minute (id INT PRIMARY KEY, views INT)");
    let config = format!(
        "{}[sources.list]\ntype = 'redis-list'\nurl = '{}'\nkey = 'in'\n\
         [sources.rows]\ntype = 'sql'\nurl = '{}'\nevery = '200ms'\n\
         query = 'SELECT id, views AS `counts.view` FROM minute'",
        source(&broker.url(), "minute"),
        redis.url(),
        mysql.url()
    );
    let server = node(&config, &store.url());
    first_view(&server, &queue);

    let mut rounds = 0;
    let mut produce = || {
        rounds += 1;
        mysql.sql(&format!("INSERT INTO minute VALUES ({}, {rounds})", 100 + rounds));
        redis.command(&[&["RPUSH", "in"], &[r#"{"item": 2, "kind": "view"}"#; 500][..]].concat());
        queue.publish((0..500).map(|n| ((n % 2 == 0).then(|| format!("{rounds}-{n}")), VIEW)));
    };
    std::thread::scope(|scope| {
        let outage = scope.spawn(|| {
            views_reach(&server, 1000);
            store.stop();
            sleep(Duration::from_secs(60));
            store.restart();
        });
        // At full speed into the outage, and then at a pace that leaves the machine to other tests.
        let start = Instant::now();
        while !outage.is_finished() {
            produce();
            sleep((start.elapsed() / 10).min(Duration::from_secs(3)));
        }
    });
    produce();

    assert_eq!(total(&server, &queue), 1 + 500 * rounds);
    wait_until("the list to drain", || redis.command(&["EXISTS", "in", "in:taking"]) == "0");
    assert_eq!(counts(&server, "2")["view"], 500 * rounds);
    run(&server, "rows");
    for round in 1..=rounds {
        assert_eq!(counts(&server, &(100 + round).to_string())["view"], round);
    }
}

#[test]
fn a_short_outage_uses_up_no_deliveries_of_a_quorum_queue() {
    let (mut store, broker) = (Postgres::start(), RabbitMq::shared());
    let queue = Queue::declare(broker.url(), "short");
    let server = node(&source(&broker.url(), "short"), &store.url());
    first_view(&server, &queue);
    store.stop();
    queue.publish(vec![(None, VIEW); 219]);
    sleep(Duration::from_secs(5));
    store.restart();
    assert_eq!(total(&server, &queue), 220);
}

#[test]
fn a_batch_without_ids_counts_once_though_its_write_seemed_to_fail() {
    let (store, broker) = (Postgres::start(), RabbitMq::shared());
    let (queue, proxy) = (Queue::declare(broker.url(), "unsure"), Proxy::start(store.port()));
    let server = node(&source(&broker.url(), "unsure"), &Postgres::url_at(&[proxy.port()]));
    first_view(&server, &queue);
    // Now and then the cut meets another commit than the batch's.
    for round in 1..=3 {
        proxy.refuse_after("COMMIT\0");
        queue.publish(vec![(None, VIEW); 10]);
        failure(&server, "in");
        proxy.resume();
        wait_until("the batch to be counted", || super::job(&server, "in")["state"] == "running");
        views_reach(&server, 1 + 10 * round);
    }
    assert_eq!(total(&server, &queue), 31);
}

#[test]
fn a_batch_that_the_broker_takes_back_is_counted_when_it_comes_again() {
    let (mut store, broker) = (Postgres::start(), RabbitMq::shared());
    let queue = Queue::declare_with(broker.url(), "slow", "quorum", &[("x-consumer-timeout", 8000.into())]);
    let server = node(&source(&broker.url(), "slow"), &store.url());
    first_view(&server, &queue);
    store.stop();
    queue.publish(vec![(None, VIEW); 100]);
    wait_until("the consumer to time out", || queue.consumers() == 0 && queue.waiting() == 100);
    store.restart();
    assert_eq!(total(&server, &queue), 101);
}

#[test]
fn messages_wait_while_the_state_is_full() {
    let broker = RabbitMq::shared();
    let (queue, config) = (Queue::declare(broker.url(), "no-room"), source(&broker.url(), "no-room"));
    let mut server = crate::server(&format!("{config}[limits]\nstate_bytes = 200_000"));
    first_view(&server, &queue);
    server.post("/v1/items", (2..10_000).map(|id| json!({"id": id})).collect::<Value>()).ok();
    wait_until("the state to be full", || server.post("/v1/items", json!({"id": 2})).status == 507);
    // A full state still counts views of its items, so one for a new item goes first.
    queue.publish([(None, r#"{"item": "new", "kind": "view"}"#)].into_iter().chain(vec![(None, VIEW); 100]));
    assert!(failure(&server, "in").contains("state_bytes"));

    // A node that starts with a full state must not subscribe, or every start would use up a delivery.
    server.restart();
    assert!(failure(&server, "in").contains("state_bytes"));
    wait_until("the broker to have every message", || queue.consumers() == 0 && queue.waiting() == 101);
    server.set_config(&config);
    server.restart();
    assert_eq!(total(&server, &queue), 101);
}
