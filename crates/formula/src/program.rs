//! Runs a graph over a block of rows: one loop for each node, simple enough to be vectorised.

use std::{array, iter, mem};

use crate::graph::{Graph, Node, NodeId};
use crate::input::Clock;
use crate::operator::{Binary, Unary, Work, choose};

/// The most rows in one run. The few registers that a formula needs then stay in the L1 cache.
pub const BLOCK_ROWS: usize = 512;

/// Scratch space. Keep one for each thread; any formula can use it.
#[derive(Debug, Default)]
pub struct Registers {
    /// By node, for those that are the same in every row.
    scalars: Vec<f64>,
    columns: Vec<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub struct Program {
    steps: Vec<Step>,
    /// By node, the column that holds it, if it differs from row to row.
    places: Vec<Option<usize>>,
    columns: usize,
    root: NodeId,
}

#[derive(Clone, Debug)]
struct Step {
    id: NodeId,
    node: Node,
    table: Option<Box<Table>>,
}

/// A costly function's values for the small whole numbers, which most counts are.
type Table = [f64; 512];

const TWO_TO_52: f64 = (1u64 << 52) as f64;

impl Program {
    pub fn new(graph: &Graph, root: NodeId) -> Self {
        let nodes = &graph.nodes()[..=root];
        let mut last_use = vec![None; nodes.len()];
        last_use[root] = Some(root);
        for (id, node) in nodes.iter().enumerate().rev() {
            if last_use[id].is_some() {
                node.operands().for_each(|operand| _ = last_use[operand].get_or_insert(id));
            }
        }

        let mut program = Self { steps: Vec::new(), places: vec![None; nodes.len()], columns: 0, root };
        let mut free = Vec::new();
        for (id, &node) in nodes.iter().enumerate() {
            if last_use[id].is_none() {
                continue;
            }
            if matches!(node, Node::Input(_)) || node.operands().any(|a| program.places[a].is_some()) {
                let column = free.pop().unwrap_or(program.columns);
                program.columns = program.columns.max(column + 1);
                program.places[id] = Some(column);
            }
            // Freed only now, so that no step writes a column that it reads.
            for operand in node.operands() {
                if last_use[operand].take_if(|last| *last == id).is_some() {
                    free.extend(program.places[operand]);
                }
            }
            program.steps.push(Step { id, node, table: table(graph, node) });
        }
        program
    }

    pub fn run(
        &self,
        clock: Clock,
        registers: &mut Registers,
        load: &mut dyn FnMut(usize, &mut [f64]),
        out: &mut [f64],
    ) {
        registers.scalars.resize(self.places.len(), 0.0);
        if registers.columns.len() < self.columns {
            registers.columns.resize(self.columns, vec![0.0; BLOCK_ROWS]);
        }
        for step in &self.steps {
            let Some(place) = self.places[step.id] else {
                registers.scalars[step.id] = step.node.evaluate(clock, |_| 0.0, &registers.scalars);
                continue;
            };
            let mut column = mem::take(&mut registers.columns[place]);
            step.run(|id| self.operand(registers, id), load, &mut column[..out.len()]);
            registers.columns[place] = column;
        }
        // Adding zero turns -0 into 0, which must sort as its equal.
        Loop { a: self.operand(registers, self.root), b: (), table: None, out }.run(|x: f64| x + 0.0);
    }

    fn operand<'a>(&self, registers: &'a Registers, id: NodeId) -> Operand<'a> {
        match self.places[id] {
            Some(place) => Operand::Column(&registers.columns[place]),
            None => Operand::Scalar(registers.scalars[id]),
        }
    }
}

fn table(graph: &Graph, node: Node) -> Option<Box<Table>> {
    let values = match node {
        Node::Unary(operator @ (Unary::Log10 | Unary::Ln), _) => array::from_fn(|n| operator.apply(n as f64)),
        Node::Binary(operator @ Binary::Power, _, exponent) => {
            let exponent = graph.value(exponent)?;
            array::from_fn(|n| operator.apply((n as f64, exponent)))
        }
        _ => return None,
    };
    Some(Box::new(values))
}

#[derive(Clone, Copy)]
enum Operand<'a> {
    Scalar(f64),
    Column(&'a [f64]),
}

/// Compiles `$body` once for a scalar and once for a column, with `$operand` as its rows.
macro_rules! rows {
    ($operand:ident => $body:expr) => {
        match $operand {
            Operand::Scalar(value) => {
                let $operand = (0..BLOCK_ROWS).map(|_| value);
                $body
            }
            Operand::Column(column) => {
                let $operand = column.iter().copied();
                $body
            }
        }
    };
}

impl Step {
    fn run<'a>(
        &self,
        operand: impl Fn(NodeId) -> Operand<'a>,
        load: &mut dyn FnMut(usize, &mut [f64]),
        out: &mut [f64],
    ) {
        let table = self.table.as_deref();
        match self.node {
            Node::Input(input) => load(input, out),
            Node::Unary(operator, a) => operator.with(Loop { a: operand(a), b: (), table, out }),
            Node::Binary(operator, a, b) => operator.with(Loop { a: operand(a), b: operand(b), table, out }),
            Node::If(test, a, b) => {
                let [test, a, b] = [test, a, b].map(operand);
                rows!(test => rows!(a => rows!(b => {
                    fill(out, test.zip(a).zip(b).map(|((test, a), b)| choose(test, a, b)));
                })));
            }
            Node::Constant(_) | Node::Now | Node::Midnight => unreachable!("a scalar has no column"),
        }
    }
}

/// Applies an operator to every row. A `table` is indexed by `a`.
struct Loop<'a, B> {
    a: Operand<'a>,
    b: B,
    table: Option<&'a Table>,
    out: &'a mut [f64],
}

impl Work<f64> for Loop<'_, ()> {
    type Output = ();

    fn run(self, function: impl Fn(f64) -> f64) {
        match (self.a, self.table) {
            (Operand::Scalar(a), _) => self.out.fill(function(a)),
            (Operand::Column(a), None) => fill(self.out, a.iter().map(|&a| function(a))),
            (Operand::Column(a), Some(table)) => {
                let look_up = |&a: &f64| {
                    // Adding 2^52 leaves a whole number in the low bits, faster than a cast would.
                    let whole = (a + TWO_TO_52).to_bits() as usize % table.len();
                    if (whole as f64).to_bits() == a.to_bits() { table[whole] } else { function(a) }
                };
                fill(self.out, a.iter().map(look_up));
            }
        }
    }
}

impl Work<(f64, f64)> for Loop<'_, Operand<'_>> {
    type Output = ();

    fn run(self, function: impl Fn((f64, f64)) -> f64) {
        let Self { a, b, table, out } = self;
        match b {
            Operand::Scalar(b) => Loop { a, b: (), table, out }.run(|a: f64| function((a, b))),
            Operand::Column(b) => rows!(a => fill(out, a.zip(b).map(|(a, &b)| function((a, b))))),
        }
    }
}

#[inline]
fn fill(out: &mut [f64], values: impl Iterator<Item = f64>) {
    iter::zip(out, values).for_each(|(out, value)| *out = value);
}
