//! Replaying a log of format 1.
//!
//! The sequencer and the items are those of the current engine. The queues and the receipts stay in
//! format 1 until the end, since the old receipts of leases hold messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use hotlist_engine::{self as engine, Idempotency, Items, OpenEntry, Pieces, Sequencer, State};
use hotlist_model::limits::SHARDS;
use hotlist_model::{BlobId, Id, Receipts, Result, Timestamp};
use serde::Deserialize;

use crate::command::{Command, Outcome, Target};
use crate::queues::{self, Action, Lease, Queues};
use crate::shard::Shard;
use crate::snapshot::{Names, Snapshot};
use crate::{damaged, decode, from_json};

/// A state of format 1, on its way to the current one. The default is the empty state.
pub struct Format1 {
    sequencer: Sequencer,
    items: Items,
    /// The shards that are ahead of the replay, each with its index. They use names that the log has
    /// yet to number, so each is converted when the replay reaches it.
    ahead: Vec<(usize, Shard)>,
    old: OldParts,
}

/// What the current engine has no place for.
#[derive(Default)]
struct OldParts {
    names: Names,
    receipts: Receipts,
    queues: Queues,
}

impl Default for Format1 {
    fn default() -> Self {
        let State { sequencer, items, .. } = State::default();
        Self { sequencer, items, ahead: Vec::new(), old: OldParts::default() }
    }
}

impl Format1 {
    /// The state at a checkpoint, whose sections are the snapshot and then the shards.
    pub fn restore(sections: Vec<Pieces>) -> Result<Self> {
        let mut sections = sections.into_iter();
        let snapshot = sections.next().filter(|_| sections.len() == SHARDS);
        let snapshot: Snapshot = decode(snapshot.ok_or_else(|| damaged("a checkpoint lacks some shards"))?)?;
        let (sequencer, names, receipts, queues) = snapshot.upgrade()?;
        let (items, old) = (Items::new(&sequencer, 0..0), OldParts { names, receipts, queues });
        let mut state = Self { sequencer, items, ahead: Vec::new(), old };
        for (index, section) in sections.enumerate() {
            state.ahead.push((index, decode(section)?));
            state.load_reached_shards()?;
        }
        Ok(state)
    }

    /// Applies one entry. Each of the pieces is one encoded command.
    pub fn apply(
        &mut self,
        time: Timestamp,
        seed: u64,
        writes: Vec<(Option<Idempotency>, Vec<Pieces>)>,
    ) -> Result<()> {
        let mut entry = self.sequencer.open(time, seed);
        for (idempotency, commands) in writes {
            self.old.write(&mut entry, seed, idempotency, commands)?;
        }
        self.items.take(entry.close().item_work);
        self.old.receipts.tidy(self.sequencer.stamp().time());
        while self.items.has_due_work() {
            self.items.step(|| false);
        }
        while let Some(merge) = self.sequencer.next_merge() {
            self.sequencer.install(merge.run());
        }
        self.load_reached_shards()
    }

    fn load_reached_shards(&mut self) -> Result<()> {
        let stamp = self.sequencer.stamp();
        for (index, shard) in self.ahead.extract_if(.., |(_, shard)| shard.through <= stamp) {
            self.items.load_shard(index, shard.upgrade(&self.old.names)?)?;
        }
        Ok(())
    }

