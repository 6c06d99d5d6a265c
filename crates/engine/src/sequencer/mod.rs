//! The first state machine that the log passes through.
//!
//! The sequencer holds what is small or shared: the catalog, the blocklists, the jobs, the attribute
//! names and the receipts. It decides each write's outcome, and hands the rest of the work on: to
//! [`Items`](crate::Items) as [`ItemWork`], and to the queues as [`QueueWrite`]s. Only a queue can
//! answer its own writes. No outcome depends on a shard, so no write waits for the item thread.
//!
//! Invariant: the time that an entry takes does not grow with its rows. Whatever is done for each
//! row is done before the log, or by the shards.

mod queue_write;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use hotlist_model::{Code, Duration, Receipts, Result, Timestamp};

pub use self::queue_write::QueueWrite;
pub use self::snapshot::Snapshot;
use crate::blocklist::PreparedChange;
use crate::items::ItemChange;
use crate::jobs::Record;
use crate::names::Attributes;
use crate::{
    ACTORS, AUTHORS, Accepted, Blocklists, Catalog, Command, Entry, Idempotency, ItemWork, Memory, Merge,
    Merged, Outcome, PreparedEvents, PreparedItems, Stamp, Write,
};

/// The authors of this many items in one entry are looked up on the blocklist. Past that, the
/// sequencer assumes that one is blocked, which costs no more than ranking the cached pages again.
const AUTHOR_CHECKS_MAX: usize = 20_000;

#[derive(Debug)]
pub struct Sequencer {
    stamp: Stamp,
    /// The seed of the first entry. It salts fingerprints, so that nobody can make two collide.
    salt: Option<u64>,
    events: u64,
    catalog: Arc<Catalog>,
    blocklists: Blocklists,
    attributes: Attributes,
    receipts: Receipts,
    jobs: BTreeMap<String, Record>,
    /// It is not stored, since it only tells this process's cached pages apart.
    epoch: u64,
}

/// What became of an entry, and what is left to do for it.
pub struct Sequenced {
    /// One for each write. It is `None` where a [`QueueWrite`] will give it.
    pub outcomes: Vec<Option<Result<Outcome>>>,
    /// To be applied in this order.
    pub queue_writes: Vec<QueueWrite>,
    pub item_work: ItemWork,
}

impl Default for Sequencer {
    fn default() -> Self {
        Self {
            stamp: Stamp::MIN,
            salt: None,
            events: 0,
            catalog: Arc::default(),
            blocklists: Blocklists::default(),
            attributes: Attributes::default(),
            receipts: Receipts::default(),
            jobs: BTreeMap::new(),
            epoch: 0,
        }
    }
}

impl Sequencer {
    pub fn apply(&mut self, Entry { time, seed, writes }: Entry) -> Sequenced {
        let mut entry = self.open(time, seed);
        writes.into_iter().for_each(|write| _ = entry.write(write));
        entry.close()
    }

    /// Begins an entry, for a caller that must see the state between its writes.
    pub fn open(&mut self, time: Timestamp, seed: u64) -> OpenEntry<'_> {
        self.salt.get_or_insert(seed);
        let before = self.stamp.time();
        self.stamp = self.stamp.next(time);
        let (now, period, mut changes) = (self.stamp.time(), self.catalog.tidy_period(), Vec::new());
        if now.floor(period) > before.floor(period) {
            self.receipts.tidy(now);
            changes.push(ItemChange::Tidy { turn: (now.0 / Duration::minutes(1).0) as usize });
        }
        let (outcomes, queue_writes) = Default::default();
        OpenEntry { sequencer: self, seed, outcomes, queue_writes, changes, author_checks: 0 }
    }

    /// The stamp of the latest entry.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn blocklists(&self) -> &Blocklists {
        &self.blocklists
    }

    /// Goes up with each change that must show in the very next read, such as hiding an item.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// All events that were ever accepted.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// What the log says of a job, if anything.
    pub fn job(&self, name: &str) -> Option<&Record> {
        self.jobs.get(name)
    }

    /// The answer that a write got before, if it is a repeat. A queue keeps the receipts of its own writes.
    pub fn receipt(&self, write: Idempotency) -> Option<Result<Outcome>> {
        self.receipts.find(write, self.stamp.time())
    }

    /// The sequencer's own parts. The others are zero.
    pub fn memory(&self) -> Memory {
        let taken_ids: usize = self.jobs.values().map(|job| job.taken.memory_bytes()).sum();
        Memory {
            blocklists: self.blocklists.memory_bytes(),
            receipts: self.receipts.memory_bytes() + taken_ids,
            ..Memory::default()
        }
    }

    /// Compaction of a blocklist, if any is worth doing. It changes nothing that can be read.
    pub fn next_merge(&self) -> Option<Merge> {
        self.blocklists.next_merge(self.stamp.time())
    }

    pub fn install(&mut self, merged: Merged) {
        self.blocklists.install(merged);
    }

    /// `changes`, with all that the items read of the sequencer.
    pub(crate) fn item_work(&self, changes: Vec<ItemChange>) -> ItemWork {
        ItemWork {
            stamp: self.stamp,
            salt: self.salt.unwrap_or_default(),
            events: self.events,
            catalog: self.catalog.clone(),
            attributes: self.attributes.clone(),
            blocked_authors: self.blocklists.authors().clone(),
            changes,
        }
    }
}

/// An entry whose writes are being applied.
pub struct OpenEntry<'a> {
    sequencer: &'a mut Sequencer,
    seed: u64,
    outcomes: Vec<Option<Result<Outcome>>>,
    queue_writes: Vec<QueueWrite>,
    changes: Vec<ItemChange>,
    author_checks: usize,
}

