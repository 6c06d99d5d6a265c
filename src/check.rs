//! `hotlist check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use hotlist_node::Location;

use crate::config::Config;
use crate::output;
use crate::serve::Storage;

/// Check a configuration against the data, and try each of its connections. Nothing is changed
#[derive(clap::Args)]
pub struct Check {
    /// The configuration file
    #[arg(long, env = "HOTLIST_CONFIG", value_name = "FILE", required_unless_present_any = ["data", "database", "redis"])]
    config: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
    /// The Redis that `serve` will be given
    #[arg(long, env = "HOTLIST_REDIS", hide_env_values = true, value_name = "URL")]
    redis: Option<String>,
    /// Check only the file, and connect to nothing
    #[arg(long)]
    offline: bool,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let config = Config::load(self.config.as_deref())?;
        let mut outcomes: Vec<_> =
            self.config.iter().map(|path| (path.display().to_string(), Ok(()))).collect();
        if !self.offline {
            outcomes.extend(tokio::runtime::Runtime::new()?.block_on(self.connect(&config)));
        }
        let lines = outcomes.iter().map(|(name, outcome)| match outcome {
            Ok(()) => output::one_line(&format!("ok      {name}")),
            Err(error) => output::one_line(&format!("FAILED  {name}: {error}")),
        });
        let printed = output::print(lines.collect::<Vec<_>>().join("\n"));
        let failures = outcomes.iter().filter(|(_, outcome)| outcome.is_err()).count();
        ensure!(failures == 0, "{failures} of {} checks failed", outcomes.len());
        printed
    }

    async fn connect(&self, config: &Config) -> Vec<(String, hotlist_model::Result<()>)> {
        let mut outcomes = Vec::new();
        if self.storage.is_given() {
            let options = config.node_options(self.storage.clone().location());
            let sort = if matches!(options.location, Location::Url(_)) { "database" } else { "data" };
            // A first start makes the directory, but this may also be a mistyped path.
            let is_new = matches!(&options.location, Location::Directory(path) if !path.exists());
            let name =
                format!("{sort} {}{}", options.location, if is_new { " (does not exist yet)" } else { "" });
            outcomes.push((name, hotlist_node::check_start(&options).await));
        }
        if let Some(urls) = &self.redis {
            outcomes.push(("cache in Redis".into(), hotlist_node::probe_redis(urls).await));
        }
        for (job, outcome) in config.connectors.check().await {
            outcomes.push((format!("{} {} ({} at {})", job.role, job.name, job.r#type, job.target), outcome));
        }
        outcomes
    }
}
