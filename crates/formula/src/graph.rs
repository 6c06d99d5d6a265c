//! A formula as a list of operations, each on earlier ones.

use std::collections::HashMap;

use crate::input::{Clock, Drift, Input, Span};
use crate::operator::{Binary, Unary, choose, is_true};

/// A place in [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of a number, so that nodes can be hashed.
    Constant(u64),
    Now,
    Midnight,
    /// A place in [`Graph::inputs`].
    Input(usize),
    Unary(Unary, NodeId),
    Binary(Binary, NodeId, NodeId),
    If(NodeId, NodeId, NodeId),
}

impl Node {
    pub fn operands(self) -> impl Iterator<Item = NodeId> {
        let (operands, count) = match self {
            Self::Constant(_) | Self::Now | Self::Midnight | Self::Input(_) => ([0; 3], 0),
            Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::If(test, then, otherwise) => ([test, then, otherwise], 3),
        };
        operands.into_iter().take(count)
    }

    /// Its value for one item, given the `values` of the nodes before it.
    pub fn evaluate(self, clock: Clock, load: impl FnOnce(usize) -> f64, values: &[f64]) -> f64 {
        match self {
            Self::Constant(bits) => f64::from_bits(bits),
            Self::Now => clock.now.seconds(),
            Self::Midnight => clock.midnight.seconds(),
            Self::Input(input) => load(input),
            Self::Unary(operator, a) => operator.apply(values[a]),
            Self::Binary(operator, a, b) => operator.apply((values[a], values[b])),
            Self::If(test, then, otherwise) => choose(values[test], values[then], values[otherwise]),
        }
    }
}

/// Holds each distinct operation once, so it is never much longer than the text, however often a
/// `let` is used. Being a list, it is walked and dropped without recursion.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    ids: HashMap<Node, NodeId>,
    inputs: Vec<Input>,
}

impl Graph {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// How the value of `root` changes with time alone.
    pub fn drift(&self, root: NodeId) -> Drift {
        if self.inputs.iter().any(|input| matches!(input, Input::Count(_, span) if *span != Span::Lifetime)) {
            return Drift::Steadily;
        }
        let is_now = |id: NodeId| self.nodes[id] == Node::Now;
        let is_published = |id: NodeId| matches!(self.nodes[id], Node::Input(input) if self.inputs[input] == Input::Published);
        let is_age = |id: NodeId| matches!(self.nodes[id], Node::Binary(Binary::Subtract, a, b) if is_now(a) && is_published(b));
        let moves = |id: NodeId| is_now(id) || is_age(id);
        let mut ages = Vec::new();
        for (id, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.operands().any(moves)) {
            match *node {
                _ if is_age(id) => {}
                Node::Binary(Binary::Less | Binary::AtMost | Binary::Greater | Binary::AtLeast, a, b)
                    if let Some(age) =
                        self.value(b).filter(|_| is_age(a)).or(self.value(a).filter(|_| is_age(b))) =>
                {
                    ages.push(age);
                }
                _ => return Drift::Steadily,
            }
        }
        match ages {
            _ if moves(root) => Drift::Steadily,
            ages if ages.is_empty() && !self.ids.contains_key(&Node::Midnight) => Drift::Never,
            ages => Drift::InSteps(ages),
        }
    }

    /// The value of a node that is the same for all items at all times.
    pub fn value(&self, id: NodeId) -> Option<f64> {
        match self.nodes[id] {
            Node::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        *self.ids.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    pub fn constant(&mut self, value: f64) -> NodeId {
        self.add(Node::Constant(value.to_bits()))
    }

    pub fn input(&mut self, input: Input) -> NodeId {
        let place = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        self.add(Node::Input(place))
    }

    pub fn unary(&mut self, operator: Unary, a: NodeId) -> NodeId {
        match self.value(a) {
            Some(a) => self.constant(operator.apply(a)),
            None => self.add(Node::Unary(operator, a)),
        }
    }

    pub fn binary(&mut self, operator: Binary, a: NodeId, b: NodeId) -> NodeId {
        match (operator, self.value(a), self.value(b)) {
            (_, Some(a), Some(b)) => self.constant(operator.apply((a, b))),
            (Binary::Multiply, Some(1.0), _) => b,
            (Binary::Multiply | Binary::Divide | Binary::Power, _, Some(1.0)) => a,
            (Binary::Power, _, Some(2.0)) => self.binary(Binary::Multiply, a, a),
            (Binary::Power, _, Some(0.5)) => self.unary(Unary::Sqrt, a),
            // Only for bases such as 2 and 0.5. With others, 10^2 would no longer be exactly 100.
            (Binary::Power, Some(base), _) if base != 1.0 && base.log2().fract() == 0.0 => {
                let bits = self.constant(base.log2());
                let exponent = self.binary(Binary::Multiply, b, bits);
                self.unary(Unary::Exp2, exponent)
            }
            _ => self.add(Node::Binary(operator, a, b)),
        }
    }

    pub fn choice(&mut self, test: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        match self.value(test).map(is_true) {
            Some(true) => then,
            Some(false) => otherwise,
            None => self.add(Node::If(test, then, otherwise)),
        }
    }
}
