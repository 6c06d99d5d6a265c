//! Definitions: the settings, the kinds, the boards and the queues.

mod board;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use hotlist_model::{Code, Counting, Duration, Error, Kinds, Limits, Result, Zone, limits};
use serde::{Deserialize, Serialize};

pub use self::board::{Board, BoardSpec};
use crate::stored;

/// The part of the configuration file that the state depends on. It enters through the log, so
/// that every node, and every replay, reads the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub timezone: Option<Zone>,
    /// Lists an id as soon as it has an event, without waiting for the item to be sent.
    pub auto_create: bool,
    /// Drops the items that were published longer ago than this, and the unsent ids with no event since then.
    pub retention: Option<Duration>,
    pub kinds: BTreeMap<String, Counting>,
    pub boards: BTreeMap<String, BoardSpec>,
    pub queues: BTreeMap<String, hotlist_queue::Settings>,
    /// Whether requests need a key. The keys themselves are never logged.
    pub has_keys: bool,
}

/// Where a board was defined.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Default,
    Api,
    File,
}

/// All definitions. It never changes: a command makes a new one.
#[derive(Clone, Debug)]
pub struct Catalog {
    definitions: Definitions,
    boards: BTreeMap<String, (Arc<Board>, Origin)>,
}

#[derive(Clone, Debug, Default)]
struct Definitions {
    settings: Arc<Settings>,
    kinds: Kinds,
    /// What `PUT` saved, and with `None` the default boards that were deleted.
    saved: BTreeMap<String, Option<BoardSpec>>,
    /// Those of the file too. A queue that the file no longer names stays, with its messages.
    queues: Arc<BTreeMap<String, hotlist_queue::Settings>>,
}

impl TryFrom<stored::Catalog> for Catalog {
    type Error = Error;

    fn try_from(stored::Catalog { settings, kinds, boards, queues }: stored::Catalog) -> Result<Self> {
        Definitions { settings: settings.into(), kinds, saved: boards, queues }.try_into()
    }
}

impl Default for Catalog {
    fn default() -> Self {
        Definitions::default().try_into().expect("the default boards compile")
    }
}

impl TryFrom<Definitions> for Catalog {
    type Error = Error;

    fn try_from(definitions: Definitions) -> Result<Self> {
        let Definitions { settings, kinds, saved, .. } = &definitions;
        let defaults = BoardSpec::defaults();
        // Of two definitions of one name, the later stands.
        let specs: BTreeMap<_, _> =
            (defaults.iter().map(|(name, spec)| (*name, (Some(spec), Origin::Default))))
                .chain(saved.iter().map(|(name, spec)| (name.as_str(), (spec.as_ref(), Origin::Api))))
                .chain(settings.boards.iter().map(|(name, spec)| (name.as_str(), (Some(spec), Origin::File))))
                .collect();
        // Limits were checked before the log, and may have been lowered since.
        let limits = Limits { formula_bytes: u64::MAX, formula_depth: u64::MAX, ..Limits::default() };
        let mut boards = BTreeMap::new();
        for (name, (spec, origin)) in specs {
            let Some(spec) = spec else { continue };
            let board = Board::compile(name, spec, kinds, settings.timezone.as_ref(), &limits)?;
            boards.insert(name.to_owned(), (Arc::new(board), origin));
        }
        Ok(Self { definitions, boards })
    }
}

impl Catalog {
    pub fn settings(&self) -> &Settings {
        &self.definitions.settings
    }

    pub fn kinds(&self) -> &Kinds {
        &self.definitions.kinds
    }

    /// The zone in which to read a time that has none, if one is set.
    pub fn timezone(&self) -> Option<&Zone> {
        self.settings().timezone.as_ref()
    }

    /// The zone in which days begin.
    pub fn zone(&self) -> &Zone {
        static UTC: LazyLock<Zone> = LazyLock::new(Zone::default);
        self.timezone().unwrap_or(&UTC)
    }

    pub fn boards(&self) -> impl Iterator<Item = (&Arc<Board>, Origin)> {
        self.boards.values().map(|(board, origin)| (board, *origin))
    }

    pub fn board(&self, name: &str) -> Result<&Arc<Board>> {
        self.boards.get(name).map(|(board, _)| board).ok_or_else(|| {
            let known: Vec<_> = self.boards.keys().map(String::as_str).collect();
            Code::NotFound
                .error(format_args!("there is no board {name:?}; the boards are {}", known.join(", ")))
        })
    }

    /// In the order of their names.
    pub fn queues(&self) -> impl ExactSizeIterator<Item = (&str, &hotlist_queue::Settings)> {
        self.definitions.queues.iter().map(|(name, settings)| (name.as_str(), settings))
    }

    pub fn queue(&self, name: &str) -> Result<&hotlist_queue::Settings> {
        self.definitions.queues.get(name).ok_or_else(|| hotlist_queue::unknown_queue(name))
    }

