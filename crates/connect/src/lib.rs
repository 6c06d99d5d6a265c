//! The sources and sinks of hotlist, one module each.
//!
//! [`Connectors::configure`] checks their settings and touches no server. Each then becomes a job of
//! the node, which sees to timers, retries and history.

mod address;
mod database;
mod redis;
mod settings;
mod sink;
mod source;
mod timeout;
mod web;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use hotlist_formats::Mapping;
use hotlist_model::{Code, Error, Result};
use hotlist_node::jobs::{Intake, Job, Run, Timer};
use hotlist_node::{Catalog, Node};

use self::address::Address;
pub use self::settings::{Mistake, Settings};

type Configure = fn(&Settings, &Names) -> Result<Connector, Mistake>;

const SOURCES: &[(&str, Configure)] = &[
    ("rabbitmq", source::rabbitmq::configure),
    ("redis-list", source::redis_list::configure),
    ("sql", source::sql::configure),
];

const SINKS: &[(&str, Configure)] = &[
    ("sql", sink::sql::configure),
    ("elasticsearch", sink::elasticsearch::configure),
    ("redis", sink::redis::configure),
    ("webhook", sink::webhook::configure),
];

/// What the rest of the configuration defines, and so what a connector may name.
pub struct Names<'a> {
    pub catalog: &'a Catalog,
    pub mappings: &'a BTreeMap<String, Arc<Mapping>>,
}

impl Names<'_> {
    fn board(&self, name: String) -> Result<String> {
        self.catalog.board(&name).map(|board| board.name.clone())
    }

    fn mapping(&self, name: String) -> Result<Arc<Mapping>> {
        let undefined = || Error::invalid(format_args!("there is no [mappings.{name}]"));
        self.mappings.get(&name).cloned().ok_or_else(undefined)
    }
}

/// A connector that works in runs.
trait Timed: Send + Sync {
    /// Reaches the server and looks for what the settings name, but changes nothing.
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>>;

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, anyhow::Result<()>>;
}

/// A connector that takes messages as they come.
trait Consumer: Send + Sync {
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>>;

    /// Connects, and goes on until something fails or the node is closing.
    fn consume<'a>(&'a self, intake: &'a Intake) -> BoxFuture<'a, anyhow::Result<()>>;
}

#[derive(Clone)]
enum Connector {
    Timed(Address, Timer, Arc<dyn Timed>),
    Consumer(Address, Arc<dyn Consumer>),
}

/// All the sources and sinks of a configuration.
#[derive(Clone, Default)]
pub struct Connectors(Vec<(Job, Connector)>);

impl Connectors {
    pub fn configure(
        sources: &BTreeMap<String, Settings>,
        sinks: &BTreeMap<String, Settings>,
        names: &Names,
    ) -> Result<Self, Mistake> {
        let mut all = Vec::new();
        for (role, tables, others, types) in
            [("source", sources, sinks, SOURCES), ("sink", sinks, sources, SINKS)]
        {
            for (name, settings) in tables {
                let place = format!("{role}s.{name}");
                let (r#type, connector) =
                    settings.connector(name, types, names).map_err(|mistake| mistake.at(&place))?;
                let (Connector::Timed(address, ..) | Connector::Consumer(address, _)) = &connector;
                // A source and a sink are often named after the same thing.
                let name = if others.contains_key(name) { place } else { name.clone() };
                all.push((Job { name, role, r#type, target: address.to_string() }, connector));
            }
        }
        Ok(Self(all))
    }

    /// Tries each one's server.
    pub async fn check(&self) -> Vec<(&Job, Result<()>)> {
        let checks = self.0.iter().map(async |(job, connector)| {
            let outcome = match connector {
                Connector::Timed(.., timed) => timed.check().await,
                Connector::Consumer(_, consumer) => consumer.check().await,
            };
            (job, outcome.map_err(|error| Code::Unavailable.error(describe(&error))))
        });
        join_all(checks).await
    }

    /// Makes each a job of `node`. A server that is down fails its job, and nothing else.
    pub async fn start(&self, node: &Node) -> Result<()> {
        for (job, connector) in self.0.iter().cloned() {
            match connector {
                Connector::Timed(_, timer, timed) => {
                    let work = move |run: Run| {
                        let timed = timed.clone();
                        async move { timed.run(&run).await.map_err(|error| describe(&error)) }
                    };
                    node.jobs.schedule(job, timer, work).await?;
                }
                Connector::Consumer(_, consumer) => node.jobs.consume(job, move |intake| {
                    let consumer = consumer.clone();
                    async move { consumer.consume(&intake).await.map_err(|error| describe(&error)) }
                }),
            }
        }
        Ok(())
    }
}

/// An error with its causes. Some libraries print a cause as a part of the error, and some do not.
fn describe(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(
        error.to_string(),
        |text, cause| if text.contains(&cause) { text } else { text + ": " + &cause },
    )
}
