//! Saving and deleting boards.

use std::sync::Arc;

use hotlist_engine::{BoardSpec, Command, Idempotency};
use hotlist_model::{Limits, Result, limits};

use crate::replica::Replica;
use crate::writer::Writer;

pub struct BoardService {
    pub(crate) writer: Writer,
    pub(crate) replica: Replica,
    pub(crate) limits: Arc<Limits>,
}

impl BoardService {
    /// Saves a board. It takes effect at once, with its windows filled from the history.
    pub async fn put(&self, name: &str, spec: BoardSpec, idempotency: Option<Idempotency>) -> Result<()> {
        self.replica.sync().await?;
        let catalog = self.replica.catalog();
        catalog.compile(name, &spec, &self.limits)?;
        let boards = catalog.with_board(name, Some(&spec))?.boards().count();
        if catalog.board(name).is_err() {
            limits::check("boards", boards, self.limits.boards)?;
        }
        self.writer.write([Command::Board(name.to_owned(), Some(spec.into()))], idempotency).await.map(drop)
    }

    pub async fn delete(&self, name: &str, idempotency: Option<Idempotency>) -> Result<()> {
        self.writer.write([Command::Board(name.to_owned(), None)], idempotency).await.map(drop)
    }
}
