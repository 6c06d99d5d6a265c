//! Handing the engine the entries that this node did not append, or did not see land.

use std::time::Duration;

use hotlist_model::{Code, Result};
use hotlist_store::Position;
use tokio::time::Instant;

use super::Reply;
use super::reader::Reader;
use crate::Node;

/// How often a node looks for the entries of others, when it has none of its own to append.
const PERIOD: Duration = Duration::from_millis(25);
/// A node that only appends would otherwise never read the database's clock.
const CLOCK_PERIOD: Duration = Duration::from_secs(1);
/// While the store is away, the period doubles up to this many times.
const DOUBLINGS_MAX: u32 = 3;

/// An entry of this node's, with the writers that wait for it to be applied.
pub type Own = (Position, Vec<Reply>);

pub struct Follower {
    node: Node,
    reader: Reader,
    /// When the log was last seen to end, or failed to be.
    looked: Instant,
    clock_read: Instant,
    /// The reads that have failed in a row.
    failures: u32,
}

impl Follower {
    pub fn new(node: Node, reader: Reader) -> Self {
        Self { node, reader, looked: Instant::now(), clock_read: Instant::now(), failures: 0 }
    }

    /// When to look for entries, if there can be any.
    pub fn due_at(&self) -> Option<Instant> {
        let pause = PERIOD * (1 << self.failures.min(DOUBLINGS_MAX));
        (self.failures > 0 || self.node.0.store.is_shared()).then(|| self.looked + pause)
    }

    /// Moves past an entry that this node has appended, if nothing came between and no read is due.
    pub fn step_over(&mut self, entry: &hotlist_store::Entry) -> bool {
        let wants_clock = self.node.0.store.has_clock() && self.clock_read.elapsed() > CLOCK_PERIOD;
        let is_next = self.reader.is_next(entry) && !wants_clock;
        if is_next {
            (self.reader.position, self.looked, self.failures) = (entry.position, Instant::now(), 0);
        }
        is_next
    }

    /// Hands the engine all that is in the log.
    pub async fn follow(&mut self, mut own: Option<Own>) -> Result<()> {
        let began = self.node.now();
        let followed = self.read_to_head(&mut own).await;
        match &followed {
            Ok(()) => self.node.0.health.log_seen(began),
            Err(error) => self.node.0.health.log_lost(error.clone()),
        }
        self.failures = if followed.is_ok() { 0 } else { self.failures.saturating_add(1) };
        self.looked = Instant::now();
        let unknown = "the write may have been applied; send it again with the same Idempotency-Key";
        for reply in own.into_iter().flat_map(|own| own.1) {
            reply.send(Err(Code::Unavailable.error(unknown)));
        }
        followed
    }

    async fn read_to_head(&mut self, own: &mut Option<Own>) -> Result<()> {
        let Node(node) = self.node.clone();
        loop {
            let asked = node.time.ask();
            let Some(run) = self.reader.next().await? else {
                Box::pin(self.reload()).await?;
                continue;
            };
            if let Some(reading) = run.database_time {
                node.time.follow_database(reading, asked);
                self.clock_read = Instant::now();
            }
            node.checkpoints.logged(run.weight);
            node.room.logged(run.weight);
            let weight = run.weight / run.entries.len().max(1) as u64;
            for (position, entry) in run.entries {
                let replies = own.take_if(|own| own.0 == position).map(|own| own.1).unwrap_or_default();
                node.time.reach(entry.time);
                node.engine.apply(position, entry, replies, weight);
            }
            if run.reaches_head {
                return Ok(());
            }
            // Read no further ahead of the engine than one run.
            node.engine.query(|_| ()).await?;
        }
    }

    /// Lists are served from the old state meanwhile.
    async fn reload(&mut self) -> Result<()> {
        let node = &self.node.0;
        let cause = "the log no longer goes on from this node's state, so it is loading that afresh";
        node.health.log_lost(Code::Unavailable.error(cause));
        let mut recovered = super::recover(&node.store).await?;
        recovered.withdraw_damaged_checkpoints().await;
        node.time.reach(recovered.state.stamp().time());
        node.engine.replace(recovered.state, recovered.reader.position);
        node.checkpoints.restart(recovered.progress);
        self.reader = recovered.reader;
        // No write may be prepared against the old definitions once the node takes writes again.
        node.engine.query(|_| ()).await
    }
}
