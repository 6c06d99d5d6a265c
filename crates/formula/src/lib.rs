//! The formula language: text in, a program that scores whole columns out.
//!
//! The `lexer` cuts the text into tokens. The `parser` checks them and builds a `graph` of
//! operations, in which constants are folded and equal parts are shared. The `program` gives the
//! graph's nodes their registers and runs them, one tight loop for each node and block of rows.
//! This crate does not know what an item is: the caller loads each [`Input`].

mod graph;
mod input;
mod lexer;
mod names;
mod operator;
mod param;
mod parser;
mod preset;
mod program;

use std::collections::BTreeMap;

use hotlist_model::{Kinds, Limits, Result, Zone, limits};
use serde::Serialize;

use crate::graph::{Graph, NodeId};
pub use crate::input::{Clock, Drift, Input, Span};
pub use crate::names::{check_name, free_names};
pub use crate::operator::is_true;
pub use crate::param::Param;
pub use crate::preset::{Preset, preset, presets};
use crate::program::Program;
pub use crate::program::{BLOCK_ROWS, Registers};

/// What the names in a formula can stand for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub kinds: &'a Kinds,
    pub params: &'a BTreeMap<String, f64>,
    /// The zone in which `date("...")` is read. Without one, UTC.
    pub zone: Option<&'a Zone>,
    pub limits: &'a Limits,
}

/// A part of a formula, and what it comes to for one item.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Term {
    /// The part, as the formula writes it.
    pub term: String,
    /// Null if it is not a finite number.
    #[schema(value_type = Option<f64>, required)]
    pub value: f64,
}

/// A formula that is checked and ready to run.
#[derive(Clone, Debug)]
pub struct Formula {
    graph: Graph,
    program: Program,
    terms: Vec<(String, NodeId)>,
    drift: Drift,
}

impl Formula {
    /// An error in the text has a message that starts with `line L, column C: `.
    pub fn compile(text: &str, scope: &Scope) -> Result<Self> {
        limits::check("bytes in a formula", text.len(), scope.limits.formula_bytes)?;
        let parser::Parsed { graph, root, terms } = parser::parse(text, scope)?;
        Ok(Self { program: Program::new(&graph, root), drift: graph.drift(root), graph, terms })
    }

    /// What the formula reads of an item, each once.
    pub fn inputs(&self) -> &[Input] {
        self.graph.inputs()
    }

    /// How many operations it has, as a measure of what it costs to run.
    pub fn operations(&self) -> usize {
        self.graph.nodes().len()
    }

    /// Whether a score can change while its item does not.
    pub fn reads_clock(&self) -> bool {
        self.drift != Drift::Never
    }

    pub fn drift(&self) -> &Drift {
        &self.drift
    }

    /// Scores up to [`BLOCK_ROWS`] items into `out`. `load(i, column)` fills `column`, which is as
    /// long as `out`, with `inputs()[i]`. Equal inputs give the same bits in any row, and never -0.
    pub fn run(
        &self,
        clock: Clock,
        registers: &mut Registers,
        mut load: impl FnMut(usize, &mut [f64]),
        out: &mut [f64],
    ) {
        self.program.run(clock, registers, &mut load, out);
    }

    /// For one item, the value of each name that the formula reads, of each `let`, and of each
    /// operand of its outermost operator. `load(i)` gives `inputs()[i]`.
    pub fn explain(&self, clock: Clock, mut load: impl FnMut(usize) -> f64) -> Vec<Term> {
        let mut values = Vec::with_capacity(self.graph.nodes().len());
        for node in self.graph.nodes() {
            values.push(node.evaluate(clock, &mut load, &values));
        }
        self.terms
            .iter()
            .map(|(term, node)| Term { term: term.clone(), value: values[*node] + 0.0 })
            .collect()
    }
}