    pub fn origin(&self, board: &str) -> Origin {
        self.boards.get(board).map_or(Origin::Api, |&(_, origin)| origin)
    }

    /// Compiles a board against these definitions, without saving it.
    pub fn compile(&self, name: &str, spec: &BoardSpec, limits: &Limits) -> Result<Arc<Board>> {
        Board::compile(name, spec, self.kinds(), self.timezone(), limits).map(Arc::new)
    }

    /// `first` and the boards that continue it.
    pub(crate) fn chain(&self, first: &Arc<Board>) -> Result<Vec<Arc<Board>>> {
        let mut chain = vec![first.clone()];
        while let Some(name) = &chain[chain.len() - 1].spec.then {
            let place = || format!("board {:?}, then", chain[chain.len() - 1].name);
            let next = self.board(name).map_err(|error| Error::invalid(error).at(place()))?;
            if chain.iter().any(|board| Arc::ptr_eq(board, next)) {
                let names: Vec<_> = chain.iter().map(|board| board.name.as_str()).collect();
                return Err(Error::invalid(format!(
                    "{}: a cycle, {} -> {name}",
                    place(),
                    names.join(" -> ")
                )));
            }
            chain.push(next.clone());
        }
        Ok(chain)
    }

    /// These definitions with other settings.
    pub fn configured(&self, settings: &Settings) -> Result<Self> {
        let mut definitions = Definitions { settings: settings.clone().into(), ..self.definitions.clone() };
        let defaults = Kinds::default();
        for kind in defaults.iter() {
            definitions.kinds.declare(defaults.name(kind), defaults.counting(kind))?;
        }
        for (name, queue) in &settings.queues {
            limits::check_name(name)
                .and_then(|()| queue.check())
                .map_err(|e| e.at(format!("queue {name:?}")))?;
            Arc::make_mut(&mut definitions.queues).insert(name.clone(), queue.clone());
        }
        for (name, &counting) in &settings.kinds {
            if matches!(counting, Counting::OncePer(period) if period <= Duration::ZERO) {
                return Err(Error::invalid(format!("kind {name:?}: expected a `once_per` above 0")));
            }
            let declared = limits::check_name(name).and_then(|()| hotlist_formula::check_name(name));
            declared
                .and_then(|()| definitions.kinds.declare(name, counting))
                .map_err(|e| e.at(format!("kind {name:?}")))?;
        }
        Self::checked(definitions)
    }

    /// These definitions with one board saved, or deleted.
    pub fn with_board(&self, name: &str, spec: Option<&BoardSpec>) -> Result<Self> {
        if self.settings().boards.contains_key(name) {
            return Err(
                Code::Conflict.error(format_args!("board {name:?} is defined in the configuration file"))
            );
        }
        let mut definitions = self.definitions.clone();
        definitions.saved.insert(name.to_owned(), spec.cloned());
        if spec.is_none() {
            self.board(name)?;
            if let Some((user, _)) = self.boards().find(|(board, _)| board.spec.then.as_deref() == Some(name))
            {
                let message =
                    format!("board {:?} continues with {name:?}: change its `then` first", user.name);
                return Err(Code::Conflict.error(message));
            }
            if BoardSpec::defaults().iter().all(|(default, _)| *default != name) {
                definitions.saved.remove(name);
            }
        }
        Self::checked(definitions)
    }

    /// These definitions with one queue defined, or deleted. The boards stay the very same, so their scores do too.
    pub(crate) fn with_queue(&self, name: &str, settings: Option<&hotlist_queue::Settings>) -> Result<Self> {
        let mut catalog = self.clone();
        let queues = Arc::make_mut(&mut catalog.definitions.queues);
        match settings {
            Some(settings) => settings.check().map(|()| queues.insert(name.to_owned(), settings.clone()))?,
            None => self.queue(name).map(|_| queues.remove(name))?,
        };
        Ok(catalog)
    }

    pub(crate) fn to_stored(&self) -> stored::Catalog {
        let Definitions { settings, kinds, saved, queues } = self.definitions.clone();
        stored::Catalog { settings: Box::new((*settings).clone()), kinds, boards: saved, queues }
    }

    fn checked(definitions: Definitions) -> Result<Self> {
        let catalog = Self::try_from(definitions)?;
        catalog.boards().try_for_each(|(board, _)| catalog.chain(board).map(drop))?;
        Ok(catalog)
    }

    /// How often the state drops what has run out. An idle node logs an empty entry this often.
    pub fn tidy_period(&self) -> Duration {
        let tenth = self.settings().retention.map_or(i64::MAX, |retention| retention.0 / 10);
        Duration(tenth).clamp(Duration::seconds(1), Duration::minutes(1))
    }
}
