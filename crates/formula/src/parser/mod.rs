//! Checks a formula and builds its graph, in one pass.
//!
//! ```text
//! formula = { "let" NAME "=" or ";" } or
//! or      = and { "or" and }
//! and     = not { "and" not }
//! not     = "not" not | sum [ COMPARISON sum ]
//! sum     = product { ("+" | "-") product }
//! product = signed { ("*" | "/") signed }
//! signed  = ("-" | "+") signed | atom [ "^" signed ]
//! ```
//!
//! A chain of operators is a loop. Only nesting recurses, and it is counted.

mod atom;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use hotlist_model::{Code, Error, Result};

use crate::Scope;
use crate::graph::{Graph, NodeId};
use crate::lexer::{self, Class, Token};
use crate::names::is_reserved;
use crate::operator::{Binary, Unary};

/// What a thread's stack is sure to hold, whatever the configured limit.
const DEPTH_MAX: u64 = 200;

const COMPARISONS: [(&str, Binary); 6] = [
    ("<", Binary::Less),
    ("<=", Binary::AtMost),
    (">", Binary::Greater),
    (">=", Binary::AtLeast),
    ("==", Binary::Equal),
    ("!=", Binary::Unequal),
];

pub struct Parsed {
    pub graph: Graph,
    pub root: NodeId,
    /// The parts that an explanation shows, with their text.
    pub terms: Vec<(String, NodeId)>,
}

pub fn parse(text: &str, scope: &Scope) -> Result<Parsed> {
    let mut parser = Parser {
        text,
        scope,
        tokens: lexer::tokens(text)?,
        next: 0,
        depth: 0,
        graph: Graph::default(),
        bound: HashMap::new(),
        terms: Vec::new(),
        outermost: Vec::new(),
    };
    while parser.eat("let") {
        parser.binding()?;
    }
    parser.outermost.clear();
    let root = parser.or()?;
    if parser.peek().class != Class::End {
        return Err(parser.unexpected("an operator or the end of the formula"));
    }

    let Parser { graph, terms, outermost, .. } = parser;
    let outermost = outermost.into_iter().filter(|&(_, node)| graph.value(node).is_none());
    let mut seen = HashSet::new();
    let terms = terms.into_iter().chain(outermost).filter(|&term| seen.insert(term));
    let terms = terms.map(|(text, node)| (text.to_owned(), node)).collect();
    Ok(Parsed { graph, root, terms })
}

struct Parser<'a> {
    text: &'a str,
    scope: &'a Scope<'a>,
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: u64,
    graph: Graph,
    bound: HashMap<&'a str, NodeId>,
    /// Every name that was read or bound so far.
    terms: Vec<(&'a str, NodeId)>,
    /// The operands of the chain that ended last, which at the end is the outermost.
    outermost: Vec<(&'a str, NodeId)>,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Result<NodeId>;

impl<'a> Parser<'a> {
    fn binding(&mut self) -> Result<()> {
        let name = self.peek();
        if name.class != Class::Name || is_reserved(name.text) {
            return Err(self.unexpected("a new name"));
        }
        self.next += 1;
        self.expect("=")?;
        let node = self.or()?;
        self.expect(";")?;
        self.bound.insert(name.text, node);
        self.terms.push((name.text, node));
        Ok(())
    }

    fn or(&mut self) -> Result<NodeId> {
        self.chain(&[("or", Binary::Or)], Self::and)
    }

    fn and(&mut self) -> Result<NodeId> {
        self.chain(&[("and", Binary::And)], Self::not)
    }

    fn not(&mut self) -> Result<NodeId> {
        if self.eat("not") {
            return self.nested(Self::not).map(|a| self.graph.unary(Unary::Not, a));
        }
        self.chain(&COMPARISONS, Self::sum)
    }

    fn sum(&mut self) -> Result<NodeId> {
        self.chain(&[("+", Binary::Add), ("-", Binary::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<NodeId> {
        self.chain(&[("*", Binary::Multiply), ("/", Binary::Divide)], Self::signed)
    }

    fn signed(&mut self) -> Result<NodeId> {
        if self.eat("-") {
            return self.nested(Self::signed).map(|a| self.graph.unary(Unary::Negate, a));
        }
        if self.eat("+") {
            return self.nested(Self::signed);
        }
        let base = self.atom()?;
        if !self.eat("^") {
            return Ok(base);
        }
        self.nested(Self::signed).map(|exponent| self.graph.binary(Binary::Power, base, exponent))
    }

    /// Operands joined from the left by any of `operators`.
    fn chain(&mut self, operators: &[(&str, Binary)], operand: Rule<'a>) -> Result<NodeId> {
        let start = self.peek();
        let mut left = operand(self)?;
        let first = (self.since(start), left);
        let mut others = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(text, _)| *text == self.peek().text) {
            if !others.is_empty() && operators == COMPARISONS {
                return Err(self.error(self.peek(), "comparisons do not chain: join them with \"and\""));
            }
            self.next += 1;
            let start = self.peek();
            let right = operand(self)?;
            others.push((self.since(start), right));
            left = self.graph.binary(operator, left, right);
        }
        if !others.is_empty() {
            others.insert(0, first);
            self.outermost = others;
        }
        Ok(left)
    }

    fn nested(&mut self, rule: Rule<'a>) -> Result<NodeId> {
        let limit = self.scope.limits.formula_depth.min(DEPTH_MAX);
        if self.depth == limit {
            let error = self.error(self.peek(), format_args!("expected at most {limit} levels of nesting"));
            return Err(Error { code: Code::LimitExceeded, ..error });
        }
        self.depth += 1;
        let node = rule(self);
        self.depth -= 1;
        node
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    /// The text from `start` to the last token taken.
    fn since(&self, start: Token) -> &'a str {
        &self.text[start.start..self.tokens[self.next - 1].end()]
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(format_args!("{text:?}"))) }
    }

    fn unexpected(&self, expected: impl Display) -> Error {
        let token = self.peek();
        let hint = if token.text == "=" { ". To compare, write \"==\"" } else { "" };
        self.error(token, token.unexpected(expected) + hint)
    }

    fn error(&self, token: Token, message: impl Display) -> Error {
        lexer::error_at(self.text, token.start, message)
    }
}
