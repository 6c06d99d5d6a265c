//! Changing the settings and the boards.

use hotlist_engine::{BoardSpec, Command, Idempotency, Settings};
use hotlist_model::{Result, limits};

use crate::Node;

impl Node {
    /// Logs the settings that this node was started with, unless they are in force already. No node
    /// logs them again later, so of nodes that disagree, the one that started last has its way.
    pub(crate) async fn configure(&self, settings: Settings) -> Result<()> {
        let current = self.catalog();
        let configured = current.configured(&settings)?;
        limits::check("kinds", configured.kinds().iter().len(), self.limits().kinds)?;
        limits::check("boards in the configuration", settings.boards.len(), self.limits().boards)?;
        for (name, spec) in &settings.boards {
            configured.compile(name, spec, self.limits())?;
        }
        if *current.settings() != settings {
            self.write([Command::Configure(settings.into())], None).await?;
        }
        Ok(())
    }

    /// Saves a board. It takes effect at once, with its windows filled from the history.
    pub async fn put_board(
        &self,
        name: &str,
        spec: BoardSpec,
        idempotency: Option<Idempotency>,
    ) -> Result<()> {
        self.sync().await?;
        let catalog = self.catalog();
        catalog.compile(name, &spec, self.limits())?;
        let boards = catalog.with_board(name, Some(&spec))?.boards().count();
        if catalog.board(name).is_err() {
            limits::check("boards", boards, self.limits().boards)?;
        }
        self.write([Command::Board(name.to_owned(), Some(spec.into()))], idempotency).await.map(drop)
    }

    pub async fn delete_board(&self, name: &str, idempotency: Option<Idempotency>) -> Result<()> {
        self.write([Command::Board(name.to_owned(), None)], idempotency).await.map(drop)
    }
}