    /// The state in the current format, and the blobs of the message bodies that it names.
    pub fn finish(self) -> Result<(State, Vec<(BlobId, Bytes)>)> {
        let Self { sequencer, mut items, ahead, old } = self;
        if let Some((index, _)) = ahead.first() {
            return Err(damaged(format_args!("the log ends before the checkpoint of shard {index}")));
        }
        items.finish_pending();

        let (mut leases, mut others) = (Vec::new(), Vec::new());
        for (write, at, outcome) in old.receipts.log.iter() {
            match postcard::from_bytes(outcome).map_err(damaged)? {
                Outcome::Queue(queues::Outcome::Leased(lease)) => leases.push((write, at, lease)),
                other => others.push((write, at, other)),
            }
        }
        let (queues, blobs, ended) = old.queues.upgrade(leases);
        let empty_lease = || Outcome::Queue(queues::Outcome::Leased(Lease::default()));
        others.extend(ended.into_iter().map(|(write, at)| (write, at, empty_lease())));
        others.sort_by_key(|&(_, at, _)| at);
        let mut receipts = Receipts::default();
        others.into_iter().for_each(|(write, at, outcome)| receipts.record(write, &outcome.upgrade(), at));

        let mut stored = sequencer.snapshot().0;
        stored.receipts = receipts.log;
        stored.catalog.queues =
            Arc::new(queues.iter().map(|(name, queue)| (name.into(), queue.settings().clone())).collect());
        Ok((State { sequencer: stored.try_into()?, items, queues }, blobs))
    }
}

impl OldParts {
    /// Only a damaged command is an error. One that was refused when it was first applied is refused
    /// again, and ends its write.
    fn write(
        &mut self,
        entry: &mut OpenEntry,
        seed: u64,
        idempotency: Option<Idempotency>,
        commands: Vec<Pieces>,
    ) -> Result<()> {
        let now = entry.sequencer().stamp().time();
        if idempotency.is_some_and(|write| self.receipts.find::<Outcome>(write, now).is_some()) {
            return Ok(());
        }
        let mut outcome = Outcome::Done;
        for command in commands {
            let Some(next) = self.command(entry, seed, decode(command)?)? else { return Ok(()) };
            outcome = next;
        }
        let is_empty_lease =
            matches!(&outcome, Outcome::Queue(queues::Outcome::Leased(lease)) if lease.token.is_none());
        if let Some(write) = idempotency.filter(|_| !is_empty_lease) {
            self.receipts.record(write, &outcome, now);
        }
        Ok(())
    }

    /// Gives no outcome if the command is refused.
    fn command(&mut self, entry: &mut OpenEntry, seed: u64, command: Command) -> Result<Option<Outcome>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Configured {
            queues: BTreeMap<String, queues::Settings>,
        }
        command.patches().iter().for_each(|patch| self.names.learn(patch));
        let configured =
            if let Command::Configure(json) = &command { from_json(json)? } else { Configured::default() };
        let outcome = match command.upgrade()? {
            Target::Queues(command) => {
                let allowed = is_allowed(&command, entry.sequencer());
                return Ok(allowed.then(|| self.apply_to_queue(&command, entry.sequencer(), seed)).flatten());
            }
            Target::Engine(command) => match entry.write(command.into()) {
                Some(Ok(engine::Outcome::Accepted(rows))) => {
                    Outcome::Accepted { accepted: rows.accepted, blocked: rows.blocked }
                }
                Some(Ok(_)) => Outcome::Done,
                Some(Err(_)) | None => return Ok(None),
            },
        };
        let mut definitions = configured
            .queues
            .into_iter()
            .map(|(queue, settings)| queues::Command { queue, action: Action::Define(settings) });
        let defined =
            definitions.all(|command| self.apply_to_queue(&command, entry.sequencer(), seed).is_some());
        Ok(defined.then_some(outcome))
    }

    fn apply_to_queue(
        &mut self,
        command: &queues::Command,
        sequencer: &Sequencer,
        seed: u64,
    ) -> Option<Outcome> {
        let now = sequencer.stamp().time();
        let blocklist = |name: &str| {
            sequencer.blocklists().get(name).ok().map(|list| move |key: Id| list.contains(key, now))
        };
        self.queues.apply(command, now, seed, blocklist).ok().map(Outcome::Queue)
    }
}

/// A request could not change a queue of the configuration file, or give a queue an unknown blocklist.
fn is_allowed(command: &queues::Command, sequencer: &Sequencer) -> bool {
    let is_in_file = sequencer.catalog().settings().queues.contains_key(&command.queue);
    match &command.action {
        Action::Define(settings) => {
            !is_in_file
                && settings.blocklist.as_ref().is_none_or(|list| sequencer.blocklists().get(list).is_ok())
        }
        Action::Delete => !is_in_file,
        _ => true,
    }
}
