//! What a row of the table is.

use anyhow::Result;

use crate::bench::Bench;
use crate::report::round;

/// Rows that share their set-up. `run` measures each once, and hands the figures to the bench.
pub struct Family {
    pub rows: &'static [&'static Row],
    pub run: fn(&Bench) -> Result<()>,
}

pub struct Row {
    /// As on the command line.
    pub name: &'static str,
    pub work: &'static str,
    pub unit: Unit,
    pub peer: &'static str,
    pub must: Option<Target>,
    pub goal: Option<Target>,
}

impl Row {
    pub const fn new(name: &'static str, work: &'static str, unit: Unit) -> Self {
        Self { name, work, unit, peer: "", must: None, goal: None }
    }

    pub const fn beside(self, peer: &'static str) -> Self {
        Self { peer, ..self }
    }

    pub const fn must(self, target: Target) -> Self {
        Self { must: Some(target), ..self }
    }

    pub const fn goal(self, target: Target) -> Self {
        Self { goal: Some(target), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times as good as the peer.
    Times(f64),
    AtMost(f64),
    /// At most this much above the peer.
    PeerPlus(f64),
}

#[derive(Clone, Copy)]
pub enum Unit {
    /// Of the things named, such as "events".
    PerSecond(&'static str),
    Seconds,
    Bytes,
}

impl Unit {
    pub fn is_rate(self) -> bool {
        matches!(self, Self::PerSecond(_))
    }

    pub fn show(self, figure: f64) -> String {
        match self {
            Self::PerSecond(things) => format!("{} {things}/s", self.show_briefly(figure)),
            _ => self.show_briefly(figure),
        }
    }

    pub fn show_briefly(self, figure: f64) -> String {
        let (divisor, suffix) = match self {
            Self::PerSecond(_) if figure >= 1e6 => (1e6, " M"),
            Self::PerSecond(_) if figure >= 1e3 => (1e3, " k"),
            Self::PerSecond(_) => (1.0, ""),
            Self::Seconds if figure >= 1.0 => (1.0, " s"),
            Self::Seconds => (1e-3, " ms"),
            Self::Bytes if figure >= 1e6 => (1e6, " MB"),
            Self::Bytes if figure >= 1e3 => (1e3, " kB"),
            Self::Bytes => (1.0, " B"),
        };
        round(figure / divisor) + suffix
    }
}
