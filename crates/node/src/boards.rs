//! Changing the boards.

use hotlist_engine::{BoardSpec, Command, Idempotency};
use hotlist_model::{Result, limits};

use crate::Node;

impl Node {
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
