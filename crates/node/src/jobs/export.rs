//! What a run needs in order to write totals and scores somewhere else.

use hotlist_engine::jobs::{Changed, Changes, Export, Scores};
use hotlist_engine::{Command, Stamp};
use hotlist_model::{OwnedId, Result};

use super::Run;

impl Run {
    /// The items of one shard that have changed since an earlier answer, and those in `also`.
    pub async fn changes(
        &self,
        export: &Export,
        shard: usize,
        (stamp, scores): (Stamp, Scores),
        also: Vec<OwnedId>,
    ) -> Result<Changes> {
        let (replica, export, now) = (&self.context().replica, export.clone(), self.context().now());
        replica.barrier().await?;
        replica
            .items_in_background(move |items| items.changes(&export, shard, (stamp, &scores), &also, now))
            .await?
    }

    /// [Confirms](Self::confirm) the run, and logs that it is about to write the totals of `items`.
    pub async fn claim(&self, export: &Export, items: &[&Changed]) -> Result<()> {
        self.log(None, Some(Command::Claim(export.claim(items).into()))).await
    }
}
