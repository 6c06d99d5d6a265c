//! Where the outcome of a write goes.

use hotlist_engine::{Accepted, Outcome};
use hotlist_model::Result;
use tokio::sync::oneshot::Sender;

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
