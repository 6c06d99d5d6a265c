//! A state with a clock and a log, as a node would run it.

use hotlist_engine::{
    BlocklistChange, BoardSpec, Command, Entry, Item, ListQuery, Outcome, Page, Pieces, Settings, State,
    Statistics, Write, prepare,
};
use hotlist_model::limits::SHARDS;
use hotlist_model::{BodyId, Duration, Events, Id, ItemPatch, OwnedId, Result, Timestamp};

/// 2026-03-02T09:00:00Z.
pub const START: Timestamp = Timestamp(1_772_442_000_000);

pub struct Driver {
    pub state: State,
    pub now: Timestamp,
    /// The time and the bytes of each command.
    pub log: Vec<(Timestamp, Vec<u8>)>,
    checkpoint: Option<Checkpoint>,
}

struct Checkpoint {
    entries: usize,
    sequencer: Vec<u8>,
    queues: Vec<u8>,
    shards: Vec<Vec<u8>>,
}

impl Driver {
    pub fn new() -> Self {
        Self { state: State::default(), now: START, log: Vec::new(), checkpoint: None }
    }

    pub fn run(&mut self, command: Command) -> Result<Outcome> {
        self.log.push((self.now, postcard::to_stdvec(&command).unwrap()));
        let outcome = self.state.take(Entry { time: self.now, seed: 7, writes: vec![command.into()] });
        // Every other time, a reader interrupts the work that is due.
        let is_wanted = self.log.len().is_multiple_of(2);
        while self.state.items.has_due_work() {
            self.state.items.step(|| is_wanted);
            if is_wanted {
                break;
            }
        }
        outcome.into_iter().next().unwrap()
    }

    pub fn events(&mut self, events: Events) -> Outcome {
        self.run(prepare(
            events,
            self.state.sequencer.catalog().kinds(),
            self.state.sequencer.blocklists(),
            self.now,
        ))
        .unwrap()
    }

    pub fn items(&mut self, patches: Vec<ItemPatch<BodyId>>) {
        self.run(Command::Items(patches.into())).unwrap();
    }

    pub fn configure(&mut self, settings: Settings) {
        self.run(Command::Configure(settings.into())).unwrap();
    }

    pub fn board(&mut self, name: &str, spec: BoardSpec) -> Result<Outcome> {
        self.run(Command::Board(name.into(), Some(spec.into())))
    }

    pub fn block(&mut self, list: &str, id: Id, purge: bool) {
        let change =
            BlocklistChange { list: list.into(), add: [id].into_iter().collect(), purge, ..<_>::default() };
        self.run(change.prepare()).unwrap();
    }

    pub fn list(&mut self, board: &str, query: ListQuery) -> Result<Page> {
        self.state
            .items
            .list(board, &ListQuery { fresh: true, ..query }, self.now)?
            .finish(&mut self.state.items)
    }

    pub fn item(&mut self, id: impl Into<OwnedId>) -> Option<Item> {
        self.state.read(|items| items.find(vec![id.into()])).unwrap().pop()
    }

    /// The size once all that is pending is done.
    pub fn statistics(&mut self) -> Statistics {
        while !self.state.items.catch_up() {}
        self.state.items.statistics()
    }

    /// Moves the clock on, and logs an entry then, as an idle node does.
    pub fn wait(&mut self, span: Duration) {
        self.now = self.now + span;
        self.items(Vec::new());
    }

    /// Takes a checkpoint `shards` further. The state moves on between two calls, as on a node.
    pub fn checkpoint(&mut self, shards: usize) {
        let begin = || {
            let mut sequencer = Vec::new();
            self.state.sequencer.snapshot().write_to(&mut sequencer).unwrap();
            let queues = postcard::to_stdvec(&self.state.queues.snapshot()).unwrap();
            Checkpoint { entries: self.log.len(), sequencer, queues, shards: Vec::new() }
        };
        let mut checkpoint = self.checkpoint.take().unwrap_or_else(begin);
        let indices = (checkpoint.shards.len()..SHARDS).take(shards);
        checkpoint.shards.extend(indices.map(|index| self.state.items.encode_shard(index).bytes));
        self.checkpoint = Some(checkpoint);
    }

    /// Finishes the checkpoint, and loads the state from it and the log.
    pub fn restart(&mut self) {
        self.checkpoint(SHARDS);
        let Checkpoint { entries, sequencer, queues, shards } = self.checkpoint.take().unwrap();
        let mut state =
            State::restore(sequencer.into(), queues.into(), shards.into_iter().map(Pieces::from).collect())
                .unwrap();
        self.replay(&mut state, entries);
        assert_eq!(state.digest(), self.state.digest());
        self.state = state;
    }

    /// Applies the log to another state, all in one turn, from the entry at `from` on.
    pub fn replay(&self, state: &mut State, from: usize) {
        let entry = |(time, bytes): &(Timestamp, Vec<u8>)| Entry {
            time: *time,
            seed: 7,
            writes: vec![Write::from(Pieces::from(bytes.clone()).decode::<Command>().unwrap())],
        };
        state.apply(self.log[from..].iter().map(entry).collect());
    }
}

pub fn ids(page: &Page) -> Vec<String> {
    page.items.iter().map(|row| row.item.id.to_string()).collect()
}
