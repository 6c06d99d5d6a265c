//! `examples/news`.

use hotlist_testkit::{Client, Hotlist, MySql, Port, Postgres, RabbitMq, Redis, wait_until};
use serde_json::json;

use super::amqp::Queue;
use super::{Database, job, run};
use crate::{BINARY, ids};

const CONFIG: &str = include_str!("../../../examples/news/hotlist.toml");
const SCHEMA: &str = include_str!("../../../examples/news/schema.sql");
const TYPES: [&str; 4] = ["VIEWS", "LIKES", "COMMENT", "COLLECTION"];
const TOTALS: &str = "SELECT views, likes, comments, collections FROM article WHERE id >= 100 ORDER BY id";
const ARTICLES: usize = 80;

/// The app, which knows what its totals must come to.
struct App {
    random: fastrand::Rng,
    totals: Vec<[i64; 4]>,
}

impl App {
    /// Makes the example's table, and adds articles to channels 8 and 9 that have totals already.
    fn new(database: &dyn Database) -> Self {
        let row = |n| {
            format!(
                "({}, 'Story', {}, 1, 'published', NOW() - INTERVAL '1' DAY, {n}, 500, 0, 0)",
                100 + n,
                8 + n % 2
            )
        };
        let rows: Vec<_> = (0..ARTICLES).map(row).collect();
        database.sql(&format!("{SCHEMA} INSERT INTO article VALUES {}", rows.join(",")));
        Self {
            random: fastrand::Rng::with_seed(5),
            totals: (0..ARTICLES as i64).map(|n| [n, 500, 0, 0]).collect(),
        }
    }

    fn messages(&mut self, count: usize) -> Vec<String> {
        let message = |_| {
            let (article, kind) = (self.random.usize(..ARTICLES), self.random.usize(..4));
            let add = if kind == 1 && self.random.bool() { -1 } else { 1 };
            self.totals[article][kind] += add;
            json!({"articleId": 100 + article, "type": TYPES[kind], "add": add}).to_string()
        };
        (0..count).map(message).collect()
    }

    fn push(&mut self, redis: &Redis, count: usize) {
        let messages = self.messages(count);
        let words = ["RPUSH", "article:behaviour"].into_iter().chain(messages.iter().map(String::as_str));
        redis.command(&words.collect::<Vec<_>>());
    }

    fn table(&self) -> String {
        self.totals.iter().map(|row| row.map(|n| n.to_string()).join("|")).collect::<Vec<_>>().join("\n")
    }
}

/// The sink is sped up, so that the faults find it at work.
fn start(database: &dyn Database, redis: &Redis, rabbitmq: &str) -> Hotlist {
    assert!(CONFIG.contains("every = \"10s\""));
    let builder = Hotlist::builder(BINARY).config(&CONFIG.replace("\"10s\"", "\"50ms\""));
    builder
        .env("MYSQL_URL", &database.url())
        .env("REDIS_URL", &redis.url())
        .env("RABBITMQ_URL", rabbitmq)
        .start()
}

fn durable_redis() -> Redis {
    Redis::start_with(&["--appendonly", "yes", "--appendfsync", "always"])
}

fn is_drained(redis: &Redis) -> bool {
    redis.command(&["EXISTS", "article:behaviour", "article:behaviour:taking"]) == "0"
}

fn check_lists(server: &Client, database: &dyn Database) {
    let page = |query: &str| server.get(&format!("/v1/boards/news/items?fresh=true&limit=100{query}")).ok();
    assert_eq!([ids(&page("")).len(), ids(&page("&channel=8")).len()], [30, 30]);
    assert_eq!(ids(&page("&channel=1")), ["1", "2"], "the old article and the draft are not loaded");
    assert_eq!(ids(&page("&channel=2")), ["3"], "the withdrawn article is hidden");
    assert_eq!(page("&channel=2")["items"][0]["score"], 620.0);
    database.sql("UPDATE article SET state = 'withdrawn' WHERE id = 1");
    run(server, "articles");
    assert_eq!(ids(&page("&channel=1")), ["2"]);
}

#[test]
fn the_totals_end_exact_though_hotlist_and_every_server_are_killed_in_mid_flow() {
    let (mut mysql, mut redis, mut broker) = (MySql::start(), durable_redis(), RabbitMq::start());
    let (mut app, queue) = (App::new(&mysql), Queue::declare(broker.url(), "article.behaviour"));
    // Events are waiting before the first load, and one is for an article that is never loaded.
    app.push(&redis, 1000);
    redis.command(&["RPUSH", "article:behaviour", r#"{"articleId": 5, "type": "VIEWS", "add": 1}"#, "{"]);
    let mut server = start(&mysql, &redis, &broker.url());

    for round in 0..7 {
        let messages = app.messages(2000).into_iter().enumerate();
        queue.publish(messages.map(|(n, body)| (Some(format!("{round}-{n}")), body)));
        app.push(&redis, 4000);
        match round {
            1 => mysql.restart(),
            3 => redis.restart(),
            5 => broker.restart(),
            _ => server.restart(),
        }
    }
    // The broker may yet deliver again what was counted. This message comes after all of that.
    queue.publish([(None, r#"{"articleId": 2, "type": "COMMENT", "add": 1}"#)]);
    wait_until("the queue to drain", || mysql.sql("SELECT comments FROM article WHERE id = 2") == "3");
    wait_until("the list to drain", || is_drained(&redis));
    // A load that the restarts made fail may still be waiting for its retry.
    for name in ["articles", "counts"] {
        run(&server, name);
    }
    assert_eq!(mysql.sql(TOTALS), app.table());
    assert_eq!(mysql.sql("SELECT views FROM article WHERE id = 5"), "7000");
    assert_eq!(job(&server, "counts")["set_aside"][0]["content"], "5");
    check_lists(&server, &mysql);
}

#[test]
fn it_runs_on_postgres_too_and_without_its_broker() {
    let (mut postgres, redis, closed) = (Postgres::start(), durable_redis(), Port::reserve());
    let mut app = App::new(&postgres);
    let mut server = start(&postgres, &redis, &RabbitMq::url_at(closed.number()));
    for round in 0..4 {
        app.push(&redis, 4000);
        if round % 2 == 0 { postgres.restart() } else { server.restart() }
    }
    wait_until("the list to drain", || is_drained(&redis));
    for name in ["articles", "counts"] {
        run(&server, name);
    }
    assert_eq!(postgres.sql(TOTALS), app.table());
    check_lists(&server, &postgres);
}