impl OpenEntry<'_> {
    pub fn sequencer(&self) -> &Sequencer {
        self.sequencer
    }

    /// Applies the entry's next write, and gives its outcome unless a queue will.
    pub fn write(&mut self, write: Write) -> Option<&Result<Outcome>> {
        let receipt = write.idempotency.and_then(|key| self.sequencer.receipt(key));
        let outcome = receipt.or_else(|| self.first_write(write).transpose());
        self.outcomes.push(outcome);
        self.outcomes.last()?.as_ref()
    }

    pub fn close(self) -> Sequenced {
        let Self { sequencer, outcomes, queue_writes, changes, .. } = self;
        Sequenced { outcomes, queue_writes, item_work: sequencer.item_work(changes) }
    }

    fn first_write(&mut self, Write { idempotency, commands }: Write) -> Result<Option<Outcome>> {
        let mut outcome = Some(Outcome::Done);
        for command in commands {
            outcome = self.command(command, outcome.is_none())?;
        }
        match (&outcome, idempotency) {
            (None, _) => self.leave_answer_to_queue(idempotency),
            (Some(outcome), Some(key)) => self.sequencer.receipts.record(key, outcome, self.now()),
            (Some(_), None) => {}
        }
        Ok(outcome)
    }

    /// Gives no outcome for a command that a queue will answer. `follows_queue` says that the
    /// command before it in the write was such a one.
    fn command(&mut self, command: Command, follows_queue: bool) -> Result<Option<Outcome>> {
        let (now, mut outcome, must_show_at_once) =
            (self.now(), Outcome::Done, self.must_show_at_once(&command));
        match command {
            Command::Events(batch) => outcome = self.events(batch)?,
            Command::Items(batch) => {
                outcome = Outcome::Accepted(Accepted { accepted: batch.patches.len as u64, blocked: 0 });
                self.put(batch, true);
            }
            Command::Patch(patch) => self.put(vec![*patch].into(), false),
            Command::Delete(id) => self.changes.push(ItemChange::Delete(id)),
            Command::Configure(settings) => {
                self.redefine(self.sequencer.catalog.configured(&settings)?);
                self.define_configured_queues();
            }
            Command::Board(name, spec) => {
                self.redefine(self.sequencer.catalog.with_board(&name, spec.as_deref())?)
            }
            Command::Blocklist(change) => self.block(&change),
            Command::Queue(command) => return self.queue_command(*command, follows_queue),
            Command::Job(name, step) => {
                self.sequencer.jobs.entry(name).or_insert_with(|| Record::new(now)).step(&step, now)?
            }
            Command::Import(totals) => self.changes.push(ItemChange::Import(totals)),
            Command::Claim(totals) => self.changes.push(ItemChange::Claim(totals)),
        }
        self.sequencer.epoch += u64::from(must_show_at_once);
        Ok(Some(outcome))
    }

    /// Whether no page that was ranked before `command` may be served after it.
    fn must_show_at_once(&mut self, command: &Command) -> bool {
        match command {
            Command::Items(batch) => batch.hides || self.may_name_blocked_author(batch),
            Command::Patch(_) | Command::Delete(_) => true,
            Command::Configure(_) | Command::Board(..) | Command::Blocklist(_) => true,
            Command::Events(_) | Command::Queue(_) | Command::Job(..) => false,
            Command::Import(_) | Command::Claim(_) => false,
        }
    }

    fn now(&self) -> Timestamp {
        self.sequencer.stamp.time()
    }

    fn events(&mut self, batch: Arc<PreparedEvents>) -> Result<Outcome> {
        let Sequencer { catalog, blocklists, events, .. } = &mut *self.sequencer;
        if batch.last_kind().index() >= catalog.kinds().iter().len() {
            return Err(Code::Damaged.error("a batch of events has a kind that was never declared"));
        }
        // An actor may have been blocked while the batch was on its way to the log. Its votes are
        // then checked again, or one of them could outlive the purge of that actor.
        let recheck =
            Some(blocklists.actors()).filter(|list| list.version != batch.blocklist_version).cloned();
        let accepted = batch.accepted;
        *events = events.saturating_add(accepted.accepted);
        self.changes.push(ItemChange::Events { batch, recheck });
        Ok(Outcome::Accepted(accepted))
    }

    fn may_name_blocked_author(&mut self, batch: &PreparedItems) -> bool {
        let (blocked, now) = (self.sequencer.blocklists.authors(), self.now());
        if !batch.sets_authors || blocked.is_empty() {
            return false;
        }
        self.author_checks += batch.patches.len;
        let mut authors = batch.patches.iter().filter_map(|patch| patch.author.value().flatten());
        self.author_checks > AUTHOR_CHECKS_MAX || authors.any(|author| blocked.contains(author.id(), now))
    }

    fn put(&mut self, batch: PreparedItems, creates: bool) {
        batch.attributes.into_iter().for_each(|name| self.sequencer.attributes.learn(name));
        self.changes.push(ItemChange::Put { patches: batch.patches, creates });
    }

    fn redefine(&mut self, catalog: Catalog) {
        self.sequencer.catalog = Arc::new(catalog);
        self.changes.push(ItemChange::Redefine(self.sequencer.catalog.clone()));
    }

    fn block(&mut self, change: &PreparedChange) {
        self.sequencer.blocklists.change(change, self.now());
        if change.list == AUTHORS {
            self.changes.extend([&change.add, &change.remove].map(|ids| ItemChange::Authors(ids.clone())));
        }
        if change.list == ACTORS && change.purge {
            self.changes.push(ItemChange::Purge(change.add.clone()));
        }
    }
}
