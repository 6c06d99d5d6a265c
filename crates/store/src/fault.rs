//! A store that fails on request, for simulations. All but the failures is the real thing.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hotlist_model::{Code, Result};

use crate::pool::{Backend, Connector};
use crate::{Store, sqlite};

/// What befalls one statement. Any failure also loses the open transaction.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It runs, late.
    Stall(Duration),
    /// It does not run.
    Refuse(Code),
    /// It runs, and the answer is lost. If it was a commit, that is now in doubt.
    LoseAnswer,
}

/// Asked before every statement.
pub type Faults = Arc<dyn Fn() -> Option<Fault> + Send + Sync>;

impl Store {
    /// Opens a directory. If `shared`, other such stores may use it too, as if it were PostgreSQL.
    pub async fn open_faulty(path: &Path, shared: bool, faults: Faults) -> Result<Store> {
        let backend = match shared {
            true => Backend::File(sqlite::options(path).create_if_missing(true).into()),
            false => Backend::Directory(sqlite::Directory::lock(path)?),
        };
        Self::start(Connector { backend: backend.into(), faults: Some(faults) }).await
    }
}

pub(crate) async fn inflict<T>(
    faults: Option<&Faults>,
    statement: impl Future<Output = Result<T>>,
) -> Result<T> {
    match faults.and_then(|faults| faults()) {
        None => {}
        Some(Fault::Stall(time)) => tokio::time::sleep(time).await,
        Some(Fault::Refuse(code)) => return Err(code.error("a simulated failure")),
        Some(Fault::LoseAnswer) => {
            statement.await?;
            return Err(Code::Unavailable.error("a simulated loss of the answer"));
        }
    }
    statement.await
}
