//! Where the outcome of a write goes.

use hotlist_engine::{Accepted, Outcome};
use hotlist_model::{Code, Result};
use tokio::sync::oneshot::{Receiver, Sender};

pub enum Reply {
    Own(Sender<Result<Outcome>>),
    /// The writers whose events it holds, each with its share of them.
    Shared(Vec<(Sender<Result<Outcome>>, Accepted)>),
}

impl Reply {
    /// A writer may have gone away.
    pub fn send(self, outcome: Result<Outcome>) {
        match self {
            Self::Own(writer) => drop(writer.send(outcome)),
            Self::Shared(writers) => {
                for (writer, share) in writers {
                    writer.send(outcome.clone().map(|_| Outcome::Accepted(share))).ok();
                }
            }
        }
    }
}

/// Waits for the outcome of a write. Its reply is dropped if the entry was appended and could not be followed.
pub async fn outcome(answer: Receiver<Result<Outcome>>) -> Result<Outcome> {
    let unknown = "the write may have been applied; send it again with the same Idempotency-Key";
    answer.await.unwrap_or_else(|_| Err(Code::Unavailable.error(unknown)))
}
