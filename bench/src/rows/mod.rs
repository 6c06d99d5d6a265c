//! The rows of the table. To add some, write a file with their `Row`s and a `FAMILY`, and list it here.

mod arrow;
mod cluster;
mod commands;
mod engine;
mod fan_out;
mod first_page;
mod freshness;
mod half_load;
mod items;
mod limits;
mod node;
pub mod queue;
mod queue_memory;
mod rank;
mod reads;
mod row;
mod sinks;
mod sources;
mod stall;
mod state;
mod text;

pub use self::row::{Family, Row, Target, Unit};

/// In the order in which they run and are shown. Rows that need the Arrow rate follow it.
pub static FAMILIES: &[Family] = &[
    arrow::FAMILY,
    text::NDJSON_FAMILY,
    text::SINGLE_FAMILY,
    text::OTHERS_FAMILY,
    items::FAMILY,
    engine::FAMILY,
    node::FAMILY,
    rank::FAMILY,
    commands::FAMILY,
    first_page::FAMILY,
    freshness::FAMILY,
    reads::FAMILY,
    queue::FAMILY,
    fan_out::FAMILY,
    fan_out::JSON_FAMILY,
    queue_memory::BACKOFF_FAMILY,
    queue_memory::BACKLOG_FAMILY,
    queue_memory::BODIES_FAMILY,
    sources::REDIS_FAMILY,
    sources::RABBITMQ_FAMILY,
    sinks::MYSQL_FAMILY,
    sinks::POSTGRES_FAMILY,
    cluster::FAMILY,
    state::FAMILY,
    stall::lists::FAMILY,
    stall::lists::LARGE_FAMILY,
    stall::blocklists::UPLOAD_FAMILY,
    stall::blocklists::PURGE_FAMILY,
    stall::queues::FAMILY,
    limits::FAMILY,
];

pub fn all() -> impl Iterator<Item = &'static Row> {
    FAMILIES.iter().flat_map(|family| family.rows).copied()
}

const EVENTS: Unit = Unit::PerSecond("events");
const ITEMS: Unit = Unit::PerSecond("items");
const MESSAGES: Unit = Unit::PerSecond("messages");
